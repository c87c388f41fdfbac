#pragma once

#include <array>

// The wrapped drivers, in the order in which GDAL asks them. Each line has the driver's name, another by which
// RCACHE_DRIVERS may list it, and the Format that its folder in formats/ defines.
#define RCACHE_FORMATS(LINE)               \
  LINE("GTiff", "COG", kTiffFormat)        \
  LINE("HFA", "", kHfaFormat)              \
  LINE("PNG", "", kPngFormat)              \
  LINE("JPEG", "", kJpegFormat)            \
  LINE("netCDF", "", kNetcdfFormat)        \
  LINE("HDF4", "HDF4Image", kHdf4Format)   \
  LINE("HDF4Image", "HDF4", kHdf4Format)   \
  LINE("JP2OpenJPEG", "", kJpeg2000Format) \
  LINE("GRIB", "", kGribFormat)            \
  LINE("WEBP", "", kWebpFormat)            \
  LINE("HDF5", "HDF5Image", kHdf5Format)   \
  LINE("HDF5Image", "HDF5", kHdf5Format)   \
  LINE("Zarr", "", kZarrFormat)

namespace rcache {

#define RCACHE_NAMES_OF(driver, other_name, format) std::array<const char*, 2>{driver, other_name},
inline constexpr std::array kWrappedDrivers = {RCACHE_FORMATS(RCACHE_NAMES_OF)};

}  // namespace rcache
