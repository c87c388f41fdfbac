#pragma once

#include <cpl_string.h>

#include <atomic>
#include <functional>
#include <list>
#include <mutex>
#include <string>
#include <thread>

#include "sources/route.h"

namespace rcache {

// A provider that calls into a GDAL driver, possibly on a worker, on behalf of the thread that uses the handle.
class DriverCaller : public SourceProvider {
 public:
  // Each handle that has decoded a chunk goes on holding about `retained_bytes`.
  explicit DriverCaller(std::int64_t retained_bytes);

  void begin_request() override {
    owner_.store(std::this_thread::get_id(), std::memory_order_relaxed);
    options_checked_.store(false, std::memory_order_relaxed);
  }

 protected:
  bool on_owner_thread() const { return owner_ == std::this_thread::get_id(); }
  // As many as keep that memory small beside the budget.
  int most_handles() const { return workers_are_welcome_ ? most_handles_ : 1; }

  // Is told whether the driver succeeded, and throws UseSourceDriver if anything is amiss, so that the error comes
  // from the request itself. A warning is amiss too: decoders paper over bytes that they failed to read.
  using Verdict = std::function<void(bool)>;
  // Runs `read` under the owner's settings. It must ask for the verdict before it lets go of its handle.
  void call_driver(const std::function<void(const Verdict&)>& read);

 private:
  void charge_for_handles();

  const std::int64_t retained_bytes_;
  const int most_handles_;
  std::atomic<std::size_t> calls_ = 0;  // under way
  std::mutex mutex_;
  std::list<CacheManager::Reservation> reservations_;  // one for each of the most calls there were at once
  std::atomic<std::thread::id> owner_;
  std::atomic<bool> options_checked_ = false;  // by the owner, in this request
  std::atomic<bool> workers_are_welcome_ = true;
  bool owner_had_trouble_ = false;  // perhaps with a chunk that nobody had asked for
  CPLStringList thread_options_;
  std::string decoding_options_;
};

}  // namespace rcache
