#pragma once

#include <memory>
#include <optional>

#include "cache_domain.h"
#include "gdal_versions.h"
#include "layer_reader.h"

namespace rcache {

class CachedDataset;
class Wrappers;

// A band that looks like its source and reads through the cache.
class CachedBand final : public ProxyBandBase {
 public:
  // `dataset` is none for an overview or mask that belongs to no dataset.
  CachedBand(Wrappers& wrappers, GDALRasterBand& source, CachedDataset* dataset, std::shared_ptr<LayerReader> reader);
  // Of a dataset whose source is lazy.
  CachedBand(Wrappers& wrappers, const Layout& layout, std::shared_ptr<LayerReader> reader);

  GDALRasterBand& source() const override;
  LayerReader& reader() const { return *reader_; }
  // Among the reader's bands, from 1.
  int number() const { return reader_->source().band_count > 1 ? nBand : 1; }
  BandPath path() const;

  const char* GetDescription() const override;
  void SetDescription(const char* text) override { source().SetDescription(text); }
  MetadataList GetMetadata(const char* domain) override;
  const char* GetMetadataItem(const char* name, const char* domain) override;
  GDALSuggestedBlockAccessPattern GetSuggestedBlockAccessPattern() const override;
  const char* GetUnitType() override;
  char** GetCategoryNames() override;
  double GetScale(int* found) override;
  double GetOffset(int* found) override;
  GDALColorInterp GetColorInterpretation() override;
  GDALColorTable* GetColorTable() override;
  bool IsMaskBand() const override;

  double GetNoDataValue(int* found) override;
  int64_t GetNoDataValueAsInt64(int* found) override;
  uint64_t GetNoDataValueAsUInt64(int* found) override;
  CPLErr SetNoDataValue(double value) override { return nodata_changed(source().SetNoDataValue(value)); }
  CPLErr SetNoDataValueAsInt64(int64_t value) override { return nodata_changed(source().SetNoDataValueAsInt64(value)); }
  CPLErr SetNoDataValueAsUInt64(uint64_t value) override {
    return nodata_changed(source().SetNoDataValueAsUInt64(value));
  }
  CPLErr DeleteNoDataValue() override { return nodata_changed(source().DeleteNoDataValue()); }

  int HasArbitraryOverviews() override;
  int GetOverviewCount() override;
  GDALRasterBand* GetOverview(int index) override;
  GDALRasterBand* GetRasterSampleOverview(GUIntBig samples) override {
    return GDALRasterBand::GetRasterSampleOverview(samples);
  }
  GDALRasterBand* GetMaskBand() override;
  int GetMaskFlags() override;
  CPLErr CreateMaskBand(int flags) override;

  CPLErr GetStatistics(int approximate, int force, double* min, double* max, double* mean, double* deviation) override;
  CPLErr ComputeStatistics(int approximate, double* min, double* max, double* mean, double* deviation,
                           GDALProgressFunc progress, void* progress_data) override;
  CPLErr ComputeRasterMinMax(int approximate, double* min_and_max) override;
  CPLErr GetHistogram(double min, double max, int buckets, GUIntBig* counts, int include_outside, int approximate,
                      GDALProgressFunc progress, void* progress_data) override;
  CPLErr GetDefaultHistogram(double* min, double* max, int* buckets, GUIntBig** counts, int force,
                             GDALProgressFunc progress, void* progress_data) override;

  CPLErr AdviseRead(int x, int y, int width, int height, int buffer_width, int buffer_height, GDALDataType type,
                    OptionList options) override;
  CPLErr FlushCache(bool at_closing) override;

 protected:
  CPLErr IReadBlock(int column, int row, void* data) override;
  GDALRasterBlock* locked_block(int column, int row) override;
  CPLErr IRasterIO(GDALRWFlag direction, int x, int y, int width, int height, void* data, int buffer_width,
                   int buffer_height, GDALDataType type, GSpacing pixel_space, GSpacing line_space,
                   GDALRasterIOExtraArg* extra) override;
  int IGetDataCoverageStatus(int x, int y, int width, int height, int stop_flags, double* percent) override {
    return source().GetDataCoverageStatus(x, y, width, height, stop_flags, percent);
  }

 private:
  // None if it is the source that must be asked.
  const Answer* recall(Question::Kind kind, const char* name = nullptr, const char* domain = nullptr) const;
  CPLErr nodata_changed(CPLErr result);
  // Reads from the source driver's band: the handle's own, or a stand-in's.
  CPLErr by_driver(const std::function<CPLErr(GDALRasterBand&)>& read);
  // The same for work whose result the driver saves.
  CPLErr saved_by_driver(const std::function<CPLErr(GDALRasterBand&)>& work);
  // Gives nothing if it is the source driver's to read.
  std::optional<CPLErr> read_cached_block(int column, int row, void* data);
  // A program that reads pixel by pixel is served from GDAL's block cache: this band's, or its source's.
  bool read_pinpoint(const RasterRequest& request);
  void note_pinpoint_served(const RasterRequest& request);
  void settle_nodata();
  // GDAL's own mask of this kind over the cached bands, in the place of the source's. None if GDAL comes to another.
  GDALRasterBand* computed_mask(int flags, const GDALRasterBand* theirs);
  bool scans_the_cache(int approximate);
  // Runs one of GDAL's block-by-block scans, letting each block go as the next is read. Gives nothing if it is the
  // source driver's to do.
  std::optional<CPLErr> scan(int approximate, const std::function<CPLErr()>& body);
  // Runs a scan of the source's own, with the cache's pixels lent to its block cache meanwhile.
  CPLErr lend_blocks(const std::function<CPLErr(GDALRasterBand&)>& body);

  Wrappers& wrappers_;
  GDALRasterBand* source_ = nullptr;  // none if it is lazy
  std::shared_ptr<LayerReader> reader_;
  CacheDomain domain_;
  const GDALRasterBand* computed_mask_ = nullptr;  // the last that has been given out
  std::int64_t pinpoints_served_ = 0;              // by the cache
  GDALRasterBand* pinpoint_source_ = nullptr;      // once it has served one
  bool nodata_is_settled_ = false;
  bool scanning_ = false;
  std::optional<std::pair<int, int>> scanned_block_;
};

}  // namespace rcache
