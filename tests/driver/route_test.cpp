// Routes for variables that are not shown as bands.

#include <gtest/gtest.h>

#include "routing.h"

namespace rcache {
namespace {

class ArrayRoute : public testing::Test {
 protected:
  // Describes the file's only variable without its bands.
  Route route_for(const std::string& name, const RouteOptions& options = {}) {
    GDALAllRegister();
    file_.emplace(OpenRequest{name, GDAL_OF_RASTER}, cache_);
    dataset_ = file_->open(nullptr, nullptr, find_format);
    GDALRasterBand* const band = dataset_->GetRasterBand(1);
    array_ = {.file = &*file_,
              .format = file_->format(),
              .blocks = {{},
                         ElementType::kFloat32,
                         {dataset_->GetRasterCount(), band->GetYSize(), band->GetXSize()},
                         {1, 1, 1}},
              .type = GDT_Float32,
              .metadata = band};
    return find_route(array_, options);
  }

  CacheManager& cache_ = CacheManager::instance();
  std::optional<SourceFile> file_;
  GDALDatasetUniquePtr dataset_;
  SourceVariable array_;
};

TEST_F(ArrayRoute, GivesTheStoredValuesOfANetcdfVariable) {
  const Route route = route_for(RCACHE_SAMPLES "/cube.nc");
  ASSERT_EQ(route.mode, Route::Mode::kCached);
  EXPECT_EQ(route.reason, "shuffle, deflate");
  EXPECT_FALSE(route.upside_down || route.nodata_rule);
  std::vector<float> values(80);
  route.product->read(*route.provider, route.key.text(), {7, 20, 0}, {1, 1, 80},
                      std::as_writable_bytes(std::span(values)));

  const GDALDatasetUniquePtr tree(GDALDataset::Open(RCACHE_SAMPLES "/cube.nc", GDAL_OF_MULTIDIM_RASTER));
  const auto array = tree->GetRootGroup()->OpenMDArray(array_.metadata->GetMetadataItem("NETCDF_VARNAME"));
  const std::array<GUInt64, 3> start = {7, 20, 0};
  const std::array<std::size_t, 3> count = {1, 1, 80};
  std::vector<float> stored(80);
  ASSERT_TRUE(array->Read(start.data(), count.data(), nullptr, nullptr, array->GetDataType(), stored.data()));
  EXPECT_TRUE(std::ranges::equal(std::as_bytes(std::span(values)), std::as_bytes(std::span(stored))));
}

TEST_F(ArrayRoute, IsABypassWithAReasonWhereOnlyTheDriverCouldRead) {
  const Route route = route_for(RCACHE_SAMPLES "/cube.nc", {.direct_decode = false});
  EXPECT_EQ(route.mode, Route::Mode::kBypass);
  EXPECT_EQ(route.reason, kDirectDecodeIsOff);
}

}  // namespace
}  // namespace rcache
