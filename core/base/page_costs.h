#pragma once

#include <atomic>
#include <cstdint>

namespace rcache {

// Chooses between huge and small pages, by what their first touch has cost lately. Huge ones are usually several times
// cheaper. They are dearer where the system must compact memory for them, and in a virtual machine that hands free
// ones back to its host. For any thread; an update may get lost.
class PageCosts {
 public:
  bool prefers_huge() const { return huge_ <= small_; }

  void note(bool huge, std::int64_t bytes, double seconds) {
    const double mebibytes = static_cast<double>(bytes) / (1 << 20);
    std::atomic<double>& used = huge ? huge_ : small_;
    used = (used * kMemory + seconds) / (kMemory + mebibytes);
    // So that huge pages are tried again.
    if (!huge) huge_ = huge_ * kPatience / (kPatience + mebibytes);
  }

 private:
  // In MiB: the weight of the past, and about how many small pages come between two trials.
  static constexpr double kMemory = 4;
  static constexpr double kPatience = 256;

  // In seconds for a MiB. They start at what is usual.
  std::atomic<double> huge_ = 0.0001;
  std::atomic<double> small_ = 0.0005;
};

}  // namespace rcache
