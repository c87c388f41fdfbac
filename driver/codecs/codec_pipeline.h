#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "rcache/buffer.h"
#include "use_source_driver.h"

namespace rcache {

enum class Codec : std::uint8_t { kDeflate, kZstd, kShuffle, kFletcher32 };

const char* name_of(Codec codec);

// Libraries forgive some such chunks, so only the source driver can tell what becomes of it.
class DamagedChunk : public UseSourceDriver {
 public:
  explicit DamagedChunk(const std::string& flaw) : UseSourceDriver("a chunk is odd: " + flaw, Then::kStayThere) {}
};

// False unless the zlib stream is sound, and fills `to` exactly.
bool inflate_exactly(std::span<const std::byte> from, std::span<std::byte> to);

// A chunk's bytes on their way from the file to elements. A final unshuffle or byte swap is left until elements are
// taken, so that it costs no pass over memory of its own, and nothing for the elements that are left out.
class DecodedChunk {
 public:
  struct Elements {
    std::int64_t count = 0;
    std::int64_t size = 0;
    bool big_endian = false;
  };

  // Undoes `codecs`, which are in the order of writing. Throws DamagedChunk.
  DecodedChunk(Buffer stored, std::vector<Codec> codecs, const Elements& elements);

  // In the machine's byte order.
  void take(std::int64_t first, std::int64_t count, std::byte* to) const;

 private:
  void decompress(Codec codec, std::int64_t expected);
  void unshuffle_all();
  void verify_checksum();

  Buffer bytes_;
  std::int64_t size_;
  Elements elements_;
  bool shuffled_ = false;
};

}  // namespace rcache
