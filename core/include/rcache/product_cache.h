#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "rcache/variable_cache.h"

namespace rcache {

// What a provider has parsed, such as a chunk index: small, slow to rebuild, and shared by a product's handles.
class ProductNotes {
 public:
  virtual ~ProductNotes() = default;
  // Called under the manager's lock, so it must not wait.
  virtual std::int64_t bytes() const = 0;
};

// The variables of one version of one file. Made by CacheManager::register_product.
class ProductCache {
 public:
  ProductCache(CacheManager& manager, std::string path, std::string key, Scope scope);

  CacheManager& manager() const { return manager_; }
  const std::string& path() const { return path_; }
  const std::string& key() const { return key_; }
  Scope scope() const { return scope_; }
  bool removed() const { return removed_; }

  // Created on demand; it lives as long as the product.
  VariableCache& variable(CacheDataProvider& provider, const std::string& name);

  // Reads a block of a 2D or 3D variable into `target`, packed. Offsets and shape are slowest axis first.
  void read(CacheDataProvider& provider, const std::string& name, const Extents& offsets, const Extents& shape,
            std::span<std::byte> target);

  // The notes of this name, from `make` if there are none yet. It runs without a lock; the first result is kept,
  // unless it is null.
  std::shared_ptr<ProductNotes> notes(const std::string& name,
                                      const std::function<std::shared_ptr<ProductNotes>()>& make);

 private:
  friend class CacheManager;

  std::int64_t bookkeeping_bytes() const;

  CacheManager& manager_;
  const std::string path_;
  const std::string key_;
  const Scope scope_;
  std::atomic<bool> removed_ = false;

  // Guarded by the manager's lock.
  std::map<std::string, std::unique_ptr<VariableCache>> variables_;
  std::map<std::string, std::shared_ptr<ProductNotes>> notes_;
  std::int64_t chunk_count_ = 0;
  std::int64_t charge_ = 0;
  std::optional<std::list<ProductCache*>::iterator> among_empty_;
};

}  // namespace rcache
