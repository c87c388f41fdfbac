#include "rcache/memory_shortage.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

namespace rcache {
namespace {

// A machine with 1,024,000 bytes.
class MemoryShortage : public testing::Test {
 protected:
  ~MemoryShortage() override { std::filesystem::remove_all(root_); }

  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((root_ / name).parent_path());
    std::ofstream(root_ / name) << text;
  }
  void set_available(const std::string& kilobytes) const {
    write("proc/meminfo", "MemTotal:  1000 kB\nMemFree:  1 kB\nMemAvailable:  " + kilobytes + " kB\n");
  }
  std::int64_t shortage() const { return memory_shortage(root_); }

 private:
  std::filesystem::path root_ = testing::TempDir() + "rcache-system-" + std::to_string(getpid());
};

TEST_F(MemoryShortage, IsNoneWhereTheSystemDoesNotTell) { EXPECT_EQ(shortage(), 0); }

TEST_F(MemoryShortage, IsWhatTheMachineLacksOfItsReserve) {
  set_available("250");
  EXPECT_EQ(shortage(), 0);
  set_available("220");
  EXPECT_EQ(shortage(), 30 * 1024);
}

TEST_F(MemoryShortage, CountsTheLimitOfAnOuterGroup) {
  set_available("900");
  write("proc/self/cgroup", "0::/job/step\n");
  write("sys/fs/cgroup/job/step/memory.max", "max\n");
  write("sys/fs/cgroup/job/memory.max", "1000\n");
  write("sys/fs/cgroup/job/memory.stat", "anon 500\nfile 500\nshmem 100\nanon_thp 400\n");
  EXPECT_EQ(shortage(), 0);
  write("sys/fs/cgroup/job/memory.stat", "anon 850\nfile 150\nshmem 100\nanon_thp 400\n");
  EXPECT_EQ(shortage(), 200);
}

TEST_F(MemoryShortage, CountsTheLimitOfAContainerInTheOlderHierarchy) {
  set_available("900");
  write("proc/self/cgroup", "5:cpu:/docker/a\n4:memory:/docker/a\n0::/\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "1000\n");
  write("sys/fs/cgroup/memory/memory.stat", "rss 1\ntotal_rss 920\ntotal_rss_huge 0\ntotal_shmem 10\n");
  EXPECT_EQ(shortage(), 180);
}

}  // namespace
}  // namespace rcache
