#include "meter.h"

#include <unistd.h>

#include <cmath>
#include <filesystem>

#include "budget.h"
#include "rcache/cache_manager.h"
#include "wording.h"

namespace rcache {
namespace {

// The same clock in all processes.
std::int64_t now_in_nanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

std::int64_t in_nanoseconds(double seconds) { return static_cast<std::int64_t>(seconds * 1e9); }

// A reader is a thread, or a process where stock GDAL's threads would take turns.
void note_reader_was_busy(Ledger::Totals& totals, std::int64_t start, std::int64_t end, bool threads_take_turns) {
  struct Reader {
    std::atomic<pid_t> process;
    Ledger::Count last_seen;
  };
  static Reader this_process;
  thread_local Reader this_thread;
  Reader& reader = threads_take_turns ? this_process : this_thread;
  if (const pid_t process = getpid(); reader.process.exchange(process) != process) reader.last_seen = start;
  totals.nanoseconds_of_readers += end - reader.last_seen.exchange(end);
  std::int64_t never = 0;
  totals.first_read.compare_exchange_strong(never, start);
  raise_to(totals.last_read, end);
}

// `sample_step` is 0 for chunks that no store would take.
CountObserver observer_for(Ledger::Row& row, std::int64_t sample_step) {
  return [&row, sample_step](const VariableCounts& more, std::int64_t chunk) {
    row.hits += more.hits;
    if (more.loads + more.store_hits == 0) return;
    row.loads += more.loads;
    row.repeat_loads += more.repeat_loads;
    row.store_hits += more.store_hits;
    row.distinct_bytes += more.distinct_bytes;
    row.nanoseconds_decoding += in_nanoseconds(more.load_seconds);
    const double step =
        std::clamp(2 * std::log2(more.load_seconds * 1e6), 0.0, static_cast<double>(row.loads_by_time.size() - 1));
    if (more.loads > 0) ++row.loads_by_time[static_cast<std::size_t>(step)];
    if (sample_step == 0 || chunk % sample_step != 0 || more.loads == more.repeat_loads) return;
    const auto place = static_cast<std::size_t>(chunk / sample_step);
    ++row.loads_of_the_sample;
    row.sample[place / 64] |= std::uint64_t{1} << place % 64;
  };
}

}  // namespace

std::unique_ptr<Meter> Meter::of(const SourceVariable& source, const Route& route, VariableCache& variable) {
  Report* const report = Report::asked_for();
  return report == nullptr ? nullptr : std::make_unique<Meter>(*report, source, route, variable);
}

Meter::Meter(Report& report, const SourceVariable& source, const Route& route, VariableCache& variable)
    : report_(report),
      row_(report.row({route.product->path(), route.key.label, shape_text(variable.grid().descriptor().shape),
                       shape_text(variable.grid().descriptor().chunk_shape), route.method(), route.reason})),
      table_(variable.table()),
      stock_(source, variable.grid(), route.provider->next_row().has_value()),
      stock_has_one_lock_(source.format->stock.has_one_lock) {
  const ChunkGrid& grid = variable.grid();
  row_.chunk_bytes = grid.chunk_bytes();
  row_.variable_bytes = grid.layer_count() * grid.rows().size * grid.columns().size * grid.element_size();
  row_.stock_slowness = route.direct ? source.format->stock.slowness : 100;
  const bool can_be_stored = route.shared && Admission::stores(grid, route.provider->remote(), true, {});
  variable.observe(observer_for(row_, can_be_stored ? divide_up(grid.chunk_count(), Ledger::Row::kSampledChunks) : 0));
}

std::int64_t Meter::measure(const Selection& selection, const ReadOptions& options,
                            const std::function<std::int64_t()>& read) {
  const std::int64_t start = now_in_nanoseconds();
  const std::int64_t missing = read();
  const std::int64_t end = now_in_nanoseconds();
  Ledger::Totals& totals = report_.totals();
  note_reader_was_busy(totals, start, end, stock_has_one_lock_);
  const std::int64_t stock_loads = stock_.loads_for(selection);
  row_.stock_loads += stock_loads;
  if (missing > 0) row_.nanoseconds_waited += end - start;
  if (missing + stock_loads == 0) return 0;
  const CacheStatistics cache = table_.statistics();
  raise_to(totals.peak_bytes, cache.bytes_charged);
  raise_to(totals.budget_bytes, cache.memory_limit);
  raise_to(totals.has_evicted, cache.evictions > 0 ? 1 : 0);
  raise_to(totals.has_a_store, options.store ? 1 : 0);
  report_.refresh();
  return missing;
}

void report_passed_over(const std::string& name, const std::string& reason) {
  Report* const report = Report::asked_for();
  if (report == nullptr) return;
  // As a product is named. Parsing any other name could ask a server.
  const std::string path = !name.contains("/vsi") ? DatasetName::parse(name).path : "";
  std::error_code error;
  const std::string file = std::filesystem::canonical(path, error);
  report->row({.file = error ? without_credentials(name) : file, .reason = reason});
  report->refresh();
}

void report_open_spared(const SourceFile& file) try {
  if (file.open_dataset() != nullptr || file.lazy_source() == nullptr) return;
  Report* const report = Report::asked_for();
  if (report == nullptr) return;
  Ledger::Totals& totals = report->totals();
  totals.nanoseconds_of_opens_spared += in_nanoseconds(file.lazy_source()->seconds_to_open());
  raise_to(totals.peak_bytes, file.cache().statistics().bytes_charged);
  raise_to(totals.budget_bytes, Budget::preview(Settings::read()).limit);
} catch (const std::invalid_argument&) {
  return;  // the next open reports a bad setting
}

}  // namespace rcache
