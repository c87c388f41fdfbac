#include "report.h"

#include <cpl_json.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <mutex>
#include <set>
#include <sstream>

#include "json_text.h"

namespace rcache {
namespace {

struct Row {
  std::string shape;
  std::string chunk_shape;
  std::string method;
  std::string reason;
  // One for each time that the variable entered the cache.
  std::set<std::shared_ptr<const VariableCounts>> counts;

  LoadCounts total() const {
    LoadCounts sum;
    for (const auto& watched : counts) sum += CacheManager::instance().snapshot(*watched);
    return sum;
  }
};

struct Report {
  std::mutex mutex;
  std::string destination;
  pid_t process = 0;                                        // a forked child leaves the report to its parent
  std::map<std::pair<std::string, std::string>, Row> rows;  // by file and variable
};

// Never destroyed: it is written during exit.
Report& report() {
  static auto* const instance = new Report;
  return *instance;
}

std::string as_json(const Report& from) {
  CPLJSONArray files;
  for (const auto& [name, row] : from.rows) {
    const LoadCounts counts = row.total();
    CPLJSONObject item;
    item.Add("file", as_utf8(name.first));
    item.Add("variable", as_utf8(name.second));
    item.Add("shape", row.shape);
    item.Add("chunk_shape", row.chunk_shape);
    item.Add("read_method", row.method);
    item.Add("read_reason", row.reason);
    item.Add("loads", static_cast<GInt64>(counts.loads));
    item.Add("repeat_loads", static_cast<GInt64>(counts.repeat_loads));
    item.Add("hits", static_cast<GInt64>(counts.hits));
    item.Add("store_hits", static_cast<GInt64>(counts.store_hits));
    item.Add("decoding_seconds", counts.load_seconds);
    files.Add(item);
  }
  CPLJSONObject root;
  root.Add("files", files);
  return root.Format(CPLJSONObject::PrettyFormat::Pretty) + '\n';
}

std::string as_text(const Report& from) {
  std::ostringstream text;
  text.precision(3);
  for (const auto& [name, row] : from.rows) {
    const LoadCounts counts = row.total();
    text << "RCACHE: " << name.first << " " << name.second << ": " << row.shape << " in chunks of " << row.chunk_shape
         << ", " << row.method << " (" << row.reason << "): " << counts.loads << " loads, " << counts.repeat_loads
         << " repeats, " << counts.hits << " hits, " << counts.store_hits << " store hits, " << std::fixed
         << counts.load_seconds << " s decoding\n";
  }
  return text.str();
}

}  // namespace

std::string shape_text(const Extents& extents) {
  std::string text;
  for (const std::int64_t extent : extents) text += (text.empty() ? "" : "x") + std::to_string(extent);
  return text;
}

void add_to_report(const Settings& settings, const Route& route, const VariableCache& variable) {
  if (settings.report.empty()) return;
  const std::lock_guard lock(report().mutex);
  if (report().process == 0) report().process = getpid();
  report().destination =
      settings.report == "stderr" ? settings.report : std::filesystem::absolute(settings.report).string();
  Row& row = report().rows[{route.product->path(), route.key.label}];
  row.shape = shape_text(variable.grid().descriptor().shape);
  row.chunk_shape = shape_text(variable.grid().descriptor().chunk_shape);
  row.method = route.method();
  row.reason = route.reason;
  row.counts.insert(variable.live_counts());
}

void write_report() {
  if (report().process != getpid()) return;
  const std::lock_guard lock(report().mutex);
  if (report().destination == "stderr") {
    std::cerr << as_text(report());
  } else if (!(std::ofstream(report().destination) << as_json(report()) << std::flush)) {
    std::cerr << "RCACHE: cannot write the report to " << report().destination << '\n';
  }
  report().rows.clear();
  report().process = 0;
}

std::function<void(const Selection&)> start_trace(const Settings& settings, const Route& route, const ChunkGrid& grid) {
  if (settings.trace.empty()) return nullptr;
  // Lines are written whole, so those of several handles and processes do not mix.
  const auto append = [path = settings.trace](const std::ostringstream& line) {
    if (!(std::ofstream(path, std::ios::app) << line.str() + '\n' << std::flush)) {
      throw std::runtime_error("cannot append to RCACHE_TRACE='" + path + "'");
    }
  };
  static std::atomic<std::int64_t> readers = 0;
  const std::string reader = std::to_string(getpid()) + '.' + std::to_string(++readers);
  const VariableDescriptor& descriptor = grid.descriptor();
  std::ostringstream opening;
  opening << "open " << reader << ' ' << std::hash<std::string>()(route.product->key()) << ' '
          << std::hash<std::string>()(route.key.text()) << ' ' << grid.element_size() << ' '
          << shape_text(descriptor.shape) << ' ' << shape_text(descriptor.chunk_shape) << ' ' << route.upside_down;
  append(opening);
  return [=](const Selection& selection) {
    std::ostringstream line;
    line << "read " << reader;
    for (const Range& range : {selection.rows.bounds(), selection.columns.bounds()}) {
      line << ' ' << range.start << ' ' << range.count;
    }
    line << ' ' << shape_text({selection.layers.begin(), selection.layers.end()});
    append(line);
  };
}

}  // namespace rcache
