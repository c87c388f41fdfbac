#pragma once

#include <cpl_string.h>

#include <atomic>
#include <functional>
#include <list>
#include <mutex>

#include "format.h"

namespace rcache {

// The source driver failed or warned over a chunk. A warning counts, since decoders paper over bytes that they failed
// to read.
struct DriverTrouble : UseSourceDriver {
  explicit DriverTrouble(Messages said = {})
      : UseSourceDriver("the source driver had trouble with a chunk", Then::kStayThere), messages(std::move(said)) {}
  Messages messages;
};

// A provider that calls into a GDAL driver, possibly on a worker, on behalf of the thread that uses the handle. Drivers
// read the environment, which the program may be changing unless it is waiting for them.
class DriverCaller : public PartProvider {
 public:
  // Each handle that has decoded a chunk goes on holding about `retained_bytes`, and the heap of each thread that has
  // done so keeps about `heap_bytes`.
  DriverCaller(const Route& route, const SourceVariable& source, std::int64_t retained_bytes, std::int64_t heap_bytes);

  void prepare() override;
  bool works_unattended() const override { return false; }
  bool remote() const override { return source_.slow_to_reach(); }
  std::uint64_t confirm(const ChunkGrid& /*grid*/, std::int64_t /*index*/, std::uint64_t version) override {
    key_.require_unchanged();
    return version;
  }

 protected:
  const SourceVariable& source() const { return source_; }
  const SourceKey& key() const { return key_; }
  // None unless the source lies on a network.
  Server* server() const { return server_; }
  bool on_owner_thread() const { return source_.file->on_request_thread(); }
  // As many as keep that memory small beside the budget.
  int most_handles() const;

  // Runs `load` under the owner's settings.
  void as_owner(const std::function<void()>& load);
  // Throws DriverTrouble unless `read` succeeds without a message.
  static void require_clean(const std::function<bool()>& read);

 private:
  void charge_for_handles();

  const SourceVariable& source_;
  const SourceKey key_;
  const CPLStringList imposed_options_;
  Server* const server_;
  const std::int64_t retained_bytes_;
  const int most_handles_;
  std::atomic<std::size_t> calls_ = 0;  // under way
  std::mutex mutex_;
  std::list<ChunkTable::Reservation> reservations_;  // one for each of the most calls there were at once
  std::atomic<bool> workers_are_welcome_ = true;
  CPLStringList worker_options_;  // for the request that is under way
};

}  // namespace rcache
