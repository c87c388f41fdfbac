#include "served_windows.h"

namespace rcache {

void ServedWindows::hand_over_to(std::span<GDALRasterBand* const> bands, const VariableDescriptor& blocks) {
  const QuietErrors quiet;
  const ChunkGrid grid(blocks);
  std::int64_t room = GDALGetCacheMax64();
  for (std::size_t number = count_ - std::min(count_, windows_.size()); number < count_; ++number) {
    const Box& window = windows_[number % windows_.size()];
    room -= Admission::work_for(blocks, window);
    if (room < 0) break;
    const Range rows = grid.rows().chunks_of(window.rows);
    const Range columns = grid.columns().chunks_of(window.columns);
    for (std::int64_t place = 0; place < rows.count * columns.count; ++place) {
      const auto row = static_cast<int>(rows.start + place / columns.count);
      const auto column = static_cast<int>(columns.start + place % columns.count);
      for (std::int64_t layer = window.layers.start; layer < window.layers.end(); ++layer) {
        GDALRasterBlock* const block = bands[static_cast<std::size_t>(layer)]->GetLockedBlockRef(column, row);
        if (block != nullptr) block->DropLock();
      }
    }
  }
  clear();
}

}  // namespace rcache
