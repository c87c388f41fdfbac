#include "options.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <ranges>
#include <stdexcept>

#include "rcache/byte_size.h"
#include "rcache/chunk_store.h"

namespace rcache {
namespace {

// `whole` gives what a percentage is of.
std::optional<std::int64_t> size_or_share(const char* name, const char* of_what,
                                          const std::function<std::int64_t()>& whole) {
  const std::string text = option(name);
  if (text.empty()) return std::nullopt;
  const auto size = parse_byte_size(text, text.back() == '%' ? whole() : 0);
  if (!size)
    reject(name, std::string("a size such as 512MB, 1.5G or 64 KiB, or a share of the ") + of_what + " such as 10%");
  return size;
}

std::optional<bool> as_switch(CPLString text) {
  text.toupper();
  if (text == "YES" || text == "ON" || text == "TRUE" || text == "1") return true;
  if (text == "NO" || text == "OFF" || text == "FALSE" || text == "0") return false;
  return std::nullopt;
}

// Of the disk on which the folder is, or will be.
std::int64_t disk_size(std::filesystem::path folder) {
  std::error_code error;
  while (folder.has_relative_path() && !std::filesystem::exists(folder, error)) folder = folder.parent_path();
  const std::uintmax_t size = std::filesystem::space(folder, error).capacity;
  return error ? 0 : static_cast<std::int64_t>(size);
}

}  // namespace

CPLString option(const char* name) { return CPLString(CPLGetConfigOption(name, "")).Trim(); }

void reject(const char* name, const std::string& accepted) {
  throw std::invalid_argument(std::string(name) + "='" + option(name) + "' is not valid. Use " + accepted + ".");
}

std::optional<std::int64_t> size_option(const char* name) {
  return size_or_share(name, "memory", CPLGetUsablePhysicalRAM);
}

bool switch_option(const char* name) {
  const CPLString text = option(name);
  const std::optional<bool> on = text.empty() ? true : as_switch(text);
  if (!on) reject(name, "YES or NO");
  return *on;
}

CPLStringList options_named(std::string_view names) {
  CPLStringList options;
  for (const auto item : std::views::split(names, ' ')) {
    const std::string name(item.begin(), std::ranges::find(item, '='));
    if (const char* const value = CPLGetConfigOption(name.c_str(), nullptr)) options.AddNameValue(name.c_str(), value);
  }
  return options;
}

CPLStringList over_defaults(std::string_view names, const CPLStringList& given) {
  CPLStringList defaults;
  for (const auto item : std::views::split(names, ' ')) {
    if (std::ranges::contains(item, '=')) defaults.AddString(std::string(item.begin(), item.end()).c_str());
  }
  return CPLStringList(CSLMerge(defaults.StealList(), given.List()));
}

CPLStringList options_starting_with(std::span<const std::string_view> beginnings) {
  CPLStringList options;
  const auto collect = [&](const char* const* list) {
    for (; list != nullptr && *list != nullptr; ++list) {
      const auto begins = [entry = *list](std::string_view start) {
        return (*entry & ~0x20) == start.front() && EQUALN(entry, start.data(), start.size());
      };
      if (std::ranges::none_of(beginnings, begins)) continue;
      const std::string name(*list, std::strcspn(*list, "="));
      if (const char* const value = CPLGetConfigOption(name.c_str(), nullptr))
        options.SetNameValue(name.c_str(), value);
    }
  };
  collect(environ);
  collect(CPLStringList(CPLGetConfigOptions()).List());
  collect(CPLStringList(CPLGetThreadLocalConfigOptions()).List());
  return options;
}

std::string as_text(CPLStringList items) {
  items.Sort();
  std::string text;
  for (int i = 0; i < items.size(); ++i) text.append(items[i]).push_back('\0');
  return text;
}

std::string report_option() {
  std::string text = option("RCACHE_REPORT");
  if (EQUAL(text.c_str(), "stderr")) return "stderr";
  if (!text.empty() && !CPLString(text).tolower().endsWith(".json")) {
    reject("RCACHE_REPORT", "stderr, or the name of a file that ends in .json");
  }
  return text;
}

std::string store_option() {
  CPLString text = option("RCACHE_STORE");
  if (text.empty() || as_switch(text) == false) return {};
  if (as_switch(text) || text.starts_with("/vsi") || text.contains("://")) {
    reject("RCACHE_STORE", "the path of a local folder, such as ~/.cache/rcache or /dev/shm/rcache");
  }
  // No shell expands what stands in a program or in GDAL's configuration file.
  if (const char* const home = std::getenv("HOME"); home != nullptr && (text + '/').starts_with("~/")) {
    text.replace(0, 1, home);
  }
  return (std::filesystem::absolute(text.c_str()) / "x").parent_path();
}

std::int64_t store_limit_option(const std::string& store) {
  return size_or_share("RCACHE_STORE_LIMIT", "disk", [&] { return disk_size(store); })
      .value_or(ChunkStore::kDefaultLimit);
}

}  // namespace rcache
