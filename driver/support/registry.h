#pragma once

#include <array>

#include "rcache/admission.h"

// The wrapped drivers, in the order in which GDAL asks them. Each line has the driver's name, another by which
// RCACHE_DRIVERS may list it, the Format that its folder in formats/ defines, and its Stake in Admission.
#define RCACHE_FORMATS(LINE)                              \
  LINE("GTiff", "COG", kTiffFormat, kCheapBlocks)         \
  LINE("NITF", "", kNitfFormat, kNothingToGain)           \
  LINE("HFA", "", kHfaFormat, kNothingToGain)             \
  LINE("PNG", "", kPngFormat, kStream)                    \
  LINE("JPEG", "", kJpegFormat, kStream)                  \
  LINE("netCDF", "", kNetcdfFormat, kCube)                \
  LINE("HDF4", "HDF4Image", kHdf4Format, kNothingToGain)  \
  LINE("HDF4Image", "HDF4", kHdf4Format, kNothingToGain)  \
  LINE("JP2OpenJPEG", "", kJpeg2000Format, kCostlyBlocks) \
  LINE("GRIB", "", kGribFormat, kLayers)                  \
  LINE("WEBP", "", kWebpFormat, kNothingToGain)           \
  LINE("JPEGXL", "", kJpegXlFormat, kNothingToGain)       \
  LINE("HDF5", "HDF5Image", kHdf5Format, kCube)           \
  LINE("HDF5Image", "HDF5", kHdf5Format, kCube)           \
  LINE("Zarr", "", kZarrFormat, kCubeOfFiles)             \
  LINE("MBTiles", "", kTilesFormat, kCheapBlocks)         \
  LINE("GPKG", "", kTilesFormat, kCheapBlocks)

namespace rcache {

constexpr const char* kDriver = "RCACHE";

struct WrappedDriver {
  const char* name;
  const char* other_name;
  Stake stake;
};

#define RCACHE_ROW(driver, other_name, format, stake) WrappedDriver{driver, other_name, Admission::stake},
inline constexpr std::array kWrappedDrivers = {RCACHE_FORMATS(RCACHE_ROW)};

// Those whose multidimensional opens are wrapped too.
inline constexpr std::array kArrayDrivers = {
    WrappedDriver{"netCDF", "", Admission::kCube}, WrappedDriver{"GRIB", "", Admission::kLayersOfArrays},
    WrappedDriver{"HDF5", "HDF5Image", Admission::kCube}, WrappedDriver{"Zarr", "", Admission::kCubeOfFiles}};

}  // namespace rcache
