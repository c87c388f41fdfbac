#pragma once

#include <cpl_string.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "rcache/box.h"
#include "sources/handle_pool.h"
#include "sources/virtual_file.h"

namespace rcache {

// Reads a file on a network in few round trips. Ranges that are expected come in batches: neighbours merged, the
// rest at the same time, and the next batches on their way while one is decoded. Owned by a shared pointer.
class RemoteRanges : public std::enable_shared_from_this<RemoteRanges> {
 public:
  explicit RemoteRanges(const std::string& path);

  // Replaces what was expected. `ranges` are in the order of need. Nothing is fetched before it is read.
  // For the handle's thread, whose options then apply, and while no read is under way.
  void expect(std::span<const Range> ranges);
  bool expects(const Range& range) const;

  // For any thread. Returns how many bytes there were, and raises no error.
  std::size_t read(std::uint64_t offset, std::span<std::byte> target);

 private:
  struct Batch;
  struct Plan;

  void fetch(Batch& batch, const CPLStringList& options);
  void move_on_to(std::size_t batch);

  // They are kept because GDAL asks for more at a time as reads through a handle follow on from each other.
  HandlePool<std::unique_ptr<VirtualFile>> files_;
  CPLStringList options_;
  std::shared_ptr<Plan> plan_;
};

}  // namespace rcache
