#include "rcache/buffer.h"

#include <gtest/gtest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <fstream>

namespace rcache {
namespace {

constexpr std::int64_t kBufferBytes = std::int64_t{12} << 20;

bool buffer_fits_in(std::int64_t spare_bytes) {
  rlimit before{};
  getrlimit(RLIMIT_AS, &before);
  std::int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  const rlimit tight{static_cast<rlim_t>(pages * getpagesize() + spare_bytes), before.rlim_max};
  setrlimit(RLIMIT_AS, &tight);
  bool fits = true;
  try {
    const Buffer buffer(kBufferBytes);
  } catch (const std::bad_alloc&) {
    fits = false;
  }
  setrlimit(RLIMIT_AS, &before);
  return fits;
}

TEST(Buffer, LeavesTheLastAddressSpaceToOthers) {
  EXPECT_TRUE(buffer_fits_in(10 * kBufferBytes));
  EXPECT_FALSE(buffer_fits_in(4 * kBufferBytes));
}

}  // namespace
}  // namespace rcache
