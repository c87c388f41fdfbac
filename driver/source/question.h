#pragma once

#include <gdal_priv.h>

#include <array>
#include <bit>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace rcache {

// A dataset whose bands are all alike.
struct Layout {
  int width = 0;
  int height = 0;
  int band_count = 0;
  GDALDataType type = GDT_Unknown;
  int block_width = 0;
  int block_height = 0;
  bool forces_caching = false;
  bool has_sought_xml = false;   // its .aux.xml file
  GDALDriver* driver = nullptr;  // an overview may have none
  std::string description;

  // None if its bands differ.
  static std::optional<Layout> of(GDALDataset& dataset);
  // Whether reads that fit the other fit this. It may have more, as a cube has once it has been appended to.
  bool has_the_bands_of(const Layout& other) const;
};

// A program may hold a reference to a CRS for longer than its dataset lives.
struct ReleaseCrs {
  void operator()(OGRSpatialReference* crs) const { crs->Release(); }
};
using Crs = std::unique_ptr<OGRSpatialReference, ReleaseCrs>;

// What a getter has given. Each kind of question fills the members that it needs.
struct Answer {
  int code = 0;            // a count, flags, a status, whether there is a number, or whether an open locks the file
  std::uint64_t bits = 0;  // of that number
  std::array<double, 6> transform{};
  CPLStringList texts;
  // A CRS is in one or both forms. Each is made from the other when it is needed, under its header's lock.
  mutable Crs crs;
  mutable std::optional<std::string> crs_text;  // empty if no text gives the same CRS again
  std::unique_ptr<Layout> layout;

  template <typename Number>
  Number number(int* found) const {
    if (found != nullptr) *found = code;
    return std::bit_cast<Number>(bits);
  }
  // GDAL's getters give lists that are not const, and must not be changed all the same.
  char** list() const { return const_cast<char**>(texts.List()); }
  const char* text() const { return texts.empty() ? nullptr : texts[0]; }
  std::int64_t bytes() const;
};

// A call of one of GDAL's getters whose answer can be kept.
struct Question {
  enum class Kind : std::uint8_t {
    kMetadata,
    kMetadataItem,
    // Of a dataset.
    kLayout,
    kCrs,
    kGeoTransform,
    kGcpCount,
    kFileList,
    kLayerCount,
    // Of a band.
    kDescription,
    kUnit,
    kCategoryNames,
    kOverviewCount,
    kArbitraryOverviews,
    kMaskFlags,
    kMaskIsGdalsOwn,
    // Of a band, and settled for all bands once one has been asked.
    kNodata,
    kNodataAsInt64,
    kNodataAsUInt64,
    kScale,
    kOffset,
    kColorInterpretation,
    kHasColorTable,
    kIsMask,
    kAccessPattern,
  };
  static constexpr int kRoot = -1;

  Kind kind = Kind::kLayout;
  int level = kRoot;  // or the number of an overview
  int band = 0;       // or from 1
  std::optional<std::string> name;
  std::optional<std::string> domain;

  static Question of(Kind kind, int level, int band, const char* name, const char* domain);

  // False for metadata that may depend on what else has been asked or read.
  bool can_be_kept() const;
  bool is_plain_number() const { return kind >= Kind::kNodata; }
  bool is_of_structure() const { return domain == "IMAGE_STRUCTURE" || (kind == Kind::kLayout && level == kRoot); }
  bool is_of_overviews_or_masks() const;
  // Vendors' metadata files have names of their own, so any file in the folder may be one.
  bool depends_on_the_folder() const { return kind == Kind::kFileList || domain == "RPC"; }
  std::string text() const;

  Answer put_to(GDALDataset& root) const;
  // For one that the program has not asked. A band would keep its mask when it is given a nodata value.
  void take_back_from(GDALDataset& root) const;
};

// The root, or an overview that has the same band for each of the root's. None if there is no such one.
GDALDataset* dataset_at(GDALDataset& root, int level);
// Whether GDAL works this mask out from nodata values or a 16-bit alpha band.
bool is_computed_mask(GDALRasterBand* mask, int flags);

}  // namespace rcache
