#pragma once

#include <atomic>

#include "rcache/admission.h"

namespace rcache {

// What the gate knows of a file that is being opened.
struct Meeting {
  bool is_first = false;  // and the file lies on a disk
  bool is_worth_taking = true;
  Stake stake;
  std::atomic<int>* new_files_in_vain = nullptr;  // the gate's count, which ends when one gains

  void note_gain() const {
    if (is_first) *new_files_in_vain = 0;
  }
  // For a handle that closes after the source has served all of its reads. Other files are counted at their open.
  void note_no_gain() const {
    if (is_first && stake.is_cube()) ++*new_files_in_vain;
  }
};

}  // namespace rcache
