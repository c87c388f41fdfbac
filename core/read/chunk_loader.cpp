#include "chunk_loader.h"

#include <chrono>

#include "admission.h"
#include "fork_gate.h"

namespace rcache {
namespace {

constexpr std::int64_t kPopulateBytes = std::int64_t{512} << 10;

// Too large to settle in the gap beside a decoder's aligned block, as ChunkTable::records_ explains.
struct RoomyChunk : Chunk {
  std::array<std::byte, 64> padding;
};

// A provider may read another cached variable. That inner load must not wait for the memory of the outer one.
thread_local int loads_on_this_thread = 0;

}  // namespace

ChunkRef ChunkLoader::obtain(const Want& want, const Box& keep) const {
  const ForkGate::Pass pass;
  const std::int64_t working_bytes = provider_.working_bytes(grid_);
  const std::int64_t bytes = keep.elements() * grid_.element_size() + working_bytes;
  std::optional<ChunkTable::Lock> lock(table_);
  while (true) {
    if (ChunkRef chunk = variable_.hit(want, table_.accessor(options_.accessor))) return chunk;
    if (!variable_.is_loading(want.index) && (loads_on_this_thread > 0 || table_.may_start_load(bytes))) break;
    lock->wait_for_a_load();
  }
  Load load = begin(want, keep, working_bytes);
  lock.reset();
  return run(load);
}

void ChunkLoader::load_ahead(std::int64_t index) const {
  const ForkGate::Pass pass;
  const Want want = variable_.want_whole(index, provider_.chunk_version(grid_, index));
  const std::int64_t working_bytes = provider_.working_bytes(grid_);
  std::optional<ChunkTable::Lock> lock(table_);
  if (variable_.holds_any_of(index) || variable_.is_loading(index)) return;
  if (!table_.may_start_load(grid_.chunk_bytes() + working_bytes)) return;
  Load load = begin(want, want.whole, working_bytes);
  lock.reset();
  run(load);
}

bool ChunkLoader::comes_from_elsewhere(const Want& want) const {
  {
    const ChunkTable::Lock lock(table_);
    if (variable_.is_loading(want.index)) return true;
    if (!uses_store(want, want.needed)) return false;
  }
  return options_.store->has(key_of(want));
}

bool ChunkLoader::uses_store(const Want& want, const Box& keep) const {
  return options_.store && variable_.account().product.scope == Scope::kMachine &&
         (want.version & CacheDataProvider::kLocalVersion) == 0 &&
         Admission::stores(grid_, provider_.remote(), keep == want.whole, table_.budget());
}

ChunkLoader::Load ChunkLoader::begin(const Want& want, const Box& keep, std::int64_t working_bytes) const {
  const bool stored = uses_store(want, keep);
  const std::int64_t bytes = keep.elements() * grid_.element_size();
  const EvictionPolicy::Miss past = variable_.give_up(want.index);
  // Parts are sized to fit together, and the reader comes back to each: plain recency serves them best.
  const Load load{
      want,
      keep,
      stored,
      {&variable_.account(), want.index, want.enters ? bytes : 0,
       working_bytes + (want.enters ? 0 : bytes) + (stored && keep != want.whole ? grid_.chunk_bytes() : 0)},
      keep == want.whole ? past : EvictionPolicy::Miss::kPremature,
      past != EvictionPolicy::Miss::kFirst};
  table_.begin_load(load.arrival, load.miss);
  return load;
}

// Ends the load whatever happens.
ChunkRef ChunkLoader::run(Load& load) const {
  const auto start = std::chrono::steady_clock::now();
  std::shared_ptr<Chunk> chunk;
  VariableCounts done{{.store_hits = 1}};
  ++loads_on_this_thread;
  try {
    chunk = map(load);
    if (!chunk) {
      chunk = make_room_for(load);
      if (!fill(load, chunk->elements.span())) {
        const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
        done = {{.loads = 1, .repeat_loads = load.repeats ? 1 : 0, .load_seconds = elapsed.count()}};
      }
      if (std::shared_ptr<Chunk> shared = map(load)) chunk = std::move(shared);
    }
  } catch (...) {
    --loads_on_this_thread;
    const ChunkTable::Lock lock(table_);
    table_.end_load(load.arrival);
    throw;
  }
  --loads_on_this_thread;
  if (!load.repeats) done.distinct_bytes = load.want.whole.elements() * grid_.element_size();
  load.want.use.finishes |= load.want.outside_a_sweep && load.miss == EvictionPolicy::Miss::kLooping;
  const ChunkTable::Lock lock(table_);
  table_.end_load(load.arrival, done);
  if (load.want.enters) variable_.insert(load.want, chunk, options_.accessor, load.miss);
  return chunk;
}

std::shared_ptr<Chunk> ChunkLoader::map(const Load& load) const {
  const Want& want = load.want;
  const std::int64_t bytes = want.whole.elements() * grid_.element_size();
  if (!load.uses_store || !want.may_be_mapped || !want.enters || load.keep != want.whole ||
      bytes < Admission::kSmallestStoredChunk) {
    return nullptr;
  }
  std::optional<Buffer> elements = options_.store->map(key_of(want), bytes);
  return elements ? std::make_shared<RoomyChunk>(RoomyChunk{{want.whole, std::move(*elements)}}) : nullptr;
}

std::shared_ptr<Chunk> ChunkLoader::make_room_for(const Load& load) const {
  auto chunk =
      std::make_shared<RoomyChunk>(RoomyChunk{{load.keep, Buffer(load.keep.elements() * grid_.element_size())}});
  // The first touch of fresh memory can take half as long as decoding, and need not wait for it.
  if (load.want.leaves_a_thread_idle && chunk->elements.size() >= kPopulateBytes) {
    variable_.pool().post_background([unused = std::weak_ptr(chunk)] {
      if (const auto target = unused.lock()) target->elements.populate();
    });
  }
  return chunk;
}

// Tells whether the elements came from the store.
bool ChunkLoader::fill(Load& load, std::span<std::byte> target) const {
  Want& want = load.want;
  const auto decode = [&](const Box& part, std::span<std::byte> to) {
    provider_.read_part(grid_, grid_.region_of(want.index), part, to);
    const std::uint64_t asked = want.version;
    want.version = provider_.confirm(grid_, want.index, asked);
    return want.version == asked;
  };
  if (!load.uses_store) {
    decode(load.keep, target);
    return false;
  }
  // Entries are whole chunks, so a part is cut from one.
  const bool cut = load.keep != want.whole;
  const Buffer spare = cut ? Buffer::scratch(want.whole.elements() * grid_.element_size()) : Buffer();
  const std::span<std::byte> whole = cut ? spare.span() : target;
  const bool found = options_.store->obtain(key_of(want), whole, [&] { return decode(want.whole, whole); });
  if (cut) copy_part(whole.data(), want.whole, load.keep, grid_.element_size(), target.data());
  return found;
}

ChunkStore::Key ChunkLoader::key_of(const Want& want) const {
  const std::string& product = variable_.account().product.key;
  const VariableDescriptor& descriptor = grid_.descriptor();
  Extents numbers = {std::ssize(product), std::ssize(descriptor.shape), static_cast<int>(descriptor.type), want.index,
                     static_cast<std::int64_t>(want.version)};
  for (const Extents& more : {descriptor.shape, descriptor.chunk_shape})
    std::ranges::copy(more, back_inserter(numbers));
  std::string identity;
  for (const std::int64_t number : numbers) identity += std::to_string(number) + ' ';
  return options_.store->key_for(identity + product + descriptor.name);
}

}  // namespace rcache
