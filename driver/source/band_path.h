#pragma once

#include <gdal_priv.h>

#include <cstdint>
#include <string>
#include <vector>

namespace rcache {

// The way from a dataset to one of its bands, overviews or masks. It leads to the same band in every handle.
class BandPath {
 public:
  struct Step {
    enum class Kind : std::uint8_t { kBand, kOverview, kMask };
    Kind kind = Kind::kBand;
    int index = 0;

    // None if there is no such band. kBand goes to a band of the same dataset.
    GDALRasterBand* from(GDALRasterBand& band) const;
  };

  BandPath then(Step step) const;
  GDALRasterBand* find_in(GDALDataset& root) const;
  bool stays_in_root() const;
  bool passes_a_mask() const;
  // Such as "overview 1 mask"; empty for the root's first band.
  std::string text() const;

 private:
  std::vector<Step> steps_;  // from the root's first band
};

}  // namespace rcache
