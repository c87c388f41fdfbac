#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "kept_descriptor.h"
#include "remote_ranges.h"

namespace rcache {

// A file that the plugin decodes itself, for the length of one load. A file on a disk is read without GDAL, which would
// consult the environment, and without moving an offset that a forked child would share.
class RawFile : Pinned {
 public:
  // It reads through `remote` or `kept`, if there is one that suits the file. Throws UseSourceDriver if it cannot be
  // opened.
  explicit RawFile(const FileVersion& version, RemoteRanges* remote = nullptr, KeptDescriptor* kept = nullptr);

  std::int64_t size() const { return size_; }
  bool failed() const { return failed_; }

  // Returns how many bytes there were.
  std::size_t read(std::uint64_t offset, std::span<std::byte> target);
  // To be called after reading: throws UseSourceDriver if the bytes may be another version's, or some were missing.
  void require_unchanged() const;

 private:
  std::size_t read_from_disk(std::uint64_t offset, std::span<std::byte> target);

  const FileVersion& version_;
  // One of these three.
  std::shared_ptr<const Descriptor> descriptor_;
  RemoteRanges* remote_;
  std::unique_ptr<VirtualFile> file_;
  std::int64_t size_;
  bool failed_ = false;
  // Small reads that follow on from each other share one system call.
  std::uint64_t next_offset_ = 0;
  Range buffered_;
  std::array<std::byte, 16 << 10> buffer_;
};

}  // namespace rcache
