#include "variable_binding.h"

#include <new>

#include "budget.h"
#include "rcache/fork_gate.h"
#include "routing.h"
#include "trace.h"
#include "wording.h"

namespace rcache {
namespace {

constexpr std::int64_t kRepeatsWorthTelling = 16;

CPLErr report(const std::exception& error) {
  CPLError(CE_Failure, CPLE_AppDefined, "RCACHE: %s", error.what());
  return CE_Failure;
}

}  // namespace

bool VariableBinding::is_recognised() {
  if (!is_recognised_.has_value()) {
    is_recognised_ = source_.describe();
    source_.note_late_option();
  }
  return *is_recognised_;
}

bool VariableBinding::bind() {
  source_.file->note_request();
  if (reader_ && route_->product->removed()) reset();
  if (!route_ || threads_ == 0) {
    const Settings settings = Settings::read();
    take(settings);
    if (!route_) bind_to_route(settings);
  }
  // From then on, what stock GDAL gives depends on which refusals it remembers.
  if (!is_bypassed() && source_.file->has_lost_its_credentials(route_->direct)) give_up(kLostItsCredentials);
  if (const char* const obstacle = route_->late_obstacle != nullptr ? route_->late_obstacle() : nullptr)
    give_up(obstacle);
  return !is_bypassed();
}

void VariableBinding::bind_to_route(const Settings& settings) {
  source_.file->note_request();
  if (!is_recognised()) return give_up("its data type or block size is not recognised");
  // Looking for a route would fetch bytes that stock GDAL is refused.
  if (source_.file->has_lost_its_credentials(settings.direct_decode)) return give_up(kLostItsCredentials);
  const std::scoped_lock lock(source_.file->source_mutex);
  const ForkGate::Pass pass;
  auto route =
      std::make_unique<Route>(find_route(source_, {settings.direct_decode, settings.threads, first_read_reaches_}));
  if (route->mode == Route::Mode::kCached) {
    VariableCache& variable = route->product->variable(*route->provider, route->key.text());
    source_.file->has_served_a_read = true;
    meter_ = Meter::of(source_, *route, variable);
    trace_ = start_trace(settings, *route, variable.grid());
    reader_ = std::make_unique<VariableReader>(variable, *route->provider);
  } else if (route->mode == Route::Mode::kUncached) {
    uncached_grid_ = std::make_unique<ChunkGrid>(route->provider->describe({}));
  }
  if (route->reason == kUncompressed) source_.file->has_uncompressed_data = true;
  if (!reader_ && !source_.path.passes_a_mask()) report_passed_over(source_.file->request().name, route->reason);
  route_ = std::move(route);
}

void VariableBinding::take(const Settings& settings) {
  Budget::apply(settings);
  threads_ = settings.threads;
  if (const std::string warning = store_ ? store_->take_warning() : ""; !warning.empty()) {
    CPLError(CE_Warning, CPLE_FileIO, "RCACHE: %s.", warning.c_str());
  }
  store_ = settings.open_store();
}

bool VariableBinding::read_selection(const Selection& selection, const Target& target,
                                     std::function<void(double)> progress) {
  ReadOptions options{.progress = std::move(progress), .threads = threads_, .store = store_};
  if (uncached_grid_) {
    if (!Admission::reads_uncached(*uncached_grid_, selection)) return false;
    source_.file->has_served_a_read = true;
    read_uncached(source_.file->cache().pool(), *route_->provider, *uncached_grid_, selection, target, options);
    return true;
  }
  if (route_->groups_blocks && aside_.leaves_blocks(reader_->variable(), selection)) return false;
  if (trace_) trace_(selection);
  const std::string name = accessor();
  options.accessor = name;
  options.passes_through = route_->chunks_are_cheap && aside_.passes_through(selection);
  options.first_of_its_handle = !std::exchange(has_read_, true);
  const auto read = [&] { return reader_->read(selection, target, options); };
  if ((meter_ ? meter_->measure(selection, options, read) : read()) > 0) {
    advise_on_budget();
    take(Settings::read());
  }
  return true;
}

bool VariableBinding::advise_of(const Selection& selection) {
  const std::string name = accessor();
  return reader_->advise(selection, {.accessor = name, .threads = threads_, .store = store_});
}

std::optional<CPLErr> VariableBinding::recover() {
  try {
    throw;
  } catch (const UseSourceDriver& verdict) {
    if (verdict.then() == UseSourceDriver::Then::kFindNewRoute) reset();
    if (verdict.then() == UseSourceDriver::Then::kStayThere) give_up(verdict.what());
  } catch (const std::bad_alloc&) {
    give_up(kOutOfMemory);
    source_.file->cache().clear();
  } catch (const Cancelled&) {
    return CE_Failure;  // as GDAL does, without a message
  } catch (const std::exception& error) {
    return report(error);
  }
  return std::nullopt;
}

void VariableBinding::reset() {
  reader_.reset();
  meter_.reset();
  if (!route_) return;
  // Not before: the loads that the reader waits for may be waiting at the gate.
  const ForkGate::Pass pass;
  uncached_grid_.reset();
  route_.reset();
}

void VariableBinding::use_source_driver(const std::string& reason) {
  const bool hidden_overviews = route_ && route_->hidden_overviews;
  reset();
  route_ = std::make_unique<Route>(Route::bypass(reason));
  route_->hidden_overviews = hidden_overviews;
}

void VariableBinding::give_up(const std::string& reason) {
  use_source_driver(reason);
  ++source_.file->routes_given_up;
  report_passed_over(source_.file->request().name, reason);
}

void VariableBinding::flush() {
  served_.clear();
  if (!route_ || is_bypassed()) return;
  if (!route_->key.files.empty() && !source_.slow_to_reach() && route_->key.is_unchanged()) return;
  source_.file->drop_private_product();
  reset();
}

std::string VariableBinding::accessor() const {
  const std::string& own = source_.file->request().accessor;
  if (!own.empty()) return own;
  const ForkGate::Pass pass;
  const char* const name = CPLGetConfigOption(kAccessorOption, "");
  return std::string(*name == '\0' ? kDefaultAccessor : name);
}

void VariableBinding::advise_on_budget() {
  const VariableCounts counts = reader_->variable().counts();
  if (counts.repeat_loads < kRepeatsWorthTelling || 3 * counts.repeat_loads < counts.loads) return;
  if (source_.file->has_advised_on_budget.exchange(true)) return;
  CPLDebug("RCACHE", "%s: %s of %s chunk loads were repeats. %s would end that.",
           without_credentials(source_.file->request().name).c_str(), std::to_string(counts.repeat_loads).c_str(),
           std::to_string(counts.loads).c_str(), limit_for(static_cast<double>(counts.distinct_bytes)).c_str());
}

// Asking does not put the settings into force.
void VariableBinding::describe(CPLStringList& items) {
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
                       route_->codec.empty() ? source_.file->driver().GetDescription() : route_->codec.c_str());
    items.SetNameValue("SHARED", route_->shared ? "YES" : "NO");
  }
  items.SetNameValue("SOURCE_IS_OPEN", source_.file->open_dataset() != nullptr ? "YES" : "NO");
  items.SetNameValue("CACHED", reader_ ? "YES" : "NO");
  items.SetNameValue("READ_METHOD", route_->method());
  items.SetNameValue("READ_REASON", route_->reason.c_str());
}

}  // namespace rcache
