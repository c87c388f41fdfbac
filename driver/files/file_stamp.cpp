#include "file_stamp.h"

#include <cpl_vsi.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <ctime>
#include <filesystem>
#include <thread>

#include "rcache/nanoseconds.h"

namespace rcache {
namespace {

// Two of the kernel's longest.
constexpr std::int64_t kLongestWait = kSecond / 50;

// The last moment at which an edit could still get this change time. Some file systems count in twos of seconds.
std::int64_t end_of_tick(std::int64_t changed_ns) { return changed_ns + (changed_ns % kSecond == 0 ? 2 * kSecond : 0); }

FileStamp stamp_from(const struct stat& status) {
  return {status.st_dev, status.st_ino, status.st_size, nanoseconds(status.st_mtim), nanoseconds(status.st_ctim)};
}

std::optional<FileStamp> stamp_on_network(const std::string& path) {
  VSIStatBufL status{};
  if (VSIStatExL(path.c_str(), &status, VSI_STAT_CACHE_ONLY) != 0 || status.st_size <= 0) return std::nullopt;
  const std::int64_t modified = nanoseconds({std::max<time_t>(status.st_mtime, 0), 0});
  return FileStamp{0, 0, status.st_size, modified, modified, true};
}

}  // namespace

std::string file_holding(const std::string& path) {
  if (place_of(path) != Place::kArchive) return path;
  std::string archive = towards_archive(path);
  while (!archive.empty() && !FileStamp::of(archive))
    archive.erase(archive.rfind('/') + 1 == 0 ? 0 : archive.rfind('/'));
  std::error_code error;
  return std::filesystem::is_directory(archive, error) ? "" : archive;
}

std::optional<FileStamp> FileStamp::of(const std::string& path) {
  const Place place = place_of(path);
  if (place == Place::kElsewhere) return std::nullopt;
  if (place == Place::kNetwork) return stamp_on_network(path);
  if (place == Place::kArchive) return of(file_holding(path));
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? std::optional(stamp_from(status)) : std::nullopt;
}

std::optional<FileStamp> FileStamp::of_descriptor(int descriptor) {
  struct stat status{};
  return fstat(descriptor, &status) == 0 ? std::optional(stamp_from(status)) : std::nullopt;
}

bool FileStamp::still_fits(const std::string& path) const {
  const std::optional<FileStamp> now = of(path);
  // A program makes GDAL forget an object that may have changed. Only a time keeps that from passing for this one
  // again.
  return now ? *now == *this : on_network && modified_ns != 0;
}

bool FileStamp::settle() const {
  if (on_network || changed_ns == 0) return unchanged_since(file_clock_ns());
  if (end_of_tick(changed_ns) - file_clock_ns() > kLongestWait) return false;
  while (!unchanged_since(file_clock_ns())) std::this_thread::sleep_for(std::chrono::microseconds(200));
  return true;
}

bool FileStamp::will_show_changes(const std::string& path) const {
  if (!settle()) return false;
  // After the system has saved a mapped page, which it does within about half a minute, the next write sets the times.
  constexpr std::int64_t kLatelyNs = 120'000'000'000;
  if (on_network || file_clock_ns() - changed_ns > kLatelyNs) return true;
  // A lease is refused while there is a writer. One that arrives meanwhile sends a signal, and this one ends nothing.
  const int file = open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (file < 0) return true;
  const bool has_a_writer =
      fcntl(file, F_SETSIG, SIGURG) == 0 && fcntl(file, F_SETLEASE, F_RDLCK) != 0 && errno == EAGAIN;
  fcntl(file, F_SETLEASE, F_UNLCK);
  close(file);
  return !has_a_writer;
}

bool FileStamp::unchanged_since(std::int64_t time_ns) const {
  return changed_ns != 0 && end_of_tick(changed_ns) < time_ns;
}

long long FileStamp::modified_second() const { return modified_ns / kSecond; }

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
