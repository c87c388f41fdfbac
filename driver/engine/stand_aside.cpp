#include "stand_aside.h"

#include "meter.h"
#include "summary.h"

namespace rcache {

bool StandAside::leaves(const Box& window) {
  if (has_left_any_ && !source_.array && source_holds(window) && may_leave()) return true;
  if (!waiting_) return false;
  const Meeting& meeting = source_.file->request().meeting;
  const std::optional<FileStamp>& stamp = source_.file->name().stamp;
  waiting_ = ((meeting.is_first && admission_.stays_aside(meeting.stake, source_.blocks, window)) ||
              (stamp && !stamp->unchanged_since(file_clock_ns()) &&
               Admission::work_for(source_.blocks, window) < Admission::kWorthWaitingFor)) &&
             may_leave();
  if (!waiting_) meeting.note_gain();
  (waiting_ ? source_.file->has_stood_aside : source_.file->has_gained) = true;
  if (waiting_ && !has_left_any_) report_passed_over(source_.file->request().name, kNothingToGainYet);
  has_left_any_ |= waiting_;
  return waiting_;
}

bool StandAside::leaves_blocks(VariableCache& variable, const Selection& selection) {
  const bool leaves = admission_.leaves_to_source(variable, source_.blocks, selection) && may_leave();
  has_left_any_ |= leaves;
  return leaves;
}

bool StandAside::passes_through(const Selection& selection) {
  return source_.file->request().meeting.is_first && admission_.passes_through(selection) && may_leave();
}

// GDAL's block cache has the window's first and last block, and so most likely all.
bool StandAside::source_holds(const Box& window) const {
  const auto holds = [this](std::int64_t layer, std::int64_t row, std::int64_t column) {
    const Extents& block_shape = source_.blocks.chunk_shape;
    GDALRasterBlock* const block = source_.bands()[static_cast<std::size_t>(layer)]->TryGetLockedBlockRef(
        static_cast<int>(column / block_shape[2]), static_cast<int>(row / block_shape[1]));
    if (block != nullptr) block->DropLock();
    return block != nullptr;
  };
  return holds(window.layers.last(), window.rows.last(), window.columns.last()) &&
         holds(window.layers.start, window.rows.start, window.columns.start);
}

}  // namespace rcache
