#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "rcache/buffer.h"
#include "rcache/chunk_grid.h"
#include "use_source_driver.h"

namespace rcache {

// An obstacle to decoding a variable with these.
constexpr const char* kOtherType = "the driver converts its data type";

enum class Codec : std::uint8_t { kDeflate, kZstd, kShuffle, kFletcher32, kGzip, kBlosc, kLz4, kCrc32c };

const char* name_of(Codec codec);
// Blosc and LZ4 are decoded by GDAL's copies, if it was built with them. To be asked first, on a program's thread.
bool can_decode(Codec codec);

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

  // Undoes `codecs`, which are in the order of writing. Throws DamagedChunk. If `place` is given, and the last step is
  // to decompress the elements as they are wanted, they go there and there is nothing to take.
  DecodedChunk(Buffer stored, std::vector<Codec> codecs, const Elements& elements, std::span<std::byte> place = {});

  bool is_in_place() const { return in_place_; }

  // In the machine's byte order.
  void take(std::int64_t first, std::int64_t count, std::byte* to) const;

 private:
  bool swaps() const;
  void decompress(Codec codec, std::int64_t expected, std::span<std::byte> place);
  void unshuffle_all();
  void verify_checksum(Codec codec);

  Buffer bytes_;
  std::int64_t size_;
  Elements elements_;
  bool shuffled_ = false;
  bool in_place_ = false;
};

// How the chunks of a grid are stored in HDF5 and Zarr: each at its full size, even at an edge.
struct ChunkCoding {
  std::vector<Codec> codecs;  // in the order of writing
  bool big_endian = false;

  // Fills `target` with a part of the chunk. Throws DamagedChunk.
  void decode(Buffer stored, const ChunkGrid& grid, const ChunkRegion& chunk, const Box& part,
              std::span<std::byte> target) const;
  // Memory that this needs besides the target.
  static std::int64_t working_bytes(const VariableDescriptor& variable);
  bool operator==(const ChunkCoding&) const = default;
};

}  // namespace rcache
