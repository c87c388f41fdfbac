#pragma once

#include <gdal_priv.h>

#include <functional>
#include <memory_resource>
#include <vector>

#include "buffer_layout.h"
#include "rcache/selection.h"

namespace rcache {

// The arguments of a multidimensional read, which GDAL has checked, seen as layers, rows and columns.
class ArrayRequest {
 public:
  struct Arguments {
    std::size_t rank = 0;
    const GUInt64* start = nullptr;
    const std::size_t* count = nullptr;
    const GInt64* step = nullptr;        // none: all ones
    const GPtrDiff_t* stride = nullptr;  // in elements; none if there is no buffer
    GDALDataType type = GDT_Unknown;
    void* data = nullptr;
  };
  // False stops the visit.
  using Visitor = std::function<bool(const Selection&, Target)>;

  // `shape` is the array's, with a row axis before a single one.
  ArrayRequest(const Arguments& arguments, const std::vector<std::int64_t>& shape, std::pmr::memory_resource* memory);

  Box window() const;
  bool has_a_step_of_zero() const;
  bool has_a_plain_buffer() const { return is_a_plain_buffer<Axis>(axes_, element_size_); }
  // Cuts the request into selections. Tells whether all were visited.
  bool visit(const Visitor& visitor) { return visit_from(data_, visitor); }

 private:
  struct Axis {
    std::int64_t start = 0;
    std::int64_t count = 1;
    std::int64_t step = 1;
    std::int64_t stride = 0;        // in bytes
    std::int64_t layer_weight = 0;  // the layers from one position to the next

    Range bounds() const;
  };

  std::span<Axis> leading() { return std::span(axes_).first(axes_.size() - 2); }
  bool visit_from(std::byte* data, const Visitor& visitor);
  bool visit_in_pieces(Axis& axis, std::int64_t piece, std::byte* data, const Visitor& visitor);

  std::pmr::vector<Axis> axes_;  // the rows and columns never descend
  std::byte* data_;
  std::int64_t element_size_;
};

}  // namespace rcache
