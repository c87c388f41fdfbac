#include "file_stamp.h"

#include <sys/stat.h>

#include <chrono>
#include <ctime>
#include <thread>

namespace rcache {
namespace {

constexpr std::int64_t kSecond = 1'000'000'000;
// Two of the kernel's longest.
constexpr std::int64_t kLongestWait = kSecond / 50;

std::int64_t nanoseconds(const timespec& time) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(time.tv_sec) * kSecond) + time.tv_nsec;
}

// The last moment at which an edit could still get this change time. Some file systems count in twos of seconds.
std::int64_t end_of_tick(std::int64_t changed_ns) { return changed_ns + (changed_ns % kSecond == 0 ? 2 * kSecond : 0); }

}  // namespace

std::optional<FileStamp> FileStamp::of(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return FileStamp{status.st_dev, status.st_ino, status.st_size, nanoseconds(status.st_mtim),
                   nanoseconds(status.st_ctim)};
}

bool FileStamp::settle() const {
  if (end_of_tick(changed_ns) - file_clock_ns() > kLongestWait) return false;
  while (!unchanged_since(file_clock_ns())) std::this_thread::sleep_for(std::chrono::microseconds(200));
  return true;
}

bool FileStamp::unchanged_since(std::int64_t time_ns) const { return end_of_tick(changed_ns) < time_ns; }

std::string FileStamp::text() const {
  return std::to_string(device) + ':' + std::to_string(inode) + ':' + std::to_string(size) + ':' +
         std::to_string(modified_ns) + ':' + std::to_string(changed_ns) + ';';
}

std::int64_t file_clock_ns() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME_COARSE, &now);
  return nanoseconds(now);
}

}  // namespace rcache
