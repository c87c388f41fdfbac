#include "pixel_converter.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <limits>

#include "use_source_driver.h"

namespace rcache {
namespace {

// A multiple of any run that GDAL converts in, so that batches end where its runs do.
constexpr std::int64_t kBatch = 256;
constexpr std::int64_t kLongestRun = 32;
constexpr std::int64_t kShorterThanAnyRun = 3;
constexpr std::size_t kLargestElement = 16;
using Batch = std::array<std::byte, kBatch * kLargestElement>;

void convert_singly(const std::byte* from, GDALDataType from_type, std::byte* to, GDALDataType to_type, int to_stride,
                    std::int64_t count) {
  const int size = GDALGetDataTypeSizeBytes(from_type);
  for (std::int64_t done = 0; done < count; done += kShorterThanAnyRun) {
    GDALCopyWords64(from + done * size, from_type, size, to + done * to_stride, to_type, to_stride,
                    std::min(kShorterThanAnyRun, count - done));
  }
}

bool converts_alike(const std::byte* from, GDALDataType from_type, GDALDataType to_type, std::int64_t count) {
  const int from_size = GDALGetDataTypeSizeBytes(from_type);
  const int to_size = GDALGetDataTypeSizeBytes(to_type);
  const std::int64_t padded = divide_up(count, kLongestRun) * kLongestRun;
  alignas(kLargestElement) Batch values;
  alignas(kLargestElement) Batch in_runs;
  alignas(kLargestElement) Batch singly;
  std::fill(std::copy_n(from, count * from_size, values.begin()), values.begin() + padded * from_size, std::byte{});
  GDALCopyWords64(values.data(), from_type, from_size, in_runs.data(), to_type, to_size, padded);
  convert_singly(from, from_type, singly.data(), to_type, to_size, count);
  return std::equal(singly.begin(), singly.begin() + count * to_size, in_runs.begin());
}

// Asks this GDAL, once for each pair of types, with the values on which vector and plain code tend to differ.
bool depends_on_runs(GDALDataType from, GDALDataType to) {
  if (from == to || GDALDataTypeIsFloating(from) == 0) return false;
  enum class Known : std::uint8_t { kNotYet, kNo, kYes };
  static std::array<std::array<std::atomic<Known>, GDT_TypeCount>, GDT_TypeCount> pairs;
  std::atomic<Known>& known = pairs.at(from).at(to);
  if (known == Known::kNotYet) {
    constexpr std::array kValues = {std::numeric_limits<double>::quiet_NaN(),
                                    HUGE_VAL,
                                    0x1.fffffep-2,
                                    0x1.fffffffffffffp-2,
                                    0.5,
                                    2.5,
                                    65519.0,
                                    0x1p31,
                                    0x1p32,
                                    0x1p63,
                                    0x1.fffffe8p127,
                                    1e39,
                                    1e-40};
    alignas(kLargestElement) Batch values;
    const int size = GDALGetDataTypeSizeBytes(from);
    values.fill(std::byte{0xff});  // the last one stays a NaN with every bit set
    std::int64_t count = 0;
    for (const double magnitude : kValues) {
      for (const double value : {magnitude, -magnitude})
        GDALCopyWords64(&value, GDT_Float64, 0, values.data() + size * count++, from, 0, 1);
    }
    known = converts_alike(values.data(), from, to, count + 1) ? Known::kNo : Known::kYes;
  }
  return known == Known::kYes;
}

}  // namespace

PixelConverter::PixelConverter(const std::optional<NodataRule>& rule, GDALDataType from, GDALDataType to, Runs runs)
    : rule_(rule),
      from_(from),
      to_(to),
      from_size_(GDALGetDataTypeSizeBytes(from)),
      runs_(runs != Runs::kAsTheyCome && depends_on_runs(from, to) ? runs : Runs::kAsTheyCome) {}

void PixelConverter::convert(const std::byte* from, std::byte* to, std::int64_t to_stride, std::int64_t count) const {
  if (rule_ && from_ == to_ && (to_stride == from_size_ || count == 1))
    return apply_nodata_rule(*rule_, from, count, to);
  if (!rule_ && runs_ == Runs::kAsTheyCome)
    return GDALCopyWords64(from, from_, from_size_, to, to_, static_cast<int>(to_stride), count);
  for (std::int64_t done = 0; done < count; done += kBatch) {
    convert_batch(from + done * from_size_, to + done * to_stride, static_cast<int>(to_stride),
                  std::min(kBatch, count - done));
  }
}

void PixelConverter::convert_batch(const std::byte* from, std::byte* to, int to_stride, std::int64_t count) const {
  alignas(kLargestElement) Batch shown;
  if (rule_) {
    apply_nodata_rule(*rule_, from, count, shown.data());
    from = shown.data();
  }
  if (runs_ == Runs::kSingly) return convert_singly(from, from_, to, to_, to_stride, count);
  if (runs_ == Runs::kUnknown && !converts_alike(from, from_, to_, count)) {
    throw UseSourceDriver("GDAL converts one of its values in two ways");
  }
  GDALCopyWords64(from, from_, from_size_, to, to_, to_stride, count);
}

}  // namespace rcache
