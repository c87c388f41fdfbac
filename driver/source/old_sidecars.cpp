#include "old_sidecars.h"

#include <utility>

namespace rcache {
namespace {

// Names protected members, in order to reach them in the source.
struct PamInternals : GDALPamDataset {
  using GDALPamDataset::BuildPamFilename;
  using GDALPamDataset::oOvManager;
  using GDALPamDataset::PamInitialize;
  using GDALPamDataset::psPam;
  using GDALPamDataset::SetPhysicalFilename;
  using GDALPamDataset::TryLoadXML;
};

const GDALDatasetPamInfo* pam_of(GDALDataset& dataset) {
  const auto* const with_xml = dynamic_cast<GDALPamDataset*>(&dataset);
  return with_xml == nullptr ? nullptr : with_xml->*&PamInternals::psPam;
}

// Without a path, it gets its usual name again.
void name_xml(GDALPamDataset& dataset, const char* path) {
  if (GDALDatasetPamInfo* const info = dataset.*&PamInternals::psPam)
    CPLFree(std::exchange(info->pszPamFilename, path == nullptr ? nullptr : CPLStrdup(path)));
  if ((dataset.GetPamFlags() & GPF_DISABLED) == 0) (dataset.*&PamInternals::BuildPamFilename)();
}

}  // namespace

bool has_sought_xml(GDALDataset& dataset) {
  const GDALDatasetPamInfo* const info = pam_of(dataset);
  return info != nullptr && info->pszPamFilename != nullptr;
}

std::string physical_file_of(GDALDataset& dataset) {
  const GDALDatasetPamInfo* const info = pam_of(dataset);
  return info == nullptr ? "" : info->osPhysicalFilename.c_str();
}

XmlStandIn::XmlStandIn(GDALDataset& dataset, const std::string& contents)
    : dataset_(dynamic_cast<GDALPamDataset*>(&dataset)),
      path_(CPLSPrintf("/vsimem/rcache-%p.xml", static_cast<void*>(this))),
      exists_(!contents.empty()) {
  if (dataset_ == nullptr) return;
  (dataset_->*&PamInternals::PamInitialize)();
  name_xml(*dataset_, path_.c_str());
  auto* const bytes = reinterpret_cast<GByte*>(const_cast<char*>(contents.data()));
  if (exists_) VSIFCloseL(VSIFileFromMemBuffer(path_.c_str(), bytes, contents.size(), FALSE));
}

XmlStandIn::~XmlStandIn() {
  if (dataset_ == nullptr) return;
  name_xml(*dataset_, nullptr);
  if (exists_) VSIUnlink(path_.c_str());
}

void XmlStandIn::catch_up() {
  if (dataset_ == nullptr) return;
  dataset_->SetPamFlags(dataset_->GetPamFlags() & ~(GPF_DISABLED | GPF_DIRTY));
  if (exists_) (dataset_->*&PamInternals::TryLoadXML)(nullptr);
}

void move_sidecars(GDALDataset& dataset, const std::string& path, bool overviews_too) {
  auto* const with_xml = dynamic_cast<GDALPamDataset*>(&dataset);
  if (with_xml == nullptr) return;
  (with_xml->*&PamInternals::SetPhysicalFilename)(path.c_str());
  name_xml(*with_xml, nullptr);
  // A subdataset names its overview file in the .aux.xml file.
  const GDALDatasetPamInfo* const info = pam_of(dataset);
  if (overviews_too && (info == nullptr || info->osSubdatasetName.empty()))
    (with_xml->*&PamInternals::oOvManager).Initialize(with_xml, path.c_str());
}

void keep_from_saving(GDALDataset& dataset, bool overviews_too) {
  if (auto* const with_xml = dynamic_cast<GDALPamDataset*>(&dataset))
    with_xml->SetPamFlags(with_xml->GetPamFlags() | GPF_NOSAVE);
  GDALRasterBand* const band = overviews_too && dataset.GetRasterCount() > 0 ? dataset.GetRasterBand(1) : nullptr;
  for (int level = 0; band != nullptr && level < band->GetOverviewCount(); ++level) {
    GDALRasterBand* const overview = band->GetOverview(level);
    if (overview != nullptr && overview->GetDataset() != nullptr) keep_from_saving(*overview->GetDataset(), false);
  }
}

void limit_sidecars(GDALDataset& dataset, const CPLStringList& siblings) {
  if (auto* const with_xml = dynamic_cast<GDALPamDataset*>(&dataset))
    (with_xml->*&PamInternals::oOvManager).TransferSiblingFiles(CSLDuplicate(siblings.List()));
}

}  // namespace rcache
