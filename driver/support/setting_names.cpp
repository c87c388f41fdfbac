#include "setting_names.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "options.h"

namespace rcache {
namespace {

constexpr std::string_view kBeginning = "RCACHE_";

// The letters to add, drop or change.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::ranges::iota(row, 0UZ);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t changed = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({changed, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

std::string nearest_setting(const std::string& name) {
  const std::string typed = CPLString(name.substr(kBeginning.size(), 64)).toupper();
  // A name that has been cut short is nearer than its missing letters would make it.
  const auto distance = [&](std::string_view known) {
    known.remove_prefix(kBeginning.size());
    const std::size_t edits = edit_distance(typed, known);
    const std::size_t missing = std::max(known.size(), typed.size()) - typed.size();
    return 4 * edits - 3 * missing;
  };
  return std::ranges::min(kSettingNames, {}, distance);
}

}  // namespace

std::vector<UnknownSetting> unknown_settings() {
  std::vector<UnknownSetting> unknown;
  const CPLStringList options = options_starting_with({&kBeginning, 1});
  for (int i = 0; i < options.size(); ++i) {
    const std::string name(options[i], std::strcspn(options[i], "="));
    // GDAL ignores case, except in the environment.
    const auto is_meant = [&](const char* known) {
      return EQUAL(known, name.c_str()) && CPLGetConfigOption(known, nullptr) != nullptr;
    };
    if (std::ranges::none_of(kSettingNames, is_meant)) unknown.push_back({name, nearest_setting(name)});
  }
  return unknown;
}

}  // namespace rcache
