#pragma once

#include <limits>
#include <memory>

#include "gaps.h"
#include "rcache/cache_data_provider.h"
#include "tiff_directory.h"

namespace rcache {

// Decompresses the strips or tiles of a TIFF image itself. Their samples go straight into the chunk's layers.
class TiffProvider final : public PartProvider {
 public:
  struct Image {
    FileVersion file;
    std::uint64_t directory = 0;
    VariableDescriptor blocks;
    VariableDescriptor chunks;  // one or more blocks each
    std::shared_ptr<Gaps> gaps;
  };

  // `opened` may be none.
  TiffProvider(CacheManager& cache, Image image, std::unique_ptr<TiffDirectory> opened, int threads);

  VariableDescriptor describe(const std::string& /*variable*/) override { return image_.chunks; }
  void read_part(const ChunkGrid& grid, const ChunkRegion& chunk, const Box& part,
                 std::span<std::byte> target) override;
  std::uint64_t chunk_version(const ChunkGrid& /*grid*/, std::int64_t index) override {
    return image_.gaps->version_of(index);
  }
  std::uint64_t confirm(const ChunkGrid& grid, std::int64_t index, std::uint64_t /*version*/) override {
    return chunk_version(grid, index);
  }
  int concurrency() const override { return remote_ && !remote_->has_helpers() ? 1 : std::numeric_limits<int>::max(); }
  std::int64_t working_bytes(const ChunkGrid& /*grid*/) const override { return 2 * blocks_.chunk_bytes(); }
  bool remote() const override { return remote_ != nullptr; }
  void expect(const ChunkGrid& grid, std::span<const std::int64_t> chunks, std::size_t needed) override;

 private:
  std::unique_ptr<TiffDirectory> open_decoder();
  std::uint32_t block_number(const ChunkRegion& chunk, std::int64_t row, std::int64_t column) const;
  bool decode(TiffDirectory& decoder, RawFile& file, const ChunkRegion& chunk, const Box& part,
              std::byte* target) const;

  const Image image_;
  const ChunkGrid blocks_;
  const std::unique_ptr<RemoteRanges> remote_;
  KeptDescriptor descriptor_;
  HandlePool<std::unique_ptr<TiffDirectory>> decoders_;
};

}  // namespace rcache
