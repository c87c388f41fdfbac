#include <ogr_spatialref.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <stdexcept>

#include "tool.h"

namespace rcache {
namespace {

constexpr int kPointsPerEdge = 101;

struct Bounds {
  double west = 0;
  double south = 0;
  double east = 0;
  double north = 0;
};

std::vector<Bounds> split_at_antimeridian(const Bounds& box) {
  if (box.west <= box.east) return {box};
  return {{box.west, box.south, 180, box.north}, {-180, box.south, box.east, box.north}};
}

std::vector<Bounds> transformed(const Bounds& box, const OGRSpatialReference& from, const OGRSpatialReference& to) {
  const std::unique_ptr<OGRCoordinateTransformation> transform(OGRCreateCoordinateTransformation(&from, &to));
  std::vector<Bounds> parts;
  for (const Bounds& half : split_at_antimeridian(box)) {
    Bounds moved;
    if (!transform || transform->TransformBounds(half.west, half.south, half.east, half.north, &moved.west,
                                                 &moved.south, &moved.east, &moved.north, kPointsPerEdge) == FALSE) {
      throw std::runtime_error("--bbox cannot be transformed to its CRS");
    }
    std::ranges::copy(split_at_antimeridian(moved), std::back_inserter(parts));
  }
  return parts;
}

}  // namespace

std::vector<Share> shares_within(GDALDataset& raster, const std::vector<double>& box, const std::string& crs) {
  std::array<double, 6> to_map{};
  std::array<double, 6> to_pixel{};
  if (GDALGetGeoTransform(&raster, to_map.data()) != CE_None ||
      GDALInvGeoTransform(to_map.data(), to_pixel.data()) == 0) {
    throw std::runtime_error("--bbox needs a geotransform, and it has none");
  }
  const OGRSpatialReference* const own = raster.GetSpatialRef();
  OGRSpatialReference given;
  given.SetAxisMappingStrategy(OAMS_TRADITIONAL_GIS_ORDER);
  if (!crs.empty() &&
      given.SetFromUserInput(crs.c_str(), OGRSpatialReference::SET_FROM_USER_INPUT_LIMITATIONS_get()) != OGRERR_NONE) {
    throw std::runtime_error("--crs '" + crs + "' is not a known CRS");
  }
  if (!crs.empty() && own == nullptr)
    throw std::runtime_error("it has no CRS: give --bbox in its own coordinates, without --crs");

  // Grids of latitude and longitude often name no CRS.
  const bool in_degrees = own == nullptr || own->IsGeographic() != 0;
  const Bounds asked{box[0], box[1], box[2], box[3]};
  if (asked.west > asked.east && !(crs.empty() ? in_degrees : given.IsGeographic() != 0)) {
    throw std::runtime_error("the west of --bbox may exceed its east only in degrees, across the antimeridian");
  }
  std::vector<Share> shares;
  for (const Bounds& part :
       crs.empty() || own == nullptr ? split_at_antimeridian(asked) : transformed(asked, given, *own)) {
    // A raster may run from 0 to 360.
    for (const double turn : in_degrees ? std::vector{0.0, 360.0, -360.0} : std::vector{0.0}) {
      Share share{1, 1, 0, 0};
      for (const double x : {part.west + turn, part.east + turn}) {
        for (const double y : {part.south, part.north}) {
          const double across = (to_pixel[0] + x * to_pixel[1] + y * to_pixel[2]) / raster.GetRasterXSize();
          const double down = (to_pixel[3] + x * to_pixel[4] + y * to_pixel[5]) / raster.GetRasterYSize();
          share = {std::min(share.left, across), std::min(share.top, down), std::max(share.right, across),
                   std::max(share.bottom, down)};
        }
      }
      share = {std::max(share.left, 0.0), std::max(share.top, 0.0), std::min(share.right, 1.0),
               std::min(share.bottom, 1.0)};
      if (share.left < 1 && share.top < 1 && share.right > 0 && share.bottom > 0) shares.push_back(share);
    }
  }
  return shares;
}

}  // namespace rcache
