#include "remote_ranges.h"

#include <cpl_vsi_virtual.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <optional>

#include "quiet_errors.h"
#include "rcache/fork_gate.h"

namespace rcache {
namespace {

// Fetching this much that nobody needs is quicker than another request.
constexpr std::int64_t kLargestGap = std::int64_t{64} << 10;
constexpr std::int64_t kSpanBytes = std::int64_t{4} << 20;
constexpr int kHelpers = 16;
// Spans are fetched this part of the budget ahead of the one that is read, and kept as long behind it.
constexpr std::int64_t kBudgetDivisor = 32;
constexpr std::int64_t kMostBytesAhead = 8 * kSpanBytes;

struct Stretch {
  Range range;
  std::size_t first_need = 0;
  std::vector<Range> parts;
};

// In the order of need.
std::vector<Stretch> merged(std::span<const Range> ranges) {
  std::vector<Stretch> singles;
  for (const Range& range : ranges) singles.push_back({range, singles.size(), {range}});
  std::ranges::sort(singles, {}, [](const Stretch& single) { return single.range.start; });
  std::vector<Stretch> stretches;
  for (Stretch& next : singles) {
    Stretch* const last = stretches.empty() ? nullptr : &stretches.back();
    if (last != nullptr && next.range.start <= last->range.end() + kLargestGap &&
        (next.range.start < last->range.end() || last->range.hull(next.range).count <= kSpanBytes)) {
      last->parts.push_back(next.range);
      last->range = last->range.hull(next.range);
      last->first_need = std::min(last->first_need, next.first_need);
    } else {
      stretches.push_back(std::move(next));
    }
  }
  std::ranges::sort(stretches, {}, &Stretch::first_need);
  return stretches;
}

}  // namespace

struct RemoteRanges::Span {
  ChunkTable* table = nullptr;
  Range range;
  std::int64_t bytes_before = 0;  // in the spans that are needed earlier

  std::mutex mutex;  // guards all below, and is held while fetching
  bool tried = false;
  std::optional<ChunkTable::Reservation> memory;
  Buffer contents;  // empty after a failure, and once it has been left behind

  // GDAL holds a copy of its own during the transfer.
  Buffer set_aside() {
    tried = true;
    memory.emplace(*table, 2 * range.count);
    return Buffer::scratch(range.count);
  }

  // By a request of its own, which leaves nothing in GDAL's caches.
  bool fetch(const VirtualFile& file) {
    Buffer bytes = set_aside();
    const auto* const handle = reinterpret_cast<const VSIVirtualHandle*>(file.handle());
    const auto offset = static_cast<vsi_l_offset>(range.start);
    const std::size_t size = bytes.span().size();
    if ((handle->HasPRead() ? handle->PRead(bytes.data(), size, offset) : file.read(offset, bytes.span())) != size)
      return false;
    contents = std::move(bytes);
    return true;
  }
};

struct RemoteRanges::Plan {
  std::deque<Span> spans;
  std::size_t needed_spans = 0;
  std::map<std::int64_t, std::pair<Range, std::size_t>> by_start;  // each range, and its span
  std::int64_t window = 0;

  std::mutex mutex;  // guards the next two
  std::size_t posted = 0;
  std::size_t released = 0;
  WorkerPool helpers{kHelpers, WorkerPool::WhenIdle::kEnd};

  void add(std::span<const Range> ranges, ChunkTable& table) {
    for (const Stretch& stretch : merged(ranges)) {
      const std::int64_t before = spans.empty() ? 0 : spans.back().bytes_before + spans.back().range.count;
      for (const Range& part : stretch.parts) by_start[part.start] = {part, spans.size()};
      spans.emplace_back().range = stretch.range;
      spans.back().bytes_before = before;
      spans.back().table = &table;
    }
  }

  std::optional<std::size_t> span_of(const Range& range) const {
    auto after = by_start.upper_bound(range.start);
    if (after == by_start.begin()) return std::nullopt;
    --after;
    if (!after->second.first.contains(range)) return std::nullopt;
    return after->second.second;
  }
};

std::unique_ptr<RemoteRanges> RemoteRanges::of(CacheManager& cache, const FileVersion& file, Driver driver,
                                               int threads) {
  return place_of(file.path) == Place::kNetwork ? std::make_unique<RemoteRanges>(cache, file, driver, threads)
                                                : nullptr;
}

RemoteRanges::RemoteRanges(CacheManager& cache, const FileVersion& file, Driver driver, int threads)
    : cache_(cache),
      file_(file),
      driver_(driver),
      threads_(threads),
      server_(*Server::at(file.url)),
      helpers_files_([this] {
        FileVersion impatient = file_;
        const ImposedOptions as_at_open(file_.options);
        impatient.options = Server::options_for_helpers();
        return VirtualFile::open(impatient);
      }) {}

RemoteRanges::~RemoteRanges() = default;

void RemoteRanges::expect(std::span<const Range> ranges, std::size_t needed) {
  plan_.reset();
  owner_ = std::this_thread::get_id();
  helpers_options_ = Server::options_for_helpers();
  if (ranges.empty()) return;
  plan_ = std::make_unique<Plan>();
  plan_->add(ranges.first(needed), cache_.table());
  plan_->needed_spans = plan_->spans.size();
  plan_->add(ranges.subspan(needed), cache_.table());
  plan_->window = std::min(cache_.statistics().memory_limit / kBudgetDivisor + kSpanBytes, kMostBytesAhead);
  fetch_first_spans(*plan_);
}

// On this thread, whose connections are open already. It goes through GDAL's cache of ranges, as the driver does.
void RemoteRanges::fetch_first_spans(Plan& plan) {
  const bool together = driver_ == Driver::kFetchesTogether && server_.bears_company();
  std::map<vsi_l_offset, Span*> ascending;
  for (; plan.posted < plan.needed_spans; ++plan.posted) {
    Span& span = plan.spans[plan.posted];
    if (plan.posted > 0 &&
        (!together || span.bytes_before + span.range.count > (threads_ > 1 ? kSpanBytes : plan.window)))
      break;
    ascending[static_cast<vsi_l_offset>(span.range.start)] = &span;
  }
  const VirtualFile& file = own_file();
  move_on_to(0);
  std::vector<Buffer> contents;
  std::vector<void*> targets;
  std::vector<vsi_l_offset> offsets;
  std::vector<std::size_t> sizes;
  for (const auto& [offset, span] : ascending) {
    targets.push_back(contents.emplace_back(span->set_aside()).data());
    offsets.push_back(offset);
    sizes.push_back(contents.back().span().size());
  }
  const QuietErrors quiet;
  if (ascending.empty() || VSIFReadMultiRangeL(static_cast<int>(targets.size()), targets.data(), offsets.data(),
                                               sizes.data(), file.handle()) != 0) {
    return;
  }
  auto fetched = contents.begin();
  for (const auto& [offset, span] : ascending) span->contents = std::move(*fetched++);
}

bool RemoteRanges::expects(const Range& range) const { return plan_ && plan_->span_of(range); }

std::size_t RemoteRanges::read(std::uint64_t offset, std::span<std::byte> target) {
  std::size_t count = 0;
  const auto read_alone = [&](const VirtualFile& file) { return (count = file.read(offset, target)) == target.size(); };
  try {
    if (read_expected({static_cast<std::int64_t>(offset), std::ssize(target)}, target)) return target.size();
    from_any_thread(read_alone);
    // If helpers may have provoked the failure, they leave before this thread asks again.
    for (int attempt = 0; count < target.size() && on_owner_thread() && server_.is_crowded(); ++attempt) {
      server_.note_refusal();
      if (plan_) plan_->helpers.stop();
      if (attempt > Server::kLongerPauses) break;
      Server::pause(attempt);
      from_any_thread(read_alone);
    }
  } catch (const std::exception&) {
    return 0;  // the caller may be C code; the source driver will meet the cause again
  }
  return count;
}

bool RemoteRanges::read_expected(const Range& range, std::span<std::byte> target) {
  const std::optional<std::size_t> number = plan_ ? plan_->span_of(range) : std::nullopt;
  if (!number) return false;
  move_on_to(*number);
  Span& span = plan_->spans[*number];
  const std::scoped_lock lock(span.mutex);
  if (!span.tried) from_any_thread([&](const VirtualFile& file) { return span.fetch(file); });
  if (span.contents.size() == 0) return false;
  std::memcpy(target.data(), span.contents.data() + (range.start - span.range.start), target.size());
  return true;
}

// Starts the next spans, and frees those that every thread has most likely left.
void RemoteRanges::move_on_to(std::size_t span) {
  Plan& plan = *plan_;
  const std::int64_t here = plan.spans[span].bytes_before;
  const std::scoped_lock lock(plan.mutex);
  for (; has_helpers() && plan.posted < plan.spans.size() && plan.spans[plan.posted].bytes_before <= here + plan.window;
       ++plan.posted) {
    plan.helpers.post_background([this, &next = plan.spans[plan.posted]] {
      const ForkGate::Pass pass;
      const std::unique_lock unless_taken(next.mutex, std::try_to_lock);
      if (unless_taken && !next.tried) as_helper([&](const VirtualFile& file) { return next.fetch(file); });
    });
  }
  for (; plan.released < span && plan.spans[plan.released + 1].bytes_before < here - plan.window; ++plan.released) {
    Span& old = plan.spans[plan.released];
    const std::unique_lock unless_taken(old.mutex, std::try_to_lock);
    if (!unless_taken) break;
    old.tried = true;
    old.contents = {};
    old.memory.reset();
  }
}

const VirtualFile& RemoteRanges::own_file() {
  if (!own_file_) own_file_ = VirtualFile::open(file_);
  return *own_file_;
}

// A thread that decodes goes on to wait for other things, so it leaves its request to a helper.
void RemoteRanges::from_any_thread(const std::function<bool(const VirtualFile&)>& request) {
  if (!on_owner_thread()) return start_thread([&] { as_helper(request); }).join();
  const QuietErrors quiet;
  request(own_file());
}

void RemoteRanges::as_helper(const std::function<bool(const VirtualFile&)>& request) {
  if (!has_helpers()) return;
  try {
    const BorrowedOptions options(helpers_options_);
    const QuietErrors quiet;
    const Server::Visit visit(server_);
    helpers_files_.with([&](const VirtualFile& file) {
      if (!request(file)) server_.note_refusal();
    });
  } catch (const std::exception&) {
    return;  // the handle's thread will fetch it
  }
}

}  // namespace rcache
