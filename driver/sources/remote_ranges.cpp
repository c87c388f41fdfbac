#include "sources/remote_ranges.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <optional>

#include "rcache/fork_gate.h"
#include "sources/borrowed_options.h"
#include "sources/quiet_errors.h"

namespace rcache {
namespace {

// Fetching this much that nobody needs is quicker than another request.
constexpr std::int64_t kLargestGap = std::int64_t{64} << 10;
// Each has a connection of its own.
constexpr std::size_t kMostSpans = 16;
// Batches double from here, so that decoding starts soon and a long transfer still has few pauses.
constexpr std::int64_t kFirstBatchBytes = std::int64_t{4} << 20;
constexpr std::int64_t kBudgetDivisor = 16;

}  // namespace

struct RemoteRanges::Batch {
  std::vector<Range> spans;
  std::int64_t bytes = 0;
  std::atomic<bool> posted = false;

  std::mutex mutex;  // guards all below, and is held while fetching
  bool tried = false;
  bool released = false;
  std::optional<CacheManager::Reservation> memory;
  std::vector<Buffer> contents;  // one for each span; none after a failure

  // The position of the span that now holds the range, unless the batch is full.
  std::optional<std::size_t> add(const Range& range, std::int64_t most_bytes) {
    if (bytes > 0 && bytes + range.count > most_bytes) return std::nullopt;
    auto near =
        std::ranges::find_if(spans, [&](const Range& span) { return span.overlap(range).count >= -kLargestGap; });
    if (near == spans.end() && spans.size() == kMostSpans) return std::nullopt;
    if (near == spans.end()) near = spans.insert(near, {range.start, 0});
    bytes += near->hull(range).count - near->count;
    *near = near->hull(range);
    return near - spans.begin();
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
  const std::int64_t largest = CacheManager::instance().statistics().memory_limit / kBudgetDivisor;
  std::int64_t most_bytes = kFirstBatchBytes / 2;
  for (const Range& range : ranges) {
    if (plan->find(range) != nullptr) continue;
    std::optional<std::size_t> span =
        plan->batches.empty() ? std::nullopt : plan->batches.back()->add(range, most_bytes);
    while (!span) {
      most_bytes = std::max(kFirstBatchBytes, std::min(2 * most_bytes, largest));
      span = plan->batches.emplace_back(std::make_shared<Batch>())->add(range, most_bytes);
    }
    plan->by_start[range.start] = {range, plan->batches.size() - 1, *span};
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

// Starts the next batch, and frees one that every thread has most likely left.
void RemoteRanges::move_on_to(std::size_t batch) {
  WorkerPool& pool = CacheManager::instance().pool();
  if (batch + 1 == plan_->batches.size() || plan_->batches[batch + 1]->posted.exchange(true)) return;
  if (pool.threads() > 1) {
    pool.post_background(
        [self = weak_from_this(), next = std::weak_ptr(plan_->batches[batch + 1]), options = options_] {
          const ForkGate::Pass pass;
          const auto ranges = self.lock();
          const auto wanted = next.lock();
          if (!ranges || !wanted) return;
          const std::lock_guard lock(wanted->mutex);
          ranges->fetch(*wanted, options);
        });
  }
  if (batch < 2) return;
  Batch& old = *plan_->batches[batch - 2];
  const std::lock_guard lock(old.mutex);
  old.tried = old.released = true;
  old.contents.clear();
  old.memory.reset();
}

// Needs the batch's lock.
void RemoteRanges::fetch(Batch& batch, const CPLStringList& options) {
  if (std::exchange(batch.tried, true)) return;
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
