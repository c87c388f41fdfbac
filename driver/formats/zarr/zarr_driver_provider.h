#pragma once

#include <array>

#include "array_provider.h"
#include "zarr_chunk_check.h"
#include "zarr_versions.h"

namespace rcache {

// What GDAL's driver makes of an array's metadata.
struct ZarrFacts {
  VariableDescriptor stored;
  GDALDataType type = GDT_Unknown;
  std::array<std::byte, 16> fill_value{};
  bool bands_show_the_last_axes = true;

  // Of an array of numbers.
  static ZarrFacts of(const GDALMDArray& array, ElementType element, GDALDataType type);
};

GDALDatasetUniquePtr open_zarr_tree(const std::string& root, const SourceFile& file);

// Has chunks decoded in parallel by GDAL's own codecs, through its multidimensional API, which knows their depth.
class ZarrDriverProvider final : public DriverCaller {
 public:
  ZarrDriverProvider(const Route& route, const SourceVariable& source, ZarrLayout layout, std::string metadata_version);

  // Opens the array afresh. Throws UseSourceDriver if that shows another than the layout tells of.
  ZarrFacts facts();

  VariableDescriptor describe(const std::string& /*variable*/) override { return facts().stored; }
  void read_part(const ChunkGrid& grid, const ChunkRegion& chunk, const Box& part,
                 std::span<std::byte> target) override;
  std::uint64_t chunk_version(const ChunkGrid& grid, std::int64_t index) override;
  std::uint64_t confirm(const ChunkGrid& grid, std::int64_t index, std::uint64_t /*version*/) override {
    return DriverCaller::confirm(grid, index, remote() && !mostly_waits() ? 0 : ZarrVersions::last_loaded());
  }
  // The first read looks for further files, and GDAL then remembers the answers for the other threads.
  int concurrency() const override { return remote() && !has_read_ ? 1 : most_handles(); }
  bool mostly_waits() const override { return place_of(layout_.root) == Place::kNetwork; }

 private:
  struct Handle {
    GDALDatasetUniquePtr dataset;
    std::shared_ptr<GDALMDArray> array;
    // The array keeps the last chunk that it has read.
    std::int64_t last_index = -1;
    std::uint64_t last_version = 0;
  };

  std::unique_ptr<Handle> open_array() const;
  void read_with(Handle& handle, const ChunkRegion& chunk, const ArrayBlock& block, std::span<std::byte> target);

  const ZarrLayout layout_;
  const std::string metadata_version_;
  HandlePool<std::unique_ptr<Handle>> handles_;
  std::atomic<bool> has_read_ = false;
  ZarrChunkCheck check_;
  ZarrVersions versions_{layout_};
};

}  // namespace rcache
