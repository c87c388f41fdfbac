#pragma once

#include <cpl_error.h>

#include <string>
#include <utility>
#include <vector>

namespace rcache {

// Collects this thread's GDAL errors instead of reporting them, and leaves its last error as it was.
class QuietErrors {
 public:
  struct Message {
    CPLErr level = CE_None;
    CPLErrorNum number = 0;
    std::string text;
  };

  QuietErrors() {
    CPLPushErrorHandlerEx(collect, this);
    CPLSetCurrentErrorHandlerCatchDebug(FALSE);
  }
  QuietErrors(const QuietErrors&) = delete;
  QuietErrors& operator=(const QuietErrors&) = delete;
  ~QuietErrors() { CPLPopErrorHandler(); }

  std::vector<Message> take() { return std::exchange(messages_, {}); }

 private:
  static void CPL_STDCALL collect(CPLErr level, CPLErrorNum number, const char* text) {
    static_cast<QuietErrors*>(CPLGetErrorHandlerUserData())->messages_.push_back({level, number, text});
  }

  CPLErrorStateBackuper last_error_;
  std::vector<Message> messages_;
};

}  // namespace rcache
