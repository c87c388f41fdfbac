#include "cached_band.h"

#include <cstring>

#include "cached_dataset.h"
#include "on_behalf.h"
#include "wrappers.h"

namespace rcache {
namespace {

// Names protected members, in order to reach them in another band.
struct BandInternals : GDALRasterBand {
  using GDALRasterBand::bForceCachedIO;
  using GDALRasterBand::IRasterIO;
};

// From GDAL's block cache, if it is there.
bool get_block(GDALRasterBand& band, int column, int row, void* pixels) {
  GDALRasterBlock* const block = band.TryGetLockedBlockRef(column, row);
  if (block == nullptr) return false;
  std::memcpy(pixels, block->GetDataRef(), static_cast<std::size_t>(block->GetBlockSize()));
  block->DropLock();
  return true;
}

// Into GDAL's block cache, if there is room.
void put_block(GDALRasterBand& band, int column, int row, const void* pixels) {
  GDALRasterBlock* const block = band.GetLockedBlockRef(column, row, TRUE);
  if (block == nullptr) return;
  std::memcpy(block->GetDataRef(), pixels, static_cast<std::size_t>(block->GetBlockSize()));
  block->DropLock();
}

}  // namespace

CachedBand::CachedBand(Wrappers& wrappers, GDALRasterBand& source, CachedDataset* dataset,
                       std::shared_ptr<LayerReader> reader)
    : wrappers_(wrappers), source_(&source), reader_(std::move(reader)) {
  poDS = dataset;
  nBand = source.GetBand();
  nRasterXSize = source.GetXSize();
  nRasterYSize = source.GetYSize();
  eDataType = source.GetRasterDataType();
  bForceCachedIO = source.*&BandInternals::bForceCachedIO;
  source.GetBlockSize(&nBlockXSize, &nBlockYSize);
}

CachedBand::CachedBand(Wrappers& wrappers, const Layout& layout, std::shared_ptr<LayerReader> reader)
    : wrappers_(wrappers), reader_(std::move(reader)) {
  eDataType = layout.type;
  nBlockXSize = layout.block_width;
  nBlockYSize = layout.block_height;
}

GDALRasterBand& CachedBand::source() const {
  return source_ != nullptr ? *source_ : *static_cast<CachedDataset*>(poDS)->source().GetRasterBand(nBand);
}

BandPath CachedBand::path() const {
  const BandPath& first = reader_->source().path;
  return number() == 1 ? first : first.then({BandPath::Step::Kind::kBand, nBand});
}

// A driver that fails to save the value may use it all the same.
CPLErr CachedBand::nodata_changed(CPLErr result) {
  if (result == CE_None) InvalidateMaskBand();
  wrappers_.file().note_edit();
  reader_->use_source_driver("the nodata value, which drivers fill gaps with, was changed on this handle");
  return result;
}

CPLErr CachedBand::by_driver(const std::function<CPLErr(GDALRasterBand&)>& read) {
  const int band = number();
  if (GDALRasterBand* const first = reader_->stand_in_for({&band, 1})) {
    return read(band == 1 ? *first : *first->GetDataset()->GetRasterBand(band));
  }
  return on_own_source([&] { return read(source()); });
}

CPLErr CachedBand::saved_by_driver(const std::function<CPLErr(GDALRasterBand&)>& work) {
  return by_driver(
      [&](GDALRasterBand& theirs) { return on_behalf_of(source(), theirs, [&] { return work(theirs); }); });
}

CPLErr CachedBand::on_own_source(const std::function<CPLErr()>& call) {
  wrappers_.mirror_overview_switches();
  const int band = number();
  return reader_->on_own_source(call, {&band, 1});
}

// The GRIB driver changes a nodata value that lies among the data, if it decodes the band before it is asked for that.
void CachedBand::settle_nodata() {
  const SourceVariable& variable = reader_->source();
  if (!variable.format->decoding_may_change_nodata || std::exchange(nodata_is_settled_, true) ||
      !variable.read_as_at_first.contains(number()))
    return;
  std::vector<double> row(static_cast<std::size_t>(nBlockXSize) * static_cast<std::size_t>(nBlockYSize));
  const QuietErrors quiet;
  on_own_source([&] { return source().ReadBlock(0, 0, row.data()); });
}

CPLErr CachedBand::CreateMaskBand(int flags) {
  wrappers_.forget_related();
  return source().CreateMaskBand(flags);
}

CPLErr CachedBand::IReadBlock(int column, int row, void* data) {
  has_had_blocks_ = true;
  if (scanning_) {
    if (scanned_block_) FlushBlock(scanned_block_->first, scanned_block_->second, FALSE);
    scanned_block_ = {column, row};
  }
  if (const auto result = read_cached_block(column, row, data)) return *result;
  return by_driver([&](GDALRasterBand& theirs) {
    if ((reader_->has_stood_aside() || bForceCachedIO != FALSE) && get_block(theirs, column, row, data)) return CE_None;
    const CPLErr result = theirs.ReadBlock(column, row, data);
    // A scan of its own would have left it there, and would not say again what it has said of it.
    if (result == CE_None && scanning_) put_block(theirs, column, row, data);
    return result;
  });
}

std::optional<CPLErr> CachedBand::read_cached_block(int column, int row, void* data) {
  const Range columns = Range{std::int64_t{column} * nBlockXSize, nBlockXSize}.overlap({0, nRasterXSize});
  const Range rows = Range{std::int64_t{row} * nBlockYSize, nBlockYSize}.overlap({0, nRasterYSize});
  const GSpacing size = GDALGetDataTypeSizeBytes(eDataType);
  const int band = number();
  const GSpacing line = size * nBlockXSize;
  const auto result = reader_->read(
      {columns, rows, data, static_cast<int>(columns.count), static_cast<int>(rows.count), eDataType, size, line},
      {&band, 1});
  for (std::int64_t y = columns.count < nBlockXSize ? 0 : rows.count; result && y < nBlockYSize; ++y) {
    const GSpacing filled = y < rows.count ? size * columns.count : 0;
    std::memset(static_cast<std::byte*>(data) + y * line + filled, 0, static_cast<std::size_t>(line - filled));
  }
  return result;
}

// Otherwise GDAL warns, and takes the nearest pixel.
bool CachedBand::interpolates(GDALRIOResampleAlg method) {
  if (method == GRIORA_Gauss) return GDALDataTypeIsComplex(eDataType) == 0;
  const bool convolves =
      method == GRIORA_Bilinear || method == GRIORA_Cubic || method == GRIORA_CubicSpline || method == GRIORA_Lanczos;
  return !convolves || GetColorTable() == nullptr;
}

CPLErr CachedBand::IRasterIO(GDALRWFlag direction, int x, int y, int width, int height, void* data, int buffer_width,
                             int buffer_height, GDALDataType type, GSpacing pixel_space, GSpacing line_space,
                             GDALRasterIOExtraArg* extra) {
  const RasterRequest request{{x, width},  {y, height}, data, buffer_width, buffer_height, type,
                              pixel_space, line_space,  0,    extra};
  const int band = number();
  if (direction == GF_Read && (request.plain() || !reader_->leaves_resampling_to_source(request, {&band, 1}))) {
    if (request.shrinks() && GetOverviewCount() > 0) {
      int tried = FALSE;
      const CPLErr result = TryOverviewRasterIO(direction, x, y, width, height, data, buffer_width, buffer_height, type,
                                                pixel_space, line_space, extra, &tried);
      if (tried != FALSE) return result;
    }
    if (!request.plain() && !request.nearest()) {
      // GDAL resamples, from plain reads of this band.
      const CPLErr result = GDALRasterBand::IRasterIO(direction, x, y, width, height, data, buffer_width, buffer_height,
                                                      type, pixel_space, line_space, extra);
      if (!interpolates(extra->eResampleAlg)) GDALRasterBand::FlushCache(false);
      return result;
    }
    if (const auto result = reader_->read(request, {&band, 1})) return *result;
  }
  return by_driver([&](GDALRasterBand& theirs) {
    return (theirs.*&BandInternals::IRasterIO)(direction, x, y, width, height, data, buffer_width, buffer_height, type,
                                               pixel_space, line_space, extra);
  });
}

CPLErr CachedBand::AdviseRead(int x, int y, int width, int height, int buffer_width, int buffer_height,
                              GDALDataType type, OptionList options) {
  const int band = number();
  const bool shrinks = buffer_width < width || buffer_height < height;
  if (reader_->advise({y, height}, {x, width}, {&band, 1}, shrinks)) return CE_None;
  return source().AdviseRead(x, y, width, height, buffer_width, buffer_height, type, options);
}

CPLErr CachedBand::FlushCache(bool at_closing) {
  reader_->flush();
  if (wrappers_.file().present_stand_in() != nullptr)
    by_driver([=](GDALRasterBand& theirs) { return theirs.FlushCache(at_closing); });
  const CPLErr result = GDALRasterBand::FlushCache(at_closing);
  return wrappers_.file().open_dataset() == nullptr ? result : std::max(result, source().FlushCache(at_closing));
}

bool CachedBand::scans_the_cache(int approximate) {
  if (reader_->source().format->embeds_a_dataset) return false;
  if (approximate != FALSE) GetOverviewCount();
  settle_nodata();
  const int band = number();
  return reader_->caches({0, nRasterYSize}, {0, nRasterXSize}, {&band, 1}) && !wrappers_.file().is_spoilt();
}

CPLErr CachedBand::scan(const std::function<CPLErr()>& body) {
  scanning_ = true;
  const CPLErr result = body();
  scanning_ = false;
  scanned_block_.reset();
  GDALRasterBand::FlushCache(false);
  return result;
}

CPLErr CachedBand::GetStatistics(int approximate, int force, double* min, double* max, double* mean,
                                 double* deviation) {
  return GDALRasterBand::GetStatistics(approximate, force, min, max, mean, deviation);
}

CPLErr CachedBand::ComputeStatistics(int approximate, double* min, double* max, double* mean, double* deviation,
                                     GDALProgressFunc progress, void* progress_data) {
  if (!scans_the_cache(approximate)) {
    return saved_by_driver([&](GDALRasterBand& theirs) {
      return theirs.ComputeStatistics(approximate, min, max, mean, deviation, progress, progress_data);
    });
  }
  return scan([&] {
    return GDALRasterBand::ComputeStatistics(approximate, min, max, mean, deviation, progress, progress_data);
  });
}

CPLErr CachedBand::ComputeRasterMinMax(int approximate, double* min_and_max) {
  if (!scans_the_cache(approximate))
    return by_driver([&](GDALRasterBand& theirs) { return theirs.ComputeRasterMinMax(approximate, min_and_max); });
  return scan([&] { return GDALRasterBand::ComputeRasterMinMax(approximate, min_and_max); });
}

// Histograms are looked up and saved by the source's own band, where no wrapper can stand in.
CPLErr CachedBand::lend_blocks(const std::function<CPLErr(GDALRasterBand&)>& body) {
  const std::int64_t columns = divide_up(nRasterXSize, nBlockXSize);
  const std::int64_t rows = divide_up(nRasterYSize, nBlockYSize);
  const double bytes = static_cast<double>(columns * nBlockXSize) * static_cast<double>(rows * nBlockYSize) *
                       GDALGetDataTypeSizeBytes(eDataType);
  if (!scans_the_cache(FALSE) || 2 * bytes > static_cast<double>(GDALGetCacheMax64())) return saved_by_driver(body);
  // A histogram asks for it before the first pixel is decoded.
  if (reader_->source().format->decoding_may_change_nodata) source().GetNoDataValue(nullptr);
  std::vector<std::byte> pixels(static_cast<std::size_t>(bytes / static_cast<double>(columns * rows)));
  std::int64_t lent = 0;
  for (; lent < columns * rows; ++lent) {
    const auto column = static_cast<int>(lent % columns);
    const auto row = static_cast<int>(lent / columns);
    if (read_cached_block(column, row, pixels.data()) != CE_None) break;
    put_block(source(), column, row, pixels.data());
  }
  const CPLErr result = saved_by_driver(body);
  while (lent-- > 0) source().FlushBlock(static_cast<int>(lent % columns), static_cast<int>(lent / columns), FALSE);
  return result;
}

CPLErr CachedBand::GetHistogram(double min, double max, int buckets, GUIntBig* counts, int include_outside,
                                int approximate, GDALProgressFunc progress, void* progress_data) {
  settle_nodata();
  if (approximate != FALSE) GetOverviewCount();
  const auto compute = [&](GDALRasterBand& theirs) {
    return theirs.GetHistogram(min, max, buckets, counts, include_outside, approximate, progress, progress_data);
  };
  // A sample, or a histogram that may have been saved, needs fewer pixels than would be lent.
  double ignored = 0;
  int saved_buckets = 0;
  GUIntBig* saved = nullptr;
  const bool lend = approximate == FALSE && source().GetDefaultHistogram(&ignored, &ignored, &saved_buckets, &saved,
                                                                         FALSE, nullptr, nullptr) != CE_None;
  CPLFree(saved);
  return lend ? lend_blocks(compute) : saved_by_driver(compute);
}

CPLErr CachedBand::GetDefaultHistogram(double* min, double* max, int* buckets, GUIntBig** counts, int force,
                                       GDALProgressFunc progress, void* progress_data) {
  settle_nodata();
  const CPLErr saved = source().GetDefaultHistogram(min, max, buckets, counts, FALSE, progress, progress_data);
  if (saved == CE_None || force == FALSE) return saved;
  return lend_blocks([&](GDALRasterBand& theirs) {
    return theirs.GetDefaultHistogram(min, max, buckets, counts, TRUE, progress, progress_data);
  });
}

}  // namespace rcache
