#pragma once

#include <gdal_priv.h>

#include <cstdint>
#include <vector>

#include "rcache/selection.h"

namespace rcache {

// The arguments of a RasterIO read.
struct RasterRequest {
  Range columns;
  Range rows;
  void* data = nullptr;
  int width = 0;  // of the buffer
  int height = 0;
  GDALDataType type = GDT_Unknown;
  GSpacing pixel_space = 0;
  GSpacing line_space = 0;
  GSpacing band_space = 0;
  const GDALRasterIOExtraArg* extra = nullptr;  // may be none

  bool same_size() const { return width == columns.count && height == rows.count; }
  bool shrinks() const { return width < columns.count || height < rows.count; }
  bool fractional() const;
  bool has_a_plain_buffer(std::int64_t band_count) const;
  // One pixel of the buffer for each of the window, so that no resampling method matters.
  bool plain() const { return same_size() && !fractional(); }
  bool nearest() const { return extra == nullptr || extra->eResampleAlg == GRIORA_NearestNeighbour; }
};

// The rows and columns that GDAL's nearest-neighbour resampling takes for a request.
class NearestPicks {
 public:
  NearestPicks(const RasterRequest& request, int raster_width, int raster_height);

  AxisSelection rows() const { return selection(rows_); }
  AxisSelection columns() const { return selection(columns_); }
  // GDAL steps along a row by adding in one place and by multiplying in another. True if both give these columns.
  bool unambiguous() const { return unambiguous_; }
  // True if the picks are just the request's whole-pixel window.
  bool are_the_window() const { return are_the_window_; }

 private:
  static AxisSelection selection(const std::vector<std::int64_t>& picks);

  std::vector<std::int64_t> rows_;
  std::vector<std::int64_t> columns_;
  bool unambiguous_ = true;
  bool are_the_window_ = false;
};

}  // namespace rcache
