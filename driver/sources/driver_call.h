#pragma once

#include <cpl_string.h>

#include <atomic>
#include <functional>
#include <string>
#include <thread>

#include "sources/route.h"

namespace rcache {

// A provider that calls into a GDAL driver, possibly on a worker, on behalf of the thread that uses the handle.
class DriverCaller : public SourceProvider {
 public:
  DriverCaller();

  void begin_request() override { owner_ = std::this_thread::get_id(); }

 protected:
  bool on_owner_thread() const { return owner_ == std::this_thread::get_id(); }
  bool workers_are_welcome() const { return workers_are_welcome_; }

  // Runs `read` under the owner's settings. Throws UseSourceDriver if it fails, so that the error comes from the
  // request itself; a worker also leaves any warning for the owner to meet.
  void call_driver(const std::function<bool()>& read);

 private:
  std::atomic<std::thread::id> owner_;
  std::atomic<bool> workers_are_welcome_ = true;
  CPLStringList thread_options_;
  std::string decoding_options_;
};

}  // namespace rcache
