#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace rcache {

// Where GDAL's virtual file layer finds a path. Memory, streams, parts of files and programs' own file systems are
// elsewhere: nothing tells when they change.
enum class Place : std::uint8_t { kDisk, kNetwork, kArchive, kElsewhere };

// An archive that lies elsewhere counts as that.
Place place_of(std::string_view path);

// Whether the path, or the archive that it leads into, lies on a network.
bool crosses_network(std::string_view path);

// For a path into an archive, the archive's own path, perhaps with some of the path inside it still at its end.
std::string towards_archive(std::string_view path);

}  // namespace rcache
