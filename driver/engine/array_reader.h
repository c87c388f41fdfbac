#pragma once

#include <mutex>

#include "array_request.h"
#include "variable_binding.h"

namespace rcache {

// Serves GDAL's requests on one multidimensional array. For any thread.
class ArrayReader : public VariableBinding {
 public:
  // `file_mutex` guards the source's file, which all of its arrays share.
  ArrayReader(SourceVariable source, std::mutex& file_mutex)
      : VariableBinding(std::move(source)), file_mutex_(file_mutex) {}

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
  bool serve(const ArrayRequest::Arguments& arguments);

  std::mutex mutex_;  // guards all of this; taken before the file's
  std::mutex& file_mutex_;
};

}  // namespace rcache
