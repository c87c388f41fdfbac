#include "tiff_directory.h"

#include <gdal.h>

#include <algorithm>
#include <cstdio>

#include "codec_pipeline.h"
#include "kernels.h"
#include "rcache/buffer.h"

namespace rcache {
namespace {

bool is_deflate(std::uint16_t codec) { return codec == COMPRESSION_ADOBE_DEFLATE || codec == COMPRESSION_DEFLATE; }

}  // namespace

TiffDirectory::TiffDirectory(RawFile& file, std::uint64_t offset) : file_(&file) {
  const auto complain = [](TIFF*, void* self, const char*, const char*, va_list) {
    from(self).complained_ = true;
    return 1;
  };
  const auto read = [](thandle_t self, void* data, tmsize_t size) {
    const std::size_t count =
        from(self).file_->read(from(self).position_, {static_cast<std::byte*>(data), static_cast<std::size_t>(size)});
    from(self).position_ += count;
    return static_cast<tmsize_t>(count);
  };
  const auto size = [](thandle_t self) { return static_cast<toff_t>(from(self).file_->size()); };
  const auto seek = [](thandle_t self, toff_t distance, int origin) {
    TiffDirectory& directory = from(self);
    if (origin == SEEK_END) distance += static_cast<toff_t>(directory.file_->size());
    return directory.position_ = distance + (origin == SEEK_CUR ? directory.position_ : 0);
  };
  const std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)> options(TIFFOpenOptionsAlloc(),
                                                                                 TIFFOpenOptionsFree);
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), complain, this);
  TIFFOpenOptionsSetWarningHandlerExtR(options.get(), complain, this);
  // As GDAL opens it: no mapping, block offsets on demand, and one large uncompressed strip chopped up.
  tiff_.reset(TIFFClientOpenExt(
      "", "rmOC", this, read, [](thandle_t, void*, tmsize_t) { return tmsize_t{0}; }, seek, [](thandle_t) { return 0; },
      size, nullptr, nullptr, options.get()));
  if (!tiff_ ||
      (offset != 0 && TIFFCurrentDirOffset(tiff_.get()) != offset && TIFFSetSubDirectory(tiff_.get(), offset) == 0)) {
    throw UseSourceDriver("libtiff cannot read the directory");
  }
  const auto codec = tag<std::uint16_t>(TIFFTAG_COMPRESSION);
  if (is_deflate(codec) || codec == COMPRESSION_LZW || codec == COMPRESSION_ZSTD || codec == COMPRESSION_LZMA) {
    predictor_ = tag<std::uint16_t>(TIFFTAG_PREDICTOR);
  }
  // Summing while the samples are copied out saves a pass over them.
  if (leaves_differences()) TIFFSetField(tiff_.get(), TIFFTAG_PREDICTOR, PREDICTOR_NONE);
  // It does not know GeoTIFF's tags, and the driver has said the rest at its own open.
  complained_ = false;
}

bool TiffDirectory::lacks(RawFile& file, std::uint32_t block) {
  file_ = &file;
  int failed = 0;
  return TIFFGetStrileByteCountWithErr(tiff_.get(), block, &failed) == 0 && failed == 0 &&
         TIFFGetStrileOffsetWithErr(tiff_.get(), block, &failed) == 0 && failed == 0 && !complained_;
}

Range TiffDirectory::extent_of(RawFile& file, std::uint32_t block) {
  file_ = &file;
  const std::uint64_t offset = TIFFGetStrileOffset(tiff_.get(), block);
  const std::uint64_t size = TIFFGetStrileByteCount(tiff_.get(), block);
  const auto end = static_cast<std::uint64_t>(file.size());
  if (offset == 0 || offset > end || size > end - offset) return {};
  return {static_cast<std::int64_t>(offset), static_cast<std::int64_t>(size)};
}

bool TiffDirectory::decode(RawFile& file, std::uint32_t block, std::span<std::byte> target, std::int64_t row_bytes) {
  const auto size = static_cast<tmsize_t>(target.size());
  const Range stored = extent_of(file, block);
  if (stored.count == 0 || complained_) return false;
  if (tag<std::uint16_t>(TIFFTAG_COMPRESSION) == COMPRESSION_NONE) {
    const auto read = tiled() ? TIFFReadEncodedTile : TIFFReadEncodedStrip;
    return stored.count >= size && read(tiff_.get(), block, target.data(), size) == size && !complained_;
  }
  // libtiff would keep a buffer of its own for as long as the directory is open.
  const Buffer bytes = Buffer::scratch(stored.count);
  if (file.read(static_cast<std::uint64_t>(stored.start), bytes.span()) != bytes.span().size()) return false;
  if (is_deflate(tag<std::uint16_t>(TIFFTAG_COMPRESSION))) return inflate(bytes.span(), target, row_bytes);
  return TIFFReadFromUserBuffer(tiff_.get(), block, bytes.data(), bytes.size(), target.data(), size) != 0 &&
         !complained_;
}

// libtiff takes a stream that is too long for a success, although it leaves the end of the target unwritten.
bool TiffDirectory::inflate(std::span<const std::byte> stored, std::span<std::byte> target,
                            std::int64_t row_bytes) const {
  if (!inflate_exactly(stored, target)) return false;
  const int size = tag<std::uint16_t>(TIFFTAG_BITSPERSAMPLE) / (is_complex() ? 16 : 8);
  if (predictor_ == PREDICTOR_FLOATINGPOINT) {
    const bool interleaved = tag<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_CONTIG;
    const std::int64_t samples = interleaved ? tag<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL) : 1;
    const Buffer planes = Buffer::scratch(row_bytes);
    for (std::byte* row = target.data(); row < target.data() + target.size(); row += row_bytes) {
      std::copy_n(row, row_bytes, planes.data());
      undo_float_predictor(planes.data(), samples, size, row_bytes / size, row);
    }
  } else if (TIFFIsByteSwapped(tiff_.get()) != 0) {
    GDALSwapWordsEx(target.data(), size, target.size() / static_cast<std::size_t>(size), size);
  }
  return true;
}

}  // namespace rcache
