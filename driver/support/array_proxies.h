#pragma once

// GDAL has no proxy classes for its multidimensional API. These forward every call, in every version.

#include <memory>
#include <string>
#include <vector>

#include "gdal_versions.h"

#if RCACHE_GDAL_SINCE(3, 8)
#define RCACHE_SINCE_3_8(...) __VA_ARGS__
#else
#define RCACHE_SINCE_3_8(...)
#endif

namespace rcache {

// Names protected members, in order to reach them in a source.
struct ArrayInternals : GDALMDArray {
  using GDALMDArray::IAdviseRead;
  using GDALMDArray::IRead;
  using GDALMDArray::IsCacheable;
  using GDALMDArray::IWrite;
  using GDALMDArray::SetStatistics;
};

template <typename Base, typename Source>
class ProxyWithAttributes : public Base {
 public:
  const std::shared_ptr<Source>& source() const { return source_; }

  std::shared_ptr<GDALAttribute> GetAttribute(const std::string& name) const override {
    return source_->GetAttribute(name);
  }
  std::vector<std::shared_ptr<GDALAttribute>> GetAttributes(CSLConstList options) const override {
    return source_->GetAttributes(options);
  }
  std::shared_ptr<GDALAttribute> CreateAttribute(const std::string& name, const std::vector<GUInt64>& shape,
                                                 const GDALExtendedDataType& type, CSLConstList options) override {
    return source_->CreateAttribute(name, shape, type, options);
  }
  CSLConstList GetStructuralInfo() const override { return source_->GetStructuralInfo(); }
  void ClearStatistics() override { source_->ClearStatistics(); }
#if RCACHE_GDAL_SINCE(3, 8)
  bool DeleteAttribute(const std::string& name, CSLConstList options) override {
    return source_->DeleteAttribute(name, options);
  }
  bool Rename(const std::string& name) override { return source_->Rename(name); }
#endif

 protected:
  template <typename... More>
  explicit ProxyWithAttributes(std::shared_ptr<Source> source, const More&... more)
      : Base("", "", more... RCACHE_SINCE_3_8(, source->GetContext())), source_(std::move(source)) {
    this->m_osName = source_->GetName();
    this->m_osFullName = source_->GetFullName();
  }

 private:
  std::shared_ptr<Source> source_;
};

inline std::shared_ptr<GDALPamMultiDim> sidecar_of(const GDALMDArray& array) {
  const auto* const with_sidecar = dynamic_cast<const GDALPamMDArray*>(&array);
  return with_sidecar == nullptr ? nullptr : with_sidecar->GetPAM();
}

// It has the source's .aux.xml file, in which GDAL keeps the statistics of views too. The class that is derived last
// must construct GDALAbstractMDArray.
class ProxyArray : public ProxyWithAttributes<GDALPamMDArray, GDALMDArray> {
 public:
  const GDALExtendedDataType& GetDataType() const override { return source()->GetDataType(); }
  std::size_t GetDimensionCount() const override { return source()->GetDimensionCount(); }
  std::vector<GUInt64> GetBlockSize() const override { return source()->GetBlockSize(); }
  bool IsWritable() const override { return source()->IsWritable(); }
  const std::string& GetFilename() const override { return source()->GetFilename(); }
  const std::string& GetUnit() const override { return source()->GetUnit(); }
  bool SetUnit(const std::string& unit) override { return source()->SetUnit(unit); }
  std::shared_ptr<OGRSpatialReference> GetSpatialRef() const override { return source()->GetSpatialRef(); }
  bool SetSpatialRef(const OGRSpatialReference* crs) override { return source()->SetSpatialRef(crs); }
  const void* GetRawNoDataValue() const override { return source()->GetRawNoDataValue(); }
  bool SetRawNoDataValue(const void* value) override { return source()->SetRawNoDataValue(value); }
  double GetOffset(bool* found, GDALDataType* type) const override { return source()->GetOffset(found, type); }
  bool SetOffset(double offset, GDALDataType type) override { return source()->SetOffset(offset, type); }
  double GetScale(bool* found, GDALDataType* type) const override { return source()->GetScale(found, type); }
  bool SetScale(double scale, GDALDataType type) override { return source()->SetScale(scale, type); }
#if RCACHE_GDAL_SINCE(3, 7)
  bool Resize(const std::vector<GUInt64>& shape, CSLConstList options) override {
    return source()->Resize(shape, options);
  }
#endif
#if RCACHE_GDAL_SINCE(3, 8)
  std::shared_ptr<GDALGroup> GetRootGroup() const override { return shown(source()->GetRootGroup()); }
#endif
#if RCACHE_GDAL_SINCE(3, 12)
  bool GetRawBlockInfo(const std::uint64_t* block, GDALMDArrayRawBlockInfo& info) const override {
    return source()->GetRawBlockInfo(block, info);
  }
#endif
#if RCACHE_GDAL_SINCE(3, 13)
  bool IsRegularlySpaced(double& start, double& step) const override {
    return source()->IsRegularlySpaced(start, step);
  }
  int GetOverviewCount() const override { return source()->GetOverviewCount(); }
  std::shared_ptr<GDALMDArray> GetOverview(int index) const override { return shown(source()->GetOverview(index)); }
  CPLErr BuildOverviews(const char* method, int count, const int* levels, GDALProgressFunc progress,
                        void* progress_data, CSLConstList options) override {
    return source()->BuildOverviews(method, count, levels, progress, progress_data, options);
  }
#endif

 protected:
  explicit ProxyArray(const std::shared_ptr<GDALMDArray>& array) : ProxyWithAttributes(array, sidecar_of(*array)) {}

  // What the program is given for something that the source has given.
  virtual std::shared_ptr<GDALGroup> shown(std::shared_ptr<GDALGroup> group) const = 0;
  virtual std::shared_ptr<GDALMDArray> shown(std::shared_ptr<GDALMDArray> array) const = 0;

  bool IWrite(const GUInt64* start, const std::size_t* count, const GInt64* step, const GPtrDiff_t* stride,
              const GDALExtendedDataType& type, const void* data) override {
    return (*source().*&ArrayInternals::IWrite)(start, count, step, stride, type, data);
  }
  bool IsCacheable() const override { return (*source().*&ArrayInternals::IsCacheable)(); }
  bool SetStatistics(bool approximate, double lowest, double highest, double mean, double deviation,
                     GUInt64 count RCACHE_SINCE_3_8(, CSLConstList options)) override {
    return (*source().*&ArrayInternals::SetStatistics)(approximate, lowest, highest, mean, deviation,
                                                       count RCACHE_SINCE_3_8(, options));
  }
};

class ProxyGroup : public ProxyWithAttributes<GDALGroup, GDALGroup> {
 public:
  using Names = std::vector<std::string>;

  Names GetMDArrayNames(CSLConstList options) const override { return source()->GetMDArrayNames(options); }
  Names GetGroupNames(CSLConstList options) const override { return source()->GetGroupNames(options); }
  Names GetVectorLayerNames(CSLConstList options) const override { return source()->GetVectorLayerNames(options); }
  OGRLayer* OpenVectorLayer(const std::string& name, CSLConstList options) const override {
    return source()->OpenVectorLayer(name, options);
  }
  std::shared_ptr<GDALGroup> CreateGroup(const std::string& name, CSLConstList options) override {
    return source()->CreateGroup(name, options);
  }
  std::shared_ptr<GDALDimension> CreateDimension(const std::string& name, const std::string& type,
                                                 const std::string& direction, GUInt64 size,
                                                 CSLConstList options) override {
    return source()->CreateDimension(name, type, direction, size, options);
  }
  std::shared_ptr<GDALMDArray> CreateMDArray(const std::string& name,
                                             const std::vector<std::shared_ptr<GDALDimension>>& dimensions,
                                             const GDALExtendedDataType& type, CSLConstList options) override {
    return source()->CreateMDArray(name, dimensions, type, options);
  }
#if RCACHE_GDAL_SINCE(3, 8)
  bool DeleteGroup(const std::string& name, CSLConstList options) override {
    return source()->DeleteGroup(name, options);
  }
  bool DeleteMDArray(const std::string& name, CSLConstList options) override {
    return source()->DeleteMDArray(name, options);
  }
#endif

 protected:
  explicit ProxyGroup(std::shared_ptr<GDALGroup> group) : ProxyWithAttributes(std::move(group)) {
#if RCACHE_GDAL_SINCE(3, 12)
    m_apoTypes = source()->GetDataTypes();
#endif
  }
#if !RCACHE_GDAL_SINCE(3, 8)
  void SetSelf(const std::shared_ptr<GDALGroup>& /*self*/) {}  // NOLINT(readability-identifier-naming): GDAL's name
#endif
};

class ProxyDimension : public GDALDimension {
 public:
  const std::shared_ptr<GDALDimension>& source() const { return source_; }
#if RCACHE_GDAL_SINCE(3, 8)
  bool Rename(const std::string& name) override { return source_->Rename(name); }
#endif

 protected:
  explicit ProxyDimension(std::shared_ptr<GDALDimension> source)
      : GDALDimension("", source->GetName(), source->GetType(), source->GetDirection(), source->GetSize()),
        source_(std::move(source)) {
    m_osFullName = source_->GetFullName();
  }

 private:
  std::shared_ptr<GDALDimension> source_;
};

}  // namespace rcache
