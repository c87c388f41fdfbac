#include "attempt.h"

#include <algorithm>

namespace rcache {

std::optional<CPLErr> Attempt::run(const Call& call) {
  if (given_up_before_) return call();
  given_up_before_ = file_.routes_given_up;
  std::optional<CPLErr> result;
  unheard_ = messages_of([&] {
    result = call();
    if (silence_) result.reset();
    silence_.reset();
  });
  given_up_before_.reset();
  if (result) raise_again(std::exchange(unheard_, {}));
  return result;
}

CPLErr Attempt::by_driver(const Call& call) {
  if (!silence_ && given_up_before_.value_or(file_.routes_given_up) != file_.routes_given_up) silence_.emplace();
  if (silence_) return CE_Failure;
  if (unheard_.empty()) return call();
  // Most of those come again, but drivers say some things only once.
  Messages said_once = std::exchange(unheard_, {});
  CPLErr result = CE_None;
  const Messages said_now = messages_of([&] { result = call(); });
  std::erase_if(said_once, [&](const auto& message) { return std::ranges::contains(said_now, message); });
  raise_again(said_once);
  raise_again(said_now);
  return result;
}

}  // namespace rcache
