#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "chunk_grid.h"
#include "pinned.h"

namespace rcache {

// A way of getting chunks. The cache never stores a provider, so chunks outlive the file handle that loaded them.
// Failures are exceptions. One that is thrown on a worker thread is dropped, and the chunk is tried again on the
// thread that asked for it.
class CacheDataProvider : Pinned {
 public:
  virtual ~CacheDataProvider() = default;

  // Asked once for each variable of a product.
  virtual VariableDescriptor describe(const std::string& variable) = 0;

  // Fills `target` with the chunk's elements, packed.
  virtual void read_chunk(const ChunkGrid& grid, const ChunkRegion& chunk, std::span<std::byte> target) = 0;

  // Fills `target` with `part` of the chunk, which is all that the budget has room for. The default reads the
  // chunk and cuts it.
  virtual void read_part(const ChunkGrid& grid, const ChunkRegion& chunk, const Box& part, std::span<std::byte> target);

  // Called when a chunk has been read, before anything is kept, with the version that was asked for. Gives the version
  // that it has proved to be, or throws if that is not known.
  virtual std::uint64_t confirm(const ChunkGrid& /*grid*/, std::int64_t /*index*/, std::uint64_t version) {
    return version;
  }

  // Called on a request's own thread, before any of its reads.
  virtual void prepare() {}
  // How many reads may run at once. With 1, they all run on the thread that asked, and none runs ahead.
  virtual int concurrency() const { return 1; }
  // Whether reads may go on while the program does something else. If not, chunks are only read ahead in the company
  // of one that a request is waiting for.
  virtual bool works_unattended() const { return true; }

  // Memory that one read needs besides its target.
  virtual std::int64_t working_bytes(const ChunkGrid& grid) const { return grid.chunk_bytes(); }

  // Whether a reader may hold a chunk whole, outside a budget that is too small for it.
  virtual bool may_be_held(const ChunkGrid& /*grid*/) const { return true; }

  // For chunks that can change one by one: a cached chunk of another version is a miss.
  // A version with kLocalVersion set means nothing to other processes, so its chunk is not stored.
  static constexpr std::uint64_t kLocalVersion = std::uint64_t{1} << 63;
  virtual std::uint64_t chunk_version(const ChunkGrid& /*grid*/, std::int64_t /*index*/) { return 0; }

  // Whether each visit to the source is costly, as over a network. Then the provider is told which chunks a request
  // is about to read, of which it needs the first `needed`, and none when it has ended. Its threads end with the
  // request, and so do their connections. Sweeps are not followed, and small chunks are stored too.
  virtual bool remote() const { return false; }
  virtual void expect(const ChunkGrid& /*grid*/, std::span<const std::int64_t> /*chunks*/, std::size_t /*needed*/) {}
  // Whether chunks that follow each other come much more cheaply in one request than in several.
  virtual bool fetches_together() const { return concurrency() > 1; }
  // Whether reads mostly wait, so that more of them than there are cores should run at once.
  virtual bool mostly_waits() const { return false; }

  // For a stream that decodes only from the top: the row that comes next. Chunks on the way are then kept too.
  virtual std::optional<std::int64_t> next_row() const { return std::nullopt; }
};

// Copies `part` of the packed elements of `whole` to `to`, packed.
void copy_part(const std::byte* from, const Box& whole, const Box& part, std::int64_t element_size, std::byte* to);

// A provider for which a part costs no more than the whole, so that it needs one way of reading.
class PartProvider : public CacheDataProvider {
 public:
  void read_chunk(const ChunkGrid& grid, const ChunkRegion& chunk, std::span<std::byte> target) final {
    read_part(grid, chunk, chunk.whole(), target);
  }
  void read_part(const ChunkGrid& grid, const ChunkRegion& chunk, const Box& part,
                 std::span<std::byte> target) override = 0;
};

}  // namespace rcache
