#include <algorithm>

#include "gdal_provider.h"

namespace rcache {
namespace {

// The window is held twice for a moment: here, and in GDAL's block cache.
constexpr std::int64_t kBudgetDivisor = 16;
constexpr std::int64_t kAlwaysAllowed = std::int64_t{4} << 20;

}  // namespace

void WindowProvider::expect(const ChunkGrid& /*grid*/, std::span<const std::int64_t> chunks, std::size_t /*needed*/) {
  pixels_ = {};
  expected_.assign(chunks.begin(), chunks.end());
  std::ranges::sort(expected_);
}

void WindowProvider::read_part(const ChunkGrid& grid, const ChunkRegion& chunk, const Box& part,
                               std::span<std::byte> target) {
  const auto in_window = [&] {
    return pixels_.size() > 0 && window_.layers == chunk.layers && window_.rows().contains(chunk.rows()) &&
           window_.columns().contains(chunk.columns());
  };
  if (!in_window()) read_window_from(grid, chunk);
  if (!in_window()) return GdalProvider::read_part(grid, chunk, part, target);
  Box wanted = part;
  wanted.rows.start += chunk.rows().start - window_.rows().start;
  wanted.columns.start += chunk.columns().start - window_.columns().start;
  copy_part(pixels_.data(), window_.whole(), wanted, grid.element_size(), target.data());
}

// The window grows over the following chunks of the same layers, while they fill at least half of it.
void WindowProvider::read_window_from(const ChunkGrid& grid, const ChunkRegion& first) {
  pixels_ = {};
  const std::int64_t most_bytes =
      std::max(kAlwaysAllowed, source().file->cache().statistics().memory_limit / kBudgetDivisor);
  Box window{first.whole().layers, first.rows(), first.columns()};
  std::int64_t needed = window.elements();
  for (auto index = std::ranges::upper_bound(expected_, first.index); index != expected_.end(); ++index) {
    const ChunkRegion next = grid.region_of(*index);
    const Box wider{window.layers, window.rows.hull(next.rows()), window.columns.hull(next.columns())};
    needed += next.whole().elements();
    if (next.layers != first.layers || wider.elements() > 2 * needed ||
        wider.elements() * grid.element_size() > most_bytes) {
      break;
    }
    window = wider;
  }
  if (window.elements() == first.whole().elements()) return;
  window_ = {
      first.index, {window.rows.start, window.columns.start}, {window.rows.count, window.columns.count}, first.layers};
  Buffer pixels = Buffer::scratch(window.elements() * grid.element_size());
  GdalProvider::read_part(grid, window_, window_.whole(), pixels.span());
  pixels_ = std::move(pixels);
}

}  // namespace rcache
