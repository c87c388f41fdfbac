#include "band_path.h"

#include <algorithm>

namespace rcache {

GDALRasterBand* BandPath::Step::from(GDALRasterBand& band) const {
  if (kind == Kind::kOverview) return band.GetOverview(index);
  if (kind == Kind::kMask) return band.GetMaskBand();
  GDALDataset* const dataset = band.GetDataset();
  return dataset != nullptr && index <= dataset->GetRasterCount() ? dataset->GetRasterBand(index) : nullptr;
}

BandPath BandPath::then(Step step) const {
  BandPath longer = *this;
  if (step.kind != Step::Kind::kBand || step.index != 1 || !steps_.empty()) longer.steps_.push_back(step);
  return longer;
}

GDALRasterBand* BandPath::find_in(GDALDataset& root) const {
  GDALRasterBand* band = root.GetRasterCount() > 0 ? root.GetRasterBand(1) : nullptr;
  for (const Step& step : steps_) {
    if (band != nullptr) band = step.from(*band);
  }
  return band;
}

bool BandPath::stays_in_root() const {
  return std::ranges::all_of(steps_, [](const Step& step) { return step.kind == Step::Kind::kBand; });
}

bool BandPath::passes_a_mask() const {
  return std::ranges::any_of(steps_, [](const Step& step) { return step.kind == Step::Kind::kMask; });
}

std::string BandPath::text() const {
  std::string text;
  for (const Step& step : steps_) {
    if (!text.empty()) text += ' ';
    text += step.kind == Step::Kind::kMask
                ? "mask"
                : (step.kind == Step::Kind::kBand ? "band " : "overview ") + std::to_string(step.index);
  }
  return text;
}

}  // namespace rcache
