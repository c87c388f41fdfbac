#include "rcache/variable_reader.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <numeric>
#include <utility>

#include "rcache/fork_gate.h"

namespace rcache {
namespace {

// The parts of the budget that may be loaded ahead of a sweep, and on advice.
constexpr std::int64_t kSweepDivisor = 8;
constexpr std::int64_t kAdviceDivisor = 2;
constexpr std::int64_t kChunksAheadPerThread = 2;
constexpr std::int64_t kBytesAheadInCompany = std::int64_t{1} << 20;
// Handing a smaller chunk to another thread takes longer than decoding it.
constexpr std::int64_t kSmallestChunkAhead = 1024;

std::vector<std::int64_t> slabs_of(const ChunkGrid& grid, std::span<const std::int64_t> layers) {
  std::vector<std::int64_t> slabs;
  for (const std::int64_t layer : layers) slabs.push_back(grid.place_of(layer).slab);
  std::ranges::sort(slabs);
  slabs.erase(std::unique(slabs.begin(), slabs.end()), slabs.end());
  return slabs;
}

std::vector<std::int64_t> indexes_in(const Range& range) {
  std::vector<std::int64_t> indexes(static_cast<std::size_t>(std::max<std::int64_t>(range.count, 0)));
  std::iota(indexes.begin(), indexes.end(), range.start);
  return indexes;
}

// The rows of chunks as a selection counts them.
struct ChunkRows {
  ChunkRows(const ChunkGrid& chunk_grid, const Selection& selection)
      : grid(chunk_grid),
        upside_down(selection.upside_down),
        selected((upside_down ? grid.rows().mirrored() : grid.rows()).chunks_of(selection.rows.bounds())) {}

  std::int64_t index_of(std::int64_t slab, std::int64_t row, std::int64_t column) const {
    return grid.index_of(slab, upside_down ? grid.rows().chunks() - 1 - row : row, column);
  }

  const ChunkGrid& grid;
  bool upside_down;
  Range selected;
};

}  // namespace

// The chunks to load ahead. Each task loads one and queues itself again, behind any real request.
class VariableReader::Queue : public std::enable_shared_from_this<Queue> {
 public:
  Queue(VariableCache& variable, CacheDataProvider& provider, WorkerPool& pool)
      : variable_(variable), provider_(provider), pool_(pool) {}

  // A guess replaces the last guess, and advice the last advice.
  void replace(const std::vector<std::int64_t>& chunks, const ReadOptions& options, int threads, bool advised) {
    std::unique_lock lock(mutex_);
    (advised ? advised_ : guessed_).assign(chunks.begin(), chunks.end());
    accessor_ = options.accessor;
    store_ = options.store;
    if (std::exchange(generation_, pool_.generation()) != generation_) tasks_ = 0;
    const auto wanted = std::min<std::int64_t>(std::ssize(chunks), provider_.works_unattended() ? threads : 0);
    const auto more = std::max<std::int64_t>(wanted - tasks_, 0);
    tasks_ += more;
    lock.unlock();
    for (std::int64_t task = 0; task < more; ++task) post();
  }

  std::optional<std::int64_t> next() {
    const std::lock_guard lock(mutex_);
    return take();
  }

  void close() {
    std::unique_lock lock(mutex_);
    guessed_.clear();
    advised_.clear();
    idle_.wait(lock, [this] { return loading_ == 0; });
  }

 private:
  std::optional<std::int64_t> take() {
    std::deque<std::int64_t>& chunks = guessed_.empty() ? advised_ : guessed_;
    if (chunks.empty()) return std::nullopt;
    const std::int64_t index = chunks.front();
    chunks.pop_front();
    return index;
  }

  void post() {
    pool_.post_background([self = shared_from_this()] { self->load_one(); });
  }

  void load_one() {
    const ForkGate::Pass pass;
    std::unique_lock lock(mutex_);
    const std::optional<std::int64_t> index = take();
    if (!index) {
      --tasks_;
      return;
    }
    const std::string accessor = accessor_;
    const ReadOptions options{.accessor = accessor, .store = store_};
    ++loading_;
    lock.unlock();
    try {
      variable_.load_ahead(provider_, *index, options);
      post();
      lock.lock();
    } catch (...) {  // nobody has asked for this chunk; whoever does will meet the error
      lock.lock();
      --tasks_;
    }
    if (--loading_ == 0) idle_.notify_all();
  }

  // Used only for a chunk taken from the queue, so never after close().
  VariableCache& variable_;
  CacheDataProvider& provider_;
  WorkerPool& pool_;

  std::mutex mutex_;  // guards all below
  std::condition_variable idle_;
  std::deque<std::int64_t> guessed_;
  std::deque<std::int64_t> advised_;
  std::string accessor_;
  std::shared_ptr<ChunkStore> store_;
  std::int64_t tasks_ = 0;  // in the pool's generation below
  std::uint64_t generation_ = 0;
  int loading_ = 0;
};

VariableReader::VariableReader(std::shared_ptr<ProductCache> product, CacheDataProvider& provider,
                               const std::string& name)
    : product_(std::move(product)), provider_(provider), variable_(product_->variable(provider, name)) {}

VariableReader::~VariableReader() {
  if (queue_) queue_->close();
  if (recent_.unreported_hits > 0) variable_.report_hits(recent_);
}

std::int64_t VariableReader::read(const Selection& selection, const Target& target, const ReadOptions& options) {
  if (selection.elements() == 0) return 0;
  const auto [lowest, highest] = std::ranges::minmax(selection.layers);
  const Box window{Range::between(lowest, highest + 1), selection.rows.bounds(), selection.columns.bounds()};
  const Sweep& sweep = detector_.observe(window);
  const auto follow_sweep = [&] {
    if (sweep.along == Sweep::Along::kNothing) {
      if (frontier_ >= 0) enqueue({}, options);
      frontier_ = -1;
    } else if (selection.elements() == window.elements() && !sweep.repeats) {
      look_ahead(selection, window, sweep, options);
    }
  };
  ReaderState state{sweep, &recent_};
  const bool unattended = provider_.works_unattended();
  if (!unattended) follow_sweep();
  if (!unattended && queue_) state.next_ahead = [this] { return queue_->next(); };
  const std::int64_t missing = variable_.read(provider_, selection, target, options, state);
  if (unattended) follow_sweep();
  return missing;
}

int VariableReader::threads_ahead(const ReadOptions& options) const {
  const int threads = std::min(options.threads, product_->manager().pool().threads());
  return provider_.remote() ? 0 : std::min(threads, provider_.concurrency());
}

void VariableReader::look_ahead(const Selection& selection, const Box& window, const Sweep& sweep,
                                const ReadOptions& options) {
  const ChunkGrid& grid = variable_.grid();
  const int threads = threads_ahead(options);
  const bool by_layers = sweep.along == Sweep::Along::kLayers;
  if (threads < 2 || grid.chunk_bytes() < kSmallestChunkAhead || !(by_layers || sweep.moved)) return;
  const ChunkRows chunk_rows(grid, selection);
  const Range& rows = chunk_rows.selected;
  const Range columns = grid.columns().chunks_of(window.columns);
  const ChunkGrid::LayerPlace place = grid.place_of(window.layers.last());
  // A reader may well stop inside a deep slab, so the next one waits until it is near.
  if (by_layers && place.depth - 1 - place.layer > std::max(window.layers.count, place.depth / 8)) return;
  const std::int64_t frontier = grid.index_of(place.slab, rows.last(), columns.last());
  if (std::exchange(frontier_, frontier) == frontier) return;

  const std::int64_t most = variable_.room(provider_) / kSweepDivisor / grid.chunk_bytes();
  const std::int64_t enough = std::max(kChunksAheadPerThread * threads,
                                       provider_.works_unattended() ? 0 : kBytesAheadInCompany / grid.chunk_bytes());
  std::vector<std::int64_t> chunks;
  const auto add = [&](std::int64_t slab, std::int64_t row, std::int64_t column) {
    if (std::ssize(chunks) < most) chunks.push_back(chunk_rows.index_of(slab, row, column));
  };
  if (by_layers) {
    const std::int64_t slabs = grid.chunk_count() / grid.rows().chunks() / grid.columns().chunks();
    const Range next{place.slab + 1, std::max(divide_up(window.layers.count, place.depth),
                                              divide_up(threads, rows.count * columns.count))};
    for (const std::int64_t slab : indexes_in(next.overlap({0, slabs}))) {
      for (const std::int64_t row : indexes_in(rows)) {
        for (const std::int64_t column : indexes_in(columns)) add(slab, row, column);
      }
    }
  } else {
    // Walk on through the columns that the sweep covers. Until a sweep by tiles has turned, that may be all of them.
    const bool by_tiles = sweep.along == Sweep::Along::kTiles;
    Range swept = grid.columns().chunks_of(sweep.columns);
    if (by_tiles && !sweep.turned) swept = Range::between(swept.start, grid.columns().chunks());
    const std::vector<std::int64_t> slabs = slabs_of(grid, indexes_in(sweep.layers));
    const std::int64_t steps = std::max(rows.count * columns.count, divide_up(enough, std::ssize(slabs)));
    const std::int64_t first = rows.last() * swept.count + columns.last() - swept.start + 1;
    for (const std::int64_t step : indexes_in(Range{first, steps}.overlap({0, grid.rows().chunks() * swept.count}))) {
      for (const std::int64_t slab : slabs) add(slab, step / swept.count, swept.start + step % swept.count);
    }
  }
  enqueue(std::move(chunks), options);
}

void VariableReader::advise(const Selection& selection, const ReadOptions& options) {
  if (threads_ahead(options) < 2 || selection.layers.empty()) return;
  const ChunkGrid& grid = variable_.grid();
  const std::vector<std::int64_t> slabs = slabs_of(grid, selection.layers);
  const ChunkRows chunk_rows(grid, selection);
  const Box wanted{{0, std::ssize(slabs)}, chunk_rows.selected, grid.columns().chunks_of(selection.columns.bounds())};
  if (wanted.elements() > variable_.room(provider_) / kAdviceDivisor / grid.chunk_bytes()) return;
  std::vector<std::int64_t> chunks;
  for (const std::int64_t slab : slabs) {
    for (const std::int64_t row : indexes_in(wanted.rows)) {
      for (const std::int64_t column : indexes_in(wanted.columns))
        chunks.push_back(chunk_rows.index_of(slab, row, column));
    }
  }
  enqueue(std::move(chunks), options, /*advised=*/true);
}

void VariableReader::enqueue(std::vector<std::int64_t> chunks, const ReadOptions& options, bool advised) {
  std::erase_if(chunks, [this](std::int64_t index) { return variable_.has(index); });
  if (!queue_ && chunks.empty()) return;
  if (!queue_) queue_ = std::make_shared<Queue>(variable_, provider_, product_->manager().pool());
  queue_->replace(chunks, options, threads_ahead(options), advised);
}

}  // namespace rcache
