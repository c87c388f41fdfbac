#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "virtual_path.h"

namespace rcache {

// One version of a file. On a disk, the change time cannot be set back as the modification time can. On a network,
// there are only the size and Last-Modified that GDAL has been told. A file in an archive has the archive's stamp.
struct FileStamp {
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  std::int64_t size = 0;
  std::int64_t modified_ns = 0;
  std::int64_t changed_ns = 0;
  bool on_network = false;

  // None if there is no such file, or GDAL has not met it on the network. Makes no request.
  static std::optional<FileStamp> of(const std::string& path);
  static std::optional<FileStamp> of_descriptor(int descriptor);
  // Whether nothing says that the file has changed.
  bool still_fits(const std::string& path) const;

  // File times advance in ticks, so an edit can leave the stamp of a very new file as it is. Waits out the current
  // tick if need be, and tells whether a write that begins later will show.
  bool settle() const;
  // The same for every write. One that is under way, or goes through a memory mapping, can change a file and leave its
  // times. That may be happening if the file has changed lately, and some process still has it open for writing.
  bool will_show_changes(const std::string& path) const;
  // Whether the file has been as it is since a time from file_clock_ns().
  bool unchanged_since(std::int64_t time_ns) const;

  long long modified_second() const;
  std::string text() const;
  bool operator==(const FileStamp&) const = default;
};

// The archive that a path leads into, or else the path.
std::string file_holding(const std::string& path);

// No file that changes from now on gets an earlier time.
std::int64_t file_clock_ns();

}  // namespace rcache
