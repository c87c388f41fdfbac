#include <string>

#include "fuzzer.h"
#include "rcache/byte_size.h"

void rcache::fuzz(FuzzInput input) {
  const auto size = parse_byte_size(input.rest, std::int64_t{1} << 40);
  if (!size) return;
  check(*size >= 0 && *size < std::int64_t{1} << 60);
  check(parse_byte_size(std::to_string(*size) + " bytes", 0) == size);
}
