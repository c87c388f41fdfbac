#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "rcache/accessor.h"
#include "rcache/eviction_policy.h"
#include "rcache/worker_pool.h"

namespace rcache {

class ProductCache;

// Who can rely on a product's path and version to tell it from all other data.
enum class Scope : std::uint8_t { kProcess, kMachine };

struct LoadCounts {
  std::int64_t loads = 0;
  std::int64_t repeat_loads = 0;  // loads of a chunk that had been in the cache before
  std::int64_t hits = 0;
  std::int64_t store_hits = 0;  // which are not loads
  double load_seconds = 0;      // summed over threads
};

struct VariableCounts : LoadCounts {
  std::int64_t distinct_bytes = 0;  // of the chunks that were loaded for the first time
};

struct CacheStatistics : LoadCounts {
  std::int64_t evictions = 0;
  std::int64_t bytes_cached = 0;   // the elements of resident chunks
  std::int64_t bytes_charged = 0;  // with bookkeeping and loads in flight: what the limit applies to
  std::int64_t memory_limit = 0;
  std::int64_t dispose_threshold = 0;
  std::int64_t products = 0;
};

// One budget for the chunks of all products. Every method may be called from any thread.
class CacheManager {  // NOLINT(clang-analyzer-optin.performance.Padding): it keeps counters apart
 public:
  static constexpr std::int64_t kDefaultMemoryLimit = std::int64_t{1} << 30;
  static constexpr std::int64_t kDefaultDisposeThreshold = std::int64_t{1} << 20;

  // Charges the budget, while it lives, for memory that a reader holds on the cache's behalf. All of them together
  // count for three quarters of it at most, so that many open files cannot starve it.
  class Reservation {
   public:
    Reservation(CacheManager& manager, std::int64_t bytes);
    Reservation(const Reservation&) = delete;
    Reservation& operator=(const Reservation&) = delete;
    ~Reservation();

   private:
    CacheManager& manager_;
    std::int64_t bytes_;
  };

  // The process's manager, made on first use. It survives fork(), and is never destroyed, so that handles may be
  // closed during exit.
  static CacheManager& instance();

  // A manager must outlive its products.
  CacheManager();
  CacheManager(const CacheManager&) = delete;
  CacheManager& operator=(const CacheManager&) = delete;
  ~CacheManager();

  // Tells the size of another cache, from any thread and without waiting.
  using Neighbour = std::int64_t (*)();

  // Eviction starts once the limit is exceeded by more than the threshold, and goes down to the limit. What a
  // neighbour holds comes off the limit, down to about a tenth of it.
  void set_memory_limit(std::int64_t bytes, Neighbour neighbour = nullptr);
  void set_dispose_threshold(std::int64_t bytes);
  CacheStatistics statistics();
  VariableCounts snapshot(const VariableCounts& live);
  // The most threads that decode for one request. With 1, no thread is started at all.
  void set_threads(int threads) { pool_.set_threads(threads); }
  // They start again when there is work.
  void stop_threads();
  WorkerPool& pool() { return pool_; }

  // The product that all callers with this path and version share. Its chunks stay when the last one lets go.
  std::shared_ptr<ProductCache> register_product(const std::string& path, const std::string& version,
                                                 Scope scope = Scope::kProcess);
  // Frees its chunks. It can still be read, but keeps nothing.
  void remove_product(ProductCache& product);
  // Removes every product at or below `path`. With `in_store`, this process no longer trusts a store for them.
  void invalidate(std::string_view path, bool in_store = true);

  // Frees the chunks that only this accessor holds and that it did not use since it was last advanced.
  void advance_accessor(std::string_view name = kDefaultAccessor);
  // Frees the chunks that only this accessor holds.
  void clear_accessor(std::string_view name = kDefaultAccessor);
  // Frees every chunk.
  void clear();
  // Frees every chunk and stops the threads.
  void dispose();

 private:
  friend class ProductCache;
  friend class VariableCache;

  // Holds the lock, and frees what was evicted under it only after letting go.
  class Lock {
   public:
    explicit Lock(CacheManager& manager);
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock();
    void wait_for_a_load() { manager_.load_ended_.wait(lock_); }

   private:
    CacheManager& manager_;
    std::unique_lock<std::mutex> lock_;
  };

  void count_unlocked_hits(std::int64_t hits);

  // The rest needs the lock.
  std::int64_t charged() const;
  std::int64_t least_budget() const;
  std::int64_t budget() const;
  void watch_neighbour();
  std::int64_t room_for_chunks(std::int64_t working_bytes_each, int threads) const;
  std::int64_t most_bytes_in_flight() const;
  std::int64_t overhead(std::int64_t working_bytes, std::int64_t limit) const;
  bool may_start_load(std::int64_t bytes) const;
  void make_room(EvictionPolicy::Miss miss);
  void admit(CacheEntry& entry, EvictionPolicy::Miss miss);
  void use(CacheEntry& entry, Accessor& accessor, EvictionPolicy::Use use);
  void drop(CacheEntry& entry);
  void let_go(const std::vector<CacheEntry*>& entries);
  Accessor& accessor(std::string_view name);
  void recharge(ProductCache& product);
  void unregister(ProductCache& product);
  void forget_empty_products(std::int64_t allowance);

  void before_fork();
  void after_fork(bool in_child);

  // Each of these has a cache line of its own, so that threads which only hit write to none that another reads.
  struct alignas(64) HitCounter {
    std::atomic<std::int64_t> hits = 0;
  };
  std::array<HitCounter, 16> unlocked_hits_;
  alignas(64) std::atomic<std::uint64_t> changes_ = 0;  // chunks that entered or left, and batches that ended

  alignas(64) WorkerPool pool_;
  WorkerPool watcher_{1, WorkerPool::WhenIdle::kEnd};
  std::mutex mutex_;  // guards all below, and the bookkeeping of every product and variable; never held for long
  std::condition_variable load_ended_;
  CacheStatistics totals_;
  Neighbour neighbour_ = nullptr;
  bool watching_ = false;
  bool may_watch_ = true;  // false while the watcher is being stopped
  std::condition_variable watch_ended_;
  // Small, lasting records on the C heap would settle in the gaps beside a decoder's aligned blocks, after which the
  // heap cannot use those blocks again.
  std::pmr::unsynchronized_pool_resource records_;
  EvictionPolicy policy_{&records_};
  std::map<std::string, Accessor, std::less<>> accessors_;
  std::unordered_map<std::string, std::shared_ptr<ProductCache>> products_;
  std::set<std::string, std::less<>> invalidated_;
  std::list<ProductCache*> empty_products_;  // kept for their descriptors and notes; oldest first
  std::vector<std::shared_ptr<const void>> to_free_;

  std::set<std::pair<const VariableCache*, std::int64_t>> loading_;
  std::int64_t entry_bytes_ = 0;
  std::int64_t product_bytes_ = 0;
  std::int64_t empty_product_bytes_ = 0;  // part of product_bytes_
  std::int64_t reserved_bytes_ = 0;
  std::int64_t arriving_bytes_ = 0;  // chunks being loaded
  std::int64_t working_bytes_ = 0;   // what their providers need meanwhile
};

}  // namespace rcache
