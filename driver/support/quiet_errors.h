#pragma once

#include <cpl_error.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "rcache/worker_pool.h"

namespace rcache {

// Collects this thread's GDAL errors and warnings instead of reporting them.
class CollectedErrors : Pinned {
 public:
  struct Message {
    CPLErr level = CE_None;
    CPLErrorNum number = 0;
    std::string text;

    bool operator==(const Message&) const = default;
  };

  CollectedErrors() : outer_(std::exchange(innermost(), this)) {
    // GDAL gives the program's handler a debug message with the data of the newest handler, so that must be its own.
    CPLPushErrorHandlerEx(collect, CPLGetErrorHandlerUserData());
    // The program's handler may need a lock, such as Python's, that it holds while it waits for this worker.
    CPLSetCurrentErrorHandlerCatchDebug(WorkerPool::on_worker() ? TRUE : FALSE);
  }
  ~CollectedErrors() {
    CPLPopErrorHandler();
    innermost() = outer_;
  }

  const std::vector<Message>& messages() const { return messages_; }

 private:
  static CollectedErrors*& innermost() {
    thread_local CollectedErrors* collector = nullptr;
    return collector;
  }
  static void CPL_STDCALL collect(CPLErr level, CPLErrorNum number, const char* text) {
    if (level == CE_Debug) return CPLDefaultErrorHandler(level, number, text);
    innermost()->messages_.push_back({level, number, text});
  }

  CollectedErrors* outer_;
  std::vector<Message> messages_;
};

// The same, and leaves the thread's last error as it was.
class QuietErrors : public CollectedErrors {
  CPLErrorStateBackuper last_error_;
};

using Messages = std::vector<CollectedErrors::Message>;

// Runs a call, and gives its errors and warnings in the place of reporting them.
template <typename Call>
Messages messages_of(const Call& call) {
  const CollectedErrors collected;
  call();
  return collected.messages();
}

// Reports them after all. The thread's last error stays as their call has left it.
inline void raise_again(const Messages& messages) {
  if (messages.empty()) return;
  const CPLErrorStateBackuper last_error;
  for (const auto& [level, number, text] : messages) CPLError(level, number, "%s", text.c_str());
}

// Runs a read that the plugin has tried before, and then kept these messages from the program. Drivers say some things
// only once, so the program first hears those that do not come again.
template <typename Read>
CPLErr read_again(Messages unheard, const Read& read) {
  if (unheard.empty()) return read();
  CPLErr result = CE_None;
  const Messages said_now = messages_of([&] { result = read(); });
  std::erase_if(unheard, [&](const auto& message) { return std::ranges::contains(said_now, message); });
  raise_again(unheard);
  raise_again(said_now);
  return result;
}

// Runs a call, and tells whether it has raised any error or warning. The program hears those when the call has ended.
// GDAL's own count would not do, since each open inside the call starts that afresh.
template <typename Call>
bool raises_messages(const Call& call) {
  const Messages messages = messages_of(call);
  raise_again(messages);
  return !messages.empty();
}

}  // namespace rcache
