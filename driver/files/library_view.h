#pragma once

#include <array>
#include <atomic>
#include <memory>

#include "dataset_name.h"

namespace rcache {

// The version of a file that libnetcdf, libhdf5 or libhdf4 shows to a handle. They give a new handle what they remember
// of a file that anything in the process still has open, under that name or on that inode.
class LibraryView {
 public:
  // Made before the open, and told after it. A library that has really opened the file holds a new descriptor on it,
  // which is among the lowest that were free.
  LibraryView();
  // `drivers` tells those of one format from the others, which remember other files under the same name.
  void opened(const DatasetName& name, const void* drivers);

  // Whether it shows the version that the handle has stamped, for certain.
  bool is_current() const;
  // Of a current one: whether the library has locked the file against writers.
  bool holds_a_lock() const;
  // Whether it certainly shows another version.
  bool is_older() const { return shared_->stamp != stamp_; }
  // Whether it would to a handle that was opened now.
  static bool would_be_older(const DatasetName& name) {
    return join(name.spelling, name.stamp.value_or(FileStamp{}))->stamp != name.stamp;
  }

 private:
  // Of the handles on one name whose lives overlap.
  struct Shared {
    FileStamp stamp;
    std::atomic<int> descriptor = -1;  // the library's, if one of them saw it being opened
  };

  static std::shared_ptr<Shared> join(const std::string& name, const FileStamp& stamp);
  bool holds_the_file(int descriptor) const;

  std::array<int, 8> free_descriptors_{};
  FileStamp stamp_;
  std::shared_ptr<Shared> shared_;
  std::shared_ptr<Shared> of_format_;  // whose descriptor counts
};

// What this process's descriptors on a file tell, for when the library cannot be asked.
struct Holders {
  bool any_writes = false;
  bool any_is_a_library = false;

  static Holders of(const FileStamp& file);
};

}  // namespace rcache
