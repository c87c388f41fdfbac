#pragma once

#include <gdal_priv.h>

#include <string>
#include <vector>

namespace rcache {

// A part of a raster, with its edges as fractions of the width and the height.
struct Share {
  double left = 0;
  double top = 0;
  double right = 1;
  double bottom = 1;
};

// The parts that a box covers: none, one, or more where it crosses the antimeridian. `box` is west, south, east and
// north in `crs`, or in the raster's own if that is empty. Throws std::runtime_error if it cannot be placed.
std::vector<Share> shares_within(GDALDataset& raster, const std::vector<double>& box, const std::string& crs);

}  // namespace rcache
