#include "rcache/variable_cache.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <stdexcept>

#include "rcache/fork_gate.h"
#include "rcache/product_cache.h"

namespace rcache {
namespace {

// An entry, with its nodes in the map, the lists and an accessor.
constexpr std::int64_t kEntryOverhead = 512;
constexpr std::int64_t kPopulateBytes = std::int64_t{512} << 10;

// Too large to settle in the gap beside a decoder's aligned block, as CacheManager::records_ explains.
struct RoomyChunk : Chunk {
  std::array<std::byte, 64> padding;
};

// A provider may read another cached variable. That inner load must not wait for the memory of the outer one.
thread_local int loads_on_this_thread = 0;

}  // namespace

// The right to load one chunk, with the memory set aside for it. Others who want the chunk wait until it ends.
class VariableCache::Load {
 public:
  // Needs the manager's lock.
  Load(VariableCache& variable, CacheDataProvider& provider, const Want& want, const Box& keep,
       std::int64_t working_bytes, const ReadOptions& options)
      : variable_(variable),
        manager_(variable.manager_),
        provider_(provider),
        store_(variable.store_for(provider, want, keep, options)),
        want_(want),
        keep_(keep),
        bytes_(keep.elements() * variable.grid_.element_size()),
        working_bytes_(working_bytes + (store_ && keep != want.whole ? variable.grid_.chunk_bytes() : 0)) {
    const auto other_part = variable.entries_.find(want.index);
    if (other_part != variable.entries_.end()) manager_.drop(other_part->second);
    miss_ = manager_.policy_.classify(variable.history_key(want.index));
    repeat_ = miss_ != EvictionPolicy::Miss::kFirst;
    // Parts are sized to fit together, and the reader comes back to each: plain recency serves them best.
    if (keep != want.whole) miss_ = EvictionPolicy::Miss::kPremature;
    manager_.loading_.emplace(&variable, want.index);
    manager_.arriving_bytes_ += bytes_;
    manager_.working_bytes_ += working_bytes_;
    manager_.make_room(miss_);
  }

  // Needs no lock. Ends the load whatever happens.
  ChunkRef run(std::string_view accessor) {
    const auto start = std::chrono::steady_clock::now();
    std::shared_ptr<Chunk> chunk;
    bool stored = false;
    ++loads_on_this_thread;
    try {
      chunk = std::make_shared<RoomyChunk>(RoomyChunk{{keep_, Buffer(bytes_)}});
      // The first touch of fresh memory can take half as long as decoding, and need not wait for it.
      if (want_.leaves_a_thread_idle && bytes_ >= kPopulateBytes) {
        manager_.pool().post_background([unused = std::weak_ptr(chunk)] {
          if (const auto target = unused.lock()) target->elements.populate();
        });
      }
      stored = fill(chunk->elements.span());
    } catch (...) {
      const CacheManager::Lock lock(manager_);
      end();
      throw;
    }
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;

    const CacheManager::Lock lock(manager_);
    end();
    for (LoadCounts* const counts : std::array<LoadCounts*, 2>{&manager_.totals_, variable_.counts_.get()}) {
      ++(stored ? counts->store_hits : counts->loads);
      if (stored) continue;
      counts->repeat_loads += repeat_ ? 1 : 0;
      counts->load_seconds += elapsed.count();
    }
    if (!repeat_) variable_.counts_->distinct_bytes += want_.whole.elements() * variable_.grid_.element_size();
    want_.use.finishes |= want_.outside_a_sweep && miss_ == EvictionPolicy::Miss::kLooping;
    variable_.insert(want_, chunk, accessor, miss_);
    return chunk;
  }

 private:
  // Tells whether the elements came from the store.
  bool fill(std::span<std::byte> target) {
    const ChunkGrid& grid = variable_.grid_;
    const auto decode = [&](const Box& part, std::span<std::byte> to) {
      provider_.read_part(grid, grid.region_of(want_.index), part, to);
      const std::uint64_t asked = want_.version;
      want_.version = provider_.confirm(grid, want_.index, asked);
      return want_.version == asked;
    };
    if (!store_) {
      decode(keep_, target);
      return false;
    }
    // Entries are whole chunks, so a part is cut from one.
    const bool cut = keep_ != want_.whole;
    const Buffer spare = cut ? Buffer::scratch(want_.whole.elements() * grid.element_size()) : Buffer();
    const std::span<std::byte> whole = cut ? spare.span() : target;
    const bool found = store_->obtain(store_->key_for(variable_.identity_of(want_)), whole,
                                      [&] { return decode(want_.whole, whole); });
    if (cut) copy_part(whole.data(), want_.whole, keep_, grid.element_size(), target.data());
    return found;
  }

  void end() {
    --loads_on_this_thread;
    manager_.loading_.erase({&variable_, want_.index});
    manager_.arriving_bytes_ -= bytes_;
    manager_.working_bytes_ -= working_bytes_;
    manager_.load_ended_.notify_all();
  }

  VariableCache& variable_;
  CacheManager& manager_;
  CacheDataProvider& provider_;
  std::shared_ptr<ChunkStore> store_;
  Want want_;
  Box keep_;
  std::int64_t bytes_;
  std::int64_t working_bytes_;
  EvictionPolicy::Miss miss_;
  bool repeat_;
};

VariableCache::VariableCache(ProductCache& product, VariableDescriptor descriptor)
    : product_(product),
      manager_(product.manager()),
      grid_(std::move(descriptor)),
      name_hash_(std::hash<std::string>()(product.key() + grid_.descriptor().name)) {}

ChunkRef VariableCache::obtain(CacheDataProvider& provider, const Want& want, const Box& keep,
                               const ReadOptions& options) {
  const ForkGate::Pass pass;
  const std::int64_t working_bytes = provider.working_bytes(grid_);
  const std::int64_t bytes = keep.elements() * grid_.element_size() + working_bytes;
  std::optional<Load> load;
  {
    CacheManager::Lock lock(manager_);
    while (true) {
      if (ChunkRef chunk = hit(want, manager_.accessor(options.accessor))) return chunk;
      if (!is_loading(want.index) && (loads_on_this_thread > 0 || manager_.may_start_load(bytes))) break;
      lock.wait_for_a_load();
    }
    load.emplace(*this, provider, want, keep, working_bytes, options);
  }
  return load->run(options.accessor);
}

void VariableCache::load_ahead(CacheDataProvider& provider, std::int64_t index, const ReadOptions& options) {
  const ForkGate::Pass pass;
  const Want want = want_whole(index, provider.chunk_version(grid_, index));
  const std::int64_t working_bytes = provider.working_bytes(grid_);
  std::optional<Load> load;
  {
    const CacheManager::Lock lock(manager_);
    if (entries_.contains(index) || is_loading(index) ||
        !manager_.may_start_load(grid_.chunk_bytes() + working_bytes)) {
      return;
    }
    load.emplace(*this, provider, want, want.needed, working_bytes, options);
  }
  load->run(options.accessor);
}

std::int64_t VariableCache::room(const CacheDataProvider& provider) const {
  const int threads = std::min(manager_.pool().threads(), provider.concurrency());
  const std::int64_t working_bytes = provider.working_bytes(grid_);
  const CacheManager::Lock lock(manager_);
  return manager_.room_for_chunks(working_bytes, threads);
}

void VariableCache::put(std::int64_t index, std::span<const std::byte> elements, std::string_view accessor) {
  const Want want = want_whole(index, 0);
  if (std::ssize(elements) != want.whole.elements() * grid_.element_size()) {
    throw std::invalid_argument("variable " + grid_.descriptor().name + ": the elements are not the chunk's size");
  }
  auto chunk = std::make_shared<Chunk>(Chunk{want.whole, Buffer(std::ssize(elements))});
  std::ranges::copy(elements, chunk->elements.data());
  const CacheManager::Lock lock(manager_);
  insert(want, std::move(chunk), accessor, EvictionPolicy::Miss::kFirst);
}

ChunkRef VariableCache::get(std::int64_t index, std::string_view accessor) {
  const Want want = want_whole(index, 0);
  const CacheManager::Lock lock(manager_);
  return hit(want, manager_.accessor(accessor));
}

bool VariableCache::has(std::int64_t index) const {
  const CacheManager::Lock lock(manager_);
  return entries_.contains(index);
}

std::int64_t VariableCache::resident_bytes() const {
  const CacheManager::Lock lock(manager_);
  std::int64_t bytes = 0;
  for (const auto& [index, entry] : entries_) bytes += entry.chunk->elements.size();
  return bytes;
}

// Whole chunks that a pass keeps touching would stay for good, in the room of several parts each.
void VariableCache::drop_deeper_than(std::int64_t layers) {
  const CacheManager::Lock lock(manager_);
  if (layers >= grid_.chunk_box().layers.count || std::exchange(cut_in_pass_, pass_) == pass_) return;
  for (auto next = entries_.begin(); next != entries_.end();) {
    CacheEntry& entry = (next++)->second;
    const Box& box = entry.chunk->box;
    if (box.layers.count > layers + layers / 4 && entry.pass + 1 >= pass_) {
      manager_.drop(entry);
      ++manager_.totals_.evictions;
    }
  }
}

VariableCache::Want VariableCache::want_whole(std::int64_t index, std::uint64_t version) const {
  const Box whole = grid_.region_of(index).whole();
  return {index, version, whole, whole};
}

std::shared_ptr<ChunkStore> VariableCache::store_for(const CacheDataProvider& provider, const Want& want,
                                                     const Box& keep, const ReadOptions& options) const {
  const bool worth_it = grid_.chunk_bytes() >= ChunkStore::kSmallestChunk || provider.remote();
  const bool fits = keep == want.whole || grid_.chunk_bytes() <= manager_.most_bytes_in_flight();
  const bool identified = product_.scope() == Scope::kMachine && (want.version & CacheDataProvider::kLocalVersion) == 0;
  return worth_it && fits && identified ? options.store : nullptr;
}

std::string VariableCache::identity_of(const Want& want) const {
  const VariableDescriptor& descriptor = grid_.descriptor();
  Extents numbers = {std::ssize(product_.key()), std::ssize(descriptor.shape), static_cast<int>(descriptor.type),
                     want.index, static_cast<std::int64_t>(want.version)};
  for (const Extents& more : {descriptor.shape, descriptor.chunk_shape})
    std::ranges::copy(more, back_inserter(numbers));
  std::string identity;
  for (const std::int64_t number : numbers) identity += std::to_string(number) + ' ';
  return identity + product_.key() + descriptor.name;
}

void VariableCache::report_hits(RecentChunks& recent) {
  const CacheManager::Lock lock(manager_);
  counts_->hits += std::exchange(recent.unreported_hits, 0);
}

void VariableCache::note_layers(const Range& layers) {
  if (layers == pass_layers_) return;
  pass_layers_ = layers;
  previous_pass_chunks_ = std::exchange(pass_chunks_, 0);
  ++pass_;
}

ChunkRef VariableCache::hit(const Want& want, Accessor& accessor) {
  const auto found = entries_.find(want.index);
  if (found == entries_.end()) return nullptr;
  CacheEntry& entry = found->second;
  if (entry.version != want.version || !entry.chunk->box.contains(want.needed)) return nullptr;
  ++manager_.totals_.hits;
  ++counts_->hits;
  if (std::exchange(entry.pass, pass_) != pass_) ++pass_chunks_;
  manager_.use(entry, accessor, want.use);
  return entry.chunk;
}

void VariableCache::insert(const Want& want, ChunkRef chunk, std::string_view accessor, EvictionPolicy::Miss miss) {
  if (product_.removed()) return;
  if (const auto old = entries_.find(want.index); old != entries_.end()) manager_.drop(old->second);
  CacheEntry& entry = entries_.try_emplace(want.index, &manager_.records_).first->second;
  entry.variable = this;
  entry.index = want.index;
  entry.version = want.version;
  entry.history_key = history_key(want.index);
  entry.charge = Buffer::footprint(chunk->elements.size()) + kEntryOverhead;
  entry.chunk = std::move(chunk);
  entry.pass = pass_;
  ++pass_chunks_;
  manager_.admit(entry, miss);
  manager_.use(entry, manager_.accessor(accessor), want.use);
  manager_.make_room(miss);
}

std::uint64_t VariableCache::history_key(std::int64_t index) const {
  return name_hash_ + static_cast<std::uint64_t>(index);
}

}  // namespace rcache
