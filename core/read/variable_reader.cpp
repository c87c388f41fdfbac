#include "variable_reader.h"

#include <deque>
#include <utility>

#include "fork_gate.h"

namespace rcache {

// The chunks to load ahead. Each task loads one and queues itself again, behind any real request.
class VariableReader::Queue : public std::enable_shared_from_this<Queue> {
 public:
  Queue(VariableCache& variable, CacheDataProvider& provider)
      : variable_(variable), provider_(provider), pool_(variable.pool()) {}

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
    const std::scoped_lock lock(mutex_);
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
      ChunkLoader(variable_, provider_, options).load_ahead(*index);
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

VariableReader::~VariableReader() {
  if (queue_) queue_->close();
  if (recent_.unreported_hits == 0) return;
  const ChunkTable::Lock lock(variable_.table());
  variable_.table().count_hits(variable_.account(), recent_.unreported_hits, /*in_total=*/false);
}

std::int64_t VariableReader::read(const Selection& selection, const Target& target, const ReadOptions& options) {
  if (selection.elements() == 0) return 0;
  const Box window = selection.bounds();
  const Sweep& sweep = detector_.observe(window);
  const auto follow_sweep = [&] { enqueue(ahead_.guess(selection, window, sweep, options.threads), options, false); };
  ReaderState state{sweep, &recent_, &held_};
  const bool unattended = provider_.works_unattended();
  if (!unattended) follow_sweep();
  if (!unattended && queue_) state.next_ahead = [this] { return queue_->next(); };
  const std::int64_t missing = read_cached(variable_, provider_, selection, target, options, state);
  if (unattended) follow_sweep();
  return missing;
}

bool VariableReader::advise(const Selection& selection, const ReadOptions& options) {
  enqueue(ahead_.on_advice(selection, options.threads), options, /*advised=*/true);
  return ahead_.has_room_for(selection);
}

void VariableReader::enqueue(std::optional<ReadAhead::Chunks> chunks, const ReadOptions& options, bool advised) {
  if (!chunks) return;
  std::erase_if(*chunks, [this](std::int64_t index) { return variable_.has(index); });
  if (!queue_ && chunks->empty()) return;
  if (!queue_) queue_ = std::make_shared<Queue>(variable_, provider_);
  queue_->replace(*chunks, options, ahead_.threads(options.threads), advised);
}

}  // namespace rcache
