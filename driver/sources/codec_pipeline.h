#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <vector>

#include "rcache/buffer.h"

namespace rcache {

enum class Codec : std::uint8_t { kDeflate, kZstd, kShuffle, kFletcher32 };

const char* name_of(Codec codec);

class DamagedChunk : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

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
