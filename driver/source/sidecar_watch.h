#pragma once

#include <cpl_string.h>

#include <optional>
#include <string>

#include "question.h"
#include "sidecars.h"

namespace rcache {

class SourceFile;
struct Format;

// What lay beside a handle's file at the open, and whether it still does. A header can stand for an .aux.xml file on a
// disk and for an index on a network, and for no other sidecar.
class SidecarWatch {
 public:
  // `siblings` are the names in the folder of a file on a network, if GDAL has them. The search must outlive this.
  SidecarWatch(const SourceFile& file, const Format& format, const char* const* siblings, SidecarSearch& search);

  // Tells these sidecars from all others. None if no header can stand for them.
  const std::optional<std::string>& version() const { return version_; }
  bool has_xml() const { return xml_.has_value(); }
  // What that file holds, or nothing if there is no such file. None if no header can stand for it.
  std::optional<std::string> read_xml() const;
  // Whether GDAL was given the names in the folder, or had listed them, at the open.
  bool is_listed() const { return is_listed_; }
  // The names in the folder as GDAL would have listed them at the open, as far as that is known. None for a folder
  // on a network that has not been listed.
  CPLStringList siblings() const;

  bool are_as_at_open();
  // Asks a server whose folder has not been listed what the driver would ask it for this question.
  bool server_has_none_for(const Question& question) const;
  // Such as a satellite scene's RPC file. It can change while its folder does not.
  bool has_a_vendors_file() const;
  bool folder_is_as_at_open() const;
  std::string folder_version() const;

 private:
  std::optional<FileStamp> settled_folder() const;
  std::optional<std::string> version_on_disk();
  std::optional<std::string> version_on_network() const;

  const SourceFile& file_;
  const Format& format_;
  SidecarSearch& search_;
  const CPLStringList siblings_;
  const bool is_listed_;
  const std::optional<FileStamp> folder_;
  std::optional<FileStamp> xml_;
  std::optional<std::string> version_;
};

}  // namespace rcache
