#pragma once

#include "cached_array.h"

namespace rcache {

// A group whose arrays read through the cache.
class CachedGroup final : public ProxyGroup {
 public:
  CachedGroup(std::shared_ptr<Tree> tree, std::shared_ptr<GDALGroup> group)
      : ProxyGroup(std::move(group)), tree_(std::move(tree)) {}
  static std::shared_ptr<GDALGroup> make(std::shared_ptr<Tree> tree, std::shared_ptr<GDALGroup> group) {
    auto made = std::make_shared<CachedGroup>(std::move(tree), std::move(group));
    made->SetSelf(made);
    return made;
  }

  std::shared_ptr<GDALMDArray> OpenMDArray(const std::string& name, CSLConstList options) const override {
    return tree_->wrap(source()->OpenMDArray(name, options));
  }
  std::shared_ptr<GDALGroup> OpenGroup(const std::string& name, CSLConstList options) const override {
    return tree_->wrap(source()->OpenGroup(name, options));
  }
  std::vector<std::shared_ptr<GDALDimension>> GetDimensions(CSLConstList options) const override {
    return tree_->wrap(source()->GetDimensions(options));
  }

 private:
  std::shared_ptr<Tree> tree_;
};

// A dimension whose coordinates read through the cache.
class CachedDimension final : public ProxyDimension {
 public:
  CachedDimension(std::shared_ptr<Tree> tree, std::shared_ptr<GDALDimension> dimension)
      : ProxyDimension(std::move(dimension)), tree_(std::move(tree)) {}
  static std::shared_ptr<GDALDimension> make(std::shared_ptr<Tree> tree, std::shared_ptr<GDALDimension> dimension) {
    return std::make_shared<CachedDimension>(std::move(tree), std::move(dimension));
  }

  std::shared_ptr<GDALMDArray> GetIndexingVariable() const override {
    return tree_->wrap(source()->GetIndexingVariable());
  }
  // The source keeps a weak pointer, which a wrapper would not outlast.
  bool SetIndexingVariable(std::shared_ptr<GDALMDArray> array) override {
    const auto* const wrapper = dynamic_cast<const CachedArray*>(array.get());
    return source()->SetIndexingVariable(wrapper != nullptr ? wrapper->source() : array);
  }

 private:
  std::shared_ptr<Tree> tree_;
};

}  // namespace rcache
