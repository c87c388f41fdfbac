#pragma once

#include <limits>

#include "raw_file.h"
#include "zarr_coding.h"
#include "zarr_driver_provider.h"

namespace rcache {

// What is found out about an array once, for all handles.
struct ZarrNotes final : ProductNotes {
  ZarrFacts facts;
  ZarrCoding coding;

  std::int64_t bytes() const override { return 512; }
};

// Decodes the chunks of a Zarr array on a disk itself.
class ZarrProvider final : public PartProvider {
 public:
  ZarrProvider(ZarrLayout layout, std::shared_ptr<const ZarrNotes> notes)
      : layout_(std::move(layout)), notes_(std::move(notes)) {}

  VariableDescriptor describe(const std::string& /*variable*/) override { return notes_->facts.stored; }
  void read_part(const ChunkGrid& grid, const ChunkRegion& chunk, const Box& part,
                 std::span<std::byte> target) override;
  std::uint64_t chunk_version(const ChunkGrid& grid, std::int64_t index) override {
    return versions_.to_ask_for(grid, index);
  }
  std::uint64_t confirm(const ChunkGrid& /*grid*/, std::int64_t /*index*/, std::uint64_t /*version*/) override {
    return ZarrVersions::last_loaded();
  }
  int concurrency() const override { return std::numeric_limits<int>::max(); }
  std::int64_t working_bytes(const ChunkGrid& grid) const override {
    return ChunkCoding::working_bytes(grid.descriptor());
  }

 private:
  // None for an absent chunk.
  std::optional<Buffer> stored_bytes(const FileVersion& version, const ChunkRegion& chunk) const;
  std::optional<Range> find_in_shard(RawFile& shard, const ZarrCoding::ShardIndex& index,
                                     const ChunkRegion& chunk) const;

  const ZarrLayout layout_;
  const std::shared_ptr<const ZarrNotes> notes_;
  ZarrVersions versions_{layout_};
};

}  // namespace rcache
