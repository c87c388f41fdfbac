#include "array_provider.h"

#include "array_proxies.h"

namespace rcache {
namespace {

class ArrayProvider final : public DriverCaller {
 public:
  ArrayProvider(const Route& route, const SourceVariable& source, VariableDescriptor descriptor,
                std::int64_t library_cache)
      : DriverCaller(route, source, std::max(library_cache, ChunkGrid(descriptor).chunk_bytes()), 0),
        descriptor_(std::move(descriptor)) {}

  VariableDescriptor describe(const std::string& /*variable*/) override { return descriptor_; }
  void read_part(const ChunkGrid& grid, const ChunkRegion& chunk, const Box& part,
                 std::span<std::byte> target) override {
    const std::optional<ArrayBlock> block = ArrayBlock::of(chunk, part);
    if (!block) return CacheDataProvider::read_part(grid, chunk, part, target);
    // Libraries leave the target as it is where a chunk is absent and has no fill value.
    std::ranges::fill(target, std::byte{});
    try {
      as_owner([&] { require_clean([&] { return block->read(*source().array, target); }); });
    } catch (const DriverTrouble&) {
      source().file->distrust();
      throw;
    }
  }

 private:
  const VariableDescriptor descriptor_;
};

}  // namespace

std::optional<ArrayBlock> ArrayBlock::of(const ChunkRegion& chunk, const Box& part) {
  const std::size_t rank = chunk.shape.size();
  if (rank > 3 && part.layers != chunk.whole().layers) return std::nullopt;
  ArrayBlock block;
  block.start_.assign(chunk.offsets.begin(), chunk.offsets.end());
  block.count_.assign(chunk.shape.begin(), chunk.shape.end());
  const auto cut = [&](std::size_t axis, const Range& range) {
    block.start_[axis] += static_cast<GUInt64>(range.start);
    block.count_[axis] = static_cast<std::size_t>(range.count);
  };
  cut(rank - 2, part.rows);
  cut(rank - 1, part.columns);
  if (rank == 3) cut(0, part.layers);
  return block;
}

bool ArrayBlock::read(const GDALMDArray& array, std::span<std::byte> target) const {
  const std::vector<GInt64> step(count_.size(), 1);
  std::vector<GPtrDiff_t> stride(count_.size(), 1);
  for (std::size_t axis = count_.size() - 1; axis > 0; --axis)
    stride[axis - 1] = stride[axis] * static_cast<GPtrDiff_t>(count_[axis]);
  const std::size_t first = count_.size() - array.GetDimensionCount();
  return (array.*&ArrayInternals::IRead)(&start_[first], &count_[first], &step[first], &stride[first],
                                         array.GetDataType(), target.data());
}

Route array_through_driver(Route route, const SourceVariable& source, VariableDescriptor descriptor, std::string reason,
                           std::int64_t library_cache) {
  // There, these drivers may take zeros for what they fail to read.
  if (source.slow_to_reach()) return Route::bypass(reason);
  route.provider = std::make_unique<ArrayProvider>(route, source, std::move(descriptor), library_cache);
  route.reason = std::move(reason);
  return route;
}

}  // namespace rcache
