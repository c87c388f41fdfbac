#pragma once

#include <tiffio.h>

#include <cstdint>
#include <memory>
#include <span>

#include "raw_file.h"

namespace rcache {

// One image of a TIFF file, open in libtiff, for one thread at a time. It reads from whichever file it is lent.
class TiffDirectory : Pinned {
 public:
  // Throws UseSourceDriver if libtiff cannot read the directory at this offset. 0 stands for the first.
  TiffDirectory(RawFile& file, std::uint64_t offset);
  ~TiffDirectory() = default;

  // A tag's value, or its default. `T` must be the type that libtiff has for it.
  template <typename T>
  T tag(std::uint32_t number) const {
    T value = 0;
    TIFFGetFieldDefaulted(tiff_.get(), number, &value);
    return value;
  }
  bool tiled() const { return TIFFIsTiled(tiff_.get()) != 0; }

  bool is_complex() const {
    const auto format = tag<std::uint16_t>(TIFFTAG_SAMPLEFORMAT);
    return format == SAMPLEFORMAT_COMPLEXINT || format == SAMPLEFORMAT_COMPLEXIEEEFP;
  }
  std::uint16_t predictor() const { return predictor_; }

  // Whether the file says that it leaves this strip or tile out.
  bool lacks(RawFile& file, std::uint32_t block);
  // Where a strip or tile lies in the file. Empty if it is absent, or does not fit.
  Range extent_of(RawFile& file, std::uint32_t block);

  // Whether decode() leaves each sample as its difference to the one on its left.
  bool leaves_differences() const { return predictor_ == PREDICTOR_HORIZONTAL; }
  // Decompresses a strip or tile into the machine's byte order. False if it is absent, or anything is odd about it.
  bool decode(RawFile& file, std::uint32_t block, std::span<std::byte> target, std::int64_t row_bytes);

 private:
  static TiffDirectory& from(thandle_t handle) { return *static_cast<TiffDirectory*>(handle); }

  bool inflate(std::span<const std::byte> stored, std::span<std::byte> target, std::int64_t row_bytes) const;

  RawFile* file_;
  std::uint64_t position_ = 0;
  bool complained_ = false;
  std::uint16_t predictor_ = PREDICTOR_NONE;
  std::unique_ptr<TIFF, decltype(&TIFFClose)> tiff_{nullptr, TIFFClose};
};

}  // namespace rcache
