#include "variable_cache.h"

#include <stdexcept>
#include <utility>

namespace rcache {

VariableCache::VariableCache(ChunkTable& table, WorkerPool& pool, ProductAccount& product,
                             VariableDescriptor descriptor)
    : table_(table),
      pool_(pool),
      grid_(std::move(descriptor)),
      name_hash_(std::hash<std::string>()(product.key + grid_.descriptor().name)),
      account_{product} {}

VariableCounts VariableCache::counts() const {
  const ChunkTable::Lock lock(table_);
  return account_.counts;
}

void VariableCache::observe(CountObserver observer) {
  const ChunkTable::Lock lock(table_);
  account_.observer = std::move(observer);
}

std::int64_t VariableCache::room(const CacheDataProvider& provider) const {
  const int threads = std::min(pool_.threads(), provider.concurrency());
  const std::int64_t working_bytes = provider.working_bytes(grid_);
  const ChunkTable::Lock lock(table_);
  return table_.budget().room_for_chunks(working_bytes, threads);
}

void VariableCache::put(std::int64_t index, std::span<const std::byte> elements, std::string_view accessor) {
  const Want want = want_whole(index);
  if (std::ssize(elements) != want.whole.elements() * grid_.element_size()) {
    throw std::invalid_argument("variable " + grid_.descriptor().name + ": the elements are not the chunk's size");
  }
  auto chunk = std::make_shared<Chunk>(Chunk{want.whole, Buffer(std::ssize(elements))});
  std::ranges::copy(elements, chunk->elements.data());
  const ChunkTable::Lock lock(table_);
  insert(want, std::move(chunk), accessor, EvictionPolicy::Miss::kFirst);
}

ChunkRef VariableCache::get(std::int64_t index, std::string_view accessor) {
  const Want want = want_whole(index);
  ChunkRef chunk = [&] {
    const ChunkTable::Lock lock(table_);
    return hit(want, table_.accessor(accessor));
  }();
  if (!chunk || chunk->elements.file() == nullptr) return chunk;
  auto copy = std::make_shared<Chunk>(Chunk{chunk->box, Buffer(chunk->elements.size())});
  const auto take = [&] { std::ranges::copy(chunk->elements.span(), copy->elements.data()); };
  return chunk->elements.file()->read(chunk->elements.size(), take) ? copy : nullptr;
}

bool VariableCache::has(std::int64_t index) const {
  const ChunkTable::Lock lock(table_);
  return account_.entries.contains(index);
}

void VariableCache::drop_deeper_than(std::int64_t layers) {
  const ChunkTable::Lock lock(table_);
  if (layers >= grid_.chunk_box().layers.count || std::exchange(pass_.has_cut, true)) return;
  for (auto next = account_.entries.begin(); next != account_.entries.end();) {
    CacheEntry& entry = (next++)->second;
    const bool deep = entry.chunk->box.layers.count > layers + layers / 4;
    if (deep && entry.pass + 1 >= pass_.number) table_.drop(entry, /*for_room=*/true);
  }
}

VariableCache::Want VariableCache::want_whole(std::int64_t index, std::uint64_t version) const {
  const Box whole = grid_.region_of(index).whole();
  return {index, version, whole, whole};
}

const VariableCache::Pass& VariableCache::note_layers(const Range& layers) {
  if (layers != pass_.layers) pass_ = {layers, pass_.number + 1, 0, pass_.chunks};
  return pass_;
}

ChunkRef VariableCache::hit(const Want& want, Accessor& accessor) {
  const auto found = account_.entries.find(want.index);
  if (found == account_.entries.end()) return nullptr;
  CacheEntry& entry = found->second;
  if (entry.version != want.version || !entry.chunk->box.contains(want.needed)) return nullptr;
  if (const MappedFile* const file = entry.chunk->elements.file(); file != nullptr && file->is_lost()) return nullptr;
  table_.count_hits(account_, 1);
  if (std::exchange(entry.pass, pass_.number) != pass_.number) ++pass_.chunks;
  table_.use(entry, accessor, want.use);
  return entry.chunk;
}

EvictionPolicy::Miss VariableCache::give_up(std::int64_t index) {
  if (const auto part = account_.entries.find(index); part != account_.entries.end()) table_.drop(part->second);
  return table_.classify(history_key(index));
}

void VariableCache::insert(const Want& want, ChunkRef chunk, std::string_view accessor, EvictionPolicy::Miss miss) {
  if (account_.product.removed) return;
  CacheEntry& entry = table_.admit(account_, want.index, std::move(chunk), miss);
  entry.version = want.version;
  entry.history_key = history_key(want.index);
  entry.pass = pass_.number;
  ++pass_.chunks;
  table_.use(entry, table_.accessor(accessor), want.use);
  table_.make_room(miss);
}

}  // namespace rcache
