#include "codec_pipeline.h"

#include <libdeflate.h>
#include <zstd.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <memory>

#include "kernels.h"

namespace rcache {
namespace {

constexpr std::int64_t kChecksumBytes = 4;
// No stream of either codec expands more than this, so a larger claim is refused before memory is set aside.
constexpr std::int64_t kLargestDeflateRatio = 1100;
constexpr std::int64_t kLargestZstdRatio = 50000;

}  // namespace

bool inflate_exactly(std::span<const std::byte> from, std::span<std::byte> to) {
  const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> inflater(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!inflater) throw std::bad_alloc();
  return libdeflate_zlib_decompress(inflater.get(), from.data(), from.size(), to.data(), to.size(), nullptr) ==
         LIBDEFLATE_SUCCESS;
}

const char* name_of(Codec codec) {
  switch (codec) {
    case Codec::kDeflate:
      return "deflate";
    case Codec::kZstd:
      return "zstd";
    case Codec::kShuffle:
      return "shuffle";
    default:
      return "fletcher32";
  }
}

DecodedChunk::DecodedChunk(Buffer stored, std::vector<Codec> codecs, const Elements& elements)
    : bytes_(std::move(stored)), size_(bytes_.size()), elements_(elements) {
  const std::int64_t plain_size = elements.count * elements.size;
  while (!codecs.empty()) {
    const Codec codec = codecs.back();
    codecs.pop_back();
    if (codec == Codec::kFletcher32) {
      verify_checksum();
    } else if (codec != Codec::kShuffle) {
      decompress(codec, plain_size + kChecksumBytes * std::ranges::count(codecs, Codec::kFletcher32));
    } else if (codecs.empty()) {
      shuffled_ = true;
    } else {
      unshuffle_all();
    }
  }
  if (size_ != plain_size) throw DamagedChunk("it has the wrong size");
}

void DecodedChunk::decompress(Codec codec, std::int64_t expected) {
  const bool deflated = codec == Codec::kDeflate;
  if (expected / (deflated ? kLargestDeflateRatio : kLargestZstdRatio) > size_) throw DamagedChunk("it is too short");
  Buffer plain = Buffer::scratch(expected);
  const auto from = bytes_.span().first(static_cast<std::size_t>(size_));
  const auto to = plain.span();
  if (deflated ? !inflate_exactly(from, to)
               : ZSTD_decompress(to.data(), to.size(), from.data(), from.size()) != to.size()) {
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

void DecodedChunk::verify_checksum() {
  if (size_ < kChecksumBytes) throw DamagedChunk("it is too short");
  size_ -= kChecksumBytes;
  std::uint32_t stored = 0;
  for (std::int64_t byte = kChecksumBytes; byte-- > 0;) {
    stored = stored << 8 | std::to_integer<std::uint32_t>(bytes_.data()[size_ + byte]);
  }
  const std::uint32_t sum = fletcher32(bytes_.span().first(static_cast<std::size_t>(size_)));
  // HDF5 before 1.6.3 swapped the bytes of each half, and the library still accepts that.
  const std::uint32_t swapped = (sum & 0x00ff00ffU) << 8 | (sum >> 8 & 0x00ff00ffU);
  if (stored != sum && stored != swapped) throw DamagedChunk("its fletcher32 checksum does not match");
}

void DecodedChunk::take(std::int64_t first, std::int64_t count, std::byte* to) const {
  const std::int64_t size = elements_.size;
  const bool swap = elements_.big_endian != (std::endian::native == std::endian::big);
  if (shuffled_) {
    const std::int64_t stride = elements_.count;
    unshuffle(bytes_.data() + first + (swap ? (size - 1) * stride : 0), swap ? -stride : stride, size, count, to);
  } else if (swap) {
    copy_swapped(bytes_.data() + first * size, size, count, to);
  } else {
    std::memcpy(to, bytes_.data() + first * size, static_cast<std::size_t>(count * size));
  }
}

}  // namespace rcache
