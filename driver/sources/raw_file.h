#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "file_stamp.h"
#include "source_file.h"
#include "sources/remote_ranges.h"

namespace rcache {

// One version of a file that the plugin decodes itself.
struct FileVersion {
  std::string path;
  FileStamp stamp;

  // None for a file that is not on a network.
  std::shared_ptr<RemoteRanges> remote_ranges() const {
    return place_of(path) == Place::kNetwork ? std::make_shared<RemoteRanges>(path) : nullptr;
  }
};

// That file, open through GDAL's virtual file layer for the length of one load. No descriptor is held between
// loads, so none is left after close, shared with a forked child or taken from the program's allowance.
class RawFile {
 public:
  // It reads through `remote`, if there is one.
  explicit RawFile(const FileVersion& version, RemoteRanges* remote = nullptr)
      : version_(version),
        remote_(remote),
        file_(remote == nullptr ? VirtualFile::open(version.path) : nullptr),
        size_(place_of(version.path) == Place::kArchive ? size_in_archive(version.path) : version.stamp.size) {}

  std::int64_t size() const { return size_; }
  bool failed() const { return failed_; }

  // Returns how many bytes there were.
  std::size_t read(std::uint64_t offset, std::span<std::byte> target) {
    const auto end = static_cast<std::uint64_t>(size());
    if (offset >= end) return 0;
    target = target.first(std::min<std::uint64_t>(target.size(), end - offset));
    const std::size_t count = remote_ != nullptr ? remote_->read(offset, target) : file_->read(offset, target);
    failed_ |= count < target.size();
    return count;
  }

  // To be called after reading: throws UseSourceDriver if the bytes may be another version's, or some were missing.
  void require_unchanged() const {
    if (!version_.stamp.still_fits(version_.path)) {
      throw UseSourceDriver("the file has changed since it was opened", UseSourceDriver::For::kGood);
    }
    if (failed_) throw UseSourceDriver("the file could not be read");
  }

 private:
  static std::int64_t size_in_archive(const std::string& path) {
    VSIStatBufL status{};
    return VSIStatExL(path.c_str(), &status, VSI_STAT_SIZE_FLAG) == 0 ? status.st_size : 0;
  }

  const FileVersion& version_;
  RemoteRanges* remote_;
  std::unique_ptr<VirtualFile> file_;
  std::int64_t size_;
  bool failed_ = false;
};

}  // namespace rcache
