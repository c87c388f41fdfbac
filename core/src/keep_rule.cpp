#include "keep_rule.h"

#include <algorithm>

namespace rcache {

Box KeepRule::part_to_keep(const Box& largest, const Box& whole, const Box& needed) const {
  Box part = whole;
  double kept = 1;
  // Stretches start at multiples of their length, so they serve a reader that goes either way.
  const auto cut = [&](Range Box::*axis, double share) {
    if (share >= kept) return;
    const auto extent = static_cast<double>((largest.*axis).count);
    const Range& wanted = needed.*axis;
    const auto length =
        std::max(wanted.count, static_cast<std::int64_t>(extent * share / kept) / wanted.count * wanted.count);
    Range stretch{wanted.start / length * length, length};
    if (!stretch.contains(wanted)) stretch.start = wanted.start;
    part.*axis = stretch.overlap(whole.*axis);
    kept *= static_cast<double>(stretch.count) / extent;
  };
  if (!layers_first) cut(&Box::layers, std::min(share_for_read, share_for_pass));
  cut(&Box::rows, share_for_read);
  cut(&Box::columns, share_for_read);
  if (layers_first) cut(&Box::layers, share_for_read);
  return part;
}

}  // namespace rcache
