#pragma once

#include <chrono>

#include "ledger.h"

namespace rcache {

// This process's part in the report that RCACHE_REPORT asks for. The job's first process writes that when it exits.
// It may not run the plugin, or end without exit handlers, so all processes keep a file up to date meanwhile.
// For any thread.
class Report : Pinned {
 public:
  // The one that this thread's options ask for. None if they do not, or if it cannot be kept. It is never destroyed.
  static Report* asked_for();

  Ledger::Totals& totals() const { return ledger_.totals(); }
  Ledger::Row& row(const Ledger::Subject& subject);
  // For after counts have changed. It spends no more than a small share of the process's time.
  void refresh();

 private:
  using Clock = std::chrono::steady_clock;

  explicit Report(std::string destination);
  bool is_printed() const { return destination_ == "stderr"; }
  bool is_the_first_process() const;
  bool write_file();
  void finish();

  const std::string destination_;
  Ledger ledger_;
  const std::string file_;  // the destination, or the text to print if the first process does not
  const Clock::time_point start_ = Clock::now();
  std::atomic<Clock::rep> time_spent_ = 0;
};

}  // namespace rcache
