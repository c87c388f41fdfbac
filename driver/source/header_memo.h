#pragma once

#include <ogr_spatialref.h>

#include <memory>

#include "source_file.h"

namespace rcache {

// Remembers a GeoTIFF's CRS and mask flags from one handle to the next. Working them out takes most of the time of
// a request that opens a file, reads a warm window and closes it. Only for a file without sidecars,
// so that its bytes and the options are all that the answers can depend on.
class HeaderMemo {
 public:
  HeaderMemo(SourceFile& file, bool enabled);

  const OGRSpatialReference* crs();
  bool has_given_crs() const { return crs_ != nullptr; }
  int mask_flags(GDALRasterBand& band);
  // For when the handle is changed, and so may answer otherwise than a new one.
  void disable() { enabled_ = false; }

 private:
  struct Notes;
  // A program may hold a reference to a CRS for longer than its dataset lives.
  struct Release {
    void operator()(OGRSpatialReference* crs) const { crs->Release(); }
  };

  // None if the memo must not be used.
  Notes* notes();
  std::optional<FileStamp> folder_version() const;
  bool has_no_sidecars(Notes& notes) const;
  bool may_remember() const;

  SourceFile& file_;
  bool enabled_;
  const std::string options_at_open_;
  std::shared_ptr<Notes> notes_;
  std::unique_ptr<OGRSpatialReference, Release> crs_;
};

}  // namespace rcache
