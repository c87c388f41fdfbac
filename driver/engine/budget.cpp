#include "budget.h"

#include <cpl_conv.h>
#include <gdal.h>

#include <algorithm>
#include <list>
#include <mutex>
#include <optional>
#include <utility>

#include "rcache/cache_manager.h"
#include "rcache/fork_gate.h"
#include "rcache/memory_shortage.h"

namespace rcache {
namespace {

// None for a thread that follows the process's options.
using Wish = std::optional<Budget>;

struct Wishes {
  std::mutex mutex;  // guards all below
  std::list<Wish> of_threads;
  Budget of_process;
  Budget applied{-1, false, -1};
};

// Never destroyed: threads may end during exit.
Wishes& wishes() {
  static auto* const instance = new Wishes;
  return *instance;
}

// This thread's place among the wishes, from its first read to its end.
struct Seat {
  std::optional<std::list<Wish>::iterator> wish;

  ~Seat() {
    if (!wish) return;
    const ForkGate::Pass pass;
    const std::scoped_lock lock(wishes().mutex);
    wishes().of_threads.erase(*wish);
    wish.reset();
  }
};
thread_local Seat seat;

Budget asked_by(const Settings& settings) {
  return {settings.memory_limit.value_or(std::clamp<std::int64_t>(GDALGetCacheMax64(), 0, 1LL << 59)),
          settings.memory_limit.has_value(), settings.dispose_threshold};
}

bool thread_has_own_options() {
  return CPLGetThreadLocalConfigOption("RCACHE_MEMORY_LIMIT", nullptr) != nullptr ||
         CPLGetThreadLocalConfigOption("RCACHE_DISPOSE_THRESHOLD", nullptr) != nullptr;
}

// Needs the lock.
Budget largest_beside(const Budget& asked, bool own) {
  Budget largest = asked;
  for (const Wish& wish : wishes().of_threads) {
    if (!seat.wish || &wish != &**seat.wish)
      largest = std::max(largest, wish.value_or(own ? wishes().of_process : asked));
  }
  return largest;
}

}  // namespace

void Budget::apply(const Settings& settings) {
  const ForkGate::Pass pass;
  const Budget asked = asked_by(settings);
  const bool own = thread_has_own_options();
  Wishes& all = wishes();
  const std::scoped_lock lock(all.mutex);
  if (!seat.wish) seat.wish = all.of_threads.emplace(all.of_threads.end());
  **seat.wish = own ? Wish(asked) : std::nullopt;
  if (!own) all.of_process = asked;

  const Budget now = largest_beside(asked, own);
  const Budget before = std::exchange(all.applied, now);
  CacheManager& manager = CacheManager::instance();
  if (now.dispose_threshold != before.dispose_threshold) manager.set_dispose_threshold(now.dispose_threshold);
  if (now.limit != before.limit || now.exclusive != before.exclusive) {
    const MemoryBudget::Neighbour block_cache = []() -> std::int64_t { return GDALGetCacheUsed64(); };
    manager.set_memory_limit(now.limit, now.exclusive ? nullptr : block_cache);
    manager.set_shortage_gauge([] { return memory_shortage(); });
  }
  manager.set_threads(std::max(manager.pool().threads(), settings.threads));
}

Budget Budget::preview(const Settings& settings) {
  const ForkGate::Pass pass;
  const Budget asked = asked_by(settings);
  const CacheStatistics present = CacheManager::instance().statistics();
  const std::scoped_lock lock(wishes().mutex);
  Budget now = largest_beside(asked, thread_has_own_options());
  const Budget& before = wishes().applied;
  if (now.limit == before.limit && now.exclusive == before.exclusive) now.limit = present.memory_limit;
  if (now.dispose_threshold == before.dispose_threshold) now.dispose_threshold = present.dispose_threshold;
  return now;
}

}  // namespace rcache
