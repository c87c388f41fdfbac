#pragma once

#include "cache_manager.h"
#include "variable_reader.h"

namespace rcache {

// What a provider has parsed, such as a chunk index: small, slow to rebuild, and shared by a product's handles.
class ProductNotes {
 public:
  virtual ~ProductNotes() = default;
  // Called under the table's lock, so it must not wait.
  virtual std::int64_t bytes() const = 0;
};

// The variables of one version of one file. Made by CacheManager::register_product.
class ProductCache {
 public:
  using MakeNotes = std::function<std::shared_ptr<ProductNotes>()>;

  ProductCache(CacheManager& manager, std::string path, std::string key, Scope scope);

  ProductAccount& account() { return account_; }
  const std::string& path() const { return account_.path; }
  const std::string& key() const { return account_.key; }
  bool removed() const { return account_.removed; }

  // Created on demand; it lives as long as the product.
  VariableCache& variable(CacheDataProvider& provider, const std::string& name);

  // Reads a block of a 2D or 3D variable into `target`, packed. Offsets and shape are slowest axis first.
  void read(CacheDataProvider& provider, const std::string& name, const Extents& offsets, const Extents& shape,
            std::span<std::byte> target);

  // The notes of this name, from `make` if there are none yet. It runs without a lock; the first result is kept,
  // unless it is null.
  template <typename Notes>
  std::shared_ptr<Notes> notes(
      const std::string& name, const MakeNotes& make = [] { return std::make_shared<Notes>(); }) {
    return std::static_pointer_cast<Notes>(any_notes(name, make));
  }

 private:
  std::shared_ptr<ProductNotes> any_notes(const std::string& name, const MakeNotes& make);
  std::int64_t bookkeeping_bytes() const;

  CacheManager& manager_;
  ProductAccount account_;
  // Guarded by the table's lock.
  std::map<std::string, std::unique_ptr<VariableCache>> variables_;
  std::map<std::string, std::shared_ptr<ProductNotes>> notes_;
};

}  // namespace rcache
