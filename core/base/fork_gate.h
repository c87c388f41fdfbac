#pragma once

#include "pinned.h"

namespace rcache {

// A forked child inherits every lock as it is, without the threads that would release them. So work that takes
// locks, its own or a library's, is done inside the gate, and a fork waits until no other thread is.
class ForkGate {
 public:
  // Being inside, on this thread. Passes may nest.
  class Pass : Pinned {
   public:
    Pass();
    ~Pass();
  };

  // For fork handlers. The wait is limited, since a thread inside may be waiting in a callback for a lock that the
  // forking thread holds, such as Python's.
  static void close();
  static void open(bool in_child);
};

}  // namespace rcache
