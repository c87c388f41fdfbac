#include "cache_manager.h"

#include <pthread.h>

#include "fork_gate.h"
#include "product_cache.h"

namespace rcache {
namespace {

bool is_within(std::string_view path, std::string_view place) {
  return path.starts_with(place) && (path.size() == place.size() || place.ends_with('/') || path[place.size()] == '/');
}

// Whether the path, or a folder above it, is among `places`.
bool is_within_any(std::string_view path, const std::set<std::string, std::less<>>& places) {
  for (std::size_t end = path.size(); !places.empty() && end > 0; --end) {
    if (is_within(path, path.substr(0, end)) && places.contains(path.substr(0, end))) return true;
  }
  return false;
}

}  // namespace

CacheManager& CacheManager::instance() {
  static auto* const manager = [] {
    // Fork handlers run in reverse: the buffers' lock must be taken after the gate has closed.
    Buffer::release_spares();
    pthread_atfork([] { instance().before_fork(); }, [] { instance().after_fork(false); },
                   [] { instance().after_fork(true); });
    return new CacheManager;
  }();
  return *manager;
}

void CacheManager::stop_threads() {
  pool_.stop();
  table_.stop_watching();
}

std::shared_ptr<ProductCache> CacheManager::register_product(const std::string& path, const std::string& version,
                                                             Scope scope) {
  std::string key = path + '\0' + version;
  const ChunkTable::Lock lock(table_);
  if (const auto known = table_.products().find(key); known != table_.products().end()) {
    table_.note_open(*known->second);
    return std::static_pointer_cast<ProductCache>(known->second->owner);
  }
  if (is_within_any(path, invalidated_)) scope = Scope::kProcess;
  auto product = std::make_shared<ProductCache>(*this, path, std::move(key), scope);
  table_.add(product->account(), product);
  return product;
}

void CacheManager::remove_product(ProductCache& product) {
  const ChunkTable::Lock lock(table_);
  table_.remove(product.account());
}

void CacheManager::invalidate(std::string_view path, bool in_store) {
  const ChunkTable::Lock lock(table_);
  for (auto next = table_.products().begin(); next != table_.products().end();) {
    ProductAccount& product = *(next++)->second;
    if (is_within(product.path, path)) table_.remove(product);
  }
  if (in_store) invalidated_.emplace(path);
}

void CacheManager::dispose() {
  stop_threads();
  clear();
}

void CacheManager::before_fork() {
  ForkGate::close();
  pool_.end_idle_threads();
  pool_.before_fork();
  table_.before_fork();
}

void CacheManager::after_fork(bool in_child) {
  table_.after_fork(in_child);
  pool_.after_fork(in_child);
  ForkGate::open(in_child);
}

}  // namespace rcache
