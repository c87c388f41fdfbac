#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <utility>
#include <vector>

#include "fuzzer.h"
#include "rcache/chunk_store.h"

// Overwrites a part of an entry and of the count of bytes, then reads the entry. It works in the current folder.
void rcache::fuzz(FuzzInput input) {
  static ChunkStore store(std::filesystem::absolute("store"), 1 << 16);
  const auto size = 1 + input.below(200);
  const auto key = ChunkStore::Key::of(std::to_string(size));
  const std::vector expected(static_cast<std::size_t>(size), static_cast<std::byte>(size));
  const auto read_and_check = [&] {
    std::vector<std::byte> elements(expected.size());
    store.obtain(key, elements, [&] {
      std::ranges::copy(expected, elements.begin());
      return true;
    });
    check(elements == expected);
  };
  read_and_check();
  const std::optional<Buffer> mapped = store.map(key, size);
  const std::string entry = "store/rcache/entries/" + key.text();
  if (input.below(4) == 0) std::filesystem::resize_file(entry, static_cast<std::uintmax_t>(input.below(300)));
  const auto position = input.below(300);
  std::fstream(input.below(8) == 0 ? "store/rcache/lock" : entry).seekp(position) << input.rest;
  bool is_right = true;
  const auto compare = [&] { is_right = std::ranges::equal(mapped->span(), expected); };
  // A change within one tick of the clock may leave the file's time, so only a cut is certain to show.
  const bool was_cut = std::cmp_less(std::filesystem::file_size(entry), size) && input.rest.empty();
  check(mapped && (!mapped->file()->read(size, compare) || is_right || !was_cut));
  read_and_check();
  check(store.take_warning().empty());
}
