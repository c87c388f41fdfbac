#include "product_cache.h"

#include <numeric>
#include <stdexcept>
#include <utility>

namespace rcache {
namespace {

// With their nodes in maps and lists.
constexpr std::int64_t kProductOverhead = 512;
constexpr std::int64_t kVariableOverhead = 1024;

}  // namespace

ProductCache::ProductCache(CacheManager& manager, std::string path, std::string key, Scope scope)
    : manager_(manager), account_{std::move(path), std::move(key), scope, [this] { return bookkeeping_bytes(); }} {}

VariableCache& ProductCache::variable(CacheDataProvider& provider, const std::string& name) {
  {
    const ChunkTable::Lock lock(manager_.table());
    if (const auto known = variables_.find(name); known != variables_.end()) return *known->second;
  }
  VariableDescriptor descriptor = provider.describe(name);
  descriptor.name = name;
  auto created = std::make_unique<VariableCache>(manager_.table(), manager_.pool(), account_, std::move(descriptor));
  const ChunkTable::Lock lock(manager_.table());
  const auto [kept, is_new] = variables_.try_emplace(name, std::move(created));
  if (is_new) manager_.table().add(kept->second->account());
  manager_.table().recharge(account_);
  return *kept->second;
}

void ProductCache::read(CacheDataProvider& provider, const std::string& name, const Extents& offsets,
                        const Extents& shape, std::span<std::byte> target) {
  VariableCache& cache = variable(provider, name);
  const ChunkGrid& grid = cache.grid();
  const std::size_t rank = shape.size();
  if (rank < 2 || rank > 3 || offsets.size() != rank) {
    throw std::invalid_argument("variable " + name + ": offsets and shape need two or three axes");
  }
  const auto within = [&](std::size_t axis, std::int64_t size) {
    if (offsets[axis] < 0 || shape[axis] < 0 || shape[axis] > size - offsets[axis]) {
      throw std::out_of_range("variable " + name + ": the block lies outside it");
    }
    return Range{offsets[axis], shape[axis]};
  };
  const Box box{rank == 3 ? within(0, grid.layer_count()) : Range{0, 1}, within(rank - 2, grid.rows().size),
                within(rank - 1, grid.columns().size)};
  if (box.layers.count == 0 || box.rows.count == 0 || box.columns.count == 0) return;
  if (std::ssize(target) / grid.element_size() / box.layers.count / box.rows.count < box.columns.count) {
    throw std::invalid_argument("variable " + name + ": the target is too small for the block");
  }
  std::vector<std::int64_t> layers(static_cast<std::size_t>(box.layers.count));
  std::ranges::iota(layers, box.layers.start);
  read_cached(cache, provider, {layers, AxisSelection(box.rows), AxisSelection(box.columns)},
              Target::packed(target.data(), grid.element_size(), box.rows.count, box.columns.count));
}

std::shared_ptr<ProductNotes> ProductCache::any_notes(const std::string& name, const MakeNotes& make) {
  {
    const ChunkTable::Lock lock(manager_.table());
    if (const auto known = notes_.find(name); known != notes_.end()) {
      manager_.table().recharge(account_);
      return known->second;
    }
  }
  std::shared_ptr<ProductNotes> made = make();
  if (!made) return nullptr;
  const ChunkTable::Lock lock(manager_.table());
  const auto& kept = notes_.try_emplace(name, made).first->second;
  manager_.table().recharge(account_);
  return kept;
}

std::int64_t ProductCache::bookkeeping_bytes() const {
  std::int64_t bytes = kProductOverhead + 3 * std::ssize(key()) + kVariableOverhead * std::ssize(variables_);
  for (const auto& [name, notes] : notes_) bytes += std::ssize(name) + notes->bytes();
  return bytes;
}

}  // namespace rcache
