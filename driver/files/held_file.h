#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "dataset_name.h"
#include "rcache/pinned.h"

namespace rcache {

// A file on a disk, held as an open handle would hold it, so that a driver can open it later whatever becomes of its
// name.
class HeldFile : Pinned {
 public:
  enum class Grip : std::uint8_t {
    kOpen,
    kLocked,  // against writers, as libhdf5 does
    kPath,    // for a database: closing any other descriptor would drop all of the process's locks on it
  };

  // The name must outlive this.
  HeldFile(const DatasetName& name, Grip grip);
  ~HeldFile();

  // False if the file may not be read, cannot be locked, or is not the version that has been stamped.
  bool is_held() const { return is_held_; }
  // A path that leads to it now: as it was spelt, if that still does. It lasts as long as this. Empty if there is none.
  std::string path();
  // For when a driver holds the file.
  void let_go();

 private:
  const DatasetName& name_;
  int descriptor_;
  bool is_held_;
  std::span<std::byte> mapping_;  // of a file that has lost its name
  std::string folder_in_memory_;  // where GDAL finds that
};

}  // namespace rcache
