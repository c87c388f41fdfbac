#pragma once

#include <mutex>

#include "array_request.h"
#include "variable_binding.h"

namespace rcache {

// What the arrays of one handle share.
struct ArrayFile {
  std::mutex mutex;  // guards the source's file, and all below
  // The last element that has been read, if the cache has served that and the format has a late option.
  std::weak_ptr<GDALMDArray> last_array;
  std::vector<GUInt64> last_place;
};

// Serves GDAL's requests on one multidimensional array. For any thread.
class ArrayReader : public VariableBinding {
 public:
  ArrayReader(SourceVariable source, ArrayFile& file) : VariableBinding(std::move(source)), file_(file) {}

  // Whether any request could gain. To be asked first.
  bool is_worth_having();
  // Gives nothing if the request is the source driver's to serve.
  std::optional<bool> read(const ArrayRequest::Arguments& arguments);
  // Starts loading. False if it is the source driver that should be told.
  bool advise(const ArrayRequest::Arguments& arguments);
  // What the source driver says next time depends on all that it is asked in between, so it gets every further request.
  void note_failure_of_driver();

 private:
  bool converts_as_the_driver(GDALDataType type) const;
  void note_last_element(const ArrayRequest::Arguments& arguments);
  void hand_over_last_element();
  void try_first_element(const Selection& selection);
  bool serve(const ArrayRequest::Arguments& arguments);

  std::mutex mutex_;  // guards all of this; taken before the file's
  ArrayFile& file_;
};

}  // namespace rcache
