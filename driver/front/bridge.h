#pragma once

namespace rcache {

// A wheel's engine cannot name the GDAL that it will serve, since rasterio bundles that under a hashed name. It needs
// "librcache_host.so" instead. This loads a library of that name which only needs `gdal_file`, so that the engine finds
// that GDAL and its codecs, and no symbol becomes global. Tells whether that has worked.
bool bridge_to(const char* gdal_file);

}  // namespace rcache
