#include "cached_array.h"

namespace rcache {

std::shared_ptr<GDALMDArray> CachedArray::make(std::shared_ptr<Tree> tree, const std::shared_ptr<GDALMDArray>& array) {
  auto made = std::make_shared<CachedArray>(std::move(tree), array);
  made->SetSelf(made);
  return made;
}

const std::vector<std::shared_ptr<GDALDimension>>& CachedArray::GetDimensions() const {
  std::call_once(has_dimensions_, [this] { dimensions_ = tree_->wrap(source()->GetDimensions()); });
  return dimensions_;
}

ArrayReader* CachedArray::reader() const {
  std::call_once(has_reader_, [this] { reader_ = tree_->reader_for(source()); });
  return reader_.get();
}

bool CachedArray::Advice::covers(const ArrayRequest::Arguments& request) const {
  for (std::size_t axis = 0; axis < request.rank; ++axis) {
    const GUInt64 last = request.start[axis] + (request.count[axis] - 1) * static_cast<GUInt64>(request.step[axis]);
    if (request.start[axis] - start[axis] >= count[axis] || last - start[axis] >= count[axis]) return false;
  }
  return true;
}

bool CachedArray::IRead(const GUInt64* start, const std::size_t* count, const GInt64* step, const GPtrDiff_t* stride,
                        const GDALExtendedDataType& type, void* data) const {
  const ArrayRequest::Arguments request{GetDimensionCount(),       start, count, step, stride,
                                        type.GetNumericDataType(), data};
  const bool was_advised = advice_ && advice_->covers(request);
  if (type.GetClass() == GEDTC_NUMERIC && element_type_of(request.type) && reader() != nullptr &&
      !(was_advised && advice_->has_reached_the_driver)) {
    if (const std::optional<bool> result = reader()->read(request)) return *result;
  }
  if (was_advised && tree_->format().arrays.convert_what_is_advised_otherwise &&
      !std::exchange(advice_->has_reached_the_driver, true)) {
    const QuietErrors quiet;  // the read meets the same
    (*source().*&ArrayInternals::IAdviseRead)(advice_->start.data(), advice_->count.data(), advice_->options.List());
  }
  const bool succeeded = (*source().*&ArrayInternals::IRead)(start, count, step, stride, type, data);
  if (!succeeded && reader() != nullptr) reader()->note_failure_of_driver();
  return succeeded;
}

bool CachedArray::IAdviseRead(const GUInt64* start, const std::size_t* count, CSLConstList options) const {
  const std::size_t rank = GetDimensionCount();
  const bool taken = CSLFetchNameValue(options, "CACHE_SIZE") == nullptr && reader() != nullptr &&
                     reader()->advise({rank, start, count});
  advice_.reset();
  if (!taken && !(*source().*&ArrayInternals::IAdviseRead)(start, count, options)) return false;
  if (tree_->format().arrays.keep_what_is_advised)
    advice_ = {{start, start + rank}, {count, count + rank}, CPLStringList(CSLDuplicate(options)), !taken};
  return true;
}

}  // namespace rcache
