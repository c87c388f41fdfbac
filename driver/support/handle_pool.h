#pragma once

#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <stdexcept>
#include <utility>
#include <vector>

#include "rcache/pinned.h"
#include "use_source_driver.h"

namespace rcache {

enum class HandleCost : std::uint8_t { kMemory, kDescriptor };

// The file descriptors that all pools together may hold, so that the program keeps its own allowance.
inline std::atomic<int> spare_descriptors = 24;

// Handles that one thread at a time may use, opened as more threads need them. `Handle` is an owning pointer.
template <typename Handle>
class HandlePool : Pinned {
 public:
  // `open` throws if it cannot.
  explicit HandlePool(std::function<Handle()> open, HandleCost cost = HandleCost::kMemory)
      : open_(std::move(open)), descriptors_each_(cost == HandleCost::kDescriptor ? 1 : 0) {}
  ~HandlePool() { clear(); }

  // Calls `work` with a handle. One that it throws with is closed, since its state is unknown.
  template <typename Work>
  void with(const Work& work) {
    Handle handle = take();
    try {
      work(*handle);
    } catch (...) {
      spare_descriptors += descriptors_each_;
      throw;
    }
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(handle));
  }

  // Takes over one that is open already, and that holds no descriptor.
  void add(Handle handle) {
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(handle));
  }

  // Closes the handles that are not in use.
  void clear() {
    const std::scoped_lock lock(mutex_);
    abandon_if_forked();
    spare_descriptors += descriptors_each_ * static_cast<int>(idle_.size());
    idle_.clear();
  }

 private:
  Handle take() {
    {
      const std::scoped_lock lock(mutex_);
      abandon_if_forked();
      if (!idle_.empty()) {
        Handle handle = std::move(idle_.back());
        idle_.pop_back();
        return handle;
      }
      process_ = getpid();
    }
    try {
      if (descriptors_each_ > 0 && --spare_descriptors < 0) {
        throw UseSourceDriver("too many spare handles are open");
      }
      return open_();
    } catch (...) {
      spare_descriptors += descriptors_each_;
      throw;
    }
  }

  // A child shares each descriptor's file offset with its parent, and even closing can move it.
  void abandon_if_forked() {
    if (descriptors_each_ == 0 || idle_.empty() || process_ == getpid()) return;
    for (Handle& handle : idle_) static_cast<void>(handle.release());
    spare_descriptors += static_cast<int>(idle_.size());
    idle_.clear();
  }

  const std::function<Handle()> open_;
  const int descriptors_each_;
  std::mutex mutex_;  // guards all below
  std::vector<Handle> idle_;
  pid_t process_ = 0;
};

}  // namespace rcache
