#pragma once

#include <cpl_conv.h>
#include <cpl_string.h>

namespace rcache {

// Gives this thread, while it lives, the thread-local configuration options of the one that it works for.
class BorrowedOptions {
 public:
  explicit BorrowedOptions(const CPLStringList& options) : own_(CPLGetThreadLocalConfigOptions()) {
    CPLSetThreadLocalConfigOptions(options.List());
  }
  BorrowedOptions(const BorrowedOptions&) = delete;
  BorrowedOptions& operator=(const BorrowedOptions&) = delete;
  ~BorrowedOptions() { CPLSetThreadLocalConfigOptions(own_.List()); }

 private:
  const CPLStringList own_;
};

}  // namespace rcache
