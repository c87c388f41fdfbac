#pragma once

#include <gdal_pam.h>

#include <string>

#include "rcache/pinned.h"

// Shows a source that is opened late the sidecars that its handle had at the open, and keeps others from writing any.

namespace rcache {

// Whether the dataset's driver has looked for its .aux.xml file.
bool has_sought_xml(GDALDataset& dataset);

// The file beside which the dataset keeps its .aux.xml file, if its driver has named one. Asking for the file list
// would make it look for sidecars.
std::string physical_file_of(GDALDataset& dataset);

// While this lives, a dataset that looks for its .aux.xml file finds what that once held, and not the file as it is.
class XmlStandIn : Pinned {
 public:
  // `contents` are empty for a file that was absent, and must outlive this.
  XmlStandIn(GDALDataset& dataset, const std::string& contents);
  ~XmlStandIn();

  // For a dataset whose driver looks at the open, and that has been opened under GDAL_PAM_ENABLED=NO to prevent that.
  void catch_up();

 private:
  GDALPamDataset* const dataset_;  // none if it has no such files
  const std::string path_;
  const bool exists_;
};

// Makes a dataset that has been opened by another path look for its sidecars, and save them, beside this one.
void move_sidecars(GDALDataset& dataset, const std::string& path, bool overviews_too);

// Makes a dataset look for overviews and masks only among these names, whether or not its driver has passed them on.
void limit_sidecars(GDALDataset& dataset, const CPLStringList& siblings);
// For a handle of the plugin's own. At its close, a driver may write the .aux.xml file anew, and drop some of what
// others have saved there. Each overview of a database has such a file.
void keep_from_saving(GDALDataset& dataset, bool overviews_too);

}  // namespace rcache
