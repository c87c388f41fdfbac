#include "raster_request.h"

#include <algorithm>
#include <array>

#include "buffer_layout.h"

namespace rcache {
namespace {

// GDAL adds this to each position, so that one on a pixel's edge falls into the next pixel.
constexpr double kNudge = 1e-10;

std::int64_t pixel_at(double position, int size) {
  return static_cast<std::int64_t>(std::min(std::max(0.0, position), static_cast<double>(size - 1)));
}

bool consecutive(const std::vector<std::int64_t>& picks) {
  return std::ranges::adjacent_find(picks, [](std::int64_t a, std::int64_t b) { return b != a + 1; }) == picks.end();
}

}  // namespace

bool RasterRequest::fractional() const {
  const auto differs = [](double exact, std::int64_t whole) { return exact != static_cast<double>(whole); };
  return extra != nullptr && extra->bFloatingPointWindowValidity != 0 &&
         (differs(extra->dfXOff, columns.start) || differs(extra->dfYOff, rows.start) ||
          differs(extra->dfXSize, columns.count) || differs(extra->dfYSize, rows.count));
}

bool RasterRequest::has_a_plain_buffer(std::int64_t band_count) const {
  struct Axis {
    std::int64_t count, stride;
  };
  const std::array<Axis, 3> axes = {{{band_count, band_space}, {height, line_space}, {width, pixel_space}}};
  return is_a_plain_buffer<Axis>(axes, GDALGetDataTypeSizeBytes(type));
}

NearestPicks::NearestPicks(const RasterRequest& request, int raster_width, int raster_height) {
  const bool fractional = request.fractional();
  const double left = fractional ? request.extra->dfXOff : static_cast<double>(request.columns.start);
  const double top = fractional ? request.extra->dfYOff : static_cast<double>(request.rows.start);
  const double x_step =
      (fractional ? request.extra->dfXSize : static_cast<double>(request.columns.count)) / request.width;
  const double y_step =
      (fractional ? request.extra->dfYSize : static_cast<double>(request.rows.count)) / request.height;

  rows_.reserve(static_cast<std::size_t>(request.height));
  for (int row = 0; row < request.height; ++row) {
    rows_.push_back(pixel_at((row + 0.5) * y_step + top + kNudge, raster_height));
  }
  columns_.reserve(static_cast<std::size_t>(request.width));
  double x = 0.5 * x_step + left + kNudge;
  for (int column = 0; column < request.width; ++column) {
    columns_.push_back(pixel_at(x, raster_width));
    unambiguous_ &= columns_.back() == pixel_at((column + 0.5) * x_step + left + kNudge, raster_width);
    x += x_step;
  }
  are_the_window_ = request.same_size() && rows_.front() == request.rows.start &&
                    columns_.front() == request.columns.start && consecutive(rows_) && consecutive(columns_);
}

AxisSelection NearestPicks::selection(const std::vector<std::int64_t>& picks) {
  return consecutive(picks) ? AxisSelection(picks.front(), std::ssize(picks)) : AxisSelection(picks);
}

}  // namespace rcache
