#pragma once

#include <atomic>
#include <memory>

#include "file_version.h"
#include "rcache/cache_manager.h"

namespace rcache {

// Stands between a driver and its file on a network, for a driver that takes a failed download for the end of the file.
// It notes such failures. Once the driver keeps reading straight on, it also fetches what follows concurrently.
class WatchedDownload {
 public:
  // Takes over `file`, and gives what the driver is to read from and close in its place.
  VSILFILE* watch(VSILFILE* file, CacheManager& cache, FileVersion version, int threads);
  // Whether there is such a file, and the driver has got every byte that it has asked of that.
  bool is_whole() const { return has_failed_ && !*has_failed_; }

 private:
  std::shared_ptr<std::atomic<bool>> has_failed_;
};

}  // namespace rcache
