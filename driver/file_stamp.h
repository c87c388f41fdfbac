#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace rcache {

// One version of a local file. Unlike the modification time, the change time cannot be set back.
struct FileStamp {
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  std::int64_t size = 0;
  std::int64_t modified_ns = 0;
  std::int64_t changed_ns = 0;

  // None if there is no such file.
  static std::optional<FileStamp> of(const std::string& path);

  // File times advance in ticks, so an edit can leave the stamp of a very new file as it is. Waits out the current
  // tick if need be, and tells whether every later edit will show.
  bool settle() const;
  // Whether the file has been as it is since a time from file_clock_ns().
  bool unchanged_since(std::int64_t time_ns) const;

  std::string text() const;
  bool operator==(const FileStamp&) const = default;
};

// No file that changes from now on gets an earlier time.
std::int64_t file_clock_ns();

}  // namespace rcache
