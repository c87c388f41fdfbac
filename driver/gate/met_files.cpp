#include "met_files.h"

#include <sys/stat.h>

#include <array>
#include <string_view>

namespace rcache {
namespace {

// One bit for each hash. A file that finds another's is merely cached sooner.
constexpr std::size_t kWords = 1 << 14;
constexpr std::size_t kMostMarks = kWords * 64 / 16;

std::array<std::atomic<std::uint64_t>, kWords> marks;
std::atomic<std::size_t> mark_count = 0;
std::atomic<int> in_vain = 0;  // new files in a row that were large enough to take
std::atomic<std::int64_t> largest_in_vain = 0;

bool mark_is_new(std::string_view identity) {
  const std::size_t hash = std::hash<std::string_view>()(identity);
  const std::uint64_t bit = std::uint64_t{1} << hash % 64;
  std::atomic<std::uint64_t>& word = marks[hash / 64 % kWords];
  if (mark_count >= kMostMarks) forget_met_files();
  if ((word.fetch_or(bit) & bit) != 0) return false;
  ++mark_count;
  return true;
}

// The slices of a Zarr array share its chunks.
std::string_view without_slice(std::string_view name) {
  return name.substr(0, name.find(':', name.find_last_not_of(":0123456789")));
}

}  // namespace

Meeting meet(const char* name, const Stake& stake) {
  struct stat file {};
  const bool is_path = stat(name, &file) == 0;
  const std::array<std::int64_t, 5> numbers = {static_cast<std::int64_t>(file.st_dev),
                                               static_cast<std::int64_t>(file.st_ino), file.st_size,
                                               file.st_ctim.tv_sec, file.st_ctim.tv_nsec};
  const std::string_view stamp(reinterpret_cast<const char*>(numbers.data()), sizeof numbers);
  if (!mark_is_new(is_path ? stamp : without_slice(name))) return {};
  const std::int64_t size = is_path ? file.st_size : Admission::kNever - 1;
  const bool takes = Admission::takes(stake, size, in_vain, largest_in_vain);
  if (is_path && stake.smallest_file > 0 && size >= stake.smallest_file)
    largest_in_vain = in_vain++ == 0 ? size : std::max(size, largest_in_vain.load());
  return {true, takes, stake, &in_vain};
}

void forget_met_files() {
  in_vain = 0;
  if (mark_count.exchange(0) == 0) return;
  for (auto& word : marks) word.store(0, std::memory_order_relaxed);
}

}  // namespace rcache
