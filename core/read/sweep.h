#pragma once

#include <cstdint>

#include "box.h"

namespace rcache {

// How a read follows on from the same reader's earlier ones.
struct Sweep {
  enum class Along : std::uint8_t { kNothing, kRows, kTiles, kLayers };

  Along along = Along::kNothing;
  bool moved = true;          // to another window
  bool jumps = false;         // and that neither follows on, nor lies where a sweep would begin
  bool repeats = false;       // the same window and layers again
  bool layers_first = false;  // each window is read layer by layer before the next
  bool turned = false;        // a sweep by tiles has begun another row, so its columns are known
  Range layers;               // that each window is read for
  Range columns;              // that the sweep has covered
};

class SweepDetector {
 public:
  const Sweep& observe(const Box& window);

 private:
  void step(Sweep::Along along);

  Sweep sweep_;
  Box previous_;
  Range layers_here_;  // read at the current window
  Sweep::Along direction_ = Sweep::Along::kNothing;
  int steps_ = 0;
};

}  // namespace rcache
