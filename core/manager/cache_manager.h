#pragma once

#include "chunk_table.h"

namespace rcache {

class ProductCache;

// One budget for the chunks of all products. It must outlive them. Every method may be called from any thread.
class CacheManager {
 public:
  // The process's manager, made on first use. It survives fork(), and is never destroyed, so that handles may be
  // closed during exit.
  static CacheManager& instance();

  ~CacheManager() { stop_threads(); }

  // Eviction starts once the limit is exceeded by more than the threshold, and goes down to the limit. What a
  // neighbour holds comes off the limit, down to about a tenth of it.
  void set_memory_limit(std::int64_t bytes, MemoryBudget::Neighbour neighbour = nullptr) {
    table_.set_memory_limit(bytes, neighbour);
  }
  void set_dispose_threshold(std::int64_t bytes) { table_.set_dispose_threshold(bytes); }
  // While there is a neighbour, chunks that only closed handles have used make up for what this says is lacking. Many
  // processes could otherwise fill the machine with their budgets.
  void set_shortage_gauge(ShortageGauge gauge) { table_.set_shortage_gauge(gauge); }
  CacheStatistics statistics() { return table_.statistics(); }
  ChunkTable& table() { return table_; }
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
  void advance_accessor(std::string_view name = kDefaultAccessor) { table_.advance_accessor(name); }
  // Frees the chunks that only this accessor holds.
  void clear_accessor(std::string_view name = kDefaultAccessor) { table_.clear_accessor(name); }
  // Frees every chunk.
  void clear() { table_.clear(); }
  // Frees every chunk and stops the threads.
  void dispose();

 private:
  void before_fork();
  void after_fork(bool in_child);

  WorkerPool pool_;
  ChunkTable table_{pool_};
  std::set<std::string, std::less<>> invalidated_;  // guarded by the table's lock
};

}  // namespace rcache
