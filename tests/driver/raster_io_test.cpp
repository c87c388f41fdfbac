// Random reads of every shape that RasterIO takes, beside the unwrapped source.

#include <gdal_utils.h>

#include <filesystem>
#include <random>
#include <vector>

#include "gdal_fixture.h"

namespace rcache {
namespace {

struct Layout {
  const char* file;
  const char* translation;  // of the sample scene
};

std::ostream& operator<<(std::ostream& out, const Layout& layout) { return out << layout.file; }

class RandomRead {
 public:
  RandomRead(std::mt19937& random, GDALDataset& dataset) {
    const auto between = [&](int low, int high) { return std::uniform_int_distribution(low, high)(random); };
    const auto pick = [&](const auto& values) {
      return values[static_cast<std::size_t>(between(0, static_cast<int>(values.size()) - 1))];
    };
    const bool whole = between(0, 9) == 0;
    width_ = whole ? dataset.GetRasterXSize() : between(1, dataset.GetRasterXSize());
    height_ = whole ? dataset.GetRasterYSize() : between(1, dataset.GetRasterYSize());
    x_ = between(0, dataset.GetRasterXSize() - width_);
    y_ = between(0, dataset.GetRasterYSize() - height_);
    const bool resized = between(0, 1) == 0;
    buffer_width_ = resized ? between(1, width_ * 3 / 2) : width_;
    buffer_height_ = resized ? between(1, height_ * 3 / 2) : height_;
    type_ =
        pick(std::array{dataset.GetRasterBand(1)->GetRasterDataType(), GDT_Byte, GDT_Int16, GDT_Float64, GDT_CFloat32});
    for (int count = between(1, 3); count > 0; --count) bands_.push_back(between(1, dataset.GetRasterCount()));
    route_ = between(0, 3);

    INIT_RASTERIO_EXTRA_ARG(extra_);
    if (between(0, 1) == 0) {
      extra_.eResampleAlg =
          pick(std::array{GRIORA_Bilinear, GRIORA_Cubic, GRIORA_Lanczos, GRIORA_Average, GRIORA_Mode});
    }
    if (between(0, 2) == 0 && width_ > 1 && height_ > 1) {
      extra_.bFloatingPointWindowValidity = TRUE;
      extra_.dfXOff = x_ + between(0, 9) / 10.0;
      extra_.dfYOff = y_ + between(0, 9) / 10.0;
      extra_.dfXSize = x_ + width_ - extra_.dfXOff - between(0, 4) / 10.0;
      extra_.dfYSize = y_ + height_ - extra_.dfYOff - between(0, 4) / 10.0;
    }

    const GSpacing size = GDALGetDataTypeSizeBytes(type_);
    const bool interleaved = between(0, 1) == 0;
    pixel_space_ = size * (interleaved ? std::ssize(bands_) + between(0, 1) : 1);
    line_space_ = pixel_space_ * (buffer_width_ + between(0, 1));
    band_space_ = interleaved ? size : line_space_ * buffer_height_;
  }

  std::vector<unsigned char> from(GDALDataset& dataset) {
    std::vector<unsigned char> buffer(static_cast<std::size_t>(line_space_ * buffer_height_ * std::ssize(bands_)),
                                      0xA5);
    GDALRasterIOExtraArg extra = extra_;
    GDALRasterBand* const band = dataset.GetRasterBand(bands_.front());
    const CPLErr result = route_ < 2 ? dataset.RasterIO(GF_Read, x_, y_, width_, height_, buffer.data(), buffer_width_,
                                                        buffer_height_, type_, static_cast<int>(bands_.size()),
                                                        bands_.data(), pixel_space_, line_space_, band_space_, &extra)
                                     : (route_ == 2 ? band : band->GetMaskBand())
                                           ->RasterIO(GF_Read, x_, y_, width_, height_, buffer.data(), buffer_width_,
                                                      buffer_height_, type_, pixel_space_, line_space_, &extra);
    EXPECT_EQ(result, CE_None);
    return buffer;
  }

  std::string text() const {
    return CPLSPrintf("route %d, %zu bands, (%d, %d) %dx%d to %dx%d of %s, method %d, fractional %d", route_,
                      bands_.size(), x_, y_, width_, height_, buffer_width_, buffer_height_, GDALGetDataTypeName(type_),
                      extra_.eResampleAlg, extra_.bFloatingPointWindowValidity);
  }

 private:
  int x_, y_, width_, height_, buffer_width_, buffer_height_;
  GDALDataType type_;
  std::vector<int> bands_;
  int route_;  // the dataset twice as often as a band or its mask
  GDALRasterIOExtraArg extra_{};
  GSpacing pixel_space_, line_space_, band_space_;
};

class RasterIo : public testing::TestWithParam<Layout> {
 protected:
  void SetUp() override {
    std::filesystem::create_directories(folder_);
    if (*GetParam().translation == '\0') return;
    name_ = folder_ / GetParam().file;
    CPLStringList arguments(CSLTokenizeString(GetParam().translation));
    GDALTranslateOptions* const options = GDALTranslateOptionsNew(arguments.List(), nullptr);
    GDALClose(GDALTranslate(name_.c_str(), open_stock(sample("scene.tif")).get(), options, nullptr));
    GDALTranslateOptionsFree(options);
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::filesystem::path folder_ = testing::TempDir() + "rcache-" + std::to_string(getpid());
  std::string name_ = sample(GetParam().file);
};

TEST_P(RasterIo, GivesTheSourcesBytes) {
  const GDALDatasetUniquePtr cached = open_cached(name_);
  const GDALDatasetUniquePtr stock = open_stock(name_);
  ASSERT_TRUE(cached && stock);
  std::mt19937 random(static_cast<unsigned>(testing::UnitTest::GetInstance()->random_seed() * GTEST_FLAG_GET(shuffle)));
  for (int round = 0; round < 250; ++round) {
    RandomRead read(random, *stock);
    ASSERT_TRUE(read.from(*cached) == read.from(*stock)) << "round " << round << ": " << read.text();
  }
}

INSTANTIATE_TEST_SUITE_P(
    Formats, RasterIo,
    testing::Values(Layout{"scene.tif", ""}, Layout{"cube.nc", ""},
                    Layout{"strips.tif", "-ot Float32 -a_nodata 100 -co COMPRESS=LZW -co PREDICTOR=3"},
                    Layout{"planar.tif",
                           "-ot Int16 -co COMPRESS=ZSTD -co PREDICTOR=2 -co INTERLEAVE=BAND -co TILED=YES"},
                    Layout{"masked.tif", "-of COG -mask 1 -co BLOCKSIZE=128"},
                    Layout{"alpha.tif", "-ot UInt16 -b 1 -b 2 -colorinterp gray,alpha -co COMPRESS=DEFLATE"},
                    Layout{"jpeg.tif", "-outsize 600 400 -co COMPRESS=JPEG -co PHOTOMETRIC=YCBCR -co TILED=YES"},
                    Layout{"raw.tif", "-ot Float64 -co TILED=YES -co BLOCKXSIZE=32 -co BLOCKYSIZE=32"},
                    Layout{"image.png", "-a_nodata 100"}, Layout{"image.jpg", "-outsize 600 400"},
                    Layout{"image.webp", "-of WEBP"}, Layout{"image.img", "-of HFA -co COMPRESSED=YES"},
                    Layout{"image.jp2", "-of JP2OpenJPEG -co BLOCKXSIZE=128 -co BLOCKYSIZE=128 -co RESOLUTIONS=3"},
                    Layout{"image.grb2", "-of GRIB"}, Layout{"image.hdf", "-of HDF4Image -b 1"},
                    Layout{"image.zarr", "-of Zarr -b 1 -co COMPRESS=ZLIB -co BLOCKSIZE=64,48"}));

}  // namespace
}  // namespace rcache
