// One read of a variable: finding its chunks, copying the hits, and having the misses loaded.

#include <utility>

#include "fork_gate.h"
#include "variable_reader.h"

namespace rcache {
namespace {

// Below this, waking another thread takes longer than the copy.
constexpr std::int64_t kParallelCopyBytes = std::int64_t{2} << 20;
// A read goes through its chunks this many at a time, so that tiny ones need little memory.
constexpr std::int64_t kSliceChunks = 8192;
constexpr int kWaitingThreads = 8;
constexpr std::int64_t kLargeChunkBytes = std::int64_t{512} << 10;

std::function<void(std::int64_t)> progress_from(std::int64_t done, std::int64_t total, const ReadOptions& options) {
  return [=, &options](std::int64_t more) {
    if (options.progress) options.progress(static_cast<double>(done + more) / static_cast<double>(total));
  };
}

class Read {
 public:
  Read(VariableCache& variable, CacheDataProvider& provider, const Selection& selection, const Target& target,
       const ReadOptions& options, const ReaderState& reader)
      : variable_(variable),
        table_(variable.table()),
        grid_(variable.grid()),
        provider_(provider),
        options_(options),
        reader_(reader),
        sweep_(reader.sweep),
        loader_(variable, provider, options),
        ahead_(variable, provider),
        plan_(grid_, selection, target, &memory_),
        bytes_(selection.elements() * grid_.element_size()),
        threads_(std::min(options.threads, variable_.pool().threads())) {}

  // Returns the number of misses.
  std::int64_t run() {
    std::int64_t missed = 0;
    items_.reserve(static_cast<std::size_t>(std::min(plan_.size(), kSliceChunks)));
    for (; done_ < plan_.size(); done_ += kSliceChunks) {
      items_.clear();
      misses_.clear();
      extras_.clear();
      for (std::int64_t number = done_; number < std::min(plan_.size(), done_ + kSliceChunks); ++number) {
        const ReadPlan::Piece piece = plan_[number];
        const std::int64_t index = plan_.index_of(piece);
        items_.push_back(
            {piece, {index, provider_.chunk_version(grid_, index), piece.whole(), piece.needed()}, nullptr});
      }
      if (reader_.recent == nullptr || !find_among(*reader_.recent)) look_up(reader_.recent);
      // Hits go first, and are let go one by one: loading may evict them.
      copy_hits();
      if (misses_.empty()) continue;
      missed += std::ssize(misses_);
      provider_.prepare();
      provider_.remote() ? fetch_misses() : load_misses_in_company();
    }
    // Otherwise each worker would keep the memory in which it has decoded what is now mapped.
    if (missed > 0 && options_.store && grid_.chunk_bytes() >= kLargeChunkBytes && MappedFile::any())
      Buffer::release_spares();
    if (missed > 0) table_.heed_shortage();
    if (options_.progress) options_.progress(1);
    return missed;
  }

 private:
  struct Item {
    ReadPlan::Piece piece;
    VariableCache::Want want;
    ChunkRef chunk;
  };

  ReadAhead::Chunks missed_indexes() const {
    ReadAhead::Chunks indexes;
    for (const Item* const item : misses_) indexes.push_back(item->want.index);
    return indexes;
  }

  // Tells a remote provider of the chunks that neither the store nor another thread will supply.
  void fetch_misses() {
    try {
      {
        const ForkGate::Pass pass;
        std::vector<std::int64_t> chunks;
        for (const Item* const item : misses_) {
          if (!loader_.comes_from_elsewhere(item->want)) chunks.push_back(item->want.index);
        }
        extras_ = ahead_.extras_for(missed_indexes());
        std::erase_if(extras_, [&](std::int64_t index) {
          return chunks.empty() || loader_.comes_from_elsewhere(variable_.want_whole(index));
        });
        chunks.insert(chunks.end(), extras_.begin(), extras_.end());
        provider_.expect(grid_, chunks, chunks.size() - extras_.size());
      }
      WorkerPool crew(threads_ > 1 && provider_.mostly_waits() ? std::max(threads_, kWaitingThreads) : threads_,
                      WorkerPool::WhenIdle::kEnd);
      load_and_copy_misses(crew, crew.threads());
    } catch (...) {
      provider_.expect(grid_, {}, 0);
      throw;
    }
    provider_.expect(grid_, {}, 0);
  }

  void load_misses_in_company() {
    const auto is_missed = [this](std::int64_t index) {
      return std::ranges::any_of(misses_, [=](const Item* item) { return item->want.index == index; });
    };
    while (reader_.next_ahead && std::ssize(extras_) < ahead_.company_for(std::ssize(misses_), threads_)) {
      const std::optional<std::int64_t> index = reader_.next_ahead();
      if (!index) break;
      if (!variable_.has(*index) && !is_missed(*index)) extras_.push_back(*index);
    }
    if (extras_.empty() && sweep_.along == Sweep::Along::kNothing && provider_.works_unattended())
      extras_ = ahead_.for_idle_threads(missed_indexes(), threads_);
    load_and_copy_misses(variable_.pool(), threads_);
  }

  void load_all(const Range& chunks) const {
    for (std::int64_t index = chunks.start; index < chunks.end(); ++index) loader_.load_ahead(index);
  }

  void load_unasked(const Range& chunks) const {
    try {
      load_all(chunks);
    } catch (const std::exception&) {
      return;  // whoever asks for them will meet the error
    }
  }

  bool find_among(RecentChunks& recent) {
    if (sweep_.along != Sweep::Along::kNothing || !recent.usable(table_.changes(), options_.accessor)) return false;
    for (Item& item : items_) {
      item.chunk = recent.find(item.want.index, item.want.version);
      if (!item.chunk || !item.chunk->box.contains(item.want.needed)) return false;
    }
    recent.unreported_hits += std::ssize(items_);
    table_.count_unlocked_hits(std::ssize(items_));
    return true;
  }

  void look_up(RecentChunks* recent) {
    const Box& window = plan_.window();
    const ChunkTable::Lock lock(table_);
    pass_ = variable_.note_layers(window.layers);
    const bool scans =
        sweep_.along != Sweep::Along::kNothing || Admission::is_scan(grid_, window, bytes_, table_.budget());
    const bool remember = recent != nullptr && recent->note_locked_read(table_.changes(), options_.accessor);
    if (recent != nullptr)
      table_.count_hits(variable_.account(), std::exchange(recent->unreported_hits, 0), /*in_total=*/false);
    Accessor& accessor = table_.accessor(options_.accessor);
    for (Item& item : items_) {
      item.want.use = {scans && finishes(item.piece), sweep_.repeats};
      item.want.outside_a_sweep = !scans && sweep_.moved;
      item.chunk = variable_.hit(item.want, accessor);
      if (const HeldChunk* const held = reader_.held; !item.chunk && held != nullptr && held->chunk &&
                                                      held->index == item.want.index &&
                                                      held->version == item.want.version) {
        item.chunk = held->chunk;
        table_.count_hits(variable_.account(), 1);
        continue;
      }
      if (!item.chunk) misses_.push_back(&item);
      if (item.chunk && remember) recent->add(item.want.index, item.want.version, item.chunk);
    }
    ahead_.note_read(std::ssize(items_) - std::ssize(misses_), options_.first_of_its_handle, sweep_.jumps);
    // Chunks that another thread is loading come last: there is other work to do before waiting.
    if (!misses_.empty() && table_.has_loads()) {
      std::ranges::stable_partition(misses_, [&](Item* item) { return !variable_.is_loading(item->want.index); });
    }
  }

  // Whether a sweep is done with the chunk after this piece. Other layers do not count if none was ever read.
  bool finishes(const ReadPlan::Piece& piece) const {
    return piece.rows.reaches_end && (sweep_.along != Sweep::Along::kTiles || piece.columns.reaches_end) &&
           (piece.layers.reaches_end || pass_.number == 1);
  }

  // False if the chunk lay in a file of the store that has been damaged since.
  bool copy_from(const Chunk& chunk, const Item& item) const {
    const auto copy = [&] { plan_.copy(item.piece, chunk); };
    if (MappedFile* const file = chunk.elements.file())
      return file->read(item.want.needed.elements() * grid_.element_size(), copy);
    copy();
    return true;
  }

  ChunkRef obtain_and_copy(Item& item, const Box& keep) const {
    for (;; item.want.may_be_mapped = false) {
      if (ChunkRef chunk = loader_.obtain(item.want, keep); copy_from(*chunk, item)) return chunk;
    }
  }

  // A hit that fails keeps its chunk, and is a miss.
  void copy_hits() {
    if (!MappedFile::any()) return try_hits();
    const MappedFile::Guard guard;
    try_hits();
    for (Item& item : items_) {
      if (std::exchange(item.chunk, nullptr)) misses_.push_back(&item);
    }
  }

  void try_hits() {
    const auto copy = [this](std::int64_t number) {
      Item& item = items_[static_cast<std::size_t>(number)];
      if (item.chunk && copy_from(*item.chunk, item)) item.chunk.reset();
    };
    const std::int64_t count = std::ssize(items_);
    const std::int64_t bytes = bytes_ / plan_.size() * (count - std::ssize(misses_));
    if (bytes < kParallelCopyBytes) {
      for (std::int64_t number = 0; number < count; ++number) copy(number);
      return;
    }
    const int width = static_cast<int>(std::min<std::int64_t>(2 * bytes / kParallelCopyBytes, threads_));
    const auto report = progress_from(done_, plan_.size(), options_);
    variable_.pool().for_each(
        count, [width] { return width; }, copy,
        [&](std::int64_t done) { report(done * (count - std::ssize(misses_)) / count); });
  }

  // Those that the reader may come back to for more: onwards if any has more that way, else backwards. At least 1.
  std::int64_t chunks_left_unfinished() const {
    using Run = ReadPlan::Run;
    const std::int64_t onwards = plan_.size() - plan_.count_where_all([](const Run& run) { return run.reaches_end; });
    const auto is_whole = [](const Run& run) { return run.needed.count == run.extent; };
    return std::max<std::int64_t>(1, onwards > 0 ? onwards : plan_.size() - plan_.count_where_all(is_whole));
  }

  bool hold_lone_miss(double chunks_that_fit) {
    HeldChunk* const held = reader_.held;
    if (held == nullptr || misses_.size() != 1 || !provider_.may_be_held(grid_)) return false;
    Item& item = *misses_.front();
    const bool missed_another = held->index >= 0 && held->index != item.want.index;
    *held = {item.want.index, item.want.version, nullptr};
    if (!Admission::holds_outside(chunks_that_fit, missed_another, sweep_)) return false;
    item.want.enters = false;
    item.want.leaves_a_thread_idle = threads_ > 1;
    const ChunkRef chunk = obtain_and_copy(item, item.want.whole);
    const bool is_as_asked = provider_.chunk_version(grid_, held->index) == held->version;
    if (chunk->box == item.want.whole && is_as_asked) held->chunk = chunk;
    return true;
  }

  void load_and_copy_misses(WorkerPool& pool, int threads) {
    const std::int64_t count = std::ssize(items_);
    const double chunks_that_fit = Admission::chunks_that_fit(grid_, variable_.room(provider_));
    if (hold_lone_miss(chunks_that_fit)) return;
    const bool passes = options_.passes_through && std::min<std::int64_t>(threads, std::ssize(misses_)) > 1;
    const std::int64_t unfinished = chunks_left_unfinished();
    const Admission::Parts rule{chunks_that_fit / static_cast<double>(unfinished),
                                chunks_that_fit / static_cast<double>(std::max(unfinished, pass_.chunks_of_previous)),
                                sweep_.layers_first, sweep_.jumps};
    if (rule.share_for_pass < 1 && !rule.layers_first) {
      const Box& largest = grid_.chunk_box();
      variable_.drop_deeper_than(rule.part_to_keep(largest, largest, misses_.front()->want.needed).layers.count);
    }
    const bool stream = chunks_that_fit > 2 && provider_.next_row() && grid_.chunk_count() == grid_.rows().chunks();
    bool restarted = false;
    const auto load_and_copy = [&](std::int64_t number) {
      if (number >= std::ssize(misses_))
        return load_unasked({extras_[static_cast<std::size_t>(number) - misses_.size()], 1});
      Item& item = *misses_[static_cast<std::size_t>(number)];
      item.want.leaves_a_thread_idle = std::ssize(misses_) + std::ssize(extras_) < threads_;
      item.want.enters = !passes || item.want.needed != item.want.whole;
      if (stream) {
        const Range passed = ahead_.on_the_way_to(item.want.index, chunks_that_fit);
        restarted |= passed.start == 0 && passed.count > 0 && variable_.has(0);
        load_all(passed);
      }
      const Box keep = rule.part_to_keep(grid_.chunk_box(), item.want.whole, item.want.needed);
      obtain_and_copy(item, keep);
    };
    pool.for_each(
        std::ssize(misses_) + std::ssize(extras_),
        [&] { return stream ? 1 : std::min(threads, provider_.concurrency()); }, load_and_copy,
        progress_from(done_ + count - std::ssize(misses_), plan_.size() + std::ssize(extras_), options_));
    if (restarted) load_unasked(ahead_.rest_of_stream(chunks_that_fit));
  }

  VariableCache& variable_;
  ChunkTable& table_;
  const ChunkGrid& grid_;
  CacheDataProvider& provider_;
  const ReadOptions& options_;
  const ReaderState& reader_;
  const Sweep& sweep_;
  const ChunkLoader loader_;
  const ReadAhead ahead_;
  std::array<std::byte, 4096> stack_;  // so that a small read allocates nothing
  std::pmr::monotonic_buffer_resource memory_{stack_.data(), stack_.size()};
  const ReadPlan plan_;
  const std::int64_t bytes_;
  const int threads_;
  std::int64_t done_ = 0;  // pieces before this slice
  std::pmr::vector<Item> items_{&memory_};
  std::pmr::vector<Item*> misses_{&memory_};
  std::vector<std::int64_t> extras_;
  VariableCache::Pass pass_;
};

}  // namespace

std::int64_t read_cached(VariableCache& variable, CacheDataProvider& provider, const Selection& selection,
                         const Target& target, const ReadOptions& options, const ReaderState& reader) {
  return Read(variable, provider, selection, target, options, reader).run();
}

void read_uncached(WorkerPool& pool, CacheDataProvider& provider, const ChunkGrid& grid, const Selection& selection,
                   const Target& target, const ReadOptions& options) {
  const ReadPlan plan(grid, selection, target, std::pmr::new_delete_resource());
  const auto load_and_copy = [&](std::int64_t number) {
    const ForkGate::Pass pass;
    const ReadPlan::Piece piece = plan[number];
    const Chunk part{piece.needed(), Buffer::scratch(piece.needed().elements() * grid.element_size())};
    provider.read_part(grid, grid.region_of(plan.index_of(piece)), part.box, part.elements.span());
    plan.copy(piece, part);
  };
  pool.for_each(
      plan.size(), [&] { return std::min(options.threads, provider.concurrency()); }, load_and_copy,
      progress_from(0, plan.size(), options));
  if (options.progress) options.progress(1);
}

}  // namespace rcache
