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
  // Of a file that has come back: the gate passes it over from when this slot holds this identity.
  std::atomic<std::size_t>* slot_of_the_useless = nullptr;
  std::size_t identity = 0;

  void note_gain() const {
    if (is_first) *new_files_in_vain = 0;
  }
  // For a handle that closes after the source has served all of its reads. Other files are counted at their open.
  void note_no_gain() const {
    if (is_first && stake.is_cube()) ++*new_files_in_vain;
  }
  // For a handle whose source serves all of its reads, since the file is not compressed or has vector layers.
  void note_useless() const {
    if (slot_of_the_useless != nullptr) *slot_of_the_useless = identity;
  }
};

}  // namespace rcache
