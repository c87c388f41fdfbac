#pragma once

#include <gdal_priv.h>

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "attempt.h"
#include "band_path.h"
#include "source_file.h"

namespace rcache {

class CachedBand;
class CachedDataset;
class LayerReader;
struct Format;

// The wrappers of one handle's overviews and masks, made when they are asked for. A source band has one wrapper,
// however it is reached.
class Wrappers : Pinned {
 public:
  Wrappers(CachedDataset& root, std::shared_ptr<SourceFile> file);
  ~Wrappers();

  // GDAL turns a dataset's overviews off through a method that is not virtual, for a call or for good. While this
  // lives, those of the sources are off where their wrappers' are. A source may ask its overviews' datasets.
  class MirroredSwitches : Pinned {
   public:
    explicit MirroredSwitches(const Wrappers& wrappers);
    ~MirroredSwitches();

   private:
    std::vector<GDALDataset*> turned_off_;
  };

  // Threads that share a handle take turns at reading. GDAL does not promise that they may share one, but programs get
  // away with it where the driver has a lock of its own, as the one for netCDF has.
  [[nodiscard]] std::unique_lock<std::recursive_mutex> take_turn() { return std::unique_lock(turn_); }

  SourceFile& file() const { return *file_; }
  Attempt& attempt() { return attempt_; }
  // Runs a read of these bands that the cache has not served. It is given the first band of the stand-in that is to
  // serve it, or none for the handle's own source.
  CPLErr by_driver(LayerReader& reader, std::span<const int> bands, const std::function<CPLErr(GDALRasterBand*)>& read);
  // None unless the source is lazy, and can answer that.
  const Answer* recall(const Question& question) const;
  // The band one step from `parent`. None if the source has none; the source's own if it is writable.
  GDALRasterBand* related(CachedBand& parent, BandPath::Step step);
  // For when the source's overviews or masks are about to change, or to be closed.
  void forget_related();
  void flush(bool at_closing);

 private:
  CachedDataset* recalled_overview(int level);
  CachedDataset* wrapper_of(GDALDataset* source) const;

  std::recursive_mutex turn_;
  CachedDataset& root_;
  std::shared_ptr<SourceFile> file_;
  Attempt attempt_{*file_};
  std::map<GDALDataset*, std::unique_ptr<CachedDataset>> datasets_;
  std::map<int, std::unique_ptr<CachedDataset>> recalled_overviews_;
  std::map<GDALRasterBand*, std::unique_ptr<CachedBand>> loose_bands_;  // those that are no dataset's own
  // The program may still point to these, as it may to the source's.
  std::vector<std::unique_ptr<GDALMajorObject>> forgotten_;
};

}  // namespace rcache
