#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <string>

#include "job.h"
#include "rcache/pinned.h"

namespace rcache {

// The counts of a job, in a temporary file that all of its processes map. So they add up by themselves, and none is
// lost however a process ends. For any thread, with a pass of the fork gate.
class Ledger : Pinned {
 public:
  using Count = std::atomic<std::int64_t>;

  struct Totals {
    Count bytes_used;  // of the file, by whole rows
    Count processes;
    Count cores;
    Count is_watched;  // by a first process that prints the report, so that no file need be kept up to date
    Count has_a_printer;
    Count is_full;
    Count has_a_store;
    Count has_evicted;
    Count peak_bytes;  // of one process
    Count budget_bytes;
    Count nanoseconds_of_opens_spared;
    // From the first read to the last, and the same for each reader on its own, summed. They tell how many ran at once.
    Count first_read;
    Count last_read;
    Count nanoseconds_of_readers;
  };

  // A variable, or without a method a file that was passed over.
  struct Subject {
    std::string file;
    std::string variable;
    std::string shape;
    std::string chunk_shape;
    std::string method;
    std::string reason;

    auto operator<=>(const Subject&) const = default;
  };

  struct Row {
    static constexpr std::int64_t kSampledChunks = 256;

    Count variable_bytes;
    Count chunk_bytes;
    Count loads;
    Count repeat_loads;
    Count hits;
    Count store_hits;
    Count distinct_bytes;
    Count nanoseconds_decoding;
    Count nanoseconds_waited;  // in reads that missed
    Count stock_loads;         // what GDAL alone would have decoded
    Count stock_slowness;      // its time for one, in hundredths of the plugin's
    // Which of an even sample of the chunks that a store could hold have been loaded, and by how many processes in all.
    std::array<std::atomic<std::uint64_t>, kSampledChunks / 64> sample;
    Count loads_of_the_sample;
    // The loads by their time. Each step is longer by the square root of 2, and the first is a microsecond.
    std::array<std::atomic<std::uint32_t>, 48> loads_by_time;
  };

  // That of the job which this process belongs to, and which reports to `destination`. It is created if need be.
  // Throws std::system_error.
  explicit Ledger(const std::string& destination);

  const Process& first_process() const { return first_process_; }
  const std::string& path() const { return path_; }
  Totals& totals() const { return *reinterpret_cast<Totals*>(memory_); }
  // The same in all processes. Once the file is full or gone, it is a row that counts for nothing.
  Row& row(const Subject& subject);
  // Calls this while no other thread or process adds a row or does the same. Not once the file is gone.
  void with_rows(const std::function<void(const std::map<Subject, Row*>&)>& action);

 private:
  void locked(const std::function<void(int descriptor)>& action);

  Process first_process_;
  std::string path_;
  std::byte* memory_ = nullptr;  // never unmapped: variables may count until the process ends
  Row void_row_{};
  std::mutex mutex_;  // guards all below
  std::map<Subject, Row*> rows_;
  std::int64_t bytes_read_ = sizeof(Totals);
};

// Raises a count to at least this.
inline void raise_to(Ledger::Count& count, std::int64_t value) {
  for (std::int64_t seen = count; seen < value && !count.compare_exchange_weak(seen, value);) {
  }
}

}  // namespace rcache
