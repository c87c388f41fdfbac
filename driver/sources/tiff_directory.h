#pragma once

#include <tiffio.h>

#include <cstdint>
#include <memory>
#include <span>

#include "sources/raw_file.h"

namespace rcache {

// One image of a TIFF file, open in libtiff, for one thread at a time. It reads from whichever file it is lent.
class TiffDirectory {
 public:
  // Throws UseSourceDriver if libtiff cannot read the directory at this offset. 0 stands for the first.
  TiffDirectory(RawFile& file, std::uint64_t offset);
  TiffDirectory(const TiffDirectory&) = delete;
  TiffDirectory& operator=(const TiffDirectory&) = delete;
  ~TiffDirectory() = default;

  // A tag's value, or its default. `T` must be the type that libtiff has for it.
  template <typename T>
  T tag(std::uint32_t number) const {
    T value = 0;
    TIFFGetFieldDefaulted(tiff_.get(), number, &value);
    return value;
  }
  bool tiled() const { return TIFFIsTiled(tiff_.get()) != 0; }

  // Looks only if there are at most this many.
  bool may_lack_blocks(std::uint32_t most_blocks) const;
  // Where a strip or tile lies in the file. Empty if it is absent, or does not fit.
  Range extent_of(RawFile& file, std::uint32_t block);

  // Makes libtiff leave horizontal differences as they are, if the image has them, and tells whether it has.
  bool take_over_predictor();

  // Decompresses a strip or tile into the machine's byte order. False if it is absent, or anything is odd about it.
  bool decode(RawFile& file, std::uint32_t block, std::span<std::byte> target);

 private:
  static TiffDirectory& from(thandle_t handle) { return *static_cast<TiffDirectory*>(handle); }

  RawFile* file_;
  std::uint64_t position_ = 0;
  bool complained_ = false;
  bool differenced_ = false;
  std::unique_ptr<TIFF, decltype(&TIFFClose)> tiff_{nullptr, TIFFClose};
};

}  // namespace rcache
