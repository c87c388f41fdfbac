// Chooses how a GeoTIFF or COG is read.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "gdal_provider.h"
#include "gdal_versions.h"
#include "tiff_provider.h"

namespace rcache {
namespace {

using Access = GdalProvider::Access;

// The driver decodes this much in the time that libtiff needs to open the file once more.
constexpr std::int64_t kTinyImageBytes = std::int64_t{48} << 10;

// The driver splits only a taller one, and only if its samples have 1 or 8 bits.
constexpr std::int64_t kMostRowsOfAWholeStrip = 2000;

constexpr const char* kLeavesPartsUnset = "the driver leaves parts of its blocks unset";

// What the directory says, once for all handles.
struct TiffNotes final : ProductNotes {
  std::string obstacle;  // to direct decoding; empty if there is none
  bool one_stream = false;
  std::uint64_t directory = 0;

  std::int64_t bytes() const override { return 512; }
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
      std::cmp_not_equal(tiff.tag<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL), blocks.shape[0])) {
    return "the driver converts its samples";
  }
  const bool predictor_fits = tiff.predictor() == PREDICTOR_HORIZONTAL ? !tiff.is_complex()
                              : tiff.predictor() == PREDICTOR_FLOATINGPOINT
                                  ? among(TIFFTAG_SAMPLEFORMAT, {SAMPLEFORMAT_IEEEFP})
                                  : tiff.predictor() == PREDICTOR_NONE;
  if (!predictor_fits || !among(TIFFTAG_FILLORDER, {FILLORDER_MSB2LSB}))
    return "its predictor or order of bits is unusual";
  const bool interleaved = among(TIFFTAG_PLANARCONFIG, {PLANARCONFIG_CONTIG});
  const Extents shape = {blocks.shape[0], wide(TIFFTAG_IMAGELENGTH), wide(TIFFTAG_IMAGEWIDTH)};
  const Extents block = {interleaved ? shape[0] : 1,
                         tiff.tiled() ? wide(TIFFTAG_TILELENGTH) : std::min(wide(TIFFTAG_ROWSPERSTRIP), shape[1]),
                         tiff.tiled() ? wide(TIFFTAG_TILEWIDTH) : shape[2]};
  if (shape != blocks.shape || block != blocks.chunk_shape) return "the driver's blocks are not the stored ones";
  const auto bytes = static_cast<double>(block[0] * size_of(blocks.type)) * static_cast<double>(block[1] * block[2]);
  return bytes > std::numeric_limits<int>::max() ? "its blocks are larger than 2 GiB" : "";
}

FileVersion version_of(const SourceVariable& source, const DatasetName& name) {
  return source.container.empty() ? source.file->version() : FileVersion{name.path, name.stamp.value_or(FileStamp{})};
}

// Leaves the directory in `opened`, since parsing it takes as long as decoding a small tile.
std::shared_ptr<TiffNotes> inspect(const SourceVariable& source, const DatasetName& name,
                                   const VariableDescriptor& blocks, bool identified,
                                   std::unique_ptr<TiffDirectory>& opened) {
  auto notes = std::make_shared<TiffNotes>();
  GDALMajorObject& band = *source.shown;
  // The driver shows one huge strip as rows, which have no offsets of their own. Asking may make it look for sidecars.
  notes->one_stream = blocks.chunk_shape[1] == 1 && blocks.shape[1] > kMostRowsOfAWholeStrip &&
                      size_of(blocks.type) == 1 && band.GetMetadataItem("BLOCK_OFFSET_0_0", "TIFF") != nullptr &&
                      band.GetMetadataItem("BLOCK_OFFSET_0_1", "TIFF") == nullptr;
  // Asking a handle's own band makes the driver look for sidecars.
  const bool first = source.path.stays_in_root() && name.prefix.empty();
  const char* const offset = first ? "0" : band.GetMetadataItem("IFD_OFFSET", "TIFF");
  if (!identified || !name.stamp || offset == nullptr) {
    notes->obstacle = "the file has no safe identity";
    return notes;
  }
  if (place_of(name.path) == Place::kArchive) {
    notes->obstacle = kInAnArchive;
    return notes;
  }
  if (source.path.passes_a_mask()) {
    notes->obstacle = "the driver does not tell which file holds a mask";
    return notes;
  }
  if (!source.slow_to_reach() && ChunkGrid(blocks).chunk_count() < kTinyImageBytes / ChunkGrid(blocks).chunk_bytes()) {
    notes->obstacle = "it is too small for that to pay";
    return notes;
  }
  const FileVersion version = version_of(source, name);
  notes->directory = static_cast<std::uint64_t>(CPLAtoGIntBig(offset));
  RawFile file(version);
  opened = std::make_unique<TiffDirectory>(file, notes->directory);
  const TiffDirectory& tiff = *opened;
  notes->obstacle = obstacle_in(tiff, blocks);
  file.require_unchanged();
  return notes;
}

bool is_on(const char* option) { return option != nullptr && CPLTestBool(option); }

bool is_off(const char* option) { return option != nullptr && !CPLTestBool(option); }

// The driver reads this option again whenever it returns to a directory.
const char* obstacle_to_jpeg() {
  return is_off(CPLGetConfigOption("CONVERT_YCBCR_TO_RGB", nullptr)) ? kLeavesPartsUnset : nullptr;
}

// Also for an overview file, which the driver opens when it is first needed.
bool is_or_was_on(const SourceVariable& source, const char* option) {
  return is_on(source.file->option_at_open(option)) ||
         (!source.container.empty() && is_on(CPLGetConfigOption(option, nullptr)));
}

// Its threads have code of their own, which ignores fractions of pixels and converts in other runs.
bool driver_has_threads(const SourceFile& file) {
  return file.option_at_open("GDAL_NUM_THREADS") != nullptr || file.request().options.FindName("NUM_THREADS") >= 0;
}

// The driver's threads take the nodata value from the TIFF file alone, as a double, and convert it straight to the
// buffer's type. Where that gives something else, the result depends on the request.
std::vector<std::byte> gap_values(const SourceFile& file, Gaps::Bands bands) {
  const GDALDataType type = bands.front()->GetRasterDataType();
  const auto size = static_cast<std::size_t>(GDALGetDataTypeSizeBytes(type));
  std::vector<std::byte> values(bands.size() * size);
  for (std::size_t number = 0; number < bands.size(); ++number) {
    GDALRasterBand& band = *bands[number];
    std::byte* const value = &values[number * size];
    int found = FALSE;
    bool plain = false;
    if (type == GDT_Int64 || type == GDT_UInt64) {
      const auto bits = type == GDT_Int64 ? static_cast<std::uint64_t>(band.GetNoDataValueAsInt64(&found))
                                          : band.GetNoDataValueAsUInt64(&found);
      if (found != FALSE) std::memcpy(value, &bits, size);
    } else if (const double nodata = band.GetNoDataValue(&found); found != FALSE) {
      const bool wraps = kBytesMayBeSigned && type == GDT_Byte && nodata < 0 && nodata >= -128 &&
                         nodata == std::round(nodata) &&
                         band.GetMetadataItem("PIXELTYPE", "IMAGE_STRUCTURE") != nullptr;
      double kept = wraps ? nodata + 256 : nodata;
      GDALCopyWords64(&kept, GDT_Float64, 0, value, type, 0, 1);
      GDALCopyWords64(value, type, 0, &kept, GDT_Float64, 0, 1);
      plain = (kept == nodata || (std::isnan(kept) && std::isnan(nodata))) && !nodata_from_sidecar(band);
    }
    if (found != FALSE && !plain &&
        (driver_has_threads(file) || CPLGetConfigOption("GDAL_NUM_THREADS", nullptr) != nullptr)) {
      throw UseSourceDriver("the driver fills its gaps in several ways", UseSourceDriver::Then::kStayThere);
    }
  }
  return values;
}

Route route_tiff(const SourceVariable& source, const RouteOptions& options) {
  const std::string compression = source.structure("COMPRESSION");
  const VariableDescriptor blocks = source.in_blocks(source.interleaved() ? source.depth() : 1);
  const bool worth_keeping = Admission::keeps(!compression.empty(), source.slow_to_reach());
  if (!worth_keeping && !Admission::reads_uncached(ChunkGrid(blocks))) return Route::bypass(kUncompressed);
  if (compression.empty() &&
      (is_or_was_on(source, "GTIFF_DIRECT_IO") || is_or_was_on(source, "GTIFF_VIRTUAL_MEM_IO"))) {
    return Route::bypass("the driver has been told to read it in a way of its own");
  }
  const bool is_jpeg = compression.contains("JPEG");
  if (is_jpeg && (is_off(source.file->option_at_open("CONVERT_YCBCR_TO_RGB")) || obstacle_to_jpeg() != nullptr))
    return Route::bypass(kLeavesPartsUnset);
  Route route = Route::cached(source);
  route.codec = compression.empty() ? "none" : compression;
  const DatasetName name = source.container.empty() ? source.file->name() : DatasetName::parse(source.container);
  std::unique_ptr<TiffDirectory> opened;
  const auto notes = route.product->notes<TiffNotes>(
      route.key.text(), [&] { return inspect(source, name, blocks, route.shared, opened); });
  const std::string obstacle = options.direct_decode ? notes->obstacle : kDirectDecodeIsOff;
  if (!worth_keeping && !obstacle.empty()) return Route::bypass(kUncompressed);
  if (!obstacle.empty() && is_or_was_on(source, "GTIFF_IGNORE_READ_ERRORS"))
    return Route::bypass("the driver has been told to hide its errors");
  // Whether the driver can go on through such a strip depends on what else the handle has been asked.
  if (notes->one_stream && source.structure("NBITS") == "1") return Route::bypass("a bilevel image in one strip");

  route.hidden_overviews = is_jpeg;
  if (is_jpeg) route.late_obstacle = obstacle_to_jpeg;
  route.reads_by_blocks = !driver_has_threads(*source.file) &&
                          (source.container.empty() || CPLGetConfigOption("GDAL_NUM_THREADS", nullptr) == nullptr);
  if (notes->one_stream)
    return through_driver(std::move(route), source, stream_of(source), Access::kStream, "one strip");

  VariableDescriptor chunks = blocks;
  group_strips(chunks);
  // On a network, the other tiles of a group would cost requests of their own.
  if (!source.slow_to_reach()) group_tiles(chunks);
  route.groups_blocks = chunks.chunk_shape != blocks.chunk_shape;
  route.chunks_are_as_wide_as_blocks = chunks.chunk_shape[2] == blocks.chunk_shape[2];
  // A group of strips has gaps that stock GDAL would not meet, and so would send no requests for sidecars.
  const Gaps::Rule refuse = [](const SourceFile& /*file*/, Gaps::Bands /*bands*/) -> std::vector<std::byte> {
    throw UseSourceDriver("it lies on a network and lacks strips", UseSourceDriver::Then::kStayThere);
  };
  const Gaps::Rule rule = route.groups_blocks && source.file->server() != nullptr ? refuse : gap_values;
  const auto find_gaps = [&] { route.gaps = std::make_shared<Gaps>(source, rule, *route.product, route.key.text()); };
  if (!obstacle.empty()) {
    find_gaps();
    return through_driver(std::move(route), source, chunks, Access::kParallel, obstacle);
  }
  FileVersion file = version_of(source, name);
  route.key.files = {{file.path, file.stamp}};
  route.key.part = std::to_string(notes->directory) + " in rows of " + std::to_string(blocks.chunk_shape[1]);
  route.key.decoder.clear();
  find_gaps();
  route.provider = std::make_unique<TiffProvider>(
      source.file->cache(), TiffProvider::Image{std::move(file), notes->directory, blocks, chunks, route.gaps},
      std::move(opened), options.threads);
  route.direct = true;
  route.chunks_are_cheap = compression != "LZMA";
  route.reason = !worth_keeping ? kUncompressed : route.codec;
  if (!worth_keeping) route.mode = Route::Mode::kUncached;
  return route;
}

}  // namespace

const Format kTiffFormat = {
    .route = route_tiff,
    .options_read_at_open =
        "CONVERT_YCBCR_TO_RGB=YES GDAL_ENABLE_TIFF_SPLIT=YES GDAL_TIFF_INTERNAL_MASK_TO_8BIT=YES GTIFF_DIRECT_IO=NO "
        "GTIFF_IGNORE_READ_ERRORS=NO GTIFF_VIRTUAL_MEM_IO=NO",
    .takes_over_gdals_file = true,
    .overviews = Format::Overviews::kIfBothSidesShrink,
    .sidecars = Format::Sidecars::kLate,
    .downloads = Format::Downloads::kFailLoudly};

}  // namespace rcache
