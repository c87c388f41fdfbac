#include "attempt.h"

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
  return silence_ ? CE_Failure : read_again(std::exchange(unheard_, {}), call);
}

}  // namespace rcache
