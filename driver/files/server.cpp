#include "server.h"

#include <cpl_conv.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "rcache/fork_gate.h"

namespace rcache {
namespace {

using namespace std::chrono_literals;

constexpr auto kTimeAlone = 5min;
// A server that limits the rate still remembers requests this old.
constexpr auto kTimeCrowded = 5s;
constexpr const char* kSecondsOfPatience = "3";
constexpr auto kFirstPause = 50ms;

// A burst of connections overflows a small server's queue, and each that is dropped costs a second.
void wait_for_turn_to_connect() {
  using Clock = std::chrono::steady_clock;
  static std::atomic<Clock::time_point> next_turn;
  thread_local bool connected = false;
  if (std::exchange(connected, true)) return;
  Clock::time_point turn = next_turn;
  while (!next_turn.compare_exchange_weak(turn, std::max(turn, Clock::now()) + 750us)) continue;
  std::this_thread::sleep_until(turn);
}

}  // namespace

Server::Visit::Visit(Server& server) : server_(server) {
  ++server_.visits_;
  wait_for_turn_to_connect();
}

Server::Visit::~Visit() {
  server_.crowded_until_ = Clock::now() + kTimeCrowded;
  --server_.visits_;
}

Server* Server::at(const std::string& url) {
  if (url.empty()) return nullptr;
  static std::mutex mutex;
  static auto& servers = *new std::map<std::string, Server>;
  const ForkGate::Pass pass;
  const std::scoped_lock lock(mutex);
  return &servers[url.substr(0, url.find('/', url.find("//") + 2))];
}

CPLStringList Server::options_for_helpers() {
  CPLStringList options(CPLGetThreadLocalConfigOptions());
  options.SetNameValue("GDAL_HTTP_MAX_RETRY", "0");
  options.SetNameValue("GDAL_HTTP_CONNECTTIMEOUT", kSecondsOfPatience);
  options.SetNameValue("GDAL_HTTP_LOW_SPEED_TIME", kSecondsOfPatience);
  options.SetNameValue("GDAL_HTTP_LOW_SPEED_LIMIT", "1");
  return options;
}

bool Server::bears_company() const { return Clock::now() >= alone_until_.load(); }

void Server::note_refusal() { alone_until_ = Clock::now() + kTimeAlone; }

bool Server::has_had_other_credentials() const { return Clock::now() < in_doubt_until_.load(); }

void Server::note_other_credentials() { in_doubt_until_ = Clock::now() + kTimeAlone; }

bool Server::is_crowded() const { return visits_ > 0 || Clock::now() < crowded_until_.load(); }

void Server::pause(int attempt) { std::this_thread::sleep_for(kFirstPause * (1 << std::min(attempt, kLongerPauses))); }

}  // namespace rcache
