#include "layer_reader.h"

#include <cstring>
#include <memory_resource>
#include <new>

#include "budget.h"
#include "options.h"
#include "rcache/fork_gate.h"
#include "report.h"
#include "routing.h"

namespace rcache {
namespace {

constexpr std::int64_t kRepeatsWorthTelling = 16;

struct Cancelled : std::exception {};

CPLErr report(const std::exception& error) {
  CPLError(CE_Failure, CPLE_AppDefined, "RCACHE: %s", error.what());
  return CE_Failure;
}

// As NAME=VALUE, with its default if it is not set.
std::string present_value_of(const char* option_and_default) {
  const std::string name(option_and_default, std::strcspn(option_and_default, "="));
  return name + '=' + CPLGetConfigOption(name.c_str(), option_and_default + name.size() + 1);
}

}  // namespace

void LayerReader::begin() {
  if (is_recognised_.has_value()) return;
  is_recognised_ = source_.describe_bands();
  if (*source_.format->option_read_late != '\0')
    source_.late_option.AddString(present_value_of(source_.format->option_read_late).c_str());
}

std::optional<Box> LayerReader::window_of(const Range& rows, const Range& columns, std::span<const int> bands) {
  begin();
  const auto [lowest, highest] = std::ranges::minmax(bands);
  const Box window{Range::between(lowest - 1L, highest), rows, columns};
  const Extents& shape = source_.blocks.shape;
  const bool inside = Box{{0, shape[0]}, {0, shape[1]}, {0, shape[2]}}.contains(window);
  return is_recognised_ == true && inside && rows.count > 0 && columns.count > 0 ? std::optional(window) : std::nullopt;
}

// Throws for a bad setting.
bool LayerReader::stands_aside(const Range& rows, const Range& columns, std::span<const int> bands) {
  if (!aside_.is_waiting() && !aside_.has_left_any()) return false;
  const std::optional<Box> window = window_of(rows, columns, bands);
  return window && aside_.leaves(*window);
}

// Throws for a bad setting.
bool LayerReader::bind() {
  source_.file->note_request();
  if (reader_ && route_->product->removed()) reset();
  if (!route_ || threads_ == 0) {
    const Settings settings = Settings::read();
    take(settings);
    if (!route_) bind_to_route(settings);
  }
  return route_->mode != Route::Mode::kBypass;
}

void LayerReader::bind_to_route(const Settings& settings) {
  source_.file->note_request();
  begin();
  if (is_recognised_ == false) return use_source_driver("its data type or block size is not recognised");
  const ForkGate::Pass pass;
  auto route =
      std::make_unique<Route>(find_route(source_, {settings.direct_decode, settings.threads, first_read_reaches_}));
  if (route->mode == Route::Mode::kCached) {
    VariableCache& variable = route->product->variable(*route->provider, route->key.text());
    add_to_report(settings, *route, variable);
    trace_ = start_trace(settings, *route, variable.grid());
    reader_ = std::make_unique<VariableReader>(variable, *route->provider);
  } else if (route->mode == Route::Mode::kUncached) {
    uncached_grid_ = std::make_unique<ChunkGrid>(route->provider->describe({}));
  }
  route_ = std::move(route);
}

void LayerReader::take(const Settings& settings) {
  Budget::apply(settings);
  threads_ = settings.threads;
  if (const std::string warning = store_ ? store_->take_warning() : ""; !warning.empty()) {
    CPLError(CE_Warning, CPLE_FileIO, "RCACHE: %s.", warning.c_str());
  }
  store_ = settings.open_store();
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

void LayerReader::heed(const UseSourceDriver& verdict) {
  if (verdict.then() == UseSourceDriver::Then::kFindNewRoute) reset();
  if (verdict.then() == UseSourceDriver::Then::kStayThere) use_source_driver(verdict.what());
}

bool LayerReader::late_option_has_changed() const {
  return !source_.late_option.empty() && present_value_of(source_.format->option_read_late) != source_.late_option[0];
}

std::size_t LayerReader::count_read_otherwise(std::span<const int> bands) {
  if (source_.late_option.empty()) return 0;
  const bool as_at_first = !late_option_has_changed();
  return static_cast<std::size_t>(std::ranges::count_if(
      bands, [&](int band) { return !source_.read_as_at_first.try_emplace(band, as_at_first).first->second; }));
}

GDALRasterBand* LayerReader::stand_in_for(std::span<const int> bands) {
  // A stand-in lacks what the program has changed.
  if ((!source_.file->is_spoilt() && count_read_otherwise(bands) == 0) || source_.file->is_edited()) return nullptr;
  GDALDataset* const stand_in = source_.file->stand_in();
  if (stand_in == nullptr) return nullptr;
  const QuietErrors quiet;  // the handle's own source has said the same of its overviews and masks
  const std::vector<GDALRasterBand*> twins = source_.twins_in(*stand_in);
  if (!twins.empty() && source_.file->has_counted_overviews) twins.front()->GetOverviewCount();
  return twins.empty() ? nullptr : twins.front();
}

CPLErr LayerReader::on_own_source(const std::function<CPLErr()>& call, std::span<const int> bands) {
  std::optional<ImposedOptions> as_at_first;
  if (!bands.empty() && late_option_has_changed() && count_read_otherwise(bands) == 0)
    as_at_first.emplace(source_.late_option);
  const auto messages = CPLGetErrorCounter();
  const CPLErr result = call();
  if (messages != CPLGetErrorCounter()) source_.file->distrust();
  source_.own_source_read_otherwise |= late_option_has_changed();
  return result;
}

void LayerReader::reset() {
  reader_.reset();
  if (!route_) return;
  // Not before: the loads that the reader waits for may be waiting at the gate.
  const ForkGate::Pass pass;
  uncached_grid_.reset();
  route_.reset();
}

void LayerReader::use_source_driver(const std::string& reason) {
  const bool hidden_overviews = route_ && route_->hidden_overviews;
  reset();
  route_ = std::make_unique<Route>(Route::bypass(reason));
  route_->hidden_overviews = hidden_overviews;
}

void LayerReader::flush() {
  if (!route_ || route_->mode == Route::Mode::kBypass) return;
  if (!route_->key.files.empty() && !source_.slow_to_reach() && route_->key.is_unchanged()) return;
  source_.file->drop_private_product();
  reset();
}

bool LayerReader::leaves_resampling_to_source(const RasterRequest& request, std::span<const int> bands) {
  if (!caches(request.rows, request.columns, bands)) return true;
  // The first of them is half the size, and GDAL takes it from a factor of about 1.6 unless told otherwise.
  if (request.shrinks() && route_ && route_->hidden_overviews && source_.bands.front()->GetOverviewCount() == 0 &&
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
    GDALRasterBand& band = *source_.bands.front();
    first_read_reaches_ = request.rows.last();
    if (stands_aside(request.rows, request.columns, bands) || !bind() || count_read_otherwise(bands) > 0)
      return std::nullopt;
    std::array<std::byte, 256> stack;
    std::pmr::monotonic_buffer_resource memory(stack.data(), stack.size());
    std::pmr::vector<std::int64_t> layers(bands.begin(), bands.end(), &memory);
    for (std::int64_t& layer : layers) layer += route_->first_layer - 1;

    // GDAL's general code converts the rows of each block in runs, and picked pixels singly.
    using enum PixelConverter::Runs;
    if (request.plain()) {
      const bool runs_are_the_drivers = route_->reads_by_blocks && route_->chunks_are_as_wide_as_blocks;
      return read_selection(request,
                            {layers, AxisSelection(request.rows), AxisSelection(request.columns), route_->upside_down},
                            runs_are_the_drivers ? kAsTheyCome : kUnknown);
    }
    const NearestPicks picks(request, band.GetXSize(), band.GetYSize());
    if (request.same_size() && !picks.are_the_window() && !(route_->reads_by_blocks && picks.unambiguous())) {
      return std::nullopt;
    }
    return read_selection(request, {layers, picks.rows(), picks.columns(), route_->upside_down},
                          route_->reads_by_blocks || !request.same_size() ? kSingly : kUnknown);
  } catch (const UseSourceDriver& verdict) {
    heed(verdict);
    if (!route_ && may_try_again) return read(request, bands, /*may_try_again=*/false);
  } catch (const std::bad_alloc&) {
    use_source_driver(kOutOfMemory);
    source_.file->cache().clear();
  } catch (const Cancelled&) {
    return CE_Failure;  // as GDAL does, without a message
  } catch (const std::exception& error) {
    return report(error);
  }
  return std::nullopt;
}

std::optional<CPLErr> LayerReader::read_selection(const RasterRequest& request, const Selection& selection,
                                                  PixelConverter::Runs runs) {
  const PixelConverter converter(route_->nodata_rule, source_.bands.front()->GetRasterDataType(), request.type, runs);
  const Target target{static_cast<std::byte*>(request.data), request.band_space, request.line_space,
                      request.pixel_space, converter.changes_nothing() ? nullptr : &converter};
  ReadOptions options{.threads = threads_, .store = store_};
  if (request.extra != nullptr && request.extra->pfnProgress != nullptr) {
    options.progress = [extra = request.extra](double done) {
      if (extra->pfnProgress(done, "", extra->pProgressData) == 0) throw Cancelled();
    };
  }

  if (uncached_grid_) {
    if (!Admission::reads_uncached(*uncached_grid_, selection)) return std::nullopt;
    read_uncached(source_.file->cache().pool(), *route_->provider, *uncached_grid_, selection, target, options);
    return CE_None;
  }
  if (route_->groups_blocks && aside_.leaves_blocks(reader_->variable(), selection)) return std::nullopt;
  if (trace_) trace_(selection);
  const std::string name = accessor();
  options.accessor = name;
  options.passes_through = route_->chunks_are_cheap && aside_.passes_through(selection);
  options.first_of_its_handle = !std::exchange(has_read_, true);
  if (reader_->read(selection, target, options) > 0) {
    advise_on_budget();
    take(Settings::read());
  }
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
    const std::string name = accessor();
    reader_->advise({layers, AxisSelection(rows), AxisSelection(columns), route_->upside_down},
                    {.accessor = name, .threads = threads_, .store = store_});
  } catch (const std::exception&) {
    return false;
  }
  return true;
}

std::string LayerReader::accessor() const {
  const std::string& own = source_.file->request().accessor;
  if (!own.empty()) return own;
  const ForkGate::Pass pass;
  const char* const name = CPLGetConfigOption(kAccessorOption, "");
  return std::string(*name == '\0' ? kDefaultAccessor : name);
}

void LayerReader::advise_on_budget() {
  const VariableCounts counts = reader_->variable().counts();
  if (counts.repeat_loads < kRepeatsWorthTelling || 3 * counts.repeat_loads < counts.loads) return;
  if (std::exchange(source_.file->has_advised_on_budget, true)) return;
  const std::int64_t megabytes =
      divide_up(counts.distinct_bytes + counts.distinct_bytes / 4, std::int64_t{1} << 20) + 1;
  CPLDebug("RCACHE", "%s: %s of %s chunk loads were repeats. RCACHE_MEMORY_LIMIT=%sMB would end that.",
           without_credentials(source_.file->request().name).c_str(), std::to_string(counts.repeat_loads).c_str(),
           std::to_string(counts.loads).c_str(), std::to_string(megabytes).c_str());
}

// Asking does not put the settings into force.
void LayerReader::describe(CPLStringList& items) {
  try {
    if (!route_) bind_to_route(Settings::read());
    aside_.stop_waiting();
  } catch (const std::exception& error) {
    report(error);
    return;
  }
  if (reader_) {
    items.SetNameValue("CHUNK_SHAPE", shape_text(reader_->variable().grid().descriptor().chunk_shape).c_str());
    items.SetNameValue("SHAPE", shape_text(reader_->variable().grid().descriptor().shape).c_str());
    items.SetNameValue("CODEC",
                       route_->codec.empty() ? source_.file->dataset().GetDriverName() : route_->codec.c_str());
    items.SetNameValue("SHARED", route_->shared ? "YES" : "NO");
  }
  items.SetNameValue("CACHED", reader_ ? "YES" : "NO");
  items.SetNameValue("READ_METHOD", route_->method());
  items.SetNameValue("READ_REASON", route_->reason.c_str());
}

}  // namespace rcache
