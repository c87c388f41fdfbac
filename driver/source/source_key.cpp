#include "source_key.h"

#include <algorithm>

#include "use_source_driver.h"

namespace rcache {

void SourceKey::File::require_unchanged() const {
  if (!is_unchanged()) {
    throw UseSourceDriver("the file has changed since it was opened", UseSourceDriver::Then::kFindNewRoute);
  }
}

std::string SourceKey::text() const {
  std::string text = label + '\0' + part + '\0';
  for (const File& file : files) text += file.stamp ? file.stamp->text() : "";
  return text + '\0' + decoder;
}

bool SourceKey::is_unchanged() const { return std::ranges::all_of(files, &File::is_unchanged); }

void SourceKey::require_unchanged() const {
  for (const File& file : files) file.require_unchanged();
}

}  // namespace rcache
