#include "store_folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <limits>
#include <system_error>
#include <thread>
#include <tuple>
#include <vector>

#include "box.h"

namespace rcache {
namespace {

using namespace std::chrono_literals;

constexpr std::int64_t kDiskBlock = 4096;
constexpr std::size_t kNameLength = 32;
constexpr std::string_view kIncomingSuffix = ".XXXXXX";
constexpr std::uint64_t kCountLock = 0;
constexpr auto kPatienceForCount = 1000ms;
constexpr auto kPatienceOfMaintenance = 10000ms;

[[noreturn]] void fail(int error, const std::string& what) {
  throw std::system_error(error, std::generic_category(), what);
}

std::int64_t on_disk(std::int64_t size) { return divide_up(size, kDiskBlock) * kDiskBlock; }

void make_private_folder(const std::string& path) {
  const int error = mkdir(path.c_str(), S_IRWXU) == 0 ? ENOENT : errno;
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) fail(error, "cannot create " + path);
  if (!S_ISDIR(status.st_mode)) throw std::runtime_error(path + " is not a folder");
  if (status.st_uid != geteuid()) throw std::runtime_error(path + " belongs to another user");
  if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    throw std::runtime_error("other users can write to " + path + ": use chmod 700, or a new folder inside it");
  }
}

struct Entry {
  std::int64_t second = 0;
  std::int64_t nanosecond = 0;
  std::int64_t bytes = 0;
  std::string path;

  auto operator<=>(const Entry&) const = default;
};

// Only files with the store's own kind of name. Incoming ones come first, so that a rename meanwhile hides none.
std::vector<Entry> list_entries(const std::string& root) {
  std::vector<Entry> entries;
  for (const auto& [part, length] :
       {std::pair{"/incoming", kNameLength + kIncomingSuffix.size()}, std::pair{"/entries", kNameLength}}) {
    std::error_code error;
    for (const auto& file : std::filesystem::directory_iterator(root + part, error)) {
      const std::string name = file.path().filename();
      struct stat status{};
      if (name.size() == length && std::min(name.find_first_not_of("0123456789abcdef"), length) == kNameLength &&
          lstat(file.path().c_str(), &status) == 0 && S_ISREG(status.st_mode)) {
        entries.push_back({status.st_mtim.tv_sec, status.st_mtim.tv_nsec, on_disk(status.st_size), file.path()});
      }
    }
  }
  return entries;
}

StoreFolder::Usage total_of(const std::vector<Entry>& entries) {
  StoreFolder::Usage usage{std::ssize(entries), 0};
  for (const Entry& entry : entries) usage.bytes += entry.bytes;
  return usage;
}

// What can be written before only a tenth of the disk is free. It may be negative.
std::int64_t spare_bytes(int descriptor) {
  struct statvfs disk{};
  if (fstatvfs(descriptor, &disk) != 0 || disk.f_blocks == 0) return std::numeric_limits<std::int64_t>::max() / 2;
  return static_cast<std::int64_t>(disk.f_bavail * disk.f_frsize - disk.f_blocks / 10 * disk.f_frsize);
}

}  // namespace

StoreFolder::Claim::Claim(const StoreFolder& folder, std::uint64_t number, std::chrono::milliseconds patience)
    : descriptor_(folder.lock_), offset_(static_cast<off_t>(number >> 2)) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  // A blocking lock could not be given up, and its holder may have been stopped.
  for (auto pause = 20us; !(held_ = set(F_WRLCK) == 0); pause = std::min(2 * pause, 1000us)) {
    if ((errno != EAGAIN && errno != EACCES) || std::chrono::steady_clock::now() >= deadline) return;
    std::this_thread::sleep_for(pause);
  }
}

StoreFolder::Claim::~Claim() {
  if (held_) set(F_UNLCK);
}

int StoreFolder::Claim::set(short kind) const {
  struct flock range{};
  range.l_type = kind;
  range.l_whence = SEEK_SET;
  range.l_start = offset_;
  range.l_len = 1;
  return fcntl(descriptor_, F_SETLK, &range);
}

StoreFolder::StoreFolder(const std::string& folder) : root_(folder + "/rcache") {
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(folder).parent_path(), ignored);
  for (const std::string& path : {folder, root_, root_ + "/entries", root_ + "/incoming"}) make_private_folder(path);
  lock_ = open((root_ + "/lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR);
  struct stat status{};
  if (lock_ < 0 || fstat(lock_, &status) != 0) open_error_ = errno;
  lock_identity_ = {status.st_dev, status.st_ino};
}

StoreFolder::~StoreFolder() {
  struct stat status{};
  if (fstat(lock_, &status) == 0 && std::pair(status.st_dev, status.st_ino) == lock_identity_) close(lock_);
}

bool StoreFolder::intact() const {
  struct stat status{};
  if (lock_ < 0) return open_error_ == EROFS || open_error_ == EACCES;
  return fstat(lock_, &status) == 0 && std::pair(status.st_dev, status.st_ino) == lock_identity_ && status.st_nlink > 0;
}

std::optional<StoreFolder::Incoming> StoreFolder::reserve(const std::string& name, std::int64_t size,
                                                          std::int64_t limit) {
  require_writable();
  const std::int64_t bytes = on_disk(size);
  if (bytes > limit) return std::nullopt;
  const std::scoped_lock lock(mutex_);
  const Claim claim(*this, kCountLock, count_was_stuck_ ? 0ms : kPatienceForCount);
  count_was_stuck_ = !claim.held();
  if (count_was_stuck_) return std::nullopt;

  std::array<std::int64_t, 2> record{};  // the count and its complement
  const bool counted = pread(lock_, record.data(), sizeof record, 0) == sizeof record && record[0] == ~record[1] &&
                       record[0] >= 0 && record[0] <= limit;
  std::int64_t used = counted ? record[0] : usage().bytes;
  if (used > 0 && used + bytes > std::min(limit, used + spare_bytes(lock_))) {
    // A tenth more goes, so that the folder is not listed for every entry.
    const std::int64_t allowed = std::min(limit, usage().bytes + spare_bytes(lock_));
    used = remove_oldest(allowed - allowed / 10 - bytes).bytes;
    write_count(used);
  }
  if (bytes > spare_bytes(lock_)) throw std::runtime_error("less than a tenth of its disk is free");
  if (used + bytes > limit) throw std::runtime_error("its old entries cannot be removed");
  write_count(used + bytes);

  Incoming incoming{root_ + "/incoming/" + name + std::string(kIncomingSuffix)};
  incoming.descriptor = mkostemp(incoming.path.data(), O_CLOEXEC);
  if (incoming.descriptor >= 0 && ftruncate(incoming.descriptor, size) == 0) return incoming;
  const int error = errno;
  if (incoming.descriptor >= 0) {
    close(incoming.descriptor);
    unlink(incoming.path.c_str());
  }
  write_count(used);
  fail(error, "cannot create an entry");
}

StoreFolder::Usage StoreFolder::trim(std::int64_t bytes) {
  require_writable();
  const std::scoped_lock lock(mutex_);
  const Claim claim(*this, kCountLock, kPatienceOfMaintenance);
  const Usage left = remove_oldest(bytes);
  if (claim.held()) write_count(left.bytes);
  return left;
}

StoreFolder::Usage StoreFolder::usage() const { return total_of(list_entries(root_)); }

void StoreFolder::require_writable() const {
  if (lock_ < 0) fail(open_error_, "cannot write to it");
}

// A reader that has an entry open reads it to the end.
StoreFolder::Usage StoreFolder::remove_oldest(std::int64_t bytes) const {
  std::vector<Entry> entries = list_entries(root_);
  std::ranges::sort(entries);
  Usage left = total_of(entries);
  for (const Entry& entry : entries) {
    if (left.bytes <= bytes) break;
    // One that is gone may have been published, so it still counts.
    if (unlink(entry.path.c_str()) == 0) left = {left.entries - 1, left.bytes - entry.bytes};
  }
  return left;
}

void StoreFolder::write_count(std::int64_t bytes) const {
  const std::array record = {bytes, ~bytes};
  if (pwrite(lock_, record.data(), sizeof record, 0) != sizeof record) fail(errno, "cannot write to it");
}

}  // namespace rcache
