#pragma once

#include <cpl_vsi.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "file_stamp.h"
#include "source_file.h"

namespace rcache {

// One version of a file that the plugin decodes itself.
struct FileVersion {
  std::string path;
  FileStamp stamp;
};

// That file, open through GDAL's virtual file layer for the length of one load. No descriptor is held between
// loads, so none is left after close, shared with a forked child or taken from the program's allowance.
class LocalFile {
 public:
  explicit LocalFile(const FileVersion& version) : version_(version), file_(VSIFOpenL(version.path.c_str(), "rb")) {
    if (file_ == nullptr) throw UseSourceDriver("the file cannot be opened again");
  }
  LocalFile(const LocalFile&) = delete;
  LocalFile& operator=(const LocalFile&) = delete;
  ~LocalFile() { VSIFCloseL(file_); }

  std::int64_t size() const { return version_.stamp.size; }

  // Returns how many bytes there were.
  std::size_t read(std::uint64_t offset, std::span<std::byte> target) {
    return VSIFSeekL(file_, offset, SEEK_SET) == 0 ? VSIFReadL(target.data(), 1, target.size(), file_) : 0;
  }

  // To be called after reading: throws UseSourceDriver if the bytes may be another version's.
  void require_unchanged() const {
    if (FileStamp::of(version_.path) != version_.stamp) {
      throw UseSourceDriver("the file has changed since it was opened", UseSourceDriver::For::kGood);
    }
  }

 private:
  const FileVersion& version_;
  VSILFILE* file_;
};

}  // namespace rcache
