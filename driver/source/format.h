#pragma once

#include "registry.h"
#include "route.h"

namespace rcache {

// How the files of a wrapped driver are read, and what the other layers must know of its habits.
struct Format {
  // When the driver's dataset chooses one overview for all bands, before GDAL's own resampling gets the request.
  enum class Overviews : std::uint8_t { kLeftToGdal, kIfBothSidesShrink, kIfEitherSideShrinks };

  // When the driver looks for sidecars. Where that is not known, no header is kept.
  enum class Sidecars : std::uint8_t { kUnknown, kAtOpen, kLateForOverviews, kLate };
  // How the plugin hears that a driver has not got some bytes of a file on a network. Unless it does, no header of
  // such a file is kept. A driver that is watched may only seek and read.
  enum class Downloads : std::uint8_t { kMayFailSilently, kFailLoudly, kAreWatched };
  // Of the driver's multidimensional API.
  struct Arrays {
    bool are_wrapped = false;
    bool repeat_on_a_step_of_zero = false;
    bool keep_what_is_advised = false;
    // So that the driver must hear of advice before it serves a read. The one for Zarr can hang on a damaged chunk.
    bool convert_what_is_advised_otherwise = false;
  };

  // What GDAL keeps of this format without the plugin. The sizes and speeds serve only the report's estimate.
  struct Stock {
    enum class Blocks : std::uint8_t { kWholeChunks, kSingleLayers, kNone };
    Blocks in_block_cache = Blocks::kWholeChunks;  // when it reads bands
    std::int64_t library_bytes = 0;                // the driver's own cache of chunks, beside the last one
    int slowness = 100;  // its time for a chunk that the plugin decodes itself, in hundredths of the plugin's
    bool has_one_lock = false;
  };

  static bool never(const DatasetName& /*name*/) { return false; }
  static bool always(const DatasetName& /*name*/) { return true; }

  Route (*route)(const SourceVariable&, const RouteOptions&);
  // The configuration options that can change pixels, as for options_named. Handles that differ in them share none of
  // the chunks that the driver decodes. Only its default can undo one that has been set since the open.
  const char* options_read_at_open = "";
  const char* option_read_late = "";        // when a band is first decoded; as NAME=DEFAULT
  const char* option_for_spares = nullptr;  // set while a handle for loads opens; as NAME=VALUE
  const char* index_ending = "";            // of a file that the driver reads at the open, and does not list
  bool decoding_may_change_nodata = false;  // needs a late option
  bool keeps_what_it_decodes = false;       // outside GDAL's block cache
  bool opens_files_while_reading = false;   // with the credentials of that moment
  bool has_a_file_for_each_chunk = false;
  bool takes_over_gdals_file = false;  // and opens none by its name until it is read from
  bool reads_vendors_files_at_open = false;
  bool embeds_a_dataset = false;  // which resamples and works out statistics in its own way
  // Its overviews lie in its own file, absent tiles show the nodata value, and its vector layers are not wrapped.
  bool is_a_database = false;
  Overviews overviews = Overviews::kLeftToGdal;
  Sidecars sidecars = Sidecars::kUnknown;
  Downloads downloads = Downloads::kMayFailSilently;
  // For a file under this name. See LibraryView.
  bool (*library_shares_file)(const DatasetName&) = never;
  // Whether an open could show something else than what is on the disk.
  bool (*library_may_show_another)(const SourceFile&) = nullptr;
  // Whether what the driver tells of it may come from files that it names, so that no header can stand for it.
  bool (*refers_to_other_files)(const SourceFile&, ProductCache&) = nullptr;
  Arrays arrays = {};
  Stock stock = {};
};

#define RCACHE_DECLARE(driver, other_name, format, stake) extern const Format format;
RCACHE_FORMATS(RCACHE_DECLARE)  // NOLINT(readability-redundant-declaration): a format may have two drivers

}  // namespace rcache
