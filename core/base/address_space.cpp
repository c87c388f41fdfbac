#include "address_space.h"

#include <sys/resource.h>
#include <unistd.h>

#include <fstream>
#include <utility>

namespace rcache {

bool has_address_space(std::int64_t bytes) {
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return true;
  std::int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return std::cmp_less(pages * getpagesize() + bytes, limit.rlim_cur);
}

}  // namespace rcache
