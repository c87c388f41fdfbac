#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

#include "driver_call.h"

namespace rcache {

// Gets chunks from the source driver. Workers use spare handles. The handle's thread uses the file's understudy where
// that is quick to open, and else the handle's own source.
class GdalProvider : public DriverCaller {
 public:
  enum class Access : std::uint8_t {
    kParallel,
    kBlockByBlock,  // in parallel too; given several blocks, the driver would lose the failures of its own threads
    kSerial,        // the driver decodes under one lock
    kStream,        // the driver decodes from the top
  };

  // The source must outlive the provider. `library_cache` is what the driver's library keeps for a variable.
  GdalProvider(const Route& route, const SourceVariable& source, VariableDescriptor descriptor, Access access,
               std::int64_t library_cache = 0);

  VariableDescriptor describe(const std::string& /*variable*/) override { return descriptor_; }
  void read_part(const ChunkGrid& grid, const ChunkRegion& chunk, const Box& part,
                 std::span<std::byte> target) override;
  std::uint64_t chunk_version(const ChunkGrid& /*grid*/, std::int64_t index) override {
    return gaps_ ? gaps_->version_of(index) : 0;
  }
  std::uint64_t confirm(const ChunkGrid& grid, std::int64_t index, std::uint64_t /*version*/) override {
    return DriverCaller::confirm(grid, index, chunk_version(grid, index));
  }
  int concurrency() const override;
  std::int64_t working_bytes(const ChunkGrid& grid) const override;
  std::optional<std::int64_t> next_row() const override;

 private:
  using Bands = std::vector<GDALRasterBand*>;
  using Load = std::function<void(const Bands&)>;

  // False if there is none to be had.
  bool load_by_understudy(const Load& load);
  void load_by_own_source(const Load& load);
  bool may_use_own_source(const ChunkGrid& grid, const ChunkRegion& chunk) const;
  bool own_source_is_full(const ChunkGrid& grid) const;
  Bands twins_in(GDALDataset& spare) const;
  void load_from(const Bands& bands, const ChunkGrid& grid, const ChunkRegion& chunk, const Box& part,
                 std::span<std::byte> target) const;
  bool read_from(const Bands& bands, const ChunkRegion& chunk, const Box& part, std::span<std::byte> target) const;
  bool note_gaps(const ChunkGrid& grid, const ChunkRegion& region, const Bands& bands) const;

  const VariableDescriptor descriptor_;
  const Access access_;
  const std::shared_ptr<Gaps> gaps_;
  const bool needs_every_byte_;  // unless nothing tells of the source's downloads, or one had failed before
  bool has_understudy_;
  std::int64_t next_row_ = 0;
  std::int64_t own_loads_ = 0;
  std::atomic<double> seconds_decoding_ = 0;
};

// Reads a window of a band in its own type, and leaves none of it in GDAL's block cache.
bool read_and_forget(GDALRasterBand& band, const Range& rows, const Range& columns, void* target);

// Completes a route with a GdalProvider, which reads bands only.
Route through_driver(Route route, const SourceVariable& source, VariableDescriptor descriptor,
                     GdalProvider::Access access, std::string reason, std::int64_t library_cache = 0);

// Groups of rows, all bands deep.
VariableDescriptor stream_of(const SourceVariable& source);

// Hands the source driver a request's missing chunks in one window, on the handle's own thread, so that it fetches
// them together as it would without the cache.
class WindowProvider final : public GdalProvider {
 public:
  WindowProvider(const Route& route, const SourceVariable& source, VariableDescriptor descriptor,
                 std::int64_t library_cache)
      : GdalProvider(route, source, std::move(descriptor), Access::kSerial, library_cache) {}

  bool fetches_together() const override { return place_of(source().file->name().path) == Place::kArchive; }
  void expect(const ChunkGrid& grid, std::span<const std::int64_t> chunks, std::size_t needed) override;
  void read_part(const ChunkGrid& grid, const ChunkRegion& chunk, const Box& part,
                 std::span<std::byte> target) override;

 private:
  void read_window_from(const ChunkGrid& grid, const ChunkRegion& first);

  std::vector<std::int64_t> expected_;  // ascending
  ChunkRegion window_;
  Buffer pixels_;  // the window's, if there is one
};

}  // namespace rcache
