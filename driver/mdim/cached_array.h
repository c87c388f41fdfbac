#pragma once

#include <mutex>
#include <optional>

#include "array_proxies.h"
#include "tree.h"

namespace rcache {

// An array that looks like its source and reads through the cache. GDAL's views, masks and statistics read from it.
class CachedArray final : public ProxyArray {
 public:
  CachedArray(std::shared_ptr<Tree> tree, const std::shared_ptr<GDALMDArray>& array)
      : GDALAbstractMDArray("", ""), ProxyArray(array), tree_(std::move(tree)) {}
  static std::shared_ptr<GDALMDArray> make(std::shared_ptr<Tree> tree, const std::shared_ptr<GDALMDArray>& array);

  const std::vector<std::shared_ptr<GDALDimension>>& GetDimensions() const override;
  std::vector<std::shared_ptr<GDALMDArray>> GetCoordinateVariables() const override {
    return tree_->wrap(source()->GetCoordinateVariables());
  }

 protected:
  bool IRead(const GUInt64* start, const std::size_t* count, const GInt64* step, const GPtrDiff_t* stride,
             const GDALExtendedDataType& type, void* data) const override;
  bool IAdviseRead(const GUInt64* start, const std::size_t* count, CSLConstList options) const override;
  std::shared_ptr<GDALGroup> shown(std::shared_ptr<GDALGroup> group) const override {
    return tree_->wrap(std::move(group));
  }
  std::shared_ptr<GDALMDArray> shown(std::shared_ptr<GDALMDArray> array) const override {
    return tree_->wrap(std::move(array));
  }

 private:
  // The last that the program has given, if the driver would keep those values.
  struct Advice {
    std::vector<GUInt64> start;
    std::vector<std::size_t> count;
    CPLStringList options;
    bool has_reached_the_driver = false;

    bool covers(const ArrayRequest::Arguments& request) const;
  };

  // None if every request is the driver's.
  ArrayReader* reader() const;

  std::shared_ptr<Tree> tree_;
  mutable std::once_flag has_reader_;
  mutable std::shared_ptr<ArrayReader> reader_;  // after the tree: it uses its file
  mutable std::once_flag has_dimensions_;
  mutable std::vector<std::shared_ptr<GDALDimension>> dimensions_;
  mutable std::optional<Advice> advice_;  // unguarded, as the driver's own is
};

}  // namespace rcache
