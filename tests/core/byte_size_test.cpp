#include "rcache/byte_size.h"

#include "fake_source.h"

namespace rcache {
namespace {

TEST(ByteSize, ReadsTheOrdinaryForms) {
  for (const char* text :
       {"512MB", "512 mb", " 512M ", "512MiB", "512Mi", "0.5G", ".5 gb", "512", "536870912", "50 %"}) {
    EXPECT_EQ(parse_byte_size(text, 1024 * kMiB), 512 * kMiB) << text;
  }
  EXPECT_EQ(parse_byte_size("100 bytes", 0), 100);
  EXPECT_EQ(parse_byte_size("0", 0), 0);
}

TEST(ByteSize, RefusesTheRest) {
  for (const char* text : {"", "MB", "-1G", "1,5G", "12 parsecs", "101%", "nan", "inf", "1e30", "5 5", "1GBs"}) {
    EXPECT_EQ(parse_byte_size(text, kMiB), std::nullopt) << text;
  }
}

}  // namespace
}  // namespace rcache
