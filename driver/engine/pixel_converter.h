#pragma once

#include <gdal.h>

#include <cstdint>
#include <optional>

#include "kernels.h"
#include "rcache/selection.h"

namespace rcache {

// Turns kept values into what a handle shows, in the buffer's type.
class PixelConverter final : public ElementConverter {
 public:
  // GDAL converts a few values otherwise in a packed run than singly: a Float32 NaN becomes an Int16 of -32768 or of 0.
  // So it matters in which runs the source driver would have converted.
  enum class Runs : std::uint8_t {
    kAsTheyCome,
    kSingly,
    kUnknown,  // convert() throws UseSourceDriver if it meets such a value
  };

  PixelConverter(const std::optional<NodataRule>& rule, GDALDataType from, GDALDataType to, Runs runs);

  bool changes_nothing() const { return !rule_ && from_ == to_; }
  void convert(const std::byte* from, std::byte* to, std::int64_t to_stride, std::int64_t count) const override;

 private:
  void convert_batch(const std::byte* from, std::byte* to, int to_stride, std::int64_t count) const;

  const std::optional<NodataRule>& rule_;
  GDALDataType from_;
  GDALDataType to_;
  int from_size_;
  Runs runs_;
};

}  // namespace rcache
