#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "file_stamp.h"

namespace rcache {

// Whether one of these names in a file's folder is that of a file from which GDAL would take some of its header.
bool lists_a_sidecar(const char* const* names, const std::string& path);

// Tells whether a file on a disk has such a sidecar, without going through a folder again that has not changed, or
// through a large one at all. For any thread.
class SidecarSearch {
 public:
  // `folder` is the folder's present stamp, unless that is too new for a change to show.
  bool finds_any(const std::string& path, const std::optional<FileStamp>& folder);

 private:
  std::mutex mutex_;  // guards all below
  std::optional<FileStamp> folder_;
  bool has_found_ = false;  // in that version of the folder
  bool folder_is_large_ = false;
};

}  // namespace rcache
