#pragma once

#include <cpl_string.h>

#include <cstdint>
#include <mutex>
#include <optional>
#include <string>

#include "file_stamp.h"

namespace rcache {

constexpr const char* kXmlEnding = ".aux.xml";

// Which files lie beside a raster from which GDAL would take some of its header.
enum class SidecarsFound : std::uint8_t { kNone, kXmlAlone, kOthers };

// `names` are those in the file's folder.
SidecarsFound sidecars_among(const char* const* names, const std::string& path);

// The names in the folder of a file on a disk. None if that is too large to list. `folder` is as for SidecarSearch.
const CPLStringList& names_beside(const std::string& path, const std::optional<FileStamp>& folder);
// All names there but those of its sidecars, in a folder of any size.
CPLStringList names_other_than_sidecars(const std::string& path);

// Finds the sidecars of a file on a disk, without going through a folder again that has not changed, or through a large
// one at all. For any thread.
class SidecarSearch {
 public:
  // `folder` is the folder's present stamp, unless that is too new for a change to show.
  SidecarsFound find(const std::string& path, const std::optional<FileStamp>& folder);

 private:
  std::mutex mutex_;  // guards all below
  std::optional<FileStamp> folder_;
  SidecarsFound found_ = SidecarsFound::kNone;  // in that version of the folder
};

}  // namespace rcache
