#include "met_files.h"

#include <sys/stat.h>

#include <array>
#include <span>
#include <string_view>

namespace rcache {
namespace {

// A mark is four bits of one word. A file that finds others' is merely cached sooner. Pages fill one after another,
// since the first touch of each takes as long as a third of an open.
constexpr std::size_t kWordsPerPage = 512;
constexpr std::size_t kMarksPerPage = 1024;
constexpr std::size_t kPages = 64;

std::array<std::array<std::atomic<std::uint64_t>, kWordsPerPage>, kPages> marks;
std::atomic<std::size_t> mark_count = 0;
std::atomic<int> in_vain = 0;  // new files in a row that were large enough to take
std::atomic<std::int64_t> largest_in_vain = 0;
std::atomic<int> cubes_in_vain = 0;  // new ones in a row that were read and closed, or then passed over
// A file that loses its slot to another is merely taken once more.
std::array<std::atomic<std::size_t>, 1 << 14> useless_files;

bool mark_is_new(std::size_t hash) {
  std::uint64_t bits = 0;
  for (const int shift : {16, 24, 32, 40}) bits |= std::uint64_t{1} << (hash >> shift) % 64;
  if (mark_count >= kPages * kMarksPerPage) forget_met_files();
  const std::size_t newest = mark_count / kMarksPerPage % kPages;
  for (std::size_t page = 0; page <= newest; ++page) {
    if ((marks[page][hash % kWordsPerPage] & bits) == bits) return false;
  }
  marks[newest][hash % kWordsPerPage] |= bits;
  ++mark_count;
  return true;
}

// The slices of a Zarr array share its chunks.
std::string_view without_slice(std::string_view name) {
  return name.substr(0, name.find(':', name.find_last_not_of(":0123456789")));
}

}  // namespace

Meeting meet(const char* name, const Stake& stake, bool shows_layers) {
  struct stat file{};
  const bool is_path = stat(name, &file) == 0;
  const std::array<std::int64_t, 5> numbers = {static_cast<std::int64_t>(file.st_dev),
                                               static_cast<std::int64_t>(file.st_ino), file.st_size,
                                               file.st_ctim.tv_sec, file.st_ctim.tv_nsec};
  const std::string_view stamp(reinterpret_cast<const char*>(numbers.data()), sizeof numbers);
  const std::size_t identity = std::hash<std::string_view>()(is_path ? stamp : without_slice(name));
  if (!mark_is_new(identity)) {
    const std::size_t use = identity + (shows_layers ? 1 : 0);
    std::atomic<std::size_t>& slot = useless_files[use % useless_files.size()];
    if (!S_ISREG(file.st_mode)) return {};
    return {.is_worth_taking = slot != use, .slot_of_the_useless = &slot, .identity = use};
  }
  const std::int64_t size = S_ISREG(file.st_mode) ? file.st_size : Admission::kNever - 1;
  if (stake.is_cube()) {
    const bool takes = Admission::takes_cube(stake, size, cubes_in_vain);
    if (!takes && size >= stake.smallest_file) ++cubes_in_vain;
    return {true, takes, stake, &cubes_in_vain};
  }
  const bool takes = Admission::takes(stake, size, in_vain, largest_in_vain);
  if (is_path && size >= stake.smallest_file)
    largest_in_vain = in_vain++ == 0 ? size : std::max(size, largest_in_vain.load());
  return {true, takes, stake, &in_vain};
}

void forget_met_files() {
  in_vain = cubes_in_vain = 0;
  for (auto& slot : useless_files) {
    if (slot != 0) slot = 0;  // so that no page is written to for nothing
  }
  for (auto& page : std::span(marks).first(std::min(mark_count.exchange(0) / kMarksPerPage + 1, kPages))) {
    for (auto& word : page) word.store(0, std::memory_order_relaxed);
  }
}

}  // namespace rcache
