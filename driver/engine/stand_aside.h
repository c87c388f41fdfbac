#pragma once

#include "source_variable.h"

namespace rcache {

// Tells which of a handle's requests for one variable go to the source driver because the cache has nothing to give
// them. It finds the facts, without a route, and Admission decides.
class StandAside {
 public:
  // The variable must have been described.
  explicit StandAside(const SourceVariable& source) : source_(source) {}

  // Whether no request has yet been worth a route.
  bool is_waiting() const { return waiting_; }
  // For when a route has been paid for anyway.
  void stop_waiting() { waiting_ = false; }
  // Whether the source driver has served some.
  bool has_left_any() const { return has_left_any_; }

  // For a request that is about to be served. Its layers count from 0.
  bool leaves(const Box& window);
  // The same for one that is only announced.
  bool would_leave(const Box& window) const { return StandAside(*this).leaves(window); }
  // For a variable whose chunks are groups of the source's blocks.
  bool leaves_blocks(VariableCache& variable, const Selection& selection);
  // For a variable whose chunks are cheap. See Admission::passes_through.
  bool passes_through(const Selection& selection);

 private:
  bool may_leave() const { return !source_.slow_to_reach() && !source_.file->request().keeps_everything(); }
  bool source_holds(const Box& window) const;

  const SourceVariable& source_;
  Admission admission_;
  bool waiting_ = true;
  bool has_left_any_ = false;
};

}  // namespace rcache
