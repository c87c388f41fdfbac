#include "array_request.h"

#include <algorithm>
#include <array>
#include <ranges>

namespace rcache {
namespace {

// A selection lists its layers, and rows or columns that lie apart. This keeps those lists small.
constexpr std::int64_t kLongestList = 1 << 16;

}  // namespace

Range ArrayRequest::Axis::bounds() const {
  const std::int64_t last = start + (count - 1) * step;
  return Range::between(std::min(start, last), std::max(start, last) + 1);
}

ArrayRequest::ArrayRequest(const Arguments& arguments, const std::vector<std::int64_t>& shape,
                           std::pmr::memory_resource* memory)
    : axes_(shape.size(), memory),
      data_(static_cast<std::byte*>(arguments.data)),
      element_size_(GDALGetDataTypeSizeBytes(arguments.type)) {
  for (std::size_t number = 0; number < arguments.rank; ++number) {
    Axis& axis = axes_[number + shape.size() - arguments.rank];
    axis.start = static_cast<std::int64_t>(arguments.start[number]);
    axis.count = static_cast<std::int64_t>(arguments.count[number]);
    if (axis.count > 1 && arguments.step != nullptr) axis.step = arguments.step[number];
    if (axis.count == 1 || arguments.stride == nullptr) continue;
    // The Python bindings give a negative stride as a vast one, which is right once it has wrapped around.
    axis.stride = static_cast<std::int64_t>(static_cast<std::uint64_t>(arguments.stride[number]) *
                                            static_cast<std::uint64_t>(element_size_));
  }
  std::int64_t layers = 1;
  for (std::size_t number = shape.size() - 2; number-- > 0; layers *= shape[number])
    axes_[number].layer_weight = layers;
  for (Axis& axis : std::span(axes_).last(2)) {
    if (axis.step >= 0) continue;
    data_ += (axis.count - 1) * axis.stride;
    axis = {axis.bounds().start, axis.count, -axis.step, -axis.stride};
  }
}

Box ArrayRequest::window() const {
  Range layers{0, 1};
  for (const Axis& axis : axes_) {
    layers.start += axis.bounds().start * axis.layer_weight;
    layers.count += (axis.bounds().count - 1) * axis.layer_weight;
  }
  return {layers, axes_.end()[-2].bounds(), axes_.back().bounds()};
}

bool ArrayRequest::has_a_step_of_zero() const { return std::ranges::count(axes_, 0, &Axis::step) > 0; }

bool ArrayRequest::visit_in_pieces(Axis& axis, std::int64_t piece, std::byte* data, const Visitor& visitor) {
  const Axis whole = axis;
  bool goes_on = true;
  for (std::int64_t done = 0; goes_on && done < whole.count; done += piece) {
    axis.start = whole.start + done * whole.step;
    axis.count = std::min(piece, whole.count - done);
    goes_on = visit_from(data + done * whole.stride, visitor);
  }
  axis = whole;
  return goes_on;
}

bool ArrayRequest::visit_from(std::byte* data, const Visitor& visitor) {
  // Leading axes make one list of layers while these lie evenly in the buffer.
  std::int64_t layer_count = 1;
  std::int64_t layer_stride = 0;
  for (std::size_t number = leading().size(); number-- > 0;) {
    Axis& axis = axes_[number];
    if (axis.count == 1) continue;
    if (layer_count == 1) layer_stride = axis.stride;
    const std::int64_t most = axis.stride == layer_stride * layer_count ? kLongestList / layer_count : 1;
    if (axis.count > most) return visit_in_pieces(axis, most, data, visitor);
    layer_count *= axis.count;
  }
  for (Axis& axis : std::span(axes_).last(2)) {
    if (axis.step != 1 && axis.count > kLongestList) return visit_in_pieces(axis, kLongestList, data, visitor);
  }

  std::array<std::byte, 512> stack;
  std::pmr::monotonic_buffer_resource memory(stack.data(), stack.size());
  std::pmr::vector<std::int64_t> layers(static_cast<std::size_t>(layer_count), &memory);
  std::int64_t run = layer_count;  // of layers that share a position on the axis
  for (const Axis& axis : leading()) {
    run /= axis.count;
    for (std::int64_t number = 0; std::int64_t& layer : layers)
      layer += (axis.start + number++ / run % axis.count * axis.step) * axis.layer_weight;
  }
  std::array<std::vector<std::int64_t>, 2> picks;
  const auto select = [](const Axis& axis, std::vector<std::int64_t>& list) {
    if (axis.step == 1) return AxisSelection(axis.start, axis.count);
    for (std::int64_t number = 0; number < axis.count; ++number) list.push_back(axis.start + number * axis.step);
    return AxisSelection(list);
  };
  const Axis& rows = axes_.end()[-2];
  const Axis& columns = axes_.back();
  return visitor({layers, select(rows, picks[0]), select(columns, picks[1])},
                 {data, layer_stride, rows.stride, columns.count == 1 ? element_size_ : columns.stride});
}

}  // namespace rcache
