#pragma once

#include <cpl_string.h>

#include <string>

#include "file_stamp.h"
#include "sources/quiet_errors.h"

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

}  // namespace rcache
