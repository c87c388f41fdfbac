// GeoTIFF and COG. libtiff decompresses each block; the samples then go straight into the chunk's layers.

#include <algorithm>
#include <array>
#include <limits>

#include "rcache/buffer.h"
#include "sources/formats.h"
#include "sources/gdal_provider.h"
#include "sources/kernels.h"
#include "sources/tiff_directory.h"

namespace rcache {
namespace {

using Access = GdalProvider::Access;

// The driver decodes this much in the time that libtiff needs to open the file once more.
constexpr std::int64_t kTinyImageBytes = std::int64_t{48} << 10;

// What the directory says, once for all handles.
struct TiffNotes final : ProductNotes {
  std::string obstacle;  // to direct decoding; empty if there is none
  bool one_stream = false;
  bool may_lack_blocks = true;
  FileVersion file;
  std::uint64_t directory = 0;

  std::int64_t bytes() const override { return 256 + std::ssize(file.path); }
};

std::string obstacle_in(const TiffDirectory& tiff, const VariableDescriptor& blocks) {
  const auto among = [&](std::uint32_t tag, std::initializer_list<int> values) {
    return std::ranges::find(values, tiff.tag<std::uint16_t>(tag)) != values.end();
  };
  const auto wide = [&](std::uint32_t tag) { return std::int64_t{tiff.tag<std::uint32_t>(tag)}; };
  if (!among(TIFFTAG_COMPRESSION, {COMPRESSION_NONE, COMPRESSION_LZW, COMPRESSION_ADOBE_DEFLATE, COMPRESSION_DEFLATE,
                                   COMPRESSION_ZSTD, COMPRESSION_LZMA, COMPRESSION_PACKBITS})) {
    return "only its driver decodes this compression";
  }
  if (!among(TIFFTAG_PHOTOMETRIC,
             {PHOTOMETRIC_MINISBLACK, PHOTOMETRIC_MINISWHITE, PHOTOMETRIC_RGB, PHOTOMETRIC_PALETTE}) ||
      tiff.tag<std::uint16_t>(TIFFTAG_BITSPERSAMPLE) != 8 * size_of(blocks.type) ||
      tiff.tag<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL) != blocks.shape[0]) {
    return "the driver converts its samples";
  }
  const bool interleaved = among(TIFFTAG_PLANARCONFIG, {PLANARCONFIG_CONTIG});
  const Extents shape = {blocks.shape[0], wide(TIFFTAG_IMAGELENGTH), wide(TIFFTAG_IMAGEWIDTH)};
  const Extents block = {interleaved ? shape[0] : 1,
                         tiff.tiled() ? wide(TIFFTAG_TILELENGTH) : std::min(wide(TIFFTAG_ROWSPERSTRIP), shape[1]),
                         tiff.tiled() ? wide(TIFFTAG_TILEWIDTH) : shape[2]};
  if (shape != blocks.shape || block != blocks.chunk_shape) return "the driver's blocks are not the stored ones";
  const auto bytes = static_cast<double>(block[0] * size_of(blocks.type)) * static_cast<double>(block[1] * block[2]);
  return bytes > std::numeric_limits<int>::max() ? "its blocks are larger than 2 GiB" : "";
}

// Leaves the directory in `opened`, since parsing it takes as long as decoding a small tile.
std::shared_ptr<TiffNotes> inspect(const SourceLayers& layers, const VariableDescriptor& blocks, bool identified,
                                   std::unique_ptr<TiffDirectory>& opened) {
  auto notes = std::make_shared<TiffNotes>();
  GDALRasterBand& band = *layers.bands.front();
  // The driver shows one huge strip as rows, which have no offsets of their own.
  notes->one_stream = blocks.chunk_shape[1] == 1 && blocks.shape[1] > 1 &&
                      band.GetMetadataItem("BLOCK_OFFSET_0_0", "TIFF") != nullptr &&
                      band.GetMetadataItem("BLOCK_OFFSET_0_1", "TIFF") == nullptr;
  const DatasetName name = layers.container.empty() ? layers.file->name() : DatasetName::parse(layers.container);
  // Asking a handle's own band makes the driver look for sidecars.
  const bool first = layers.path.stays_in_root() && name.prefix.empty();
  const char* const offset = first ? "0" : band.GetMetadataItem("IFD_OFFSET", "TIFF");
  if (!identified || !name.stamp || offset == nullptr) {
    notes->obstacle = "the file has no safe identity";
    return notes;
  }
  if (place_of(name.path) == Place::kArchive) {
    notes->obstacle = kInAnArchive;
    return notes;
  }
  if (layers.path.passes_a_mask()) {
    notes->obstacle = "the driver does not tell which file holds a mask";
    return notes;
  }
  if (!layers.remote() && ChunkGrid(blocks).chunk_count() < kTinyImageBytes / ChunkGrid(blocks).chunk_bytes()) {
    notes->obstacle = "it is too small for that to pay";
    const int coverage = band.GetDataCoverageStatus(0, 0, band.GetXSize(), band.GetYSize(), 0, nullptr);
    notes->may_lack_blocks = coverage != GDAL_DATA_COVERAGE_STATUS_DATA || blocks.chunk_shape[0] != blocks.shape[0];
    return notes;
  }
  notes->file = {name.path, *name.stamp};
  notes->directory = static_cast<std::uint64_t>(CPLAtoGIntBig(offset));
  RawFile file(notes->file);
  opened = std::make_unique<TiffDirectory>(file, notes->directory);
  const TiffDirectory& tiff = *opened;
  notes->obstacle = obstacle_in(tiff, blocks);
  // On a network, only as many offsets as come with the header.
  notes->may_lack_blocks = layers.remote() ? tiff.may_lack_blocks(1024)
                                           : !layers.structure("COMPRESSION").empty() && tiff.may_lack_blocks(4096);
  file.require_unchanged();
  return notes;
}

// Leaves to the driver the chunks with a block that is absent or odd.
class TiffProvider final : public GdalProvider {
 public:
  TiffProvider(const SourceLayers& layers, const VariableDescriptor& chunks, const VariableDescriptor& blocks,
               std::shared_ptr<const TiffNotes> notes, std::unique_ptr<TiffDirectory> opened)
      : GdalProvider(layers, chunks, Access::kParallel),
        blocks_(blocks),
        notes_(std::move(notes)),
        remote_(notes_->file.remote_ranges()),
        decoders_([this] { return open_decoder(); }) {
    if (opened) decoders_.add(std::move(opened));
  }

  int concurrency() const override { return std::numeric_limits<int>::max(); }
  std::int64_t working_bytes(const ChunkGrid& /*grid*/) const override { return 2 * blocks_.chunk_bytes(); }

  void expect(const ChunkGrid& grid, std::span<const std::int64_t> chunks) override {
    if (!remote_) return;
    std::vector<Range> extents;
    for (const std::int64_t index : chunks) {
      const ChunkRegion chunk = grid.region_of(index);
      const Range block_rows = blocks_.rows().chunks_of(chunk.rows());
      RawFile file(notes_->file, remote_.get());
      decoders_.with([&](TiffDirectory& decoder) {
        for (std::int64_t row = block_rows.start; row < block_rows.end(); ++row) {
          const Range extent = decoder.extent_of(file, block_number(chunk, row));
          if (extent.count > 0) extents.push_back(extent);
        }
        file.require_unchanged();
      });
    }
    remote_->expect(extents);
  }

  void read_part(const ChunkGrid& grid, const ChunkRegion& chunk, const Box& part,
                 std::span<std::byte> target) override {
    bool decoded = false;
    {
      RawFile file(notes_->file, remote_.get());
      decoders_.with([&](TiffDirectory& decoder) {
        decoded = decode(decoder, file, chunk, part, target.data());
        file.require_unchanged();
      });
    }
    if (!decoded) GdalProvider::read_part(grid, chunk, part, target);
  }

 private:
  std::unique_ptr<TiffDirectory> open_decoder() const {
    RawFile file(notes_->file, remote_.get());
    auto decoder = std::make_unique<TiffDirectory>(file, notes_->directory);
    if (remote_) file.require_unchanged();
    return decoder;
  }

  std::uint32_t block_number(const ChunkRegion& chunk, std::int64_t block_row) const {
    return static_cast<std::uint32_t>(blocks_.index_of(blocks_.place_of(chunk.layers.front()).slab, block_row,
                                                       blocks_.columns().chunk_of(chunk.columns().start)));
  }

  bool decode(TiffDirectory& decoder, RawFile& file, const ChunkRegion& chunk, const Box& part,
              std::byte* target) const {
    const std::int64_t size = blocks_.element_size();
    const std::int64_t samples = blocks_.chunk_box().layers.count;
    const std::int64_t row_bytes = blocks_.columns().step * samples * size;
    const Range rows{chunk.rows().start + part.rows.start, part.rows.count};
    const Range block_rows = blocks_.rows().chunks_of(rows);
    const bool differenced = decoder.take_over_predictor();
    const Buffer block = Buffer::scratch(blocks_.rows().step * row_bytes);
    for (std::int64_t block_row = block_rows.start; block_row < block_rows.end(); ++block_row) {
      const Range span = blocks_.rows().span_of(block_row);
      const std::int64_t stored_rows = decoder.tiled() ? blocks_.rows().step : span.count;
      if (!decoder.decode(file, block_number(chunk, block_row),
                          block.span().first(static_cast<std::size_t>(stored_rows * row_bytes)))) {
        return false;
      }
      const Range wanted = span.overlap(rows);
      for (std::int64_t row = wanted.start; row < wanted.end(); ++row) {
        for (std::int64_t layer = part.layers.start; layer < part.layers.end(); ++layer) {
          const std::byte* const from = block.data() + (row - span.start) * row_bytes + layer * size;
          std::byte* const to = target + part.position_of(layer, row - chunk.rows().start, part.columns.start) * size;
          if (differenced) {
            sum_strided(from, samples, size, part.columns.start, part.columns.count, to);
          } else {
            copy_strided(from + part.columns.start * samples * size, samples, size, part.columns.count, to);
          }
        }
      }
    }
    return true;
  }

  const ChunkGrid blocks_;
  const std::shared_ptr<const TiffNotes> notes_;
  const std::shared_ptr<RemoteRanges> remote_;
  HandlePool<std::unique_ptr<TiffDirectory>> decoders_;
};

}  // namespace

Route route_tiff(const SourceLayers& layers, const Settings& settings) {
  const std::string compression = layers.structure("COMPRESSION");
  const VariableDescriptor blocks = layers.in_blocks(layers.interleaved() ? std::ssize(layers.bands) : 1);
  const bool worth_keeping = !compression.empty() || layers.remote();
  const ChunkGrid grid(blocks);
  if (!worth_keeping && grid.chunk_count() < kSmallestUncachedRead / grid.chunk_bytes())
    return Route::through_source(kUncompressed);
  Route route = Route::cached(layers);
  route.codec = compression.empty() ? "none" : compression;
  std::unique_ptr<TiffDirectory> opened;
  const auto notes = std::static_pointer_cast<const TiffNotes>(
      route.product->notes(route.variable, [&] { return inspect(layers, blocks, route.shared, opened); }));
  const std::string obstacle = settings.direct_decode ? notes->obstacle : kDirectDecodeIsOff;
  if (!worth_keeping && !obstacle.empty()) return Route::through_source(kUncompressed);
  // Whether the driver can go on through such a strip depends on what else the handle has been asked.
  if (notes->one_stream && layers.structure("NBITS") == "1")
    return Route::through_source("a bilevel image in one strip");

  // Absent blocks are filled with the nodata value, which an .aux.xml file can change.
  int has_nodata = FALSE;
  for (GDALRasterBand* const band : layers.bands) {
    const double nodata = notes->may_lack_blocks ? band->GetNoDataValue(&has_nodata) : 0;
    if (has_nodata != FALSE) route.variable += CPLSPrintf(" %d=%a", band->GetBand(), nodata);
  }
  route.hidden_overviews = compression.find("JPEG") != std::string::npos;
  // The driver's threaded reading ignores the fractions.
  route.shifts_fractional_windows = CPLGetConfigOption("GDAL_NUM_THREADS", nullptr) == nullptr &&
                                    layers.file->request().options.FindName("NUM_THREADS") < 0;
  if (notes->one_stream)
    return through_driver(std::move(route), layers, stream_of(layers), Access::kStream, "one strip");

  VariableDescriptor chunks = blocks;
  group_strips(chunks, kStripGroupBytes);
  if (chunks.chunk_shape != blocks.chunk_shape) route.strip_rows = blocks.chunk_shape[1];
  if (!obstacle.empty()) return through_driver(std::move(route), layers, chunks, Access::kParallel, obstacle);
  route.provider = std::make_unique<TiffProvider>(layers, chunks, blocks, notes, std::move(opened));
  route.direct = true;
  route.reason = !worth_keeping ? kUncompressed : route.codec;
  route.variable += " direct";
  if (!worth_keeping) route.product.reset();
  return route;
}

}  // namespace rcache
