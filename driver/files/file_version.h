#pragma once

#include <cpl_string.h>
#include <cpl_vsi.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "file_stamp.h"
#include "options.h"
#include "quiet_errors.h"
#include "rcache/cache_manager.h"
#include "use_source_driver.h"

namespace rcache {

// One version of a file, and the way to it that a handle took. GDAL fixes the server and the credentials when it opens
// a file on a network, so the plugin's own requests must go by the options of that moment.
struct FileVersion {
  std::string path;
  FileStamp stamp;
  std::string url;  // empty unless it, or its archive, lies on a network
  CPLStringList options;

  // Under those options: whether the path still leads to that server, and GDAL knows the file there.
  bool is_reachable() const {
    if (url.empty()) return true;
    if (url_of(path) != url) return false;
    if (FileStamp::of(path)) return true;
    // The program has cleared GDAL's cache. If asking again fails, that must not be remembered.
    VSIStatBufL status{};
    const QuietErrors quiet;
    if (VSIStatExL(path.c_str(), &status, VSI_STAT_EXISTS_FLAG | VSI_STAT_SIZE_FLAG) == 0) return true;
    VSICurlPartialClearCache(towards_archive(path).c_str());
    return false;
  }

  static std::string url_of(const std::string& path) {
    const char* const url = VSIGetActualURL(towards_archive(path).c_str());
    return url == nullptr ? path : url;
  }
};

// What tells this version of a file on a network or in an archive from every other, or nothing if that is not known.
//
// A size and an old enough Last-Modified do for a process, and cost no request. One request asks for the ETag where
// they do not, and where chunks are to outlast the process.
std::optional<std::string> version_of_virtual(CacheManager& cache, const FileVersion& file, bool for_store);

// An open file of GDAL's virtual file layer.
class VirtualFile {
 public:
  // Throws UseSourceDriver if it cannot.
  static std::unique_ptr<VirtualFile> open(const FileVersion& version) {
    const ImposedOptions as_at_open(version.options);
    auto file = std::make_unique<VirtualFile>();
    if (version.is_reachable()) file->handle_.reset(VSIFOpenL(version.path.c_str(), "rb"));
    if (!file->handle_) throw UseSourceDriver("the file cannot be opened again");
    return file;
  }

  VSILFILE* handle() const { return handle_.get(); }

  // Returns how many bytes there were.
  std::size_t read(std::uint64_t offset, std::span<std::byte> target) const {
    return VSIFSeekL(handle(), offset, SEEK_SET) == 0 ? VSIFReadL(target.data(), 1, target.size(), handle()) : 0;
  }

 private:
  struct Close {
    void operator()(VSILFILE* file) const { VSIFCloseL(file); }
  };
  std::unique_ptr<VSILFILE, Close> handle_;
};

}  // namespace rcache
