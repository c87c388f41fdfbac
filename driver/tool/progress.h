#pragma once

#include <cpl_string.h>
#include <unistd.h>

#include <chrono>
#include <iostream>
#include <mutex>

#include "wording.h"

namespace rcache {

// Shows how far a job is, the time that is left, and the file at hand. For any thread.
class Progress {
 public:
  Progress(double total, bool shown) : total_(total), shown_(shown) {}

  void add(double done, const std::string& file) {
    const std::scoped_lock lock(mutex_);
    done_ += done;
    const Clock::time_point now = Clock::now();
    if (!shown_ || done_ == 0 || now < next_line_) return;
    // A terminal's line is written over, and a log's are kept.
    next_line_ = now + std::chrono::milliseconds(on_a_terminal_ ? 200 : 5000);
    const double left = std::chrono::duration<double>(now - start_).count() * (total_ - done_) / done_;
    const std::size_t name_start = on_a_terminal_ && file.size() > kNameWidth ? file.size() - kNameWidth : 0;
    show(CPLSPrintf("%3.0f%%, about %s left: ", 100 * done_ / total_, in_seconds(std::max(left, 0.0)).c_str()) +
         file.substr(name_start));
  }
  void finish() const {
    if (shown_) show(on_a_terminal_ ? "100% done\n" : "100% done");
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::size_t kNameWidth = 50;

  void show(const std::string& line) const {
    std::cout << (on_a_terminal_ ? "\r\033[K" + line : line + '\n') << std::flush;
  }

  const double total_;
  const bool shown_;
  const bool on_a_terminal_ = isatty(STDOUT_FILENO) != 0;
  const Clock::time_point start_ = Clock::now();
  std::mutex mutex_;  // guards all below
  double done_ = 0;
  Clock::time_point next_line_;
};

}  // namespace rcache
