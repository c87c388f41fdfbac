#pragma once

#include <string>

namespace rcache {

// Tells this installation of GDAL from every other, even of the same version, which may have other codecs. It is part
// of the key of all that a driver has made.
const std::string& gdal_identity();

}  // namespace rcache
