#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <memory_resource>
#include <vector>

#include "buffer.h"
#include "chunk_grid.h"
#include "selection.h"

namespace rcache {

// A decoded chunk, or the part of it that the budget had room for. Immutable and shared, so that evicting one
// while it is being copied is safe.
struct Chunk {
  Box box;  // in the chunk's own coordinates
  Buffer elements;
};
using ChunkRef = std::shared_ptr<const Chunk>;

// A selection cut into pieces, one for each chunk that it touches, and the copying of a piece to the target.
class ReadPlan {
 public:
  // The stretch of a selected axis that falls in one chunk.
  struct Run {
    std::int64_t chunk = 0;    // along this axis
    std::int64_t origin = 0;   // the chunk's first row or column, as the selection counts
    std::int64_t extent = 0;   // of the chunk
    Range picks;               // positions in the selection
    Range needed;              // in the chunk's own coordinates
    bool reaches_end = false;  // of the chunk, going the selection's way
  };

  struct Piece {
    const Run& layers;
    const Run& rows;
    const Run& columns;

    Box needed() const { return {layers.needed, rows.needed, columns.needed}; }
    Box whole() const { return {{0, layers.extent}, {0, rows.extent}, {0, columns.extent}}; }
  };

  // Throws std::out_of_range if the selection leaves the grid, and std::invalid_argument if a list descends.
  ReadPlan(const ChunkGrid& grid, const Selection& selection, const Target& target, std::pmr::memory_resource* memory);

  std::int64_t size() const { return std::ssize(layer_runs_) * std::ssize(row_runs_) * std::ssize(column_runs_); }
  Piece operator[](std::int64_t number) const;
  std::int64_t index_of(const Piece& piece) const {
    return grid_.index_of(piece.layers.chunk, piece.rows.chunk, piece.columns.chunk);
  }
  // How many pieces there are whose three runs all pass the test.
  std::int64_t count_where_all(bool (*test)(const Run&)) const;
  // The selection's bounds.
  const Box& window() const { return window_; }

  void copy(const Piece& piece, const Chunk& chunk) const;

 private:
  struct LayerPick {
    ChunkGrid::LayerPlace place;
    std::int64_t position = 0;  // in the selection
  };

  void split_layers();
  void split(const AxisSelection& selection, GridAxis axis, bool mirrored, std::pmr::vector<Run>& runs) const;
  template <std::size_t kSize>
  void copy_as(const Piece& piece, const Chunk& chunk) const;

  const ChunkGrid& grid_;
  const Selection& selection_;
  const Target& target_;
  Box window_;
  std::pmr::vector<LayerPick> layer_picks_;  // by slab, then layer; layer runs index this list
  std::pmr::vector<Run> layer_runs_;
  std::pmr::vector<Run> row_runs_;
  std::pmr::vector<Run> column_runs_;
};

}  // namespace rcache
