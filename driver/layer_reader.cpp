#include "layer_reader.h"

#include <cstring>
#include <memory_resource>
#include <new>

#include "budget.h"
#include "rcache/fork_gate.h"
#include "report.h"
#include "sources/formats.h"

namespace rcache {
namespace {

// Decoding all of a variable that is smaller than this is too quick to matter.
constexpr std::int64_t kSmallVariable = std::int64_t{16} << 20;
constexpr std::int64_t kRepeatsWorthTelling = 16;

constexpr const char* kOutOfMemory = "there was not enough memory for the cache";

struct Cancelled : std::exception {};

bool fits(const ChunkGrid& grid, std::int64_t first_layer, const VariableDescriptor& bands) {
  return grid.element_size() == size_of(bands.type) && first_layer + bands.shape[0] <= grid.layer_count() &&
         grid.rows().size == bands.shape[1] && grid.columns().size == bands.shape[2];
}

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

// Throws for a bad setting.
bool LayerReader::bind() {
  layers_.file->note_request();
  if (reader_ && route_->product->removed()) reset();
  if (!route_ || threads_ == 0) {
    const Settings settings = Settings::read();
    take(settings);
    if (!route_) bind_to_route(settings);
  }
  return route_->provider != nullptr;
}

void LayerReader::bind_to_route(const Settings& settings) {
  layers_.file->note_request();
  if (layers_.late_option.empty() && *layers_.format->option_read_late != '\0') {
    layers_.late_option.AddString(present_value_of(layers_.format->option_read_late).c_str());
  }
  try {
    const ForkGate::Pass pass;
    route_ = std::make_unique<Route>(find_route(layers_, settings));
    if (route_->product) {
      reader_ = std::make_unique<VariableReader>(route_->product, *route_->provider, route_->key.text());
      if (!fits(reader_->variable().grid(), route_->first_layer, layers_.in_blocks(1))) {
        throw UseSourceDriver("another handle on the file has shown other bands");
      }
      add_to_report(settings, *route_, reader_->variable());
      trace_ = start_trace(settings, *route_, reader_->variable().grid());
    } else if (route_->provider) {
      uncached_grid_ = std::make_unique<ChunkGrid>(route_->provider->describe({}));
    }
  } catch (const UseSourceDriver& verdict) {
    use_source_driver(verdict.what());
  } catch (const std::invalid_argument& absurd_shape) {
    use_source_driver(absurd_shape.what());
  } catch (const std::bad_alloc&) {
    use_source_driver(kOutOfMemory);
  } catch (...) {
    reset();
    throw;
  }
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
    return (bind() && reader_) || layers_.file->is_spoilt();
  } catch (const std::exception&) {
    return true;  // so that the read which follows reports it
  }
}

void LayerReader::heed(const UseSourceDriver& verdict) {
  if (verdict.then() == UseSourceDriver::Then::kFindNewRoute) reset();
  if (verdict.then() == UseSourceDriver::Then::kStayThere) use_source_driver(verdict.what());
}

bool LayerReader::late_option_has_changed() const {
  return !layers_.late_option.empty() && present_value_of(layers_.format->option_read_late) != layers_.late_option[0];
}

std::size_t LayerReader::count_read_otherwise(std::span<const int> bands) {
  if (layers_.late_option.empty()) return 0;
  const bool as_at_first = !late_option_has_changed();
  return static_cast<std::size_t>(std::ranges::count_if(
      bands, [&](int band) { return !layers_.read_as_at_first.try_emplace(band, as_at_first).first->second; }));
}

GDALRasterBand* LayerReader::stand_in_for(std::span<const int> bands) {
  // A stand-in lacks what the program has changed.
  if ((!layers_.file->is_spoilt() && count_read_otherwise(bands) == 0) || layers_.file->is_edited()) return nullptr;
  GDALDataset* const stand_in = layers_.file->stand_in();
  if (stand_in == nullptr) return nullptr;
  const QuietErrors quiet;  // the handle's own source has said the same of its overviews and masks
  const std::vector<GDALRasterBand*> twins = layers_.twins_in(*stand_in);
  return twins.empty() ? nullptr : twins.front();
}

CPLErr LayerReader::on_own_source(const std::function<CPLErr()>& call) {
  const auto messages = CPLGetErrorCounter();
  const CPLErr result = call();
  if (messages != CPLGetErrorCounter() || late_option_has_changed()) layers_.file->distrust();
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
  route_ = std::make_unique<Route>(Route::through_source(reason));
  route_->hidden_overviews = hidden_overviews;
}

void LayerReader::flush() {
  if (!route_ || !route_->provider) return;
  layers_.file->drop_private_product();
  reset();
}

bool LayerReader::leaves_resampling_to_source(const RasterRequest& request) {
  layers_.first_read_reaches = request.rows.last();
  if (!caches()) return true;
  // The first of them is half the size, and GDAL takes it from a factor of about 1.6 unless told otherwise.
  if (request.shrinks() && route_ && route_->hidden_overviews && layers_.bands.front()->GetOverviewCount() == 0 &&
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

std::optional<CPLErr> LayerReader::read(const RasterRequest& request, std::span<const int> bands) {
  try {
    GDALRasterBand& band = *layers_.bands.front();
    layers_.first_read_reaches = request.rows.last();
    if (!bind() || count_read_otherwise(bands) > 0) return std::nullopt;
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
  } catch (const std::bad_alloc&) {
    use_source_driver(kOutOfMemory);
    CacheManager::instance().clear();
  } catch (const Cancelled&) {
    return CE_Failure;  // as GDAL does, without a message
  } catch (const std::exception& error) {
    return report(error);
  }
  return std::nullopt;
}

std::optional<CPLErr> LayerReader::read_selection(const RasterRequest& request, const Selection& selection,
                                                  PixelConverter::Runs runs) {
  const PixelConverter converter(route_->nodata_rule, layers_.bands.front()->GetRasterDataType(), request.type, runs);
  const Target target{static_cast<std::byte*>(request.data), request.band_space, request.line_space,
                      request.pixel_space, converter.changes_nothing() ? nullptr : &converter};
  ReadOptions options{.threads = threads_, .store = store_};
  if (request.extra != nullptr && request.extra->pfnProgress != nullptr) {
    options.progress = [extra = request.extra](double done) {
      if (extra->pfnProgress(done, "", extra->pProgressData) == 0) throw Cancelled();
    };
  }

  if (uncached_grid_) {
    if (!worth_reading_uncached(selection)) return std::nullopt;
    read_uncached(CacheManager::instance().pool(), *route_->provider, *uncached_grid_, selection, target, options);
    return CE_None;
  }
  if (wastes_decoding(selection)) return std::nullopt;
  if (trace_) trace_(selection);
  const std::string name = accessor();
  options.accessor = name;
  options.first_of_its_handle = !std::exchange(has_read_, true);
  if (reader_->read(selection, target, options) > 0) {
    advise_on_budget();
    take(Settings::read());
  }
  return CE_None;
}

// The source driver keeps the blocks that it reads, which serves better a reader who comes back for the rest.
bool LayerReader::worth_reading_uncached(const Selection& selection) const {
  const ChunkGrid& grid = *uncached_grid_;
  const auto touched = [](const GridAxis& axis, const AxisSelection& picks) {
    return std::min(axis.chunks_of(picks.bounds()).count * axis.step, axis.size);
  };
  const std::int64_t elements = std::max(std::ssize(selection.layers), grid.chunk_box().layers.count) *
                                touched(grid.rows(), selection.rows) * touched(grid.columns(), selection.columns);
  return selection.elements() * grid.element_size() >= kSmallestUncachedRead && 2 * selection.elements() > elements;
}

// A lone row, or every twentieth, needs few of the strips in a chunk. The source driver decodes just those, until
// that has cost about as much as decoding them all would.
bool LayerReader::wastes_decoding(const Selection& selection) {
  const ChunkGrid& grid = reader_->variable().grid();
  const std::int64_t strip = route_->strip_rows;
  if (strip == 0 || rows_left_to_source_ > grid.rows().size / 4) return false;
  const Range rows = selection.rows.bounds();
  const bool jumps = std::abs(rows.start - std::exchange(previous_top_, rows.start)) > 2 * strip;
  const bool point = rows.count <= strip && jumps;
  const bool thinned = selection.rows.bounds().count >= 4 * strip * selection.rows.count();
  if ((!point && !thinned) || grid.chunk_bytes() * grid.rows().chunks() < kSmallVariable) return false;
  const std::int64_t slab = grid.place_of(selection.layers.front()).slab;
  if (reader_->variable().has(grid.index_of(slab, grid.rows().chunk_of(selection.rows[0]), 0))) return false;
  rows_left_to_source_ += std::max<std::int64_t>(
      1, (point ? 1 : selection.rows.count()) * strip * std::ssize(selection.layers) / grid.layer_count());
  return true;
}

bool LayerReader::advise(const Range& rows, const Range& columns, std::span<const int> bands, bool shrinks) {
  layers_.first_read_reaches = rows.last();
  if (!caches() || !reader_) return false;
  if (shrinks) return true;
  const ChunkGrid& grid = reader_->variable().grid();
  const auto inside = [](const Range& range, std::int64_t size) {
    return range.count > 0 && Range{0, size}.contains(range);
  };
  std::vector<std::int64_t> layers;
  for (const int band : bands) {
    if (!inside({band - 1, 1}, std::ssize(layers_.bands))) return false;
    layers.push_back(route_->first_layer + band - 1);
  }
  if (!inside(rows, grid.rows().size) || !inside(columns, grid.columns().size)) return false;
  try {
    const std::string name = accessor();
    reader_->advise({layers, AxisSelection(rows), AxisSelection(columns), route_->upside_down},
                    {.accessor = name, .threads = threads_, .store = store_});
  } catch (const std::bad_alloc&) {
    return false;
  }
  return true;
}

std::string LayerReader::accessor() const {
  const std::string& own = layers_.file->request().accessor;
  if (!own.empty()) return own;
  const ForkGate::Pass pass;
  const char* const name = CPLGetConfigOption(kAccessorOption, "");
  return std::string(*name == '\0' ? kDefaultAccessor : name);
}

void LayerReader::advise_on_budget() {
  const VariableCounts counts = reader_->variable().counts();
  if (counts.repeat_loads < kRepeatsWorthTelling || 3 * counts.repeat_loads < counts.loads) return;
  if (!layers_.file->first_advice()) return;
  const std::int64_t megabytes =
      divide_up(counts.distinct_bytes + counts.distinct_bytes / 4, std::int64_t{1} << 20) + 1;
  CPLDebug("RCACHE", "%s: %s of %s chunk loads were repeats. RCACHE_MEMORY_LIMIT=%sMB would end that.",
           without_credentials(layers_.file->request().name).c_str(), std::to_string(counts.repeat_loads).c_str(),
           std::to_string(counts.loads).c_str(), std::to_string(megabytes).c_str());
}

// Asking does not put the settings into force.
void LayerReader::describe(CPLStringList& items) {
  try {
    if (!route_) bind_to_route(Settings::read());
  } catch (const std::exception& error) {
    report(error);
    return;
  }
  if (reader_) {
    items.SetNameValue("CHUNK_SHAPE", shape_text(reader_->variable().grid().descriptor().chunk_shape).c_str());
    items.SetNameValue("SHAPE", shape_text(reader_->variable().grid().descriptor().shape).c_str());
    items.SetNameValue("CODEC", route_->codec.empty() ? layers_.format->driver : route_->codec.c_str());
    items.SetNameValue("SHARED", route_->shared ? "YES" : "NO");
  }
  items.SetNameValue("CACHED", reader_ ? "YES" : "NO");
  items.SetNameValue("READ_METHOD", route_->method());
  items.SetNameValue("READ_REASON", route_->reason.c_str());
}

}  // namespace rcache
