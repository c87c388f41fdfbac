#include "gdal_identity.h"

#include <dlfcn.h>
#include <gdal.h>
#include <ogr_srs_api.h>

#include <array>

#include "file_stamp.h"
#include "rcache/chunk_store.h"

namespace rcache {

const std::string& gdal_identity() {
  static const std::string& identity = *new std::string([] {
    std::string text = GDALVersionInfo("--version");
    Dl_info library{};
    dladdr(reinterpret_cast<void*>(&GDALVersionInfo), &library);
    if (library.dli_fname != nullptr) text += FileStamp::of(library.dli_fname).value_or(FileStamp{}).text();
    std::array<int, 3> proj{};
    OSRGetPROJVersion(proj.data(), &proj[1], &proj[2]);
    for (const int number : proj) text += ' ' + std::to_string(number);
    return ChunkStore::Key::of(text).text();
  }());
  return identity;
}

}  // namespace rcache
