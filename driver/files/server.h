#pragma once

#include <cpl_string.h>

#include <atomic>
#include <chrono>
#include <string>

#include "rcache/pinned.h"

namespace rcache {

// How a server takes the requests that the plugin's helpers send beside those of stock GDAL. For any thread.
class Server {
 public:
  // A helper's request, while it is under way.
  class Visit : Pinned {
   public:
    explicit Visit(Server& server);
    ~Visit();

   private:
    Server& server_;
  };

  // It lasts as long as the process. None for an empty URL.
  static Server* at(const std::string& url);
  // This thread's options, changed so that a helper neither insists nor waits for ever in a server's queue.
  static CPLStringList options_for_helpers();

  // False for some minutes after it has refused a request.
  bool bears_company() const;
  void note_refusal();
  // True for as long after a handle has sent it other credentials than those of its open.
  bool has_had_other_credentials() const;
  void note_other_credentials();
  // Whether helpers may be the cause of a refusal.
  bool is_crowded() const;
  // Gives it time to recover: longer at each attempt, from 0 to this one.
  static constexpr int kLongerPauses = 4;
  static void pause(int attempt);

 private:
  using Clock = std::chrono::steady_clock;

  std::atomic<int> visits_ = 0;
  std::atomic<Clock::time_point> crowded_until_;
  std::atomic<Clock::time_point> alone_until_;
  std::atomic<Clock::time_point> in_doubt_until_;
};

}  // namespace rcache
