#pragma once

namespace rcache {

// The base of what is neither copied nor moved.
struct Pinned {
  Pinned() = default;
  Pinned(Pinned&&) = delete;
};

}  // namespace rcache
