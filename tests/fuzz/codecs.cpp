#include <libdeflate.h>
#include <zstd.h>

#include <vector>

#include "codec_pipeline.h"
#include "fuzzer.h"

// The bytes are either the stored chunk, or what its outermost compressor was given.
void rcache::fuzz(FuzzInput input) {
  std::vector<Codec> codecs(static_cast<std::size_t>(input.below(5)));
  for (Codec& codec : codecs) codec = static_cast<Codec>(input.below(static_cast<int>(Codec::kCrc32c) + 1));
  if (!std::ranges::all_of(codecs, can_decode)) return;
  DecodedChunk::Elements elements{1 + input.below(300), std::int64_t{1} << input.below(4), input.below(2) == 0};
  const bool compress = input.below(2) == 0 && !codecs.empty();
  const std::int64_t first = input.below(elements.count);
  std::string stored(input.rest);
  if (compress && (codecs.back() == Codec::kDeflate || codecs.back() == Codec::kZstd)) {
    static libdeflate_compressor* const deflater = libdeflate_alloc_compressor(1);
    const std::string_view plain = input.rest;
    stored.resize(2 * plain.size() + 1000);
    stored.resize(codecs.back() == Codec::kZstd
                      ? ZSTD_compress(stored.data(), stored.size(), plain.data(), plain.size(), 1)
                      : libdeflate_zlib_compress(deflater, plain.data(), plain.size(), stored.data(), stored.size()));
  }
  Buffer bytes(std::ssize(stored));
  std::ranges::copy(std::as_bytes(std::span(stored)), bytes.data());
  try {
    const DecodedChunk chunk(std::move(bytes), codecs, elements);
    std::vector<std::byte> all(static_cast<std::size_t>(elements.count * elements.size));
    std::vector<std::byte> tail(static_cast<std::size_t>((elements.count - first) * elements.size));
    chunk.take(0, elements.count, all.data());
    chunk.take(first, elements.count - first, tail.data());
    check(std::equal(tail.rbegin(), tail.rend(), all.rbegin()));
  } catch (const DamagedChunk& damage) {
    check(*damage.what() != '\0');
  }
}
