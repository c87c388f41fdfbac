#include "rcache/variable_cache.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <memory_resource>
#include <stdexcept>

#include "keep_rule.h"
#include "rcache/product_cache.h"
#include "read_plan.h"

namespace rcache {
namespace {

// An entry, with its nodes in the map, the lists and an accessor.
constexpr std::int64_t kEntryOverhead = 448;
// Below this, waking another thread takes longer than the copy.
constexpr std::int64_t kParallelCopyBytes = std::int64_t{2} << 20;
constexpr std::int64_t kPopulateBytes = std::int64_t{512} << 10;
// Parts of chunks leave this much of the room to bookkeeping and to other variables.
constexpr double kFillOfRoom = 0.9;

// A provider may read another cached variable. That inner load must not wait for the memory of the outer one.
thread_local int loads_on_this_thread = 0;

std::function<void(std::int64_t)> progress_from(std::int64_t done, std::int64_t total, const ReadOptions& options) {
  return [=, &options](std::int64_t more) {
    if (options.progress) options.progress(static_cast<double>(done + more) / static_cast<double>(total));
  };
}

}  // namespace

// The right to load one chunk, with the memory set aside for it. Others who want the chunk wait until it ends.
class VariableCache::Load {
 public:
  // Needs the manager's lock.
  Load(VariableCache& variable, const Want& want, const Box& keep, std::int64_t working_bytes)
      : variable_(variable),
        manager_(variable.manager_),
        want_(want),
        keep_(keep),
        bytes_(keep.elements() * variable.grid_.element_size()),
        working_bytes_(working_bytes) {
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
  ChunkRef run(CacheDataProvider& provider, std::string_view accessor) {
    const auto start = std::chrono::steady_clock::now();
    std::shared_ptr<Chunk> chunk;
    ++loads_on_this_thread;
    try {
      chunk = std::make_shared<Chunk>(Chunk{keep_, Buffer(bytes_)});
      // The first touch of fresh memory can take half as long as decoding, and need not wait for it.
      if (want_.leaves_a_thread_idle && bytes_ >= kPopulateBytes) {
        manager_.pool().post_background([unused = std::weak_ptr(chunk)] {
          if (const auto target = unused.lock()) target->elements.populate();
        });
      }
      provider.read_part(variable_.grid_, variable_.grid_.region_of(want_.index), keep_, chunk->elements.span());
    } catch (...) {
      const CacheManager::Lock lock(manager_);
      end();
      throw;
    }
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;

    const CacheManager::Lock lock(manager_);
    end();
    for (LoadCounts* const counts : std::array<LoadCounts*, 2>{&manager_.totals_, variable_.counts_.get()}) {
      ++counts->loads;
      counts->repeat_loads += repeat_ ? 1 : 0;
      counts->load_seconds += elapsed.count();
    }
    if (!repeat_) variable_.counts_->distinct_bytes += want_.whole.elements() * variable_.grid_.element_size();
    want_.use.finishes |= want_.outside_a_sweep && miss_ == EvictionPolicy::Miss::kLooping;
    variable_.insert(want_, chunk, accessor, miss_);
    return chunk;
  }

 private:
  void end() {
    --loads_on_this_thread;
    manager_.loading_.erase({&variable_, want_.index});
    manager_.arriving_bytes_ -= bytes_;
    manager_.working_bytes_ -= working_bytes_;
    manager_.load_ended_.notify_all();
  }

  VariableCache& variable_;
  CacheManager& manager_;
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

std::int64_t VariableCache::read(CacheDataProvider& provider, const Selection& selection, const Target& target,
                                 const ReadOptions& options, const Sweep& sweep) {
  // A small read allocates nothing.
  std::array<std::byte, 4096> stack;
  std::pmr::monotonic_buffer_resource memory(stack.data(), stack.size());
  const ReadPlan plan(grid_, selection, target, &memory);
  const std::int64_t count = plan.size();
  if (count == 0) return 0;
  const std::int64_t bytes = selection.elements() * grid_.element_size();
  const Box& window = plan.window();

  struct Item {
    ReadPlan::Piece piece;
    Want want;
    ChunkRef chunk;
  };
  std::pmr::vector<Item> items(&memory);
  items.reserve(static_cast<std::size_t>(count));
  for (std::int64_t number = 0; number < count; ++number) {
    const ReadPlan::Piece piece = plan[number];
    const std::int64_t index = plan.index_of(piece);
    items.push_back({piece, {index, provider.chunk_version(grid_, index), piece.whole(), piece.needed()}, nullptr});
  }

  std::pmr::vector<Item*> hits(&memory);
  std::pmr::vector<Item*> misses(&memory);
  hits.reserve(items.size());
  std::int64_t pass_chunks = 0;
  {
    const CacheManager::Lock lock(manager_);
    note_layers(window.layers);
    pass_chunks = previous_pass_chunks_;
    const bool scans = sweep.along != Sweep::Along::kNothing || bytes > manager_.totals_.memory_limit / 4 ||
                       (window.rows.count == grid_.rows().size && window.columns.count == grid_.columns().size);
    const bool moves_sideways = sweep.along == Sweep::Along::kTiles;
    Accessor& accessor = manager_.accessor(options.accessor);
    for (Item& item : items) {
      const auto reaches_end = [](const ReadPlan::Run& run) { return run.needed.end() == run.extent; };
      const ReadPlan::Piece& piece = item.piece;
      item.want.use = {scans && reaches_end(piece.rows) && (!moves_sideways || reaches_end(piece.columns)) &&
                           (reaches_end(piece.layers) || plan.last_layer_of(piece) == highest_layer_),
                       sweep.repeats};
      item.want.outside_a_sweep = !scans && sweep.moved;
      item.chunk = hit(item.want, accessor);
      (item.chunk ? hits : misses).push_back(&item);
    }
    // Chunks that another thread is loading come last: there is other work to do before waiting.
    if (!manager_.loading_.empty()) {
      std::ranges::stable_partition(misses, [&](Item* item) {
        return !manager_.loading_.contains({this, item->want.index});
      });
    }
  }

  // Hits go first, and are let go one by one: loading may evict them.
  const auto copy_hit = [&](std::int64_t number) {
    Item& item = *hits[static_cast<std::size_t>(number)];
    plan.copy(item.piece, *item.chunk);
    item.chunk.reset();
  };
  if (bytes / count * std::ssize(hits) < kParallelCopyBytes) {
    for (std::int64_t number = 0; number < std::ssize(hits); ++number) copy_hit(number);
  } else {
    manager_.pool().for_each(
        std::ssize(hits),
        [bytes] { return static_cast<int>(std::min<std::int64_t>(2 * bytes / kParallelCopyBytes, 64)); }, copy_hit,
        progress_from(0, count, options));
  }

  if (!misses.empty()) {
    const double chunks_that_fit =
        kFillOfRoom * static_cast<double>(room(provider)) / static_cast<double>(grid_.chunk_bytes());
    const KeepRule rule{chunks_that_fit / static_cast<double>(count),
                        chunks_that_fit / static_cast<double>(std::max(count, pass_chunks)), sweep.layers_first};
    std::atomic<bool> restarted = false;
    const auto load_and_copy = [&](std::int64_t number) {
      Item& item = *misses[static_cast<std::size_t>(number)];
      item.want.leaves_a_thread_idle = std::ssize(misses) < manager_.pool().threads();
      if (chunks_that_fit > 2 && keep_chunks_on_the_way(provider, item.want.index, options.accessor)) restarted = true;
      const Box keep = rule.part_to_keep(grid_.chunk_box(), item.want.whole, item.want.needed);
      plan.copy(item.piece, *obtain(provider, item.want, keep, options.accessor));
    };
    manager_.pool().for_each(
        std::ssize(misses), [&] { return provider.concurrency(); }, load_and_copy,
        progress_from(std::ssize(hits), count, options));
    if (restarted) finish_stream(provider, options.accessor);
  }
  if (options.progress) options.progress(1);
  return std::ssize(misses);
}

ChunkRef VariableCache::obtain(CacheDataProvider& provider, const Want& want, const Box& keep,
                               std::string_view accessor) {
  const std::int64_t working_bytes = provider.working_bytes(grid_);
  const std::int64_t bytes = keep.elements() * grid_.element_size() + working_bytes;
  std::optional<Load> load;
  for (CacheManager::Lock lock(manager_); !load;) {
    if (ChunkRef chunk = hit(want, manager_.accessor(accessor))) return chunk;
    if (manager_.loading_.contains({this, want.index}) ||
        (loads_on_this_thread == 0 && !manager_.may_start_load(bytes))) {
      lock.wait_for_a_load();
    } else {
      load.emplace(*this, want, keep, working_bytes);
    }
  }
  return load->run(provider, accessor);
}

void VariableCache::load_ahead(CacheDataProvider& provider, std::int64_t index, std::string_view accessor) {
  const Want want = want_whole(index, provider.chunk_version(grid_, index));
  const std::int64_t working_bytes = provider.working_bytes(grid_);
  std::optional<Load> load;
  {
    const CacheManager::Lock lock(manager_);
    if (entries_.contains(index) || manager_.loading_.contains({this, index}) ||
        !manager_.may_start_load(grid_.chunk_bytes() + working_bytes)) {
      return;
    }
    load.emplace(*this, want, want.needed, working_bytes);
  }
  load->run(provider, accessor);
}

// Tells whether the stream had to decode rows again that are in the cache.
bool VariableCache::keep_chunks_on_the_way(CacheDataProvider& provider, std::int64_t index, std::string_view accessor) {
  const std::optional<std::int64_t> next_row = provider.next_row();
  if (!next_row || grid_.chunk_count() != grid_.rows().chunks()) return false;
  const std::int64_t next = grid_.rows().chunk_of(*next_row);
  const std::int64_t start = next <= index ? next : 0;
  const bool repeats = start == 0 && index > 0 && has(0);
  const std::int64_t worth_keeping = room(provider) / 2 / grid_.chunk_bytes();
  for (std::int64_t chunk = std::max(start, index - worth_keeping); chunk < index; ++chunk) {
    load_ahead(provider, chunk, accessor);
  }
  return repeats;
}

// Each new handle starts a stream from the top. Once one has had to, it goes on to the end, so that no other must.
void VariableCache::finish_stream(CacheDataProvider& provider, std::string_view accessor) {
  if (grid_.chunk_count() > room(provider) / 2 / grid_.chunk_bytes()) return;
  const std::int64_t next = divide_up(provider.next_row().value_or(0), grid_.rows().step);
  try {
    for (std::int64_t chunk = next; chunk < grid_.chunk_count(); ++chunk) load_ahead(provider, chunk, accessor);
  } catch (const std::exception&) {
    return;  // nobody has asked for these rows
  }
}

std::int64_t VariableCache::room(const CacheDataProvider& provider) const {
  const int threads = std::min(manager_.pool().threads(), provider.concurrency());
  const std::int64_t working_bytes = threads * provider.working_bytes(grid_);
  const CacheManager::Lock lock(manager_);
  return manager_.room_for_chunks(working_bytes);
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

VariableCache::Want VariableCache::want_whole(std::int64_t index, std::uint64_t version) const {
  const Box whole = grid_.region_of(index).whole();
  return {index, version, whole, whole};
}

void VariableCache::note_layers(const Range& layers) {
  if (layers == pass_layers_) return;
  pass_layers_ = layers;
  highest_layer_ = std::max(highest_layer_, layers.last());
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
  CacheEntry& entry = entries_[want.index];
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

void read_uncached(WorkerPool& pool, CacheDataProvider& provider, const ChunkGrid& grid, const Selection& selection,
                   const Target& target, const ReadOptions& options) {
  const ReadPlan plan(grid, selection, target, std::pmr::new_delete_resource());
  const auto load_and_copy = [&](std::int64_t number) {
    const ReadPlan::Piece piece = plan[number];
    const Chunk part{piece.needed(), Buffer::scratch(piece.needed().elements() * grid.element_size())};
    provider.read_part(grid, grid.region_of(plan.index_of(piece)), part.box, part.elements.span());
    plan.copy(piece, part);
  };
  pool.for_each(
      plan.size(), [&] { return provider.concurrency(); }, load_and_copy, progress_from(0, plan.size(), options));
  if (options.progress) options.progress(1);
}

}  // namespace rcache
