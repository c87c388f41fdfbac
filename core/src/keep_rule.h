#pragma once

#include <cstdint>

#include "rcache/box.h"

namespace rcache {

// Which part of each chunk to keep when the chunks that a reader keeps coming back to do not fit together. Keeping
// the same share of each makes decodes grow with working set over budget, and not with the number of reads.
struct KeepRule {
  // The room, over the size of the whole chunks that this read leaves unfinished, and that a pass over its layers
  // touches.
  double share_for_read = 1;
  double share_for_pass = 1;
  bool layers_first = false;  // the reader wants the other layers before the other rows

  // `largest` is the largest chunk. The result contains `needed` and lies in `whole`.
  Box part_to_keep(const Box& largest, const Box& whole, const Box& needed) const;
};

}  // namespace rcache
