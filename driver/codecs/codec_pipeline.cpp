#include "codec_pipeline.h"

#include <cpl_compressor.h>
#include <libdeflate.h>
#include <zstd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <memory>
#include <numeric>

#include "kernels.h"
#include "quiet_errors.h"

namespace rcache {
namespace {

constexpr std::int64_t kChecksumBytes = 4;
// No stream of these codecs expands more than this, so a larger claim is refused before memory is set aside.
constexpr std::int64_t kLargestDeflateRatio = 1100;
constexpr std::int64_t kLargestZstdRatio = 50000;

bool is_checksum(Codec codec) { return codec == Codec::kFletcher32 || codec == Codec::kCrc32c; }

bool inflate_with(decltype(&libdeflate_zlib_decompress) inflate, std::span<const std::byte> from,
                  std::span<std::byte> to) {
  const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> inflater(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!inflater) throw std::bad_alloc();
  return inflate(inflater.get(), from.data(), from.size(), to.data(), to.size(), nullptr) == LIBDEFLATE_SUCCESS;
}

// A copy, since GDAL frees its own with the driver manager. It has no function if GDAL lacks the codec.
const CPLCompressor& decompressor_of_gdal(Codec codec) {
  const auto copy_of = [](const char* name) {
    const CPLCompressor* const found = CPLGetDecompressor(name);
    return found == nullptr ? CPLCompressor{} : *found;
  };
  static const CPLCompressor blosc = copy_of("blosc");
  static const CPLCompressor lz4 = copy_of("lz4");
  return codec == Codec::kBlosc ? blosc : lz4;
}

// False unless the stream is sound, and fills `to` exactly.
bool decompress_exactly(Codec codec, std::span<const std::byte> from, std::span<std::byte> to) {
  if (codec == Codec::kDeflate) return inflate_exactly(from, to);
  if (codec == Codec::kGzip) return inflate_with(libdeflate_gzip_decompress, from, to);
  if (codec == Codec::kZstd) return ZSTD_decompress(to.data(), to.size(), from.data(), from.size()) == to.size();
  const CPLCompressor& library = decompressor_of_gdal(codec);
  const QuietErrors quiet;
  void* place = to.data();
  std::size_t size = to.size();
  return library.pfnFunc(from.data(), from.size(), &place, &size, nullptr, library.user_data) && size == to.size();
}

std::int64_t elements_in(const Extents& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

// The position in a chunk of the full shape of a layer of the chunk as it is cut.
std::int64_t stored_layer(std::int64_t layer, const Extents& cut_shape, const Extents& full_shape) {
  std::int64_t position = 0;
  std::int64_t stride = 1;
  for (std::size_t axis = cut_shape.size() - 2; axis-- > 0;) {
    position += layer % cut_shape[axis] * stride;
    layer /= cut_shape[axis];
    stride *= full_shape[axis];
  }
  return position;
}

}  // namespace

bool inflate_exactly(std::span<const std::byte> from, std::span<std::byte> to) {
  return inflate_with(libdeflate_zlib_decompress, from, to);
}

const char* name_of(Codec codec) {
  constexpr std::array kNames = {"deflate", "zstd", "shuffle", "fletcher32", "gzip", "blosc", "lz4", "crc32c"};
  return kNames.at(static_cast<std::size_t>(codec));
}

bool can_decode(Codec codec) {
  return (codec != Codec::kBlosc && codec != Codec::kLz4) || decompressor_of_gdal(codec).pfnFunc != nullptr;
}

DecodedChunk::DecodedChunk(Buffer stored, std::vector<Codec> codecs, const Elements& elements,
                           std::span<std::byte> place)
    : bytes_(std::move(stored)), size_(bytes_.size()), elements_(elements) {
  const std::int64_t plain_size = elements.count * elements.size;
  while (!codecs.empty()) {
    const Codec codec = codecs.back();
    codecs.pop_back();
    if (is_checksum(codec)) {
      verify_checksum(codec);
    } else if (codec != Codec::kShuffle) {
      in_place_ = codecs.empty() && !swaps() && std::ssize(place) == plain_size;
      decompress(codec, plain_size + kChecksumBytes * std::ranges::count_if(codecs, is_checksum), place);
    } else if (codecs.empty()) {
      shuffled_ = true;
    } else {
      unshuffle_all();
    }
  }
  if (size_ != plain_size) throw DamagedChunk("it has the wrong size");
}

bool DecodedChunk::swaps() const {
  return elements_.size > 1 && elements_.big_endian != (std::endian::native == std::endian::big);
}

void DecodedChunk::decompress(Codec codec, std::int64_t expected, std::span<std::byte> place) {
  const bool deflated = codec == Codec::kDeflate || codec == Codec::kGzip;
  if (size_ == 0 || expected / (deflated ? kLargestDeflateRatio : kLargestZstdRatio) > size_)
    throw DamagedChunk("it is too short");
  Buffer plain = in_place_ ? Buffer() : Buffer::scratch(expected);
  if (!decompress_exactly(codec, bytes_.span().first(static_cast<std::size_t>(size_)),
                          in_place_ ? place : plain.span())) {
    throw DamagedChunk(std::string("its ") + name_of(codec) + " stream is corrupt");
  }
  bytes_ = std::move(plain);
  size_ = expected;
}

void DecodedChunk::unshuffle_all() {
  Buffer joined = Buffer::scratch(size_);
  const std::int64_t count = size_ / elements_.size;
  unshuffle(bytes_.data(), count, elements_.size, count, joined.data());
  std::copy(bytes_.data() + count * elements_.size, bytes_.data() + size_, joined.data() + count * elements_.size);
  bytes_ = std::move(joined);
}

void DecodedChunk::verify_checksum(Codec codec) {
  if (size_ < kChecksumBytes) throw DamagedChunk("it is too short");
  size_ -= kChecksumBytes;
  std::uint32_t stored = 0;
  for (std::int64_t byte = kChecksumBytes; byte-- > 0;) {
    stored = stored << 8 | std::to_integer<std::uint32_t>(bytes_.data()[size_ + byte]);
  }
  const std::span<const std::byte> covered = bytes_.span().first(static_cast<std::size_t>(size_));
  const std::uint32_t sum = codec == Codec::kCrc32c ? crc32c(covered) : fletcher32(covered);
  // HDF5 before 1.6.3 swapped the bytes of each half, and the library still accepts that.
  const std::uint32_t swapped = (sum & 0x00ff00ffU) << 8 | (sum >> 8 & 0x00ff00ffU);
  if (stored != sum && (stored != swapped || codec == Codec::kCrc32c))
    throw DamagedChunk(std::string("its ") + name_of(codec) + " checksum does not match");
}

void DecodedChunk::take(std::int64_t first, std::int64_t count, std::byte* to) const {
  const std::int64_t size = elements_.size;
  const bool swap = swaps();
  if (shuffled_) {
    const std::int64_t stride = elements_.count;
    unshuffle(bytes_.data() + first + (swap ? (size - 1) * stride : 0), swap ? -stride : stride, size, count, to);
  } else if (swap) {
    copy_swapped(bytes_.data() + first * size, size, count, to);
  } else {
    std::memcpy(to, bytes_.data() + first * size, static_cast<std::size_t>(count * size));
  }
}

void ChunkCoding::decode(Buffer stored, const ChunkGrid& grid, const ChunkRegion& chunk, const Box& part,
                         std::span<std::byte> target) const {
  const Extents& full_shape = grid.descriptor().chunk_shape;
  const std::int64_t size = grid.element_size();
  const DecodedChunk decoded(std::move(stored), codecs, {elements_in(full_shape), size, big_endian}, target);
  if (decoded.is_in_place()) return;
  const std::int64_t width = full_shape.back();
  // Whole rows follow on from each other.
  const std::int64_t rows_at_once = part.columns.count == width ? part.rows.count : 1;
  std::byte* to = target.data();
  for (std::int64_t layer = part.layers.start; layer < part.layers.end(); ++layer) {
    const std::int64_t top = stored_layer(layer, chunk.shape, full_shape) * full_shape.end()[-2];
    for (std::int64_t row = part.rows.start; row < part.rows.end(); row += rows_at_once) {
      decoded.take((top + row) * width + part.columns.start, rows_at_once * part.columns.count, to);
      to += rows_at_once * part.columns.count * size;
    }
  }
}

std::int64_t ChunkCoding::working_bytes(const VariableDescriptor& variable) {
  return elements_in(variable.chunk_shape) * size_of(variable.type) * 7 / 4;
}

}  // namespace rcache
