#include "dataset_name.h"

#include <cpl_port.h>

#include <filesystem>

namespace rcache {
namespace {

bool take_if_file(const std::string& path, DatasetName& name) {
  const Place place = place_of(path);
  if (path.empty() || place == Place::kElsewhere) return false;
  name.stamp = FileStamp::of(path);
  name.spelling = path;
  std::error_code error;
  if (name.stamp || place != Place::kDisk)
    name.path = path.front() == '/' ? path : std::filesystem::absolute(path, error).string();
  return !name.path.empty();
}

}  // namespace

DatasetName DatasetName::parse(const std::string& name) {
  DatasetName parts;
  if (take_if_file(name, parts)) return parts;
  // The file is the quoted field, or else the second: two prefixes put a number before it.
  const bool numbered = STARTS_WITH_CI(name.c_str(), "GTIFF_DIR:") || STARTS_WITH_CI(name.c_str(), "NITF_IM:");
  std::size_t start = numbered ? name.find(':', name.find(':') + 1) : name.find('"');
  const bool quoted = start != std::string::npos && name[start] == '"';
  if (start == std::string::npos) start = name.find(':');
  if (start == std::string::npos) return {};
  // The colons of a URL's scheme and port end no field.
  const std::size_t scheme = name.find("://", start + 1);
  const bool is_url = !quoted && name.compare(start + 1, 4, "/vsi") == 0 && scheme == name.find(':', start + 1);
  const std::size_t rest = is_url && scheme != std::string::npos ? name.find('/', scheme + 3) : start + 1;
  const std::size_t end = numbered ? name.size() : std::min(name.find(quoted ? '"' : ':', rest), name.size());
  if (!take_if_file(name.substr(start + 1, end - start - 1), parts)) return {};
  parts.prefix = name.substr(0, quoted ? start : start + 1);
  parts.selector = name.substr(std::min(end + (quoted ? 2 : 1), name.size()));
  return parts;
}

std::string without_credentials(std::string_view name) {
  std::string text(name);
  if (!text.contains("://") && !text.contains("/vsi")) return text;
  if (const std::size_t query = text.find('?'); query != std::string::npos) {
    text.erase(query, std::min(text.find('"', query), text.size()) - query);
  }
  for (std::size_t scheme = text.find("://"); scheme != std::string::npos; scheme = text.find("://", scheme + 1)) {
    const std::size_t host = scheme + 3;
    const std::size_t at = text.rfind('@', text.find('/', host));
    if (at != std::string::npos && at >= host) text.erase(host, at + 1 - host);
  }
  return text;
}

}  // namespace rcache
