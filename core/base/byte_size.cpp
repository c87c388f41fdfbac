#include "byte_size.h"

#include <cctype>
#include <charconv>
#include <cmath>
#include <string>

namespace rcache {
namespace {

constexpr std::string_view kBlank = " \t\r\n";

std::optional<double> bytes_per(std::string_view unit) {
  if (unit == "b" || unit == "byte" || unit == "bytes") return 1;
  const std::size_t power = std::string_view("kmgt").find(unit.front());
  const std::string_view rest = unit.substr(1);
  if (power == std::string_view::npos || !(rest.empty() || rest == "b" || rest == "i" || rest == "ib")) return {};
  return std::pow(1024.0, static_cast<double>(power + 1));
}

}  // namespace

std::optional<std::int64_t> parse_byte_size(std::string_view text, std::int64_t whole) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlank), text.size()));
  double amount = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), amount);
  if (error != std::errc{} || !(amount >= 0)) return {};
  std::string unit;
  for (const char letter : text.substr(static_cast<std::size_t>(end - text.data()))) {
    if (!kBlank.contains(letter)) {
      unit += static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    }
  }

  std::optional<double> factor;
  if (unit.empty()) {
    factor = bytes_per(amount < 100000 ? "m" : "b");
  } else if (unit != "%") {
    factor = bytes_per(unit);
  } else if (amount <= 100) {
    factor = static_cast<double>(whole) / 100;
  }
  if (!factor || !(amount * *factor < 0x1p60)) return {};
  return static_cast<std::int64_t>(amount * *factor);
}

}  // namespace rcache
