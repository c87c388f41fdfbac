#include "on_behalf.h"

#include <gdal_pam.h>

#include <cstring>
#include <string>
#include <utility>

#include "gdal_versions.h"
#include "quiet_errors.h"

namespace rcache {
namespace {

// Names a protected member, in order to reach it in another band.
struct PamBandInternals : GDALPamRasterBand {
  using GDALPamRasterBand::psPam;
};

// None if the band saves nothing. Asking for a histogram makes its driver read what has been saved.
GDALRasterBandPamInfo* saved_by(GDALRasterBand& band) {
  const QuietErrors quiet;
  has_saved_histogram(band);
  const auto* const with_xml = dynamic_cast<GDALPamRasterBand*>(&band);
  return with_xml == nullptr ? nullptr : with_xml->*&PamBandInternals::psPam;
}

// Tells whether there were any.
bool forget_changes(GDALPamDataset* dataset) {
  if (dataset == nullptr) return false;
  const int flags = dataset->GetPamFlags();
  dataset->SetPamFlags(flags & ~GPF_DIRTY);
  return (flags & GPF_DIRTY) != 0;
}

// Other than those in the file itself. Asking the GRIB driver would make it add metadata, which it then saves.
bool has_statistics(GDALRasterBand& band) {
  return band.GDALMajorObject::GetMetadataItem("STATISTICS_MINIMUM") != nullptr ||
         band.GDALMajorObject::GetMetadataItem("STATISTICS_VALID_PERCENT") != nullptr;
}

void copy_statistics(GDALRasterBand& from, GDALRasterBand& to) {
  if (!has_statistics(from) && !has_statistics(to)) return;
  for (const char* const name : {"APPROXIMATE", "MINIMUM", "MAXIMUM", "MEAN", "STDDEV", "VALID_PERCENT"}) {
    const std::string item = std::string("STATISTICS_") + name;
    const char* const value = from.GetMetadataItem(item.c_str());
    const char* const present = to.GetMetadataItem(item.c_str());
    if (value != present && (value == nullptr || present == nullptr || std::strcmp(value, present) != 0))
      to.SetMetadataItem(item.c_str(), value);
  }
}

}  // namespace

bool has_saved_histogram(GDALRasterBand& band) {
  double ignored = 0;
  int buckets = 0;
  GUIntBig* counts = nullptr;
  const CPLErr result = band.GetDefaultHistogram(&ignored, &ignored, &buckets, &counts, FALSE, nullptr, nullptr);
  CPLFree(counts);
  return result == CE_None;
}

CPLErr on_behalf_of(GDALRasterBand& own, GDALRasterBand& stand_in, const std::function<CPLErr()>& work) {
  if (&own == &stand_in) return work();
  // As that work would have.
  own.GetNoDataValue(nullptr);
  if (kBytesMayBeSigned) own.GetMetadataItem("PIXELTYPE", "IMAGE_STRUCTURE");
  GDALRasterBandPamInfo none{};
  GDALRasterBandPamInfo* ours = saved_by(own);
  GDALRasterBandPamInfo* theirs = saved_by(stand_in);
  if (ours == nullptr || theirs == nullptr) ours = theirs = &none;
  copy_statistics(own, stand_in);
  forget_changes(theirs->poParentDS);
  std::swap(ours->psSavedHistograms, theirs->psSavedHistograms);
  const CPLErr result = work();
  std::swap(ours->psSavedHistograms, theirs->psSavedHistograms);
  copy_statistics(stand_in, own);
  if (forget_changes(theirs->poParentDS) && ours->poParentDS != nullptr) ours->poParentDS->MarkPamDirty();
  return result;
}

}  // namespace rcache
