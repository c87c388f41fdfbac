#pragma once

#include <optional>
#include <string>

#include "file_version.h"

namespace rcache {

// What tells this version of a file on a network or in an archive from every other, or nothing if that is not known.
//
// A size and an old enough Last-Modified do for a process, and cost no request. One request asks for the ETag where
// they do not, and where chunks are to outlast the process.
std::optional<std::string> version_of_virtual(const FileVersion& file, bool for_store);

}  // namespace rcache
