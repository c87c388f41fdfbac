#include "held_file.h"

#include <cpl_conv.h>
#include <cpl_string.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <utility>

namespace rcache {

HeldFile::HeldFile(const DatasetName& name, Grip grip)
    : name_(name),
      descriptor_(open(name.path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | (grip == Grip::kPath ? O_PATH : 0))),
      is_held_(descriptor_ >= 0 && (grip != Grip::kLocked || flock(descriptor_, LOCK_SH | LOCK_NB) == 0) &&
               (grip != Grip::kPath || eaccess(name.path.c_str(), R_OK) == 0) &&
               FileStamp::of_descriptor(descriptor_) == name.stamp) {}

HeldFile::~HeldFile() {
  let_go();
  if (mapping_.empty()) return;
  VSIRmdirRecursive(folder_in_memory_.c_str());
  munmap(mapping_.data(), mapping_.size());
}

void HeldFile::let_go() {
  if (descriptor_ >= 0) close(std::exchange(descriptor_, -1));
}

std::string HeldFile::path() {
  const std::optional<FileStamp> held = FileStamp::of_descriptor(descriptor_);
  if (!held) return {};
  const std::filesystem::path original = name_.path;
  std::error_code error;
  const std::string link = "/proc/self/fd/" + std::to_string(descriptor_);
  const std::filesystem::path moved = std::filesystem::read_symlink(link, error);
  for (const std::string& path : {name_.spelling, name_.path, moved.string()}) {
    // Some drivers go by the ending.
    if (std::filesystem::path(path).extension() == original.extension() && FileStamp::of(path) == held &&
        access(path.c_str(), R_OK) == 0) {
      return path;
    }
  }
  // Neither libhdf5 nor SQLite opens a descriptor's own path, but every driver takes a file in memory.
  folder_in_memory_ = CPLSPrintf("/vsimem/rcache/%p", static_cast<void*>(this));
  std::string path = folder_in_memory_ + '/' + original.filename().string();
  if (!mapping_.empty()) return path;
  if ((fcntl(descriptor_, F_GETFL) & O_PATH) != 0)
    close(std::exchange(descriptor_, open(link.c_str(), O_RDONLY | O_CLOEXEC)));
  // libnetcdf reads past the end of a classic file that is mostly header, so zeros follow, as they do on a disk.
  constexpr std::size_t kLongestOverrun = 1 << 20;
  const auto size = static_cast<std::size_t>(held->size);
  void* const bytes = mmap(nullptr, size + kLongestOverrun, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (bytes == MAP_FAILED) return {};
  mapping_ = {static_cast<std::byte*>(bytes), size + kLongestOverrun};
  if (mmap(bytes, size, PROT_READ, MAP_SHARED | MAP_FIXED, descriptor_, 0) == MAP_FAILED) return {};
  const bool is_classic_netcdf = std::memcmp(bytes, "CDF", 3) == 0;
  VSIMkdirRecursive(folder_in_memory_.c_str(), 0700);
  VSIFCloseL(VSIFileFromMemBuffer(path.c_str(), static_cast<GByte*>(bytes), is_classic_netcdf ? mapping_.size() : size,
                                  FALSE));
  return path;
}

}  // namespace rcache
