#pragma once

#include <cpl_error.h>

#include <string>
#include <vector>

#include "rcache/worker_pool.h"

namespace rcache {

// Collects this thread's GDAL errors instead of reporting them, and leaves its last error as it was.
class QuietErrors : Pinned {
 public:
  struct Message {
    CPLErr level = CE_None;
    CPLErrorNum number = 0;
    std::string text;
  };

  QuietErrors() {
    CPLPushErrorHandlerEx(collect, this);
    // The program's handler may need a lock, such as Python's, that it holds while it waits for this worker.
    CPLSetCurrentErrorHandlerCatchDebug(WorkerPool::on_worker() ? TRUE : FALSE);
  }
  ~QuietErrors() { CPLPopErrorHandler(); }

  const std::vector<Message>& messages() const { return messages_; }

 private:
  static void CPL_STDCALL collect(CPLErr level, CPLErrorNum number, const char* text) {
    if (level == CE_Debug) return CPLDefaultErrorHandler(level, number, text);
    static_cast<QuietErrors*>(CPLGetErrorHandlerUserData())->messages_.push_back({level, number, text});
  }

  CPLErrorStateBackuper last_error_;
  std::vector<Message> messages_;
};

}  // namespace rcache
