#include "file_stamp.h"

#include <gtest/gtest.h>

namespace rcache {
namespace {

// As in some container images and FUSE file systems.
TEST(FileStamp, AFileWithoutTimesHasNoIdentity) {
  constexpr FileStamp kStamp{.device = 1, .inode = 2, .size = 3};
  EXPECT_FALSE(kStamp.will_show_changes(RCACHE_SAMPLES "/cube.nc"));
}

}  // namespace
}  // namespace rcache
