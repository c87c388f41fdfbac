// Routes for variables that are not shown as bands.

#include <gtest/gtest.h>

#include "routing.h"

namespace rcache {
namespace {

class ArrayRoute : public testing::TestWithParam<bool> {};

TEST_P(ArrayRoute, GivesTheStoredValuesOfANetcdfVariable) {
  GDALAllRegister();
  SourceFile file(OpenRequest{RCACHE_SAMPLES "/cube.nc", GDAL_OF_MULTIDIM_RASTER}, CacheManager::instance(),
                  Settings::read());
  ASSERT_TRUE(file.open(nullptr, nullptr, find_format));
  SourceVariable variable{
      .file = &file, .format = file.format(), .array = file.dataset().GetRootGroup()->OpenMDArray("temperature")};
  ASSERT_TRUE(variable.describe());
  file.note_request();
  const Route route = find_route(variable, {.direct_decode = GetParam()});
  ASSERT_EQ(route.mode, Route::Mode::kCached);
  EXPECT_EQ(route.reason, GetParam() ? "shuffle, deflate" : kDirectDecodeIsOff);
  EXPECT_FALSE(route.upside_down || route.nodata_rule);
  std::vector<float> values(80);
  route.product->read(*route.provider, route.key.text(), {7, 20, 0}, {1, 1, 80},
                      std::as_writable_bytes(std::span(values)));

  const std::array<GUInt64, 3> start = {7, 20, 0};
  const std::array<std::size_t, 3> count = {1, 1, 80};
  std::vector<float> stored(80);
  ASSERT_TRUE(
      variable.array->Read(start.data(), count.data(), nullptr, nullptr, variable.array->GetDataType(), stored.data()));
  EXPECT_TRUE(std::ranges::equal(std::as_bytes(std::span(values)), std::as_bytes(std::span(stored))));
}

INSTANTIATE_TEST_SUITE_P(DirectOrNot, ArrayRoute, testing::Bool());

}  // namespace
}  // namespace rcache
