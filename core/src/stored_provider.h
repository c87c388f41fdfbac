#pragma once

#include "rcache/cache_data_provider.h"
#include "rcache/chunk_store.h"

namespace rcache {

// Puts the store in front of a provider, for one chunk. Entries are whole chunks, so a part is cut from one.
class StoredProvider final : public CacheDataProvider {
 public:
  StoredProvider(CacheDataProvider& source, ChunkStore& store, const ChunkStore::Key& key)
      : source_(source), store_(store), key_(key) {}

  VariableDescriptor describe(const std::string& variable) override { return source_.describe(variable); }
  void read_chunk(const ChunkGrid& grid, const ChunkRegion& chunk, std::span<std::byte> target) override {
    found_ = store_.obtain(key_, target, [&] { source_.read_chunk(grid, chunk, target); });
  }
  bool found() const { return found_; }

 private:
  CacheDataProvider& source_;
  ChunkStore& store_;
  ChunkStore::Key key_;
  bool found_ = false;
};

}  // namespace rcache
