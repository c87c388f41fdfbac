#pragma once

#include <optional>
#include <string>

#include "file_stamp.h"

namespace rcache {

// What tells this version of a file on a network or in an archive from every other, or nothing if that is not known.
// `stamp` is from when a handle was opened on it.
//
// A size and an old enough Last-Modified do for a process, and cost no request. One request asks for the ETag where
// they do not, and where chunks are to outlast the process.
std::optional<std::string> version_of_virtual(const std::string& path, const FileStamp& stamp, bool for_store);

}  // namespace rcache
