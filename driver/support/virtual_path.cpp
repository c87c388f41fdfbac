#include "virtual_path.h"

#include <algorithm>
#include <array>

namespace rcache {
namespace {

constexpr std::array kNetworks = {"/vsicurl/", "/vsicurl?", "/vsis3/",    "/vsigs/",     "/vsiaz/",
                                  "/vsiadls/", "/vsioss/",  "/vsiswift/", "/vsiwebhdfs/"};
constexpr std::array kArchives = {"/vsizip/", "/vsitar/", "/vsigzip/", "/vsi7z/", "/vsirar/"};
constexpr int kDeepestNesting = 8;

bool starts_with_any(std::string_view path, const auto& prefixes) {
  return std::ranges::any_of(prefixes, [&](const char* prefix) { return path.starts_with(prefix); });
}

}  // namespace

Place place_of(std::string_view path) {
  if (!path.starts_with("/vsi")) return Place::kDisk;
  if (starts_with_any(path, kNetworks)) return Place::kNetwork;
  const std::string archive = towards_archive(path);
  const bool known = !archive.starts_with("/vsi") || starts_with_any(archive, kNetworks);
  return known ? Place::kArchive : Place::kElsewhere;
}

bool crosses_network(std::string_view path) {
  return path.starts_with("/vsi") && starts_with_any(towards_archive(path), kNetworks);
}

std::string towards_archive(std::string_view path) {
  std::string rest(path);
  for (int depth = 0; depth < kDeepestNesting && starts_with_any(rest, kArchives); ++depth) {
    rest.erase(0, rest.find('/', 1) + 1);
    if (rest.starts_with('{')) {
      std::size_t end = 1;
      for (int open = 1; end < rest.size() && (open += (rest[end] == '{') - (rest[end] == '}')) > 0;) ++end;
      rest = rest.substr(1, end - 1);
    }
    if (rest.starts_with("vsi")) rest.insert(0, 1, '/');
  }
  return rest;
}

}  // namespace rcache
