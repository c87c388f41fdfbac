#pragma once

#include "sweep.h"
#include "variable_cache.h"

namespace rcache {

// Decides what is loaded before it is asked for. An object follows one handle's reads of one variable.
class ReadAhead {
 public:
  using Chunks = std::vector<std::int64_t>;

  // The part of the room that a guess may fill, since it may be wrong, and that advice may.
  static constexpr std::int64_t kSweepDivisor = 8;
  static constexpr std::int64_t kAdviceDivisor = 2;
  // One to work on and one to go on with.
  static constexpr std::int64_t kChunksPerThread = 2;
  // Handing a smaller chunk to another thread takes longer than decoding it.
  static constexpr std::int64_t kSmallestChunk = 1024;
  // Small chunks are loaded in the company of a miss until they make up this much, which is worth waking threads for.
  static constexpr std::int64_t kCompanyBytes = std::int64_t{1} << 20;
  // A remote chunk that comes with others costs a fraction of one that is fetched alone, up to this much at a time.
  static constexpr std::int64_t kExtrasPerFetchSaved = 4;
  // Windows that jump about will meet most chunks, once there have been a few, and one for each so many chunks.
  static constexpr std::int64_t kJumpsThatShowAHabit = 4;
  static constexpr std::int64_t kChunksPerJump = 16;
  static constexpr std::int64_t kExtraBytes = std::int64_t{16} << 20;
  // The search for absent chunks holds the lock, so it ends soon in a variable that is nearly all resident.
  static constexpr std::int64_t kChunksLookedAt = 64;
  // For a smaller chunk, waking an idle thread would delay the miss by a real share.
  static constexpr std::int64_t kSmallestCompanion = std::int64_t{256} << 10;

  ReadAhead(VariableCache& variable, const CacheDataProvider& provider)
      : variable_(variable), grid_(variable.grid()), provider_(provider) {}

  // How many threads may load ahead, for a handle that allows this many.
  int threads(int allowed) const {
    return provider_.remote() ? 0 : std::min({allowed, variable_.pool().threads(), provider_.concurrency()});
  }
  // What is likely to come after this read. None if the last guess stands.
  std::optional<Chunks> guess(const Selection& selection, const Box& window, const Sweep& sweep, int allowed_threads);
  // The chunks of a selection that is about to be read. None if they are not to be loaded now.
  std::optional<Chunks> on_advice(const Selection& selection, int allowed_threads) const;
  bool has_room_for(const Selection& selection) const;
  // How many guessed chunks to load along with misses, on threads that those would leave idle.
  std::int64_t company_for(std::int64_t misses, int threads) const;
  // Takes note of what speaks for loading more of a variable than is asked.
  void note_read(std::int64_t hits, bool first_of_its_handle, bool jumps) const;
  // Those to fetch along with the misses of a remote variable.
  Chunks extras_for(Chunks misses) const;
  // Those to load along with other misses, on the threads that these would leave idle.
  Chunks for_idle_threads(Chunks misses, int threads) const;
  // Of a stream, the chunks that it passes on its way to this one and that there is room for.
  Range on_the_way_to(std::int64_t index, double chunks_that_fit) const;
  // Each new handle starts a stream from the top. Once one has had to, it goes on to the end, so that no other must.
  Range rest_of_stream(double chunks_that_fit) const;

 private:
  Chunks likely_after(Chunks misses, std::int64_t at_most, std::int64_t per_load_saved) const;

  VariableCache& variable_;
  const ChunkGrid& grid_;
  const CacheDataProvider& provider_;
  std::int64_t frontier_ = -1;  // the chunk from which it last looked ahead
};

}  // namespace rcache
