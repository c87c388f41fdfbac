#pragma once

#include <cstdint>
#include <ctime>

namespace rcache {

constexpr std::int64_t kSecond = 1'000'000'000;

// An absurd time wraps around.
inline std::int64_t nanoseconds(const timespec& time) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(time.tv_sec) * kSecond) + time.tv_nsec;
}

}  // namespace rcache
