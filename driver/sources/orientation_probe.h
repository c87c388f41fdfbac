#pragma once

#include <memory>
#include <optional>

#include "sources/hdf5_variable.h"
#include "sources/route.h"

namespace rcache {

// Whether the netCDF driver turns the variable upside down, found by comparing one of its rows with a stored row and
// with that row's mirror image. None if that does not settle it. The variable must be the right way up so far.
std::optional<bool> orientation_from_pixels(const std::shared_ptr<Hdf5Variable>& variable, const SourceLayers& layers);

}  // namespace rcache
