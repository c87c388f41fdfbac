#include "kernels.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <type_traits>
#include <utility>

#include "rcache/kernel.h"

namespace rcache {
namespace {

template <typename T>
T load(const std::byte* from, std::int64_t index) {
  T value;
  std::memcpy(&value, from + index * std::int64_t{sizeof(T)}, sizeof(T));
  return value;
}

template <typename T>
void store(std::byte* to, std::int64_t index, T value) {
  std::memcpy(to + index * std::int64_t{sizeof(T)}, &value, sizeof(T));
}

// Calls `kernel` with an unsigned integer of that size.
template <typename Kernel>
void with_word(std::int64_t size, const Kernel& kernel) {
  if (size == 1) return kernel(std::uint8_t{});
  if (size == 2) return kernel(std::uint16_t{});
  if (size == 4) return kernel(std::uint32_t{});
  kernel(std::uint64_t{});
}

template <std::int64_t kSize>
void join_planes(const std::byte* __restrict plane, std::int64_t stride, std::int64_t count, std::byte* __restrict to) {
  for (std::int64_t i = 0; i < count; ++i) {
    for (std::int64_t byte = 0; byte < kSize; ++byte) to[i * kSize + byte] = plane[byte * stride + i];
  }
}

// `Step` is a constant for the common numbers of samples, which lets the compiler use shuffles.
template <typename T, typename Step>
void gather(const std::byte* __restrict from, Step step, std::int64_t count, std::byte* __restrict to) {
  for (std::int64_t i = 0; i < count; ++i) store(to, i, load<T>(from, i * step));
}

template <typename T>
void replace_invalid(const NodataRule rule, const std::byte* __restrict from, std::int64_t count,
                     std::byte* __restrict to) {
  const auto nodata = static_cast<T>(rule.nodata);
  if (!rule.has_range) {
    for (std::int64_t i = 0; i < count; ++i) {
      const T value = load<T>(from, i);
      store(to, i, std::isnan(value) ? nodata : value);
    }
    return;
  }
  const auto lowest = static_cast<T>(rule.lowest);
  const auto highest = static_cast<T>(rule.highest);
  for (std::int64_t i = 0; i < count; ++i) {
    const T value = load<T>(from, i);
    bool invalid = value < lowest || value > highest;
    if constexpr (std::is_floating_point_v<T>) {
      // GDAL takes a value this close for nodata already, and leaves it.
      invalid = (invalid && !(std::abs(static_cast<double>(value) - rule.nodata) < 1e-13)) || std::isnan(value);
    }
    store(to, i, invalid ? nodata : value);
  }
}

}  // namespace

RCACHE_KERNEL void unshuffle(const std::byte* first_plane, std::int64_t plane_stride, std::int64_t size,
                             std::int64_t count, std::byte* to) {
  with_word(size, [=](auto word) { join_planes<sizeof word>(first_plane, plane_stride, count, to); });
}

RCACHE_KERNEL void copy_swapped(const std::byte* __restrict from, std::int64_t size, std::int64_t count,
                                std::byte* __restrict to) {
  with_word(size, [=](auto word) {
    constexpr std::int64_t kSize = sizeof word;
    for (std::int64_t i = 0; i < count; ++i) {
      for (std::int64_t byte = 0; byte < kSize; ++byte) to[i * kSize + byte] = from[i * kSize + kSize - 1 - byte];
    }
  });
}

RCACHE_KERNEL void copy_strided(const std::byte* from, std::int64_t step, std::int64_t size, std::int64_t count,
                                std::byte* to) {
  if (step == 1) {
    std::memcpy(to, from, static_cast<std::size_t>(size * count));
  } else if (size == 16) {
    gather<std::array<std::byte, 16>>(from, step, count, to);
  } else {
    with_word(size, [=]<typename T>(T /*word*/) {
      if (step == 0) return gather<T>(from, std::integral_constant<std::int64_t, 0>(), count, to);
      if (step == 2) return gather<T>(from, std::integral_constant<std::int64_t, 2>(), count, to);
      if (step == 3) return gather<T>(from, std::integral_constant<std::int64_t, 3>(), count, to);
      if (step == 4) return gather<T>(from, std::integral_constant<std::int64_t, 4>(), count, to);
      gather<T>(from, step, count, to);
    });
  }
}

void sum_strided(const std::byte* from, std::int64_t step, std::int64_t size, std::int64_t skip, std::int64_t count,
                 std::byte* to) {
  with_word(size, [=]<typename T>(T sum) {
    for (std::int64_t i = 0; i < skip; ++i) sum += load<T>(from, i * step);
#pragma GCC unroll 8
    for (std::int64_t i = 0; i < count; ++i) store(to, i, sum += load<T>(from, (skip + i) * step));
  });
}

// The row's bytes are differences, and lie in planes with the most significant first.
void undo_float_predictor(std::byte* row, std::int64_t samples, std::int64_t size, std::int64_t count, std::byte* to) {
  for (std::int64_t sample = 0; sample < samples; ++sample) {
    std::uint8_t sum = 0;
    for (std::int64_t i = sample; i < count * size; i += samples) store(row, i, sum += load<std::uint8_t>(row, i));
  }
  const bool swap = std::endian::native == std::endian::little;
  unshuffle(row + (swap ? (size - 1) * count : 0), swap ? -count : count, size, count, to);
}

RCACHE_KERNEL void apply_nodata_rule(const NodataRule& rule, const std::byte* from, std::int64_t count, std::byte* to) {
  with_type(rule.type, [&]<typename T>(T /*zero*/) { replace_invalid<T>(rule, from, count, to); });
}

RCACHE_KERNEL std::uint32_t fletcher32(std::span<const std::byte> bytes) {
  // Sums are taken modulo 65535, except that only nothing at all gives 0.
  const auto reduce = [](std::uint64_t sum) { return sum == 0 ? 0 : (sum - 1) % 65535 + 1; };
  constexpr std::size_t kWordsPerBlock = 256;  // so that a weighted sum fits 32 bits
  std::uint64_t sum = 0;
  std::uint64_t sum_of_sums = 0;
  for (; bytes.size() >= 2; bytes = bytes.subspan(2 * std::min(bytes.size() / 2, kWordsPerBlock))) {
    const auto words = static_cast<std::uint32_t>(std::min(bytes.size() / 2, kWordsPerBlock));
    std::uint32_t plain = 0;
    std::uint32_t weighted = 0;
    for (std::size_t i = 0; i < words; ++i) {
      const auto word =
          std::to_integer<std::uint32_t>(bytes[2 * i]) << 8 | std::to_integer<std::uint32_t>(bytes[2 * i + 1]);
      plain += word;
      weighted += word * (words - static_cast<std::uint32_t>(i));
    }
    sum_of_sums = reduce(sum_of_sums + sum * words + weighted);
    sum = reduce(sum + plain);
  }
  if (!bytes.empty()) {
    sum = reduce(sum + (std::to_integer<std::uint64_t>(bytes.front()) << 8));
    sum_of_sums = reduce(sum_of_sums + sum);
  }
  return static_cast<std::uint32_t>(sum_of_sums << 16 | sum);
}

// Eight bytes at a time: table n has the effect of a byte that n zeros follow.
std::uint32_t crc32c(std::span<const std::byte> bytes) {
  static constexpr auto kTables = [] {
    std::array<std::array<std::uint32_t, 256>, 8> tables{};
    for (std::uint32_t byte = 0; byte < 256; ++byte) {
      std::uint32_t sum = byte;
      for (auto& table : tables) {
        for (int bit = 0; bit < 8; ++bit) sum = sum >> 1 ^ (sum & 1U) * 0x82f63b78U;
        table[byte] = sum;
      }
    }
    return tables;
  }();
  std::uint64_t sum = 0xffffffffU;
  for (; bytes.size() >= 8; bytes = bytes.subspan(8)) {
    const std::uint64_t before = std::exchange(sum, 0);
    for (std::size_t i = 0; i < 8; ++i)
      sum ^= kTables[7 - i][(before >> 8 * i & 0xff) ^ std::to_integer<unsigned>(bytes[i])];
  }
  for (const std::byte byte : bytes) sum = sum >> 8 ^ kTables[0][(sum & 0xff) ^ std::to_integer<unsigned>(byte)];
  return ~static_cast<std::uint32_t>(sum);
}

}  // namespace rcache
