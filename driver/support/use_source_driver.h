#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace rcache {

// Thrown where the cache cannot vouch for a result. The source driver then serves the request, with its own errors.
class UseSourceDriver : public std::runtime_error {
 public:
  // What becomes of the handle's route.
  enum class Then : std::uint8_t { kKeepRoute, kFindNewRoute, kStayThere };

  explicit UseSourceDriver(const std::string& reason, Then then = Then::kKeepRoute)
      : std::runtime_error(reason), then_(then) {}
  Then then() const { return then_; }

 private:
  Then then_;
};

}  // namespace rcache
