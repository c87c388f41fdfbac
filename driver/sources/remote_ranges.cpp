#include "sources/remote_ranges.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <map>
#include <mutex>
#include <optional>
#include <thread>

#include "rcache/fork_gate.h"
#include "sources/borrowed_options.h"
#include "sources/quiet_errors.h"

namespace rcache {
namespace {

// Fetching this much that nobody needs is quicker than another request.
constexpr std::int64_t kLargestGap = std::int64_t{64} << 10;
// Each span of a batch has a connection of its own. Without threads, one batch must make up for several.
constexpr std::size_t kSpansPerThread = 4;
constexpr std::size_t kSpansWithoutThreads = 64;
constexpr std::int64_t kBatchBytes = std::int64_t{4} << 20;
constexpr std::int64_t kBudgetDivisor = 16;

// A burst of connections overflows a small server's queue, and each that is dropped costs a second. So threads,
// which keep their connections, take turns at opening them.
void wait_for_turn_to_connect(std::int64_t connections) {
  using Clock = std::chrono::steady_clock;
  constexpr auto kPauseForEach = std::chrono::microseconds(750);
  static std::atomic<Clock::time_point> next_turn;
  thread_local std::int64_t open = 0;
  if (connections <= open) return;
  const auto pause = kPauseForEach * (connections - std::exchange(open, connections));
  Clock::time_point turn = next_turn;
  while (!next_turn.compare_exchange_weak(turn, std::max(turn, Clock::now()) + pause)) continue;
  std::this_thread::sleep_until(turn);
}

}  // namespace

struct RemoteRanges::Batch {
  std::vector<Range> spans;
  std::int64_t bytes = 0;
  std::atomic<bool> reached = false;
  std::atomic<bool> posted = false;

  std::mutex mutex;  // guards all below, and is held while fetching
  bool tried = false;
  bool released = false;
  std::optional<CacheManager::Reservation> memory;
  std::vector<Buffer> contents;  // one for each span; none after a failure

  // The number of spans if none is near.
  std::size_t span_near(const Range& range) const {
    const auto is_near = [&](const Range& span) { return span.overlap(range).count >= -kLargestGap; };
    return static_cast<std::size_t>(std::ranges::find_if(spans, is_near) - spans.begin());
  }

  bool has_room_for(const Range& range, std::size_t most_spans) const {
    return bytes + range.count <= kBatchBytes && span_near(range) < most_spans;
  }

  // Returns the position of the span that now holds the range.
  std::size_t add(const Range& range) {
    const std::size_t position = span_near(range);
    if (position == spans.size()) spans.push_back({range.start, 0});
    Range& span = spans[position];
    bytes += span.hull(range).count - span.count;
    span = span.hull(range);
    return position;
  }
};

struct RemoteRanges::Plan {
  struct Expected {
    Range range;
    std::size_t batch = 0;
    std::size_t span = 0;
  };

  std::map<std::int64_t, Expected> by_start;
  std::vector<std::shared_ptr<Batch>> batches;
  std::size_t ahead = 0;  // batches that are fetched beyond the one being read

  const Expected* find(const Range& range) const {
    auto after = by_start.upper_bound(range.start);
    return after != by_start.begin() && (--after)->second.range.contains(range) ? &after->second : nullptr;
  }
};

RemoteRanges::RemoteRanges(const std::string& path)
    : files_([path] { return VirtualFile::open(path); }), options_(CPLGetThreadLocalConfigOptions()) {}

void RemoteRanges::expect(std::span<const Range> ranges) {
  plan_.reset();
  if (ranges.empty()) return;
  options_ = CPLStringList(CPLGetThreadLocalConfigOptions());
  auto plan = std::make_shared<Plan>();
  CacheManager& manager = CacheManager::instance();
  const std::int64_t threads = manager.transfer_pool().threads();
  const std::int64_t affordable = manager.statistics().memory_limit / kBudgetDivisor / kBatchBytes;
  plan->ahead = static_cast<std::size_t>(std::min(affordable + 1, threads - 1));
  const std::size_t most_spans = threads > 1 ? kSpansPerThread : kSpansWithoutThreads;
  for (const Range& range : ranges) {
    if (plan->find(range) != nullptr) continue;
    if (plan->batches.empty() || !plan->batches.back()->has_room_for(range, most_spans)) {
      plan->batches.push_back(std::make_shared<Batch>());
    }
    plan->by_start[range.start] = {range, plan->batches.size() - 1, plan->batches.back()->add(range)};
  }
  plan_ = std::move(plan);
}

bool RemoteRanges::expects(const Range& range) const { return plan_ && plan_->find(range) != nullptr; }

std::size_t RemoteRanges::read(std::uint64_t offset, std::span<std::byte> target) {
  const Range range{static_cast<std::int64_t>(offset), std::ssize(target)};
  try {
    if (const Plan::Expected* const expected = plan_ ? plan_->find(range) : nullptr) {
      move_on_to(expected->batch);
      Batch& batch = *plan_->batches[expected->batch];
      const std::lock_guard lock(batch.mutex);
      fetch(batch, options_);
      if (!batch.released) {
        if (batch.contents.empty()) return 0;
        const std::int64_t position = range.start - batch.spans[expected->span].start;
        std::memcpy(target.data(), batch.contents[expected->span].data() + position, target.size());
        return target.size();
      }
    }
    const BorrowedOptions options(options_);
    const QuietErrors quiet;
    std::size_t count = 0;
    files_.with([&](const VirtualFile& file) { count = file.read(offset, target); });
    return count;
  } catch (const std::exception&) {
    return 0;  // the caller may be C code; the source driver will meet the cause again
  }
}

// Starts the next batches, and frees one that every thread has most likely left.
void RemoteRanges::move_on_to(std::size_t batch) {
  const auto& batches = plan_->batches;
  if (batches[batch]->reached.exchange(true)) return;
  for (std::size_t next = batch + 1; next < batches.size() && next <= batch + plan_->ahead; ++next) {
    if (batches[next]->posted.exchange(true)) continue;
    CacheManager::instance().transfer_pool().post_background(
        [self = weak_from_this(), upcoming = std::weak_ptr(batches[next]), options = options_] {
          const ForkGate::Pass pass;
          const auto ranges = self.lock();
          const auto wanted = upcoming.lock();
          if (!ranges || !wanted) return;
          const std::lock_guard lock(wanted->mutex);
          ranges->fetch(*wanted, options);
        });
  }
  if (batch <= plan_->ahead) return;
  Batch& old = *batches[batch - plan_->ahead - 1];
  const std::lock_guard lock(old.mutex);
  old.tried = old.released = true;
  old.contents.clear();
  old.memory.reset();
}

// Needs the batch's lock.
void RemoteRanges::fetch(Batch& batch, const CPLStringList& options) {
  if (std::exchange(batch.tried, true)) return;
  wait_for_turn_to_connect(std::ssize(batch.spans));
  try {
    // GDAL holds a copy of its own during the transfer.
    batch.memory.emplace(CacheManager::instance(), 2 * batch.bytes);
    std::vector<Buffer> contents;
    std::map<vsi_l_offset, std::span<std::byte>> ascending;
    for (const Range& span : batch.spans) {
      ascending[static_cast<vsi_l_offset>(span.start)] = contents.emplace_back(Buffer::scratch(span.count)).span();
    }
    std::vector<void*> targets;
    std::vector<vsi_l_offset> offsets;
    std::vector<std::size_t> sizes;
    for (const auto& [offset, target] : ascending) {
      targets.push_back(target.data());
      offsets.push_back(offset);
      sizes.push_back(target.size());
    }
    const BorrowedOptions borrowed(options);
    const QuietErrors quiet;
    files_.with([&](const VirtualFile& file) {
      if (ascending.size() == contents.size() &&
          VSIFReadMultiRangeL(static_cast<int>(targets.size()), targets.data(), offsets.data(), sizes.data(),
                              file.handle()) == 0) {
        batch.contents = std::move(contents);
      }
    });
  } catch (const std::exception&) {
    batch.released = true;  // its ranges are read one by one
  }
}

}  // namespace rcache
