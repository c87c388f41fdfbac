#pragma once

#include <optional>
#include <string>
#include <vector>

#include "file_stamp.h"

namespace rcache {

// All that a variable's chunks are made from. Handles whose keys agree share them.
struct SourceKey {
  struct File {
    std::string path;
    std::optional<FileStamp> stamp;  // none: it is absent

    // Throws UseSourceDriver if that is no longer so. For any thread.
    void require_unchanged() const;
    bool is_unchanged() const { return stamp ? stamp->still_fits(path) : !FileStamp::of(path); }
    bool operator==(const File&) const = default;
  };

  std::string label;        // the variable's name for people
  std::vector<File> files;  // none for chunks that stay with one handle
  std::string part;         // where in those files, and how cut into chunks, if the label does not say
  std::string decoder;      // the driver, and the options that steer it; empty if the plugin decodes

  std::string text() const;
  // To be called after each load, whichever handle or thread made it.
  void require_unchanged() const;
  bool is_unchanged() const;
};

}  // namespace rcache
