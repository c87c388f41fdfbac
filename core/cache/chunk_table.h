#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <unordered_map>

#include "accessor.h"
#include "eviction_policy.h"
#include "memory_budget.h"
#include "worker_pool.h"

namespace rcache {

// Who can rely on a product's path and version to tell it from all other data.
enum class Scope : std::uint8_t { kProcess, kMachine };

struct LoadCounts {
  std::int64_t loads = 0;
  std::int64_t repeat_loads = 0;  // loads of a chunk that had been in the cache before
  std::int64_t hits = 0;
  std::int64_t store_hits = 0;  // which are not loads
  double load_seconds = 0;      // summed over threads

  void operator+=(const LoadCounts& more) {
    loads += more.loads;
    repeat_loads += more.repeat_loads;
    hits += more.hits;
    store_hits += more.store_hits;
    load_seconds += more.load_seconds;
  }
};

struct VariableCounts : LoadCounts {
  std::int64_t distinct_bytes = 0;  // of the chunks that were loaded for the first time
};

// Is told, under the table's lock, of what is added to a variable's counts. `chunk` is the one that has been loaded.
using CountObserver = std::function<void(const VariableCounts& more, std::int64_t chunk)>;

struct CacheStatistics : LoadCounts {
  std::int64_t evictions = 0;
  std::int64_t bytes_cached = 0;   // the elements of resident chunks
  std::int64_t bytes_charged = 0;  // with bookkeeping and loads in flight: what the limit applies to
  std::int64_t memory_limit = 0;
  std::int64_t dispose_threshold = 0;
  std::int64_t products = 0;
};

// The table's record of a product. Only the table changes it.
struct ProductAccount {
  const std::string path;
  const std::string key;
  const Scope scope;
  const std::function<std::int64_t()> bookkeeping_bytes;
  std::atomic<bool> removed = false;

  std::shared_ptr<void> owner;  // of this record, for as long as it is in the table
  std::vector<VariableAccount*> variables;
  std::int64_t chunks = 0;
  std::int64_t charge = 0;
  std::optional<std::list<ProductAccount*>::iterator> among_empty;
  std::uint64_t opened_at = 0;  // by the clock of CacheEntry::last_use, when it was last found closed

  bool is_open() const { return owner.use_count() > 1; }
};

// The same of a variable.
struct VariableAccount {
  ProductAccount& product;
  std::unordered_map<std::int64_t, CacheEntry> entries;
  VariableCounts counts;
  CountObserver observer;
};

// Tells how many bytes the system is short of.
using ShortageGauge = std::int64_t (*)();

// Which chunks are resident or on their way, and all accounts of memory and of loads, under one lock.
class ChunkTable {  // NOLINT(clang-analyzer-optin.performance.Padding): it keeps counters apart
 public:
  // Holds the lock, and frees what was evicted under it only after letting go.
  class Lock : Pinned {
   public:
    explicit Lock(ChunkTable& table);
    ~Lock();
    void wait_for_a_load() { table_.load_ended_.wait(lock_); }

   private:
    ChunkTable& table_;
    std::unique_lock<std::mutex> lock_;
  };

  // Charges the budget, while it lives, for memory that a reader holds on the cache's behalf. All of them together
  // count for three quarters of it at most, so that many open files cannot starve it.
  class Reservation : Pinned {
   public:
    Reservation(ChunkTable& table, std::int64_t bytes);
    ~Reservation();

   private:
    ChunkTable& table_;
    std::int64_t bytes_;
  };

  // A chunk that is being loaded, and the memory set aside for it.
  struct Arrival {
    VariableAccount* variable;
    std::int64_t index;
    std::int64_t bytes;
    std::int64_t working_bytes;
  };

  explicit ChunkTable(const WorkerPool& pool) : pool_(pool) { policy_.set_budget(budget_.limit); }
  ~ChunkTable();

  // These take the lock themselves. CacheManager explains them.
  void set_memory_limit(std::int64_t bytes, MemoryBudget::Neighbour neighbour);
  void set_dispose_threshold(std::int64_t bytes);
  void set_shortage_gauge(ShortageGauge gauge);
  CacheStatistics statistics();
  void advance_accessor(std::string_view name);
  void clear_accessor(std::string_view name);
  void clear();
  // Now and then asks the gauge, and frees that much of the chunks that only closed handles have used.
  void heed_shortage();
  void stop_watching();
  void before_fork();
  void after_fork(bool in_child);

  // These need none. Changes are chunks that entered or left, and batches that ended.
  std::uint64_t changes() const { return changes_; }
  void count_unlocked_hits(std::int64_t hits);

  // All others need the lock.
  const MemoryBudget& budget() const { return budget_; }
  const std::unordered_map<std::string, ProductAccount*>& products() const { return products_; }
  void add(ProductAccount& product, std::shared_ptr<void> owner);
  // For a caller that is about to take a share in it.
  void note_open(ProductAccount& product) {
    if (!product.is_open()) product.opened_at = policy_.clock();
  }
  void add(VariableAccount& variable) { variable.product.variables.push_back(&variable); }
  // Brings the accounts up to date with the product's size, and with whether it is empty or removed.
  void recharge(ProductAccount& product);
  void remove(ProductAccount& product);

  bool is_loading(const VariableAccount& variable, std::int64_t index) const {
    return loading_.contains({&variable, index});
  }
  bool has_loads() const { return !loading_.empty(); }
  bool may_start_load(std::int64_t bytes) const;
  EvictionPolicy::Miss classify(std::uint64_t history_key) { return policy_.classify(history_key); }
  void begin_load(const Arrival& arrival, EvictionPolicy::Miss miss);
  void end_load(const Arrival& arrival, const VariableCounts& done = {});

  // It stays only if make_room() lets it.
  CacheEntry& admit(VariableAccount& variable, std::int64_t index, ChunkRef chunk, EvictionPolicy::Miss miss);
  Accessor& accessor(std::string_view name);
  void use(CacheEntry& entry, Accessor& accessor, EvictionPolicy::Use use);
  void count_hits(VariableAccount& variable, std::int64_t hits, bool in_total = true) {
    variable.counts.hits += hits;
    if (variable.observer) variable.observer({{.hits = hits}}, -1);
    totals_.hits += in_total ? hits : 0;
  }
  void make_room(EvictionPolicy::Miss miss = EvictionPolicy::Miss::kFirst);
  void drop(CacheEntry& entry, bool for_room = false);

 private:
  std::int64_t charged() const;
  void watch_neighbour();
  void let_go(const std::vector<CacheEntry*>& entries);
  void forget_empty_products();

  // Each of these has a cache line of its own, so that threads which only hit write to none that another reads.
  struct alignas(64) HitCounter {
    std::atomic<std::int64_t> hits = 0;
  };
  std::array<HitCounter, 16> unlocked_hits_;
  alignas(64) std::atomic<std::uint64_t> changes_ = 0;

  alignas(64) const WorkerPool& pool_;
  WorkerPool watcher_{1, WorkerPool::WhenIdle::kEnd};
  std::mutex mutex_;  // guards all below, and the account of every product and variable; never held for long
  std::condition_variable load_ended_;
  CacheStatistics totals_;
  MemoryBudget budget_;
  ShortageGauge shortage_gauge_ = nullptr;
  std::int64_t admitted_since_gauging_ = 0;
  std::chrono::steady_clock::time_point gauged_at_ = std::chrono::steady_clock::now();
  bool watching_ = false;
  bool may_watch_ = true;  // false while the watcher is being stopped
  std::condition_variable watch_ended_;
  // Small, lasting records on the C heap would settle in the gaps beside a decoder's aligned blocks, after which the
  // heap cannot use those blocks again.
  std::pmr::unsynchronized_pool_resource records_;
  EvictionPolicy policy_{&records_};
  std::map<std::string, Accessor, std::less<>> accessors_;
  std::unordered_map<std::string, ProductAccount*> products_;
  std::list<ProductAccount*> empty_products_;  // kept for their descriptors and notes; oldest first
  std::vector<std::shared_ptr<const void>> to_free_;

  std::set<std::pair<const VariableAccount*, std::int64_t>> loading_;
  std::int64_t entry_bytes_ = 0;
  std::int64_t product_bytes_ = 0;
  std::int64_t empty_product_bytes_ = 0;  // part of product_bytes_
  std::int64_t arriving_bytes_ = 0;       // chunks being loaded
  std::int64_t working_bytes_ = 0;        // what their providers need meanwhile
};

}  // namespace rcache
