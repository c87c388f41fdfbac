#include "watched_download.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "gdal_versions.h"
#include "rcache/fork_gate.h"
#include "remote_ranges.h"

namespace rcache {
namespace {

class WatchedHandle final : public ReadOnlyHandle {
 public:
  WatchedHandle(VSILFILE* file, CacheManager& cache, FileVersion version, int threads,
                std::shared_ptr<std::atomic<bool>> has_failed)
      : file_(file),
        cache_(cache),
        version_(std::move(version)),
        threads_(threads),
        has_failed_(std::move(has_failed)),
        position_(static_cast<std::int64_t>(VSIFTellL(file))) {}

  int Seek(vsi_l_offset offset, int origin) override {
    const std::int64_t from = origin == SEEK_SET ? 0 : origin == SEEK_CUR ? position_ : version_.stamp.size;
    position_ = static_cast<std::int64_t>(static_cast<vsi_l_offset>(from) + offset);
    is_at_end_ = false;
    return 0;
  }
  vsi_l_offset Tell() override { return static_cast<vsi_l_offset>(position_); }
  int Eof() override { return is_at_end_ ? 1 : 0; }
  int Close() override { return VSIFCloseL(file_); }

 private:
  // A driver may step back to the start of a record that it has looked into.
  static constexpr std::int64_t kLongestStepBack = 16 << 10;
  // Straight reading is a habit once it has gone on for this long, and for that many of its longest reads.
  static constexpr std::int64_t kBytesThatShowAHabit = 256 << 10;
  static constexpr std::int64_t kReadsThatShowAHabit = 3;
  // No more is fetched ahead than this many times what has been read straight, or this part of the budget.
  static constexpr std::int64_t kGrowth = 4;
  static constexpr std::int64_t kBudgetAheadDivisor = 16;
  static constexpr std::int64_t kMostAhead = 32 << 20;
  static constexpr std::int64_t kPieceBytes = 256 << 10;

  std::size_t read(std::span<std::byte> target) override {
    const std::int64_t size = version_.stamp.size;
    const Range wanted =
        position_ < 0 || position_ >= size ? Range{} : Range{position_, std::min(std::ssize(target), size - position_)};
    follow(wanted);
    std::size_t count = 0;
    if (wanted.count > 0 && ahead_.contains(wanted)) {
      count = static_cast<std::size_t>(wanted.count);
      std::memcpy(target.data(), bytes_ahead_.data() + (wanted.start - ahead_.start), count);
    } else if (VSIFSeekL(file_, Tell(), SEEK_SET) == 0) {
      count = VSIFReadL(target.data(), 1, target.size(), file_);
    }
    if (std::cmp_less(count, wanted.count)) *has_failed_ = true;
    position_ += static_cast<std::int64_t>(count);
    is_at_end_ = count < target.size();
    return count;
  }

  void follow(const Range& wanted) {
    if (wanted.count == 0) return;
    const bool goes_on = wanted.start <= straight_.end() && wanted.start >= straight_.end() - kLongestStepBack;
    straight_ = goes_on ? straight_.hull(wanted) : wanted;
    longest_read_ = std::max(goes_on ? longest_read_ : 0, wanted.count);
    if (ahead_.contains(wanted)) return;
    const std::int64_t before = wanted.start - straight_.start;
    const bool is_a_habit = before >= std::max(kBytesThatShowAHabit, (kReadsThatShowAHabit - 1) * longest_read_);
    if (is_a_habit && threads_ > 1 && !*has_failed_ && fetch(wanted, kGrowth * before)) return;
    ahead_ = {};
    bytes_ahead_ = {};
  }

  // If it fails, the driver's own handle is asked as it would have been.
  bool fetch(const Range& wanted, std::int64_t bytes) try {
    const ForkGate::Pass pass;
    RemoteRanges remote(cache_, version_, RemoteRanges::Driver::kFetchesInTurn, threads_);
    bytes = std::min({bytes, kMostAhead, cache_.statistics().memory_limit / kBudgetAheadDivisor});
    if (!remote.has_helpers() || bytes < 2 * wanted.count) return false;
    const Range next{wanted.start, std::min(bytes, version_.stamp.size - wanted.start)};
    const std::int64_t known = ahead_.contains({next.start, 1}) ? std::min(ahead_.end(), next.end()) - next.start : 0;
    Buffer fetched = Buffer::scratch(next.count);
    if (known > 0) std::copy_n(bytes_ahead_.data() + (next.start - ahead_.start), known, fetched.data());
    std::vector<Range> pieces;
    for (std::int64_t start = next.start + known; start < next.end(); start += kPieceBytes)
      pieces.push_back({start, std::min(kPieceBytes, next.end() - start)});
    remote.expect(pieces, pieces.size());
    for (const Range& piece : pieces) {
      const std::span<std::byte> place(fetched.data() + (piece.start - next.start),
                                       static_cast<std::size_t>(piece.count));
      if (remote.read(static_cast<std::uint64_t>(piece.start), place) != place.size()) return false;
    }
    ahead_ = next;
    bytes_ahead_ = std::move(fetched);
    return true;
  } catch (const std::exception&) {
    return false;
  }

  VSILFILE* const file_;
  CacheManager& cache_;
  const FileVersion version_;
  const int threads_;
  const std::shared_ptr<std::atomic<bool>> has_failed_;
  std::int64_t position_;
  bool is_at_end_ = false;
  Range straight_;  // what has been read last without a jump
  std::int64_t longest_read_ = 0;
  Range ahead_;
  Buffer bytes_ahead_;
};

}  // namespace

VSILFILE* WatchedDownload::watch(VSILFILE* file, CacheManager& cache, FileVersion version, int threads) {
  has_failed_ = std::make_shared<std::atomic<bool>>(false);
  VSIVirtualHandle* const handle = new WatchedHandle(file, cache, std::move(version), threads, has_failed_);
  return reinterpret_cast<VSILFILE*>(handle);
}

}  // namespace rcache
