#include "stock_model.h"

namespace rcache {
namespace {

using Blocks = Format::Stock::Blocks;

constexpr std::int64_t kMostKeys = 1 << 17;

}  // namespace

StockModel::LeastRecentlyUsed::LeastRecentlyUsed(std::int64_t room, std::int64_t bytes_each)
    : capacity_(static_cast<std::size_t>(std::clamp<std::int64_t>(room / bytes_each, 1, kMostKeys))) {}

bool StockModel::LeastRecentlyUsed::use(std::int64_t key) {
  const auto [place, is_new] = places_.try_emplace(key);
  if (!is_new) order_.erase(place->second);
  place->second = order_.insert(order_.end(), key);
  if (places_.size() > capacity_) {
    places_.erase(order_.front());
    order_.pop_front();
  }
  return !is_new;
}

StockModel::StockModel(const SourceVariable& source, const ChunkGrid& grid, bool is_stream)
    : grid_(grid),
      kind_(source.array ? Blocks::kNone : source.format->stock.in_block_cache),
      is_stream_(is_stream),
      blocks_(GDALGetCacheMax64(),
              grid.chunk_bytes() / (kind_ == Blocks::kSingleLayers ? grid.chunk_box().layers.count : 1)),
      library_(source.format->stock.library_bytes, grid.chunk_bytes()) {}

std::int64_t StockModel::loads_for(const Selection& selection) {
  if (selection.elements() == 0) return 0;
  Range rows = selection.rows.bounds();
  if (selection.upside_down) rows.start = grid_.rows().size - rows.end();
  if (is_stream_) rows = {0, rows.end()};
  const Range down = grid_.rows().chunks_of(rows);
  const Range across = grid_.columns().chunks_of(selection.columns.bounds());
  std::int64_t loads = 0;
  std::int64_t last_slab = -1;
  for (const std::int64_t layer : selection.layers) {
    const std::int64_t slab = grid_.place_of(layer).slab;
    if (std::exchange(last_slab, slab) == slab && kind_ != Blocks::kSingleLayers) continue;
    for (std::int64_t row = down.start; row < down.end(); ++row) {
      for (std::int64_t column = across.start; column < across.end(); ++column) {
        const std::int64_t block = grid_.index_of(kind_ == Blocks::kSingleLayers ? layer : slab, row, column);
        if ((kind_ == Blocks::kNone || !blocks_.use(block)) && !library_.use(grid_.index_of(slab, row, column)))
          ++loads;
      }
    }
  }
  return loads;
}

}  // namespace rcache
