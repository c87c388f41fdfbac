#pragma once

#include <memory>
#include <string>

#include "rcache/pinned.h"

namespace rcache {

// A file on a disk that is open for reading, unless the number is negative.
struct Descriptor : Pinned {
  explicit Descriptor(const std::string& path);
  ~Descriptor();

  const int number;
};

// Keeps a file open from one load to the next, since on NFS, Lustre or FUSE an open can take longer than a load. Only
// the few that have been opened last in the process stay open, and none for longer than this lives. For any thread.
class KeptDescriptor : Pinned {
 public:
  ~KeptDescriptor();

  // The path must be the same each time.
  std::shared_ptr<const Descriptor> open(const std::string& path);

 private:
  std::weak_ptr<const Descriptor> last_;  // guarded by the lock of the process's list
};

}  // namespace rcache
