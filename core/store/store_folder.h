#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>

#include "pinned.h"

namespace rcache {

// The files of a chunk store, and the locks and the count of bytes by which processes keep it within its limit:
//
//   rcache/entries/NAME           a published entry
//   rcache/incoming/NAME.XXXXXX   one being written, or left by a killed writer; it counts at its full size
//   rcache/lock                   the count, which may be too high but never too low; its bytes are locked by fcntl
//
// Unlike flock's, those locks are not inherited by a forked child. Failures are std::runtime_error.
class StoreFolder : Pinned {
 public:
  struct Usage {
    std::int64_t entries = 0;
    std::int64_t bytes = 0;
  };

  // Tells other processes, while it lives, that this one is working on what `number` stands for.
  class Claim : Pinned {
   public:
    // Waits up to `patience` for another's claim to end, then goes on without one.
    Claim(const StoreFolder& folder, std::uint64_t number, std::chrono::milliseconds patience);
    ~Claim();
    bool held() const { return held_; }

   private:
    int set(short kind) const;

    int descriptor_;
    off_t offset_;
    bool held_ = false;
  };

  struct Incoming {
    std::string path;
    int descriptor = -1;  // the caller closes it
  };

  // Creates what is missing. Refuses a folder that another user owns or can write to.
  explicit StoreFolder(const std::string& folder);
  ~StoreFolder();

  // False once the folder has been deleted, or the program has closed the lock file's descriptor.
  bool intact() const;
  std::string entry_path(const std::string& name) const { return root_ + "/entries/" + name; }

  // Makes room for an entry and creates its incoming file. None if it exceeds the limit, or the count stays locked.
  std::optional<Incoming> reserve(const std::string& name, std::int64_t size, std::int64_t limit);
  // Removes the oldest entries until at most `bytes` are left, and tells what is.
  Usage trim(std::int64_t bytes);
  Usage usage() const;

 private:
  void require_writable() const;
  Usage remove_oldest(std::int64_t bytes) const;
  void write_count(std::int64_t bytes) const;

  const std::string root_;
  int lock_ = -1;
  int open_error_ = 0;  // why there is no lock file; entries can still be read
  std::pair<dev_t, ino_t> lock_identity_;
  std::mutex mutex_;  // does for this process's threads what the count's lock does for processes
  bool count_was_stuck_ = false;
};

}  // namespace rcache
