#include "read_ahead.h"

#include <numeric>
#include <utility>

namespace rcache {
namespace {

std::vector<std::int64_t> slabs_of(const ChunkGrid& grid, std::span<const std::int64_t> layers) {
  std::vector<std::int64_t> slabs;
  for (const std::int64_t layer : layers) slabs.push_back(grid.place_of(layer).slab);
  std::ranges::sort(slabs);
  slabs.erase(std::ranges::unique(slabs).begin(), slabs.end());
  return slabs;
}

std::vector<std::int64_t> indexes_in(const Range& range) {
  std::vector<std::int64_t> indexes(static_cast<std::size_t>(std::max<std::int64_t>(range.count, 0)));
  std::ranges::iota(indexes, range.start);
  return indexes;
}

// The rows of chunks as a selection counts them.
struct ChunkRows {
  ChunkRows(const ChunkGrid& chunk_grid, const Selection& selection)
      : grid(chunk_grid),
        upside_down(selection.upside_down),
        selected((upside_down ? grid.rows().mirrored() : grid.rows()).chunks_of(selection.rows.bounds())) {}

  std::int64_t index_of(std::int64_t slab, std::int64_t row, std::int64_t column) const {
    return grid.index_of(slab, upside_down ? grid.rows().chunks() - 1 - row : row, column);
  }

  const ChunkGrid& grid;
  bool upside_down;
  Range selected;
};

}  // namespace

std::optional<ReadAhead::Chunks> ReadAhead::guess(const Selection& selection, const Box& window, const Sweep& sweep,
                                                  int allowed_threads) {
  if (sweep.along == Sweep::Along::kNothing)
    return std::exchange(frontier_, -1) < 0 ? std::nullopt : std::optional(Chunks());
  if (selection.elements() != window.elements() || sweep.repeats) return std::nullopt;
  const int threads = this->threads(allowed_threads);
  const bool by_layers = sweep.along == Sweep::Along::kLayers;
  if (threads < 2 || grid_.chunk_bytes() < kSmallestChunk || !(by_layers || sweep.moved)) return std::nullopt;
  const ChunkRows chunk_rows(grid_, selection);
  const Range& rows = chunk_rows.selected;
  const Range columns = grid_.columns().chunks_of(window.columns);
  const ChunkGrid::LayerPlace place = grid_.place_of(window.layers.last());
  // A reader may well stop inside a deep slab, so the next one waits until it is near.
  if (by_layers && place.depth - 1 - place.layer > std::max(window.layers.count, place.depth / 8)) return std::nullopt;
  const std::int64_t frontier = grid_.index_of(place.slab, rows.last(), columns.last());
  if (std::exchange(frontier_, frontier) == frontier) return std::nullopt;

  const std::int64_t most = variable_.room(provider_) / kSweepDivisor / grid_.chunk_bytes();
  const std::int64_t enough =
      std::max(kChunksPerThread * threads, provider_.works_unattended() ? 0 : kCompanyBytes / grid_.chunk_bytes());
  Chunks chunks;
  const auto add = [&](std::int64_t slab, std::int64_t row, std::int64_t column) {
    if (std::ssize(chunks) < most) chunks.push_back(chunk_rows.index_of(slab, row, column));
  };
  if (by_layers) {
    const std::int64_t slabs = grid_.chunk_count() / grid_.rows().chunks() / grid_.columns().chunks();
    const Range next{place.slab + 1, std::max(divide_up(window.layers.count, place.depth),
                                              divide_up(threads, rows.count * columns.count))};
    for (const std::int64_t slab : indexes_in(next.overlap({0, slabs}))) {
      for (const std::int64_t row : indexes_in(rows)) {
        for (const std::int64_t column : indexes_in(columns)) add(slab, row, column);
      }
    }
  } else {
    // Walk on through the columns that the sweep covers. Until a sweep by tiles has turned, that may be all of them.
    const bool by_tiles = sweep.along == Sweep::Along::kTiles;
    Range swept = grid_.columns().chunks_of(sweep.columns);
    if (by_tiles && !sweep.turned) swept = Range::between(swept.start, grid_.columns().chunks());
    const Chunks slabs = slabs_of(grid_, indexes_in(sweep.layers));
    const std::int64_t steps = std::max(rows.count * columns.count, divide_up(enough, std::ssize(slabs)));
    const std::int64_t first = rows.last() * swept.count + columns.last() - swept.start + 1;
    for (const std::int64_t step : indexes_in(Range{first, steps}.overlap({0, grid_.rows().chunks() * swept.count}))) {
      for (const std::int64_t slab : slabs) add(slab, step / swept.count, swept.start + step % swept.count);
    }
  }
  return chunks;
}

bool ReadAhead::has_room_for(const Selection& selection) const {
  const Box wanted{{0, std::ssize(slabs_of(grid_, selection.layers))},
                   ChunkRows(grid_, selection).selected,
                   grid_.columns().chunks_of(selection.columns.bounds())};
  return wanted.elements() <= variable_.room(provider_) / kAdviceDivisor / grid_.chunk_bytes();
}

std::optional<ReadAhead::Chunks> ReadAhead::on_advice(const Selection& selection, int allowed_threads) const {
  if (threads(allowed_threads) < 2 || selection.layers.empty() || !has_room_for(selection)) return std::nullopt;
  const ChunkRows chunk_rows(grid_, selection);
  Chunks chunks;
  for (const std::int64_t slab : slabs_of(grid_, selection.layers)) {
    for (const std::int64_t row : indexes_in(chunk_rows.selected)) {
      for (const std::int64_t column : indexes_in(grid_.columns().chunks_of(selection.columns.bounds())))
        chunks.push_back(chunk_rows.index_of(slab, row, column));
    }
  }
  return chunks;
}

std::int64_t ReadAhead::company_for(std::int64_t misses, int threads) const {
  const std::int64_t width = std::min(threads, provider_.concurrency());
  return width < 2 ? 0 : divide_up(std::max(misses, kCompanyBytes / grid_.chunk_bytes()), width) * width - misses;
}

void ReadAhead::note_read(std::int64_t hits, bool first_of_its_handle, bool jumps) const {
  if (first_of_its_handle) variable_.loads_saved() += hits;
  if (jumps && ++variable_.jumps() > std::max(kJumpsThatShowAHabit, grid_.chunk_count() / kChunksPerJump))
    ++variable_.loads_saved();
}

// Those that follow a miss add little to its round trip.
ReadAhead::Chunks ReadAhead::extras_for(Chunks misses) const {
  return provider_.fetches_together()
             ? likely_after(std::move(misses), kExtraBytes / grid_.chunk_bytes(), kExtrasPerFetchSaved)
             : Chunks();
}

ReadAhead::Chunks ReadAhead::for_idle_threads(Chunks misses, int threads) const {
  const std::int64_t width = std::min(threads, provider_.concurrency());
  const std::int64_t idle = divide_up(std::ssize(misses), width) * width - std::ssize(misses);
  return idle > 0 && grid_.chunk_bytes() >= kSmallestCompanion ? likely_after(std::move(misses), idle, 1) : Chunks();
}

// Where handle after handle finds chunks of a variable that fits the budget well, or windows keep jumping about in it,
// the others will be wanted too. The loads that hits have saved pay for them.
ReadAhead::Chunks ReadAhead::likely_after(Chunks misses, std::int64_t at_most, std::int64_t per_load_saved) const {
  const std::int64_t count = grid_.chunk_count();
  if (count > variable_.room(provider_) / kAdviceDivisor / grid_.chunk_bytes()) return {};
  const std::int64_t last = misses.back();
  std::ranges::sort(misses);
  const ChunkTable::Lock lock(variable_.table());
  const std::int64_t most = std::min(variable_.loads_saved() * per_load_saved, at_most);
  Chunks extras;
  for (std::int64_t step = 1; step < std::min(count, 8 * most + kChunksLookedAt) && std::ssize(extras) < most; ++step) {
    const std::int64_t index = (last + step) % count;
    if (!variable_.holds_any_of(index) && !variable_.is_loading(index) && !std::ranges::binary_search(misses, index))
      extras.push_back(index);
  }
  variable_.loads_saved() -= divide_up(std::ssize(extras), per_load_saved);
  return extras;
}

Range ReadAhead::on_the_way_to(std::int64_t index, double chunks_that_fit) const {
  const std::int64_t next = grid_.rows().chunk_of(provider_.next_row().value_or(0));
  const auto most = static_cast<std::int64_t>(chunks_that_fit / kAdviceDivisor);
  return Range::between(std::max(next <= index ? next : 0, index - most), index);
}

Range ReadAhead::rest_of_stream(double chunks_that_fit) const {
  if (static_cast<double>(grid_.chunk_count()) >= chunks_that_fit / kAdviceDivisor) return {};
  return Range::between(divide_up(provider_.next_row().value_or(0), grid_.rows().step), grid_.chunk_count());
}

}  // namespace rcache
