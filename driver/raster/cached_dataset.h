#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "cache_domain.h"
#include "gdal_versions.h"
#include "layer_reader.h"
#include "tree.h"
#include "wrappers.h"

namespace rcache {

// A dataset that looks like its source and reads through the cache.
class CachedDataset final : public ProxyDatasetBase {
 public:
  // Opens the source, and wraps it if its driver is one that the settings allow. None if it does not open.
  static std::unique_ptr<GDALDataset> open(OpenRequest request, const Format* expected, const Settings& settings,
                                           const char* const* siblings);

  // A handle's root, which owns its source.
  CachedDataset(const std::shared_ptr<SourceFile>& file, GDALDatasetUniquePtr source, const Format& format);
  // An overview or a mask. `place` tells where its first band is.
  CachedDataset(Wrappers& wrappers, GDALDataset& source, const SourceVariable& place);
  ~CachedDataset() override;

  void for_each_reader(const std::function<void(LayerReader&)>& action) const;
  void mirror_overview_switch();
  // Drops what the wrapper holds, and leaves the source alone.
  void flush_wrapper(bool at_closing);

  void SetDescription(const char* text) override;
  char** GetMetadataDomainList() override;
  MetadataList GetMetadata(const char* domain) override;
  const char* GetMetadataItem(const char* name, const char* domain) override;
  CPLErr SetMetadata(MetadataList items, const char* domain) override { return changed().SetMetadata(items, domain); }
  CPLErr SetMetadataItem(const char* name, const char* value, const char* domain) override {
    return changed().SetMetadataItem(name, value, domain);
  }
  const OGRSpatialReference* GetSpatialRef() const override;
  CPLErr SetSpatialRef(const OGRSpatialReference* crs) override { return changed().SetSpatialRef(crs); }
  CPLErr SetGCPs(int count, const GDAL_GCP* points, const OGRSpatialReference* crs) override {
    return changed().SetGCPs(count, points, crs);
  }
  FlushResult FlushCache(bool at_closing) override;
  CPLErr CreateMaskBand(int flags) override;
  CPLErr AdviseRead(int x, int y, int width, int height, int buffer_width, int buffer_height, GDALDataType type,
                    int band_count, int* bands, OptionList options) override;
  bool GetRawBinaryLayout(RawBinaryLayout& layout) override { return source_->GetRawBinaryLayout(layout); }
  void ClearStatistics() override { source_->ClearStatistics(); }
  std::shared_ptr<GDALGroup> GetRootGroup() const override {
    return tree_ ? tree_->wrap(source_->GetRootGroup()) : source_->GetRootGroup();
  }

  // A netCDF file that is opened for both can hold vector layers too.
  int GetLayerCount() RCACHE_CONST_SINCE_3_12 override { return source_ != nullptr ? source_->GetLayerCount() : 0; }
  RCACHE_CONST_SINCE_3_12 OGRLayer* GetLayer(int index) RCACHE_CONST_SINCE_3_12 override {
    return source_->GetLayer(index);
  }
  int TestCapability(const char* name) RCACHE_CONST_SINCE_3_12 override { return source_->TestCapability(name); }
  // A database answers these without any layer.
  OGRLayer* GetLayerByName(const char* name) override { return source_->GetLayerByName(name); }
  OGRLayer* ExecuteSQL(const char* statement, OGRGeometry* filter, const char* dialect) override {
    return source_->ExecuteSQL(statement, filter, dialect);
  }
  void ReleaseResultSet(OGRLayer* result) override { source_->ReleaseResultSet(result); }
  OGRErr AbortSQL() override { return source_->AbortSQL(); }
  OGRErr StartTransaction(int force) override { return source_->StartTransaction(force); }
  OGRErr CommitTransaction() override { return source_->CommitTransaction(); }
  OGRErr RollbackTransaction() override { return source_->RollbackTransaction(); }
  std::vector<std::string> GetFieldDomainNames(CSLConstList options) const override {
    return source_->GetFieldDomainNames(options);
  }
  const OGRFieldDomain* GetFieldDomain(const std::string& name) const override { return source_->GetFieldDomain(name); }
  std::vector<std::string> GetRelationshipNames(CSLConstList options) const override {
    return source_->GetRelationshipNames(options);
  }
  const GDALRelationship* GetRelationship(const std::string& name) const override {
    return source_->GetRelationship(name);
  }

 protected:
  GDALDataset* RefUnderlyingDataset() const override { return source_; }
  CPLErr IRasterIO(GDALRWFlag direction, int x, int y, int width, int height, void* data, int buffer_width,
                   int buffer_height, GDALDataType type, int band_count, BandMap bands, GSpacing pixel_space,
                   GSpacing line_space, GSpacing band_space, GDALRasterIOExtraArg* extra) override;
  CPLErr IBuildOverviews(const char* method, int level_count, const int* levels, int band_count, const int* bands,
                         GDALProgressFunc progress, void* progress_data, CSLConstList options) override;
  int CloseDependentDatasets() override;
  CPLErr changing_overviews(const std::function<CPLErr()>& change) override;
  CPLErr close_source() override;
  std::unique_ptr<GDALDataset> open_again() const override;

 private:
  // The source, for a call that changes it.
  GDALDataset& changed();
  void wrap_bands(const SourceVariable& place);
  LayerReader* first_reader() const { return readers_.empty() ? nullptr : readers_.front().get(); }

  std::unique_ptr<Wrappers> own_wrappers_;  // the root's
  Wrappers& wrappers_;
  GDALDataset* source_;  // none after closing
  // One for all bands, or one each if they differ in type or block size.
  std::vector<std::shared_ptr<LayerReader>> readers_;
  std::shared_ptr<Tree> tree_;  // if it was opened for its arrays
  CacheDomain domain_;
};

}  // namespace rcache
