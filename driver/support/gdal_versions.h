#pragma once

// Everything that differs between the GDAL versions that the plugin builds against.

#include <cpl_vsi_virtual.h>
#include <gdal_pam.h>
#include <gdal_priv.h>
#include <gdal_proxy.h>
#include <gdal_version.h>

#include <array>
#include <functional>
#include <optional>
#include <span>
#include <utility>

#include "rcache/variable_descriptor.h"

#define RCACHE_GDAL_SINCE(major, minor) (GDAL_VERSION_NUM >= GDAL_COMPUTE_VERSION(major, minor, 0))

#if RCACHE_GDAL_SINCE(3, 12)
#define RCACHE_CONST_SINCE_3_12 const
#else
#define RCACHE_CONST_SINCE_3_12
#endif

namespace rcache {

#if RCACHE_GDAL_SINCE(3, 10)
using BandMap = BANDMAP_TYPE;
constexpr unsigned kOpenFlagsOfTheWrapper = GDAL_OF_SHARED | GDAL_OF_THREAD_SAFE | GDAL_OF_FROM_GDALOPEN;
// Tells an open from an attempt to identify the driver. Older versions give that one no raster flag.
constexpr int kFromGdalOpen = GDAL_OF_FROM_GDALOPEN;
#else
using BandMap = int*;
constexpr unsigned kOpenFlagsOfTheWrapper = GDAL_OF_SHARED;
constexpr int kFromGdalOpen = 0;
#endif

using MetadataList = decltype(std::declval<GDALMajorObject>().GetMetadata(""));
using FlushResult = decltype(std::declval<GDALDataset>().FlushCache(false));
#if RCACHE_GDAL_SINCE(3, 13)
using OptionList = CSLConstList;
#else
using OptionList = char**;
#endif

// Whether the HDF5 driver reads neighbouring bands in one call, and so decodes their chunk once.
constexpr bool kHdf5ReadsBandsTogether = RCACHE_GDAL_SINCE(3, 8);

// Whether a band can hand out the blocks of another.
constexpr bool kBandsChooseTheirBlocks = RCACHE_GDAL_SINCE(3, 10);

// Whether an open file on a network is known to go on sending the headers of its open.
constexpr bool kFilesKeepTheirHttpHeaders = RCACHE_GDAL_SINCE(3, 12);

// Whether signed bytes are a Byte band with a PIXELTYPE item. Later versions warn whoever asks for that.
constexpr bool kBytesMayBeSigned = !RCACHE_GDAL_SINCE(3, 7);

inline std::optional<ElementType> element_type_of(GDALDataType type) {
  using enum ElementType;
  constexpr std::array kTypes = {
      std::pair{GDT_Byte, kUInt8},
      std::pair{GDT_UInt16, kUInt16},
      std::pair{GDT_Int16, kInt16},
      std::pair{GDT_UInt32, kUInt32},
      std::pair{GDT_Int32, kInt32},
      std::pair{GDT_UInt64, kUInt64},
      std::pair{GDT_Int64, kInt64},
      std::pair{GDT_Float32, kFloat32},
      std::pair{GDT_Float64, kFloat64},
      std::pair{GDT_CInt16, kComplexInt16},
      std::pair{GDT_CInt32, kComplexInt32},
      std::pair{GDT_CFloat32, kComplexFloat32},
      std::pair{GDT_CFloat64, kComplexFloat64},
#if RCACHE_GDAL_SINCE(3, 7)
      std::pair{GDT_Int8, kInt8},
#endif
#if RCACHE_GDAL_SINCE(3, 11)
      std::pair{GDT_Float16, kFloat16},
      std::pair{GDT_CFloat16, kComplexFloat16},
#endif
  };
  for (const auto& [theirs, ours] : kTypes) {
    if (theirs == type) return ours;
  }
  return std::nullopt;
}

inline bool has_geotransform_from_sidecar(GDALDataset& dataset) {
  auto* const with_sidecar = dynamic_cast<GDALPamDataset*>(&dataset);
#if RCACHE_GDAL_SINCE(3, 12)
  GDALGeoTransform transform;
#else
  std::array<double, 6> numbers{};
  double* const transform = numbers.data();
#endif
  return with_sidecar != nullptr && with_sidecar->GDALPamDataset::GetGeoTransform(transform) == CE_None;
}

// What an open handle needs in order to decode. Negative unless its driver tells.
inline std::int64_t decoder_memory_of([[maybe_unused]] GDALDataset& dataset) {
#if RCACHE_GDAL_SINCE(3, 7)
  return dataset.GetEstimatedRAMUsage();
#else
  return -1;
#endif
}

// Whether a band of bytes warns whoever asks for its PIXELTYPE.
inline void warn_of_pixel_type([[maybe_unused]] GDALRasterBand& band, [[maybe_unused]] bool warns) {
#if RCACHE_GDAL_SINCE(3, 7)
  GDALEnablePixelTypeSignedByteWarning(&band, warns);
#endif
}

// A driver that is a plugin may be loaded only when it first opens a file, and its libraries with it.
inline void load_library_of([[maybe_unused]] GDALDriver& driver) {
#if RCACHE_GDAL_SINCE(3, 9)
  driver.GetOpenCallback();
#endif
}

// Gives a virtual file one way of reading in every version.
class ReadOnlyHandle : public VSIVirtualHandle {
 public:
#if RCACHE_GDAL_SINCE(3, 13)
  std::size_t Read(void* data, std::size_t bytes) override { return read({static_cast<std::byte*>(data), bytes}); }
  std::size_t Write(const void* /*data*/, std::size_t /*bytes*/) override { return 0; }
#else
  std::size_t Read(void* data, std::size_t size, std::size_t count) override {
    return size == 0 ? 0 : read({static_cast<std::byte*>(data), size * count}) / size;
  }
  std::size_t Write(const void* /*data*/, std::size_t /*size*/, std::size_t /*count*/) override { return 0; }
#endif
#if RCACHE_GDAL_SINCE(3, 10)
  void ClearErr() override {}
  int Error() override { return 0; }
#endif

 protected:
  // Returns how many bytes there were.
  virtual std::size_t read(std::span<std::byte> target) = 0;
};

// Gives the proxy band one way of naming its source, and a block cache of its own, in every version.
class ProxyBandBase : public GDALProxyRasterBand {
 public:
  virtual GDALRasterBand& source() const = 0;

#if RCACHE_GDAL_SINCE(3, 10)
  void EnablePixelTypeSignedByteWarning(bool warns) override { m_bEnablePixelTypeSignedByteWarning = warns; }
  GDALRasterBlock* GetLockedBlockRef(int column, int row, int just_initialize) override {
    return just_initialize != FALSE ? GDALRasterBand::GetLockedBlockRef(column, row, TRUE) : locked_block(column, row);
  }
  GDALRasterBlock* TryGetLockedBlockRef(int column, int row) override {
    return GDALRasterBand::TryGetLockedBlockRef(column, row);
  }
  CPLErr FlushBlock(int column, int row, int write) override { return GDALRasterBand::FlushBlock(column, row, write); }
  CPLErr InterpolateAtPoint(double x, double y, GDALRIOResampleAlg method, double* real,
                            double* imaginary) const override {
    return GDALRasterBand::InterpolateAtPoint(x, y, method, real, imaginary);
  }
#endif
#if RCACHE_GDAL_SINCE(3, 9)
  CPLErr DropCache() override { return FlushCache(false); }  // nothing that is wrapped can have been written to
#endif
#if RCACHE_GDAL_SINCE(3, 13)
  bool MayMultiBlockReadingBeMultiThreaded() const override { return source().MayMultiBlockReadingBeMultiThreaded(); }
#endif

 protected:
  // A block of this band or of its source. See kBandsChooseTheirBlocks.
  virtual GDALRasterBlock* locked_block(int column, int row) = 0;

#if RCACHE_GDAL_SINCE(3, 7)
  GDALRasterBand* RefUnderlyingRasterBand(bool /*force_open*/) const override { return &source(); }
  bool warns_of_pixel_type() const { return m_bEnablePixelTypeSignedByteWarning; }
#else
  GDALRasterBand* RefUnderlyingRasterBand() const override { return &source(); }
  static bool warns_of_pixel_type() { return false; }
#endif
};

// Gives the proxy dataset one way of closing and of cloning in every version.
class ProxyDatasetBase : public GDALProxyDataset {
 public:
#if RCACHE_GDAL_SINCE(3, 12)
  CPLErr GetGeoTransform(GDALGeoTransform& transform) const override { return get_geotransform(transform.data()); }
#else
  CPLErr GetGeoTransform(double* transform) override { return get_geotransform(transform); }
#endif
#if RCACHE_GDAL_SINCE(3, 13)
  GDALDriver* GetDriver() const override { return poDriver; }
#else
  GDALDriver* GetDriver() override { return poDriver; }
#endif
#if RCACHE_GDAL_SINCE(3, 13)
  bool GetCloseReportsProgress() const override { return false; }
  CPLErr Close(GDALProgressFunc /*progress*/, void* /*data*/) override {
    return std::max(close_source(), GDALDataset::Close());
  }
#elif RCACHE_GDAL_SINCE(3, 7)
  CPLErr Close() override {
    const CPLErr result = close_source();
    return std::max(result, GDALDataset::Close());
  }
#endif
#if RCACHE_GDAL_SINCE(3, 7)
  GIntBig GetEstimatedRAMUsage() override { return decoder_memory(); }
  bool SetQueryLoggerFunc(GDALQueryLoggerFunc logger, void* data) override {
    return RefUnderlyingDataset()->SetQueryLoggerFunc(logger, data);
  }
#endif
#if RCACHE_GDAL_SINCE(3, 12)
  CPLErr AddOverviews(const std::vector<GDALDataset*>& overviews, GDALProgressFunc progress, void* progress_data,
                      CSLConstList options) override {
    return changing_overviews(
        [&] { return RefUnderlyingDataset()->AddOverviews(overviews, progress, progress_data, options); });
  }
  const OGRSpatialReference* GetSpatialRefRasterOnly() const override {
    return GetLayerCount() == 0 ? GetSpatialRef() : RefUnderlyingDataset()->GetSpatialRefRasterOnly();
  }
#endif
#if RCACHE_GDAL_SINCE(3, 13)
  bool CanReopenWithCurrentDescription() const override {
    return RefUnderlyingDataset()->CanReopenWithCurrentDescription();
  }
#endif

 protected:
  virtual CPLErr get_geotransform(double* transform) const = 0;
  virtual std::int64_t decoder_memory() const = 0;
  virtual CPLErr changing_overviews(const std::function<CPLErr()>& change) = 0;
  // May be called more than once.
  virtual CPLErr close_source() = 0;
  // None for a dataset that cannot be opened by name.
  virtual std::unique_ptr<GDALDataset> open_again() const = 0;

  static CPLErr close(GDALDataset* dataset) {
    if (dataset == nullptr) return CE_None;
#if RCACHE_GDAL_SINCE(3, 7)
    return GDALClose(dataset);
#else
    GDALClose(dataset);
    return CE_None;
#endif
  }

#if RCACHE_GDAL_SINCE(3, 10)
  // The proxy's own would always go past the cache.
  CPLErr BlockBasedRasterIO(GDALRWFlag direction, int x, int y, int width, int height, void* data, int buffer_width,
                            int buffer_height, GDALDataType type, int band_count, const int* bands,
                            GSpacing pixel_space, GSpacing line_space, GSpacing band_space,
                            GDALRasterIOExtraArg* extra) override {
    return GDALDataset::BlockBasedRasterIO(direction, x, y, width, height, data, buffer_width, buffer_height, type,
                                           band_count, bands, pixel_space, line_space, band_space, extra);
  }
  // GDAL's own would open the source without the cache.
  std::unique_ptr<GDALDataset> Clone(int scope, bool can_share_state) const override {
    return CanBeCloned(scope, can_share_state) ? open_again() : nullptr;
  }
#endif
};

}  // namespace rcache
