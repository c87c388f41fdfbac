#include "summary.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "json_text.h"
#include "wording.h"

namespace rcache {
namespace {

constexpr std::size_t kMostFilesInWords = 10;
// For chunks that no process of the job has decoded, since all were in the store.
constexpr double kUsualBytesPerSecond = 400e6;
// A setting is worth naming if it would spare this many loads, and a third of all.
constexpr double kLoadsWorthASetting = 16;

double real(const Ledger::Count& count) { return static_cast<double>(count); }
double seconds(const Ledger::Count& nanoseconds) { return real(nanoseconds) / 1e9; }

// The time within which a third of the loads were done. Others wait for a core or touch fresh memory, and a load that
// is repeated would do neither. Where chunks differ much, as beside empty ones, the mean is the better guide.
double seconds_per_load(const Ledger::Row& row) {
  if (row.loads == 0) return real(row.chunk_bytes) / kUsualBytesPerSecond;
  const double mean = seconds(row.nanoseconds_decoding) / real(row.loads);
  double step = 0.5;
  std::int64_t quicker = 0;
  for (const auto& loads : row.loads_by_time) {
    quicker += loads;
    if (3 * quicker >= row.loads) break;
    ++step;
  }
  return std::clamp(std::exp2(step / 2) / 1e6, mean / 2, mean);
}

double loads_that_another_process_made_too(const Ledger::Row& row) {
  int distinct = 0;
  for (const auto& bits : row.sample) distinct += std::popcount(bits.load());
  return distinct == 0 ? 0
                       : (real(row.loads) - real(row.repeat_loads)) * (1 - distinct / real(row.loads_of_the_sample));
}

double readers_at_once(const Ledger::Totals& totals) {
  const double span = std::max(real(totals.last_read) - real(totals.first_read), 1.0);
  return std::clamp(real(totals.nanoseconds_of_readers) / span, 1.0, real(totals.cores));
}

struct Waste {
  double loads = 0;
  double seconds = 0;

  void add(double more, const Ledger::Row& row) {
    loads += more;
    seconds += more * seconds_per_load(row);
  }
  bool matters_among(std::int64_t all) const {
    return loads >= std::max(kLoadsWorthASetting, static_cast<double>(all) / 3);
  }
  std::string of(std::int64_t all) const {
    return std::to_string(std::llround(loads)) + " of the " + counted(all, "load");
  }
};

}  // namespace

Summary::Summary(const Ledger::Totals& totals, const Rows& rows) : totals_(totals) {
  Waste repeats;
  Waste in_other_processes;
  std::int64_t bytes_read = 0;
  for (const auto& entry : rows) {
    const auto& [subject, row] = entry;
    if (subject.method.empty()) continue;
    variables_.push_back(&entry);
    loads_ += row->loads;
    store_hits_ += row->store_hits;
    stock_loads_ += row->stock_loads;
    decoding_seconds_ += seconds(row->nanoseconds_decoding);
    saved_seconds_ += real(row->stock_loads) * real(row->stock_slowness) / 100 * seconds_per_load(*row) -
                      seconds(row->nanoseconds_waited);
    repeats.add(real(row->repeat_loads), *row);
    in_other_processes.add(loads_that_another_process_made_too(*row), *row);
    bytes_read += std::min(row->distinct_bytes.load(), row->variable_bytes.load());
  }
  saved_seconds_ =
      std::max(saved_seconds_ + seconds(totals.nanoseconds_of_opens_spared), 0.0) / readers_at_once(totals);
  std::set<std::string_view> files_that_came_back;
  for (const auto& [subject, row] : rows) {
    if (subject.reason != kNothingToGainYet) files_that_came_back.insert(subject.file);
  }
  for (const auto& [subject, row] : rows) {
    if (subject.method.empty() && (subject.reason != kNothingToGainYet || !files_that_came_back.contains(subject.file)))
      passed_over_.push_back(&subject);
  }
  if (totals.has_evicted != 0 && repeats.matters_among(loads_)) {
    suggest(repeats.seconds, limit_for(static_cast<double>(bytes_read)),
            repeats.of(loads_) + " were of chunks that the budget had no room to keep");
  }
  if (totals.has_a_store == 0 && in_other_processes.matters_among(loads_)) {
    suggest(in_other_processes.seconds, "RCACHE_STORE=~/.cache/rcache",
            "about " + in_other_processes.of(loads_) + " were of chunks that another process decoded too");
  }
}

void Summary::suggest(double seconds, const std::string& setting, const std::string& why) {
  if (seconds > seconds_to_gain_) std::tie(seconds_to_gain_, setting_, why_) = std::tuple(seconds, setting, why);
}

std::vector<std::string> Summary::lines() const {
  std::vector<std::string> lines;
  if (variables_.empty() && totals_.nanoseconds_of_opens_spared == 0) {
    lines = {"Nothing was read through the cache, so it saved no time."};
  } else {
    lines = {
        "Decoding " + counted(loads_, "chunk") + " took " + in_seconds(decoding_seconds_) +
            ", summed over all threads." +
            (store_hits_ > 0 ? " The store supplied " + counted(store_hits_, "chunk") + '.' : ""),
        "The time saved is an estimated " + in_seconds(saved_seconds_) + ". GDAL alone would have decoded about " +
            counted(stock_loads_, "chunk") + '.',
        "The cache held at most " + in_mebibytes(real(totals_.peak_bytes)) + " of its budget of " +
            in_mebibytes(real(totals_.budget_bytes)) + (totals_.processes > 1 ? " in one process." : "."),
        setting_.empty() ? "No setting would have helped much more." : setting_ + " would help most: " + why_ + '.'};
  }
  if (totals_.is_full != 0) lines.emplace_back("The job read more files than a report can count, so some are missing.");
  for (std::size_t number = 0; number < std::min(passed_over_.size(), kMostFilesInWords); ++number)
    lines.push_back("Passed over " + passed_over_[number]->file + ": " + passed_over_[number]->reason + '.');
  if (passed_over_.size() > kMostFilesInWords) {
    lines.push_back("Passed over " + std::to_string(passed_over_.size() - kMostFilesInWords) +
                    " more, which a report in JSON lists.");
  }
  return lines;
}

std::string Summary::text() const {
  std::string text;
  for (const std::string& line : lines()) text += "RCACHE: " + line + '\n';
  for (const auto* const variable : variables_) {
    const auto& [subject, row] = *variable;
    text += std::format(
        "RCACHE: {} {}: {} in chunks of {}, {} ({}): {} loads, {} repeats, {} hits, "
        "{} store hits, {:.3f} s decoding\n",
        subject.file, subject.variable, subject.shape, subject.chunk_shape, subject.method, subject.reason,
        row->loads.load(), row->repeat_loads.load(), row->hits.load(), row->store_hits.load(),
        seconds(row->nanoseconds_decoding));
  }
  return text;
}

CPLJSONObject Summary::json() const {
  CPLJSONArray sentences;
  for (const std::string& line : lines()) sentences.Add(as_utf8(line));
  CPLJSONObject summary;
  summary.Add("text", sentences);
  summary.Add("decoding_seconds", decoding_seconds_);
  summary.Add("estimated_saved_seconds", saved_seconds_);
  summary.Add("estimated_stock_loads", static_cast<GInt64>(stock_loads_));
  summary.Add("peak_bytes", static_cast<GInt64>(totals_.peak_bytes));
  summary.Add("budget_bytes", static_cast<GInt64>(totals_.budget_bytes));
  summary.Add("suggested_setting", setting_);

  CPLJSONArray files;
  for (const auto* const variable : variables_) {
    const auto& [subject, row] = *variable;
    CPLJSONObject item;
    item.Add("file", as_utf8(subject.file));
    item.Add("variable", as_utf8(subject.variable));
    item.Add("shape", subject.shape);
    item.Add("chunk_shape", subject.chunk_shape);
    item.Add("read_method", subject.method);
    item.Add("read_reason", as_utf8(subject.reason));
    item.Add("loads", static_cast<GInt64>(row->loads));
    item.Add("repeat_loads", static_cast<GInt64>(row->repeat_loads));
    item.Add("hits", static_cast<GInt64>(row->hits));
    item.Add("store_hits", static_cast<GInt64>(row->store_hits));
    item.Add("decoding_seconds", seconds(row->nanoseconds_decoding));
    files.Add(item);
  }
  CPLJSONArray passed_over;
  for (const Ledger::Subject* const subject : passed_over_) {
    CPLJSONObject item;
    item.Add("file", as_utf8(subject->file));
    item.Add("reason", as_utf8(subject->reason));
    passed_over.Add(item);
  }
  CPLJSONObject root;
  root.Add("summary", summary);
  root.Add("passed_over", passed_over);
  root.Add("files", files);
  return root;
}

}  // namespace rcache
