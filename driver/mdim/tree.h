#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>

#include "array_reader.h"

namespace rcache {

// The wrappers of one handle's groups, arrays and dimensions. Each keeps the tree alive, since it may outlive the
// dataset. A source has one wrapper at a time, however it is reached. For any thread.
class Tree : public std::enable_shared_from_this<Tree>, Pinned {
 public:
  explicit Tree(std::shared_ptr<SourceFile> file);

  const Format& format() const { return *blank_.format; }
  // Null stays null.
  std::shared_ptr<GDALGroup> wrap(std::shared_ptr<GDALGroup> group);
  std::shared_ptr<GDALDimension> wrap(std::shared_ptr<GDALDimension> dimension);
  // An array that does not lie in the handle's file stays as it is.
  std::shared_ptr<GDALMDArray> wrap(std::shared_ptr<GDALMDArray> array);
  template <typename Object>
  std::vector<std::shared_ptr<Object>> wrap(std::vector<std::shared_ptr<Object>> objects) {
    for (std::shared_ptr<Object>& object : objects) object = wrap(std::move(object));
    return objects;
  }

  // None if the array is left to its driver.
  std::shared_ptr<ArrayReader> reader_for(const std::shared_ptr<GDALMDArray>& array);
  // From then on, only wrappers keep the source's arrays open.
  void dataset_has_closed();

 private:
  template <typename Wrapper, typename Object>
  std::shared_ptr<Object> wrapper_of(std::shared_ptr<Object>&& source);

  const std::shared_ptr<SourceFile> file_;
  SourceVariable blank_;  // what all arrays have in common
  ArrayFile shared_;

  std::mutex mutex_;  // guards all below
  std::map<const void*, std::weak_ptr<void>> wrappers_;
  std::size_t tidy_at_ = 0;
  // For a program that opens its array anew for each read. The newest first.
  std::deque<std::shared_ptr<ArrayReader>> recent_readers_;
  bool dataset_is_open_ = true;
};

}  // namespace rcache
