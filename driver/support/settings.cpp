#include "settings.h"

#include <cpl_conv.h>
#include <cpl_multiproc.h>
#include <cpl_string.h>
#include <gdal.h>
#include <sched.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <map>
#include <mutex>

#include "options.h"
#include "rcache/fork_gate.h"
#include "rcache/memory_budget.h"
#include "registry.h"

namespace rcache {
namespace {

constexpr int kDefaultMostThreads = 8;
constexpr int kMostThreads = 256;

int usable_cores() {
  static const int cores = [] {
    cpu_set_t allowed;
    const int counted = CPLGetNumCPUs();
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? std::min(counted, CPU_COUNT(&allowed)) : counted;
  }();
  return cores;
}

std::optional<int> thread_count(const std::string& text) {
  if (EQUAL(text.c_str(), "ALL_CPUS")) return usable_cores();
  int count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc{} || *end != '\0' || count < 1) return std::nullopt;
  return count;
}

int threads_option() {
  if (const std::string own = option("RCACHE_THREADS"); !own.empty()) {
    const auto count = thread_count(own);
    if (!count || *count > kMostThreads) {
      reject("RCACHE_THREADS", "a whole number from 1 to " + std::to_string(kMostThreads) + ", or ALL_CPUS");
    }
    return *count;
  }
  const std::string shared = option("GDAL_NUM_THREADS");
  if (shared.empty()) return std::min(usable_cores(), kDefaultMostThreads);
  return std::min(thread_count(shared).value_or(1), kMostThreads);
}

std::string drivers_option() {
  const CPLStringList names(CSLTokenizeString2(option("RCACHE_DRIVERS").toupper(), ",; ", 0));
  std::string drivers;
  for (int i = 0; i < names.size(); ++i) {
    if (EQUAL(names[i], "all")) return {};
    bool known = false;
    std::string accepted;
    for (const auto& [driver, other_name, stake] : kWrappedDrivers) {
      accepted += std::string(accepted.empty() ? "" : ", ") + driver;
      if (!EQUAL(names[i], driver) && !EQUAL(names[i], other_name)) continue;
      known = true;
      drivers += "," + CPLString(driver).toupper() + ",";
    }
    if (!known) reject("RCACHE_DRIVERS", "all, or names from this list, separated by commas: " + accepted);
  }
  return drivers;
}

struct Stores {
  std::mutex mutex;  // guards all below
  std::map<std::pair<std::string, std::int64_t>, std::weak_ptr<ChunkStore>> open;
  std::shared_ptr<ChunkStore> latest;  // kept from one handle to the next, so that it warns once
};

// Never destroyed: handles may be read during exit.
Stores& stores() {
  static auto* const instance = new Stores;
  return *instance;
}

}  // namespace

Settings Settings::read() {
  const ForkGate::Pass pass;
  const std::string store = store_option();
  return {size_option("RCACHE_MEMORY_LIMIT"),
          size_option("RCACHE_DISPOSE_THRESHOLD").value_or(MemoryBudget::kDefaultThreshold),
          threads_option(),
          switch_option("RCACHE_DIRECT_DECODE"),
          drivers_option(),
          report_option(),
          option("RCACHE_TRACE"),
          store,
          store_limit_option(store)};
}

bool Settings::allows(std::string_view driver) const {
  return drivers.empty() || drivers.contains("," + CPLString(std::string(driver)).toupper() + ",");
}

std::shared_ptr<ChunkStore> Settings::open_store() const {
  const ForkGate::Pass pass;
  const std::scoped_lock lock(stores().mutex);
  if (store.empty()) return stores().latest = nullptr;
  std::weak_ptr<ChunkStore>& known = stores().open[{store, store_limit}];
  stores().latest = known.lock();
  if (!stores().latest) known = stores().latest = std::make_shared<ChunkStore>(store, store_limit, RCACHE_VERSION);
  return stores().latest;
}

bool Settings::any_store_is_open() {
  const ForkGate::Pass pass;
  const std::scoped_lock lock(stores().mutex);
  std::erase_if(stores().open, [](const auto& entry) { return entry.second.expired(); });
  return !stores().open.empty();
}

}  // namespace rcache
