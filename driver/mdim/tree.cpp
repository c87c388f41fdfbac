#include "tree.h"

#include "cached_array.h"
#include "cached_group.h"

namespace rcache {
namespace {

constexpr std::size_t kRecentReaders = 16;

// A Zarr array's file lies in the handle's folder.
bool lies_in(std::string_view file, std::string_view place) {
  while (place.ends_with('/')) place.remove_suffix(1);
  return !place.empty() && file.starts_with(place) && (file.size() == place.size() || file[place.size()] == '/');
}

}  // namespace

Tree::Tree(std::shared_ptr<SourceFile> file) : file_(std::move(file)), blank_{file_.get(), file_->format()} {
  blank_.note_late_option();
}

template <typename Wrapper, typename Object>
std::shared_ptr<Object> Tree::wrapper_of(std::shared_ptr<Object>&& source) {
  if (!source) return nullptr;
  const std::scoped_lock lock(mutex_);
  if (wrappers_.size() >= tidy_at_) {
    std::erase_if(wrappers_, [](const auto& entry) { return entry.second.expired(); });
    tidy_at_ = 2 * wrappers_.size() + 16;
  }
  std::weak_ptr<void>& known = wrappers_[source.get()];
  std::shared_ptr<Object> wrapper = std::static_pointer_cast<Object>(known.lock());
  if (!wrapper) known = wrapper = Wrapper::make(shared_from_this(), std::move(source));
  return wrapper;
}

std::shared_ptr<GDALGroup> Tree::wrap(std::shared_ptr<GDALGroup> group) {
  return wrapper_of<CachedGroup>(std::move(group));
}

std::shared_ptr<GDALDimension> Tree::wrap(std::shared_ptr<GDALDimension> dimension) {
  return wrapper_of<CachedDimension>(std::move(dimension));
}

std::shared_ptr<GDALMDArray> Tree::wrap(std::shared_ptr<GDALMDArray> array) {
  if (!array || array->IsWritable() || !lies_in(array->GetFilename(), file_->name().spelling)) return array;
  return wrapper_of<CachedArray>(std::move(array));
}

std::shared_ptr<ArrayReader> Tree::reader_for(const std::shared_ptr<GDALMDArray>& array) {
  const std::scoped_lock lock(mutex_);
  for (const std::shared_ptr<ArrayReader>& reader : recent_readers_) {
    if (reader->source().array->GetFullName() == array->GetFullName()) return reader;
  }
  SourceVariable variable = blank_;
  variable.array = array;
  auto reader = std::make_shared<ArrayReader>(std::move(variable), shared_);
  if (!reader->is_worth_having()) return nullptr;
  if (dataset_is_open_) recent_readers_.push_front(reader);
  if (recent_readers_.size() > kRecentReaders) recent_readers_.pop_back();
  return reader;
}

void Tree::dataset_has_closed() {
  const std::scoped_lock lock(mutex_);
  dataset_is_open_ = false;
  recent_readers_.clear();
}

}  // namespace rcache
