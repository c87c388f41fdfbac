#pragma once

#include <cpl_vsi.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "file_version.h"
#include "sources/borrowed_options.h"
#include "use_source_driver.h"

namespace rcache {

// An open file of GDAL's virtual file layer.
class VirtualFile {
 public:
  // Throws UseSourceDriver if it cannot.
  static std::unique_ptr<VirtualFile> open(const FileVersion& version) {
    const ImposedOptions as_at_open(version.options);
    auto file = std::make_unique<VirtualFile>();
    if (version.is_reachable()) file->handle_.reset(VSIFOpenL(version.path.c_str(), "rb"));
    if (!file->handle_) throw UseSourceDriver("the file cannot be opened again");
    return file;
  }

  VSILFILE* handle() const { return handle_.get(); }

  // Returns how many bytes there were.
  std::size_t read(std::uint64_t offset, std::span<std::byte> target) const {
    return VSIFSeekL(handle(), offset, SEEK_SET) == 0 ? VSIFReadL(target.data(), 1, target.size(), handle()) : 0;
  }

 private:
  struct Close {
    void operator()(VSILFILE* file) const { VSIFCloseL(file); }
  };
  std::unique_ptr<VSILFILE, Close> handle_;
};

}  // namespace rcache
