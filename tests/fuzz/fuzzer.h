#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <string_view>

namespace rcache {

// The fuzzer's bytes, taken from the front. Past their end come zeros.
struct FuzzInput {
  std::string_view rest;

  template <typename T>
  T take() {
    T value{};
    rest.remove_prefix(rest.copy(reinterpret_cast<char*>(&value), sizeof value));
    return value;
  }
  std::int64_t below(std::int64_t count) { return take<std::uint16_t>() % count; }
};

inline void check(bool holds) {
  if (!holds) std::abort();
}

// Each fuzzer defines this.
void fuzz(FuzzInput input);

}  // namespace rcache

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" __attribute__((used)) inline int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  rcache::fuzz({{reinterpret_cast<const char*>(data), size}});
  return 0;
}
