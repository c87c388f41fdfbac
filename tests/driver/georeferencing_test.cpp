#include <ogr_spatialref.h>
#include <proj.h>

#include <memory>

#include "gdal_fixture.h"

namespace rcache {
namespace {

TEST(Georeferencing, TheCrsAndCoordinatesSurviveWrapping) {
  const GDALDatasetUniquePtr dataset = open_cached(sample("scene.tif"));
  EXPECT_TRUE(dataset->GetSpatialRef()->IsSame(open_stock(sample("scene.tif"))->GetSpatialRef()));
  std::array<double, 6> transform{};
  ASSERT_EQ(GDALGetGeoTransform(dataset.get(), transform.data()), CE_None);

  const std::unique_ptr<PJ, decltype(&proj_destroy)> to_degrees(
      proj_create_crs_to_crs(nullptr, dataset->GetProjectionRef(), "EPSG:4326", nullptr), proj_destroy);
  ASSERT_TRUE(to_degrees);
  const PJ_COORD corner = proj_trans(to_degrees.get(), PJ_FWD, proj_coord(transform[0], transform[3], 0, 0));
  EXPECT_NEAR(corner.xy.x, 46.946, 0.001);
  EXPECT_NEAR(corner.xy.y, 7.686, 0.001);
}

TEST(Georeferencing, TheDatasetNamesItsSourceDriverAndIsNoPamClass) {
  const GDALDatasetUniquePtr dataset = open_cached(sample("cube.nc"));
  EXPECT_STREQ(dataset->GetDriverName(), "netCDF");
  EXPECT_EQ(dataset->GetMOFlags() & GMO_PAM_CLASS, 0);
  EXPECT_EQ(dataset->GetRasterBand(1)->GetMOFlags() & GMO_PAM_CLASS, 0);
}

}  // namespace
}  // namespace rcache
