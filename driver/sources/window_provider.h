#pragma once

#include <vector>

#include "sources/gdal_provider.h"

namespace rcache {

// Hands the source driver a request's missing chunks in one window, on the handle's own thread, so that it fetches
// them together as it would without the cache.
class WindowProvider final : public GdalProvider {
 public:
  WindowProvider(const Route& route, const SourceLayers& layers, VariableDescriptor descriptor,
                 std::int64_t library_cache)
      : GdalProvider(route, layers, std::move(descriptor), Access::kSerial, library_cache) {}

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
