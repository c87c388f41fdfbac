#include "layer_reader.h"

#include <memory_resource>

#include "options.h"

namespace rcache {
namespace {

// Otherwise GDAL warns, and takes the nearest pixel.
bool can_resample(GDALRasterBand& band, GDALRIOResampleAlg method) {
  if (method == GRIORA_Gauss) return GDALDataTypeIsComplex(band.GetRasterDataType()) == 0;
  const bool convolves =
      method == GRIORA_Bilinear || method == GRIORA_Cubic || method == GRIORA_CubicSpline || method == GRIORA_Lanczos;
  return !convolves || band.GetColorTable() == nullptr;
}

}  // namespace

std::optional<Box> LayerReader::window_of(const Range& rows, const Range& columns, std::span<const int> bands) {
  if (!is_recognised()) return std::nullopt;
  const auto [lowest, highest] = std::ranges::minmax(bands);
  const Box window{Range::between(lowest - 1L, highest), rows, columns};
  const Extents& shape = source_.blocks.shape;
  const bool inside = Box{{0, shape[0]}, {0, shape[1]}, {0, shape[2]}}.contains(window);
  return inside && rows.count > 0 && columns.count > 0 ? std::optional(window) : std::nullopt;
}

// Throws for a bad setting.
bool LayerReader::stands_aside(const Range& rows, const Range& columns, std::span<const int> bands) {
  if (!aside_.is_waiting() && !aside_.has_left_any()) return false;
  const std::optional<Box> window = window_of(rows, columns, bands);
  return window && aside_.leaves(*window);
}

bool LayerReader::caches() {
  try {
    return (bind() && reader_) || source_.file->is_spoilt();
  } catch (const std::exception&) {
    return true;  // so that the read which follows reports it
  }
}

bool LayerReader::caches(const Range& rows, const Range& columns, std::span<const int> bands) {
  first_read_reaches_ = rows.last();
  try {
    return !stands_aside(rows, columns, bands) && caches();
  } catch (const std::exception&) {
    return true;
  }
}

std::size_t LayerReader::count_read_otherwise(std::span<const int> bands) {
  if (source_.late_option.empty()) return 0;
  const bool as_at_first = !source_.late_option_has_changed();
  return static_cast<std::size_t>(std::ranges::count_if(
      bands, [&](int band) { return !source_.read_as_at_first.try_emplace(band, as_at_first).first->second; }));
}

GDALRasterBand* LayerReader::stand_in_for(std::span<const int> bands) {
  if (!source_.file->is_spoilt() && count_read_otherwise(bands) == 0) return nullptr;
  const std::vector<GDALRasterBand*> twins = stand_in_bands();
  return twins.empty() ? nullptr : twins.front();
}

std::vector<GDALRasterBand*> LayerReader::stand_in_bands() {
  // A stand-in lacks what the program has changed.
  GDALDataset* const stand_in = source_.file->is_edited() ? nullptr : source_.file->stand_in();
  if (stand_in == nullptr) return {};
  const QuietErrors quiet;  // the handle's own source has said the same of its overviews and masks
  std::vector<GDALRasterBand*> twins = source_.twins_in(*stand_in);
  if (!twins.empty() && source_.file->has_counted_overviews) twins.front()->GetOverviewCount();
  return twins;
}

// On a network that would cost requests. A driver with a late option would decode under another value of it.
void LayerReader::hand_over() {
  if (source_.slow_to_reach() || source_.late_option_has_changed() || route_->reason == kOutOfMemory) return;
  const std::vector<GDALRasterBand*> bands = source_.file->is_spoilt() ? stand_in_bands() : source_.bands();
  if (!bands.empty()) served_.hand_over_to(bands, source_.blocks);
}

CPLErr LayerReader::on_own_source(const std::function<CPLErr()>& call, std::span<const int> bands) {
  std::optional<ImposedOptions> as_at_first;
  if (!bands.empty() && source_.late_option_has_changed() && count_read_otherwise(bands) == 0)
    as_at_first.emplace(source_.late_option);
  const auto messages = CPLGetErrorCounter();
  const CPLErr result = call();
  if (messages != CPLGetErrorCounter()) {
    source_.file->distrust();
    // What the driver says of a failed block next time depends on what it has been asked in between.
    if (result == CE_Failure && CPLGetLastErrorNo() != CPLE_UserInterrupt && !is_bypassed())
      give_up("the source driver has failed to read some of it");
  }
  source_.own_source_read_otherwise |= source_.late_option_has_changed();
  return result;
}

bool LayerReader::leaves_resampling_to_source(const RasterRequest& request, std::span<const int> bands) {
  if (source_.format->embeds_a_dataset || !caches(request.rows, request.columns, bands)) return true;
  if (!request.nearest() && !can_resample(*source_.shown, request.extra->eResampleAlg)) return true;
  // The first of them is half the size, and GDAL takes it from a factor of about 1.6 unless told otherwise.
  if (request.shrinks() && route_ && route_->hidden_overviews && source_.shown->GetOverviewCount() == 0 &&
      (!request.nearest() || 2 * request.columns.count > 3 * std::int64_t{request.width} ||
       2 * request.rows.count > 3 * std::int64_t{request.height} ||
       CPLGetConfigOption("GDAL_OVERVIEW_OVERSAMPLING_THRESHOLD", nullptr) != nullptr)) {
    return true;
  }
  // Drivers differ on whether a window of the buffer's size is resampled for being off the pixel grid.
  if (request.same_size() && !request.nearest()) return !route_ || !route_->reads_by_blocks;
  return request.width < request.columns.count / 100 &&
         CPLTestBool(CPLGetConfigOption("GDAL_NO_COSTLY_OVERVIEW", "NO"));
}

std::optional<CPLErr> LayerReader::read(const RasterRequest& request, std::span<const int> bands, bool may_try_again) {
  try {
    GDALRasterBand& band = *source_.shown;
    first_read_reaches_ = request.rows.last();
    if (stands_aside(request.rows, request.columns, bands) || !bind() || count_read_otherwise(bands) > 0 ||
        !request.has_a_plain_buffer(std::ssize(bands))) {
      return std::nullopt;
    }
    std::array<std::byte, 256> stack;
    std::pmr::monotonic_buffer_resource memory(stack.data(), stack.size());
    std::pmr::vector<std::int64_t> layers(bands.begin(), bands.end(), &memory);
    for (std::int64_t& layer : layers) layer += route_->first_layer - 1;

    // GDAL's general code converts the rows of each block in runs, and picked pixels singly.
    using enum PixelConverter::Runs;
    if (request.plain()) {
      const bool runs_are_the_drivers = route_->reads_by_blocks && route_->chunks_are_as_wide_as_blocks;
      return read_converted(request,
                            {layers, AxisSelection(request.rows), AxisSelection(request.columns), route_->upside_down},
                            runs_are_the_drivers ? kAsTheyCome : kUnknown);
    }
    const NearestPicks picks(request, band.GetXSize(), band.GetYSize());
    if (request.same_size() && !picks.are_the_window() && !(route_->reads_by_blocks && picks.unambiguous())) {
      return std::nullopt;
    }
    // Where only rows are picked, it converts those in runs again.
    const bool singly = request.same_size() ? route_->reads_by_blocks : request.width != request.columns.count;
    return read_converted(request, {layers, picks.rows(), picks.columns(), route_->upside_down},
                          singly ? kSingly : kUnknown);
  } catch (const std::exception&) {
    if (const std::optional<CPLErr> failure = recover()) return failure;
    if (is_bypassed()) hand_over();
  }
  return !route_ && may_try_again ? read(request, bands, /*may_try_again=*/false) : std::nullopt;
}

std::optional<CPLErr> LayerReader::read_converted(const RasterRequest& request, const Selection& selection,
                                                  PixelConverter::Runs runs) {
  const PixelConverter converter(route_->nodata_rule, source_.type, request.type, runs);
  const Target target{static_cast<std::byte*>(request.data), request.band_space, request.line_space,
                      request.pixel_space, converter.changes_nothing() ? nullptr : &converter};
  std::function<void(double)> progress;
  if (request.extra != nullptr && request.extra->pfnProgress != nullptr) {
    progress = [extra = request.extra](double done) {
      if (extra->pfnProgress(done, "", extra->pProgressData) == 0) throw Cancelled();
    };
  }
  if (!read_selection(selection, target, std::move(progress))) return std::nullopt;
  Box window = selection.bounds();
  window.layers.start -= route_->first_layer;
  served_.note(window);
  return CE_None;
}

bool LayerReader::advise(const Range& rows, const Range& columns, std::span<const int> bands, bool shrinks) {
  const std::optional<Box> window = window_of(rows, columns, bands);
  first_read_reaches_ = rows.last();
  try {
    if (!window || aside_.would_leave(*window) || !caches() || !reader_) return false;
    if (shrinks) return true;
    std::vector<std::int64_t> layers;
    for (const int band : bands) layers.push_back(route_->first_layer + band - 1);
    advise_of({layers, AxisSelection(rows), AxisSelection(columns), route_->upside_down});
  } catch (const std::exception&) {
    return false;
  }
  return true;
}

}  // namespace rcache
