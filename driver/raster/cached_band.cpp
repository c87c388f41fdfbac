#include "cached_band.h"

#include <cstring>

#include "block_cache.h"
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
  return wrappers_.by_driver(*reader_, {&band, 1}, [&](GDALRasterBand* first) {
    if (first == nullptr) return read(source());
    return read(band == 1 ? *first : *first->GetDataset()->GetRasterBand(band));
  });
}

CPLErr CachedBand::saved_by_driver(const std::function<CPLErr(GDALRasterBand&)>& work) {
  return by_driver(
      [&](GDALRasterBand& theirs) { return on_behalf_of(source(), theirs, [&] { return work(theirs); }); });
}

// The GRIB driver changes a nodata value that lies among the data, if it decodes the band before it is asked for that.
void CachedBand::settle_nodata() {
  const SourceVariable& variable = reader_->source();
  if (!variable.format->decoding_may_change_nodata || std::exchange(nodata_is_settled_, true)) return;
  const auto turn = wrappers_.take_turn();
  if (!variable.read_as_at_first.contains(number())) return;
  std::vector<double> row(static_cast<std::size_t>(nBlockXSize) * static_cast<std::size_t>(nBlockYSize));
  const QuietErrors quiet;
  const int band = number();
  reader_->on_own_source([&] { return source().ReadBlock(0, 0, row.data()); }, {&band, 1});
}

GDALRasterBand* CachedBand::computed_mask(int flags, const GDALRasterBand* theirs) {
  const auto turn = wrappers_.take_turn();
  // The source's mask would read from overviews that are off only in the wrapper.
  const bool is_needed = reader_->may_cache() || (poDS != nullptr && !poDS->AreOverviewsEnabled());
  GDALRasterBand* const ours = is_needed ? GDALRasterBand::GetMaskBand() : nullptr;
  if (ours == nullptr || nMaskFlags != flags) return nullptr;
  // A band takes GDAL_FORCE_CACHING from the moment at which it is made, and the source may have made its mask earlier.
  constexpr auto kForcesCaching = &BandInternals::bForceCachedIO;
  if (std::exchange(computed_mask_, ours) != ours && theirs != nullptr) ours->*kForcesCaching = theirs->*kForcesCaching;
  return ours;
}

CPLErr CachedBand::CreateMaskBand(int flags) {
  wrappers_.forget_related();
  return source().CreateMaskBand(flags);
}

CPLErr CachedBand::IReadBlock(int column, int row, void* data) {
  const auto turn = wrappers_.take_turn();
  if (scanning_) {
    if (scanned_block_) FlushBlock(scanned_block_->first, scanned_block_->second, FALSE);
    scanned_block_ = {column, row};
  }
  if (const auto result = read_cached_block(column, row, data)) return *result;
  // Stock GDAL's ReadBlock decodes afresh, which shows only where the driver has something to say.
  const bool may_fill_a_block = bForceCachedIO != FALSE && !(kBandsChooseTheirBlocks && reader_->is_bypassed());
  const bool may_be_kept = may_fill_a_block || (reader_->has_stood_aside() && wrappers_.file().is_trusted());
  return by_driver([&](GDALRasterBand& theirs) {
    return may_be_kept && get_block(theirs, column, row, data) ? CE_None : theirs.ReadBlock(column, row, data);
  });
}

GDALRasterBlock* CachedBand::locked_block(int column, int row) {
  const auto turn = wrappers_.take_turn();
  GDALRasterBlock* block = reader_->is_bypassed() ? nullptr : TryGetLockedBlockRef(column, row);
  if (block != nullptr) return block;
  const auto take = [&](GDALRasterBlock* found) { return (block = found) == nullptr ? CE_Failure : CE_None; };
  if (reader_->is_bypassed() ||
      !wrappers_.attempt().run([&] { return take(GDALRasterBand::GetLockedBlockRef(column, row)); })) {
    by_driver([&](GDALRasterBand& theirs) { return take(theirs.GetLockedBlockRef(column, row)); });
  } else if (block != nullptr && reader_->is_bypassed()) {
    put_block(source(), column, row, block->GetDataRef());  // where it is looked for from now on
  }
  return block;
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

bool CachedBand::read_pinpoint(const RasterRequest& request) {
  return (pinpoints_served_ >= Admission::kPinpointsThatShowAHabit && copy_from_blocks(*this, request)) ||
         (pinpoint_source_ != nullptr && wrappers_.file().is_trusted() && copy_from_blocks(*pinpoint_source_, request));
}

void CachedBand::note_pinpoint_served(const RasterRequest& request) {
  const Range rows = GridAxis{nRasterYSize, nBlockYSize}.chunks_of(request.rows);
  const std::int64_t bytes = std::int64_t{nBlockXSize} * nBlockYSize * GDALGetDataTypeSizeBytes(eDataType);
  if (!Admission::copies_blocks_for_pinpoints(++pinpoints_served_, bytes * rows.count, GDALGetCacheUsed64(),
                                              GDALGetCacheMax64())) {
    return;
  }
  const auto column = static_cast<int>(request.columns.start / nBlockXSize);
  const std::unique_ptr<void, decltype(&VSIFree)> pixels(VSIMalloc(static_cast<std::size_t>(bytes)), VSIFree);
  for (auto row = static_cast<int>(rows.start); pixels && row < rows.end(); ++row) {
    if (read_cached_block(column, row, pixels.get()) == CE_None) put_block(*this, column, row, pixels.get());
  }
}

CPLErr CachedBand::IRasterIO(GDALRWFlag direction, int x, int y, int width, int height, void* data, int buffer_width,
                             int buffer_height, GDALDataType type, GSpacing pixel_space, GSpacing line_space,
                             GDALRasterIOExtraArg* extra) {
  const RasterRequest request{{x, width},  {y, height}, data, buffer_width, buffer_height, type,
                              pixel_space, line_space,  0,    extra};
  // Only where stock GDAL serves those from blocks too, and so would not notice later changes either.
  const bool is_pinpoint = direction == GF_Read && is_a_pinpoint(request, eDataType) &&
                           reader_->source().format->stock.in_block_cache != Format::Stock::Blocks::kNone;
  if (is_pinpoint && read_pinpoint(request)) return CE_None;
  const auto turn = wrappers_.take_turn();
  // Calls one of GDAL's methods that take these arguments.
  const auto call = [&](const auto& method) {
    return method(direction, x, y, width, height, data, buffer_width, buffer_height, type, pixel_space, line_space,
                  extra);
  };
  const int band = number();
  if (direction == GF_Read && (request.plain() || !reader_->leaves_resampling_to_source(request, {&band, 1}))) {
    if (request.shrinks() && GetOverviewCount() > 0) {
      int tried = FALSE;
      const CPLErr result = call([&](auto... arguments) { return TryOverviewRasterIO(arguments..., &tried); });
      if (tried != FALSE) return result;
    }
    if (!request.plain() && !request.nearest()) {
      // GDAL resamples, from plain reads of this band.
      const auto resample = [&] {
        return call([this](auto... arguments) { return GDALRasterBand::IRasterIO(arguments...); });
      };
      if (const auto result = wrappers_.attempt().run(resample)) return *result;
    } else if (const auto result = reader_->read(request, {&band, 1})) {
      if (is_pinpoint && result == CE_None) note_pinpoint_served(request);
      return *result;
    }
  }
  return by_driver([&](GDALRasterBand& theirs) {
    if (is_pinpoint && &theirs == &source()) pinpoint_source_ = &theirs;
    return call([&](auto... arguments) { return (theirs.*&BandInternals::IRasterIO)(arguments...); });
  });
}

CPLErr CachedBand::AdviseRead(int x, int y, int width, int height, int buffer_width, int buffer_height,
                              GDALDataType type, OptionList options) {
  const auto turn = wrappers_.take_turn();
  const int band = number();
  const bool shrinks = buffer_width < width || buffer_height < height;
  if (reader_->advise({y, height}, {x, width}, {&band, 1}, shrinks)) return CE_None;
  return source().AdviseRead(x, y, width, height, buffer_width, buffer_height, type, options);
}

CPLErr CachedBand::FlushCache(bool at_closing) {
  const auto turn = wrappers_.take_turn();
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

std::optional<CPLErr> CachedBand::scan(int approximate, const std::function<CPLErr()>& body) {
  const auto turn = wrappers_.take_turn();
  if (!scans_the_cache(approximate)) return std::nullopt;
  scanning_ = true;
  const std::optional<CPLErr> result = wrappers_.attempt().run(body);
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
  const auto here = [&] {
    return GDALRasterBand::ComputeStatistics(approximate, min, max, mean, deviation, progress, progress_data);
  };
  if (const auto result = scan(approximate, here)) return *result;
  return saved_by_driver([&](GDALRasterBand& theirs) {
    return theirs.ComputeStatistics(approximate, min, max, mean, deviation, progress, progress_data);
  });
}

CPLErr CachedBand::ComputeRasterMinMax(int approximate, double* min_and_max) {
  const auto here = [&] { return GDALRasterBand::ComputeRasterMinMax(approximate, min_and_max); };
  if (const auto result = scan(approximate, here)) return *result;
  return by_driver([&](GDALRasterBand& theirs) { return theirs.ComputeRasterMinMax(approximate, min_and_max); });
}

// Histograms are looked up and saved by the source's own band, where no wrapper can stand in.
CPLErr CachedBand::lend_blocks(const std::function<CPLErr(GDALRasterBand&)>& body) {
  const auto turn = wrappers_.take_turn();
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
  // A driver that has taken over keeps them, as it would have without the plugin.
  if (reader_->is_bypassed()) return result;
  while (lent-- > 0) source().FlushBlock(static_cast<int>(lent % columns), static_cast<int>(lent / columns), FALSE);
  return result;
}

CPLErr CachedBand::GetHistogram(double min, double max, int buckets, GUIntBig* counts, int include_outside,
                                int approximate, GDALProgressFunc progress, void* progress_data) {
  settle_nodata();
  const bool may_be_saved = has_saved_histogram(source());
  if (approximate != FALSE && !may_be_saved) GetOverviewCount();
  const auto compute = [&](GDALRasterBand& theirs) {
    return theirs.GetHistogram(min, max, buckets, counts, include_outside, approximate, progress, progress_data);
  };
  // A sample, or a histogram that may have been saved, needs fewer pixels than would be lent.
  return approximate == FALSE && !may_be_saved ? lend_blocks(compute) : saved_by_driver(compute);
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
