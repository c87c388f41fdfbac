#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "rcache/product_cache.h"

namespace rcache {

// One handle's view of a variable: it watches for sweeps and loads ahead of them. For one thread at a time.
// The provider must outlive it.
class VariableReader {
 public:
  VariableReader(std::shared_ptr<ProductCache> product, CacheDataProvider& provider, const std::string& name);
  VariableReader(const VariableReader&) = delete;
  VariableReader& operator=(const VariableReader&) = delete;
  // Stops reading ahead, and waits for the loads that have begun.
  ~VariableReader();

  VariableCache& variable() const { return variable_; }

  // As VariableCache::read.
  std::int64_t read(const Selection& selection, const Target& target, const ReadOptions& options = {});
  // Starts loading a window that is about to be read, if it fits well within the budget.
  void advise(const Selection& selection, const ReadOptions& options = {});

 private:
  class Queue;

  int threads_ahead(const ReadOptions& options) const;
  void look_ahead(const Selection& selection, const Box& window, const Sweep& sweep, const ReadOptions& options);
  void enqueue(std::vector<std::int64_t> chunks, const ReadOptions& options, bool advised = false);

  std::shared_ptr<ProductCache> product_;
  CacheDataProvider& provider_;
  VariableCache& variable_;
  SweepDetector detector_;
  RecentChunks recent_;
  std::int64_t frontier_ = -1;  // the chunk from which it last looked ahead
  std::shared_ptr<Queue> queue_;
};

}  // namespace rcache
