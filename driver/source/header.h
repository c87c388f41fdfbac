#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <unordered_map>

#include "question.h"
#include "rcache/fork_gate.h"
#include "rcache/product_cache.h"
#include "sidecars.h"

namespace rcache {

// What the handles have been told that opened one version of a file, without sidecars, under one name and the same
// options. An answer never changes or moves. For any thread.
class Header final : public ProductNotes {
 public:
  // None if it has not been kept.
  const Answer* find(const std::string& question) {
    const ForkGate::Pass pass;
    const std::scoped_lock lock(mutex_);
    const auto known = answers_.find(question);
    return known == answers_.end() ? nullptr : &known->second;
  }
  // Gives the answer that was kept first.
  const Answer& keep(const std::string& question, Answer answer) {
    const ForkGate::Pass pass;
    const std::scoped_lock lock(mutex_);
    const auto [kept, is_new] = answers_.try_emplace(question, std::move(answer));
    if (is_new) bytes_ += std::ssize(question) + kept->second.bytes();
    return kept->second;
  }
  // A CRS is not for several threads at once, even to be copied.
  Crs copy_of_crs(const Answer& answer) {
    const ForkGate::Pass pass;
    const std::scoped_lock lock(mutex_);
    return Crs(answer.crs ? answer.crs->Clone() : nullptr);
  }

  std::int64_t bytes() const override { return bytes_; }

  SidecarSearch sidecars;
  std::atomic<double> seconds_to_open = 0;
  std::atomic<int> opens_for_a_band = 0;  // that a question about a single band has caused

 private:
  std::atomic<std::int64_t> bytes_ = 512;
  std::mutex mutex_;
  std::unordered_map<std::string, Answer> answers_;
};

}  // namespace rcache
