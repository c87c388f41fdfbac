#pragma once

#include <optional>
#include <string>

#include "hdf5_variable.h"
#include "route.h"

// How GDAL's netCDF driver turns a variable into bands.

namespace rcache {

// The variable's path in the file. Empty if it is not certain.
std::string find_netcdf_variable(hid_t file, const SourceVariable& source);

// Whether the driver may take 360 off the variable's values, which it decides at the first block that it reads.
bool may_be_longitude(GDALMajorObject& band);

// False if the driver may take the last of three equally long axes for the bands.
bool bands_come_first(hid_t dataset, const SourceVariable& source);

// Sets the view's nodata rule, or its obstacle if the driver's is not certain.
void find_nodata_rule(hid_t dataset, const SourceVariable& source, Hdf5View& view);

// Whether the driver turns the grid upside down, where an option or the coordinates leave no doubt.
std::optional<bool> orientation_from_coordinates(hid_t dataset, const SourceVariable& source);

// Whether the netCDF driver turns the variable upside down, found by comparing one of its rows with a stored row and
// with that row's mirror image. None if that does not settle it.
std::optional<bool> orientation_from_pixels(const Hdf5View& view, const SourceVariable& source);

}  // namespace rcache
