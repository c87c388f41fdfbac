#include "zarr_provider.h"

#include <bit>
#include <cerrno>

#include "kernels.h"

namespace rcache {

void ZarrProvider::read_part(const ChunkGrid& grid, const ChunkRegion& chunk, const Box& part,
                             std::span<std::byte> target) {
  std::string path = layout_.file_at(chunk.offsets);
  const std::optional<FileStamp> stamp = FileStamp::of(path);
  if (!stamp && errno != ENOENT) throw UseSourceDriver("a chunk's file cannot be looked at");
  versions_.note_loaded(chunk.index, ZarrVersions::of(stamp, path));
  if (std::optional<Buffer> stored = stamp ? stored_bytes({std::move(path), *stamp}, chunk) : std::nullopt)
    return notes_->coding.chunks.decode(std::move(*stored), grid, chunk, part, target);
  copy_strided(notes_->facts.fill_value.data(), 0, grid.element_size(), part.elements(), target.data());
}

std::optional<Buffer> ZarrProvider::stored_bytes(const FileVersion& version, const ChunkRegion& chunk) const {
  RawFile file(version);
  const std::optional<ZarrCoding::ShardIndex>& index = notes_->coding.shard_index;
  const std::optional<Range> extent = index ? find_in_shard(file, *index, chunk) : Range{0, file.size()};
  std::optional<Buffer> stored;
  if (extent) {
    if (extent->count > ChunkCoding::working_bytes(notes_->facts.stored) + Admission::kMiB)
      throw DamagedChunk("it is too long");
    file.read(static_cast<std::uint64_t>(extent->start), stored.emplace(Buffer::scratch(extent->count)).span());
  }
  file.require_unchanged();
  return stored;
}

// The index has an offset and a size for each chunk, in row-major order. Both are all ones for an absent chunk.
std::optional<Range> ZarrProvider::find_in_shard(RawFile& shard, const ZarrCoding::ShardIndex& index,
                                                 const ChunkRegion& chunk) const {
  std::array<std::int64_t, 2> entry{};
  constexpr auto kEntryBytes = static_cast<std::int64_t>(sizeof entry);
  std::int64_t number = 0;
  std::int64_t entries = 1;
  for (std::size_t axis = 0; axis < chunk.offsets.size(); ++axis) {
    const std::int64_t step = notes_->facts.stored.chunk_shape[axis];
    const std::int64_t across = layout_.file_shape[axis] / step;
    if (across > shard.size() / kEntryBytes / entries) throw DamagedChunk("its shard is too short");
    number = number * across + chunk.offsets[axis] / step % across;
    entries *= across;
  }
  const std::int64_t spare = shard.size() - entries * kEntryBytes - index.checksum_bytes;
  if (spare < 0) throw DamagedChunk("its shard is too short");
  const auto bytes = std::as_writable_bytes(std::span(entry));
  shard.read(static_cast<std::uint64_t>((index.comes_first ? 0 : spare) + number * kEntryBytes), bytes);
  if (index.big_endian != (std::endian::native == std::endian::big)) {
    std::ranges::reverse(bytes);
    std::ranges::reverse(entry);
  }
  const auto [offset, size] = entry;
  if (offset == -1 && size == -1) return std::nullopt;
  if (offset < 0 || size < 0 || size > shard.size() - offset) throw DamagedChunk("it lies beyond the end of its shard");
  return Range{offset, size};
}

}  // namespace rcache
