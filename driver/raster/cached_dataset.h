#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "cache_domain.h"
#include "cached_band.h"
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
                                           GDALOpenInfo* info);

  // A handle's root.
  explicit CachedDataset(const std::shared_ptr<SourceFile>& file);
  // An overview that the file's header tells of.
  CachedDataset(Wrappers& wrappers, int level);
  // An overview or a mask. `place` tells where its first band is.
  CachedDataset(Wrappers& wrappers, GDALDataset& source, const SourceVariable& place);
  ~CachedDataset() override;

  // Which is opened for this, if it is lazy.
  GDALDataset& source() const;
  // For this dataset or one of its bands. None if it is the source that must be asked.
  const Answer* recall(Question::Kind kind, int band = 0, const char* name = nullptr,
                       const char* domain = nullptr) const;
  void for_each_reader(const std::function<void(LayerReader&)>& action) const;
  // Drops what the wrapper holds, and leaves the source alone.
  void flush_wrapper(bool at_closing);

  void SetDescription(const char* text) override;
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
  int GetGCPCount() override;
  char** GetFileList() override;
  FlushResult FlushCache(bool at_closing) override;
  CPLErr CreateMaskBand(int flags) override;
  CPLErr AdviseRead(int x, int y, int width, int height, int buffer_width, int buffer_height, GDALDataType type,
                    int band_count, int* bands, OptionList options) override;
  bool GetRawBinaryLayout(RawBinaryLayout& layout) override { return source().GetRawBinaryLayout(layout); }
  void ClearStatistics() override { source().ClearStatistics(); }
  std::shared_ptr<GDALGroup> GetRootGroup() const override {
    return tree_ ? tree_->wrap(source().GetRootGroup()) : source().GetRootGroup();
  }

  // A netCDF file that is opened for both can hold vector layers too.
  int GetLayerCount() RCACHE_CONST_SINCE_3_12 override;
  RCACHE_CONST_SINCE_3_12 OGRLayer* GetLayer(int index) RCACHE_CONST_SINCE_3_12 override {
    return source().GetLayer(index);
  }
  int TestCapability(const char* name) RCACHE_CONST_SINCE_3_12 override { return source().TestCapability(name); }
  // A database answers these without any layer.
  OGRLayer* GetLayerByName(const char* name) override { return source().GetLayerByName(name); }
  OGRLayer* ExecuteSQL(const char* statement, OGRGeometry* filter, const char* dialect) override {
    return source().ExecuteSQL(statement, filter, dialect);
  }
  void ReleaseResultSet(OGRLayer* result) override { source().ReleaseResultSet(result); }
  OGRErr AbortSQL() override { return source().AbortSQL(); }
  OGRErr StartTransaction(int force) override { return source().StartTransaction(force); }
  OGRErr CommitTransaction() override { return source().CommitTransaction(); }
  OGRErr RollbackTransaction() override { return source().RollbackTransaction(); }
  std::vector<std::string> GetFieldDomainNames(CSLConstList options) const override {
    return source().GetFieldDomainNames(options);
  }
  const OGRFieldDomain* GetFieldDomain(const std::string& name) const override { return source().GetFieldDomain(name); }
  std::vector<std::string> GetRelationshipNames(CSLConstList options) const override {
    return source().GetRelationshipNames(options);
  }
  const GDALRelationship* GetRelationship(const std::string& name) const override {
    return source().GetRelationship(name);
  }

 protected:
  GDALDataset* RefUnderlyingDataset() const override { return is_closed() ? nullptr : &source(); }
  CPLErr IRasterIO(GDALRWFlag direction, int x, int y, int width, int height, void* data, int buffer_width,
                   int buffer_height, GDALDataType type, int band_count, BandMap bands, GSpacing pixel_space,
                   GSpacing line_space, GSpacing band_space, GDALRasterIOExtraArg* extra) override;
  CPLErr IBuildOverviews(const char* method, int level_count, const int* levels, int band_count, const int* bands,
                         GDALProgressFunc progress, void* progress_data, CSLConstList options) override;
  CPLErr get_geotransform(double* transform) const override;
  std::int64_t decoder_memory() const override;
  int CloseDependentDatasets() override;
  CPLErr changing_overviews(const std::function<CPLErr()>& change) override;
  CPLErr close_source() override;
  std::unique_ptr<GDALDataset> open_again() const override;

 private:
  // In one allocation: with thousands of bands, one for each would slow down an open from a kept header.
  using Bands = std::vector<std::optional<CachedBand>>;

  // The source, for a call that changes it.
  GDALDataset& changed();
  bool is_closed() const { return wrappers_.file().is_released(); }
  bool takes_an_overview(const RasterRequest& request, int band);
  void wrap_bands(const SourceVariable& place);
  void wrap_lazy_bands(SourceVariable place);
  void drop_bands();
  LayerReader* first_reader() const { return readers_.empty() ? nullptr : readers_.front().get(); }

  std::unique_ptr<Wrappers> own_wrappers_;  // the root's
  Wrappers& wrappers_;
  // One of these two.
  GDALDataset* source_ = nullptr;
  std::optional<int> lazy_level_;
  // One for all bands, or one each if they differ in type or block size.
  std::vector<std::shared_ptr<LayerReader>> readers_;
  Bands bands_;
  std::shared_ptr<Tree> tree_;  // if it was opened for its arrays
  CacheDomain domain_;
};

}  // namespace rcache
