#pragma once

#include <optional>

#include "sources/hdf5_view.h"
#include "sources/route.h"

namespace rcache {

// Whether the netCDF driver turns the variable upside down, found by comparing one of its rows with a stored row and
// with that row's mirror image. None if that does not settle it.
std::optional<bool> orientation_from_pixels(const Hdf5View& view, const SourceLayers& layers);

}  // namespace rcache
