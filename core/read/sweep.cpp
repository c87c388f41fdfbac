#include "sweep.h"

namespace rcache {
namespace {

// Two random windows can meet by chance; three in a row hardly do.
constexpr int kStepsThatShowASweep = 2;

// Windows may overlap, as those of a filter do, but not leave a gap.
bool follows(const Range& next, const Range& previous) {
  return next.start > previous.start && next.start <= previous.end() && next.end() > previous.end();
}

}  // namespace

const Sweep& SweepDetector::observe(const Box& window) {
  using enum Sweep::Along;
  sweep_.repeats = window == previous_;
  sweep_.moved = window.rows != previous_.rows || window.columns != previous_.columns;
  if (sweep_.moved) {
    const bool down = follows(window.rows, previous_.rows);
    if (down && window.columns == previous_.columns) {
      step(kRows);
    } else if ((window.rows == previous_.rows && follows(window.columns, previous_.columns)) ||
               (down && direction_ == kTiles && window.columns.start == sweep_.columns.start)) {
      step(kTiles);
    } else {
      step(kNothing);
    }
    sweep_.layers_first = direction_ != kNothing && layers_here_ != previous_.layers;
    sweep_.layers = sweep_.layers_first ? layers_here_ : window.layers;
    sweep_.columns = direction_ == kTiles ? sweep_.columns.hull(window.columns) : window.columns;
    sweep_.turned = direction_ == kTiles && (sweep_.turned || down);
    layers_here_ = window.layers;
  } else if (!sweep_.repeats) {
    if (!sweep_.layers_first) step(window.layers.start == previous_.layers.end() ? kLayers : kNothing);
    layers_here_ = layers_here_.hull(window.layers);
  }
  sweep_.jumps = sweep_.moved && direction_ == kNothing && (window.rows.start > 0 || window.columns.start > 0);
  previous_ = window;
  return sweep_;
}

void SweepDetector::step(Sweep::Along along) {
  steps_ = along == direction_ ? std::min(steps_ + 1, kStepsThatShowASweep) : 1;
  direction_ = along;
  sweep_.along = steps_ == kStepsThatShowASweep ? along : Sweep::Along::kNothing;
}

}  // namespace rcache
