#include "raw_file.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

namespace rcache {
namespace {

std::size_t read_at(int descriptor, std::uint64_t offset, std::span<std::byte> target) {
  std::size_t done = 0;
  while (done < target.size()) {
    const ssize_t count = pread(descriptor, &target[done], target.size() - done, static_cast<off_t>(offset + done));
    if (count <= 0) break;
    done += static_cast<std::size_t>(count);
  }
  return done;
}

}  // namespace

RawFile::RawFile(const FileVersion& version, RemoteRanges* remote, KeptDescriptor* kept)
    : version_(version), remote_(remote), size_(version.stamp.size) {
  const Place place = place_of(version.path);
  if (place == Place::kDisk) {
    descriptor_ = kept != nullptr ? kept->open(version.path) : std::make_shared<const Descriptor>(version.path);
    if (descriptor_->number < 0)
      throw UseSourceDriver("the file cannot be opened again", UseSourceDriver::Then::kFindNewRoute);
  } else if (remote == nullptr) {
    file_ = VirtualFile::open(version);
  }
  if (place == Place::kArchive) {
    VSIStatBufL status{};
    size_ = VSIStatExL(version.path.c_str(), &status, VSI_STAT_SIZE_FLAG) == 0 ? status.st_size : 0;
  }
}

std::size_t RawFile::read(std::uint64_t offset, std::span<std::byte> target) {
  const auto end = static_cast<std::uint64_t>(size());
  if (offset >= end) return 0;
  target = target.first(std::min<std::uint64_t>(target.size(), end - offset));
  const std::size_t count = remote_ != nullptr ? remote_->read(offset, target)
                            : file_            ? file_->read(offset, target)
                                               : read_from_disk(offset, target);
  failed_ |= count < target.size();
  return count;
}

std::size_t RawFile::read_from_disk(std::uint64_t offset, std::span<std::byte> target) {
  const Range wanted{static_cast<std::int64_t>(offset), std::ssize(target)};
  const bool follows = std::exchange(next_offset_, offset + target.size()) == offset;
  if (follows && !buffered_.contains(wanted) && target.size() <= buffer_.size() / 4)
    buffered_ = {wanted.start, static_cast<std::int64_t>(read_at(descriptor_->number, offset, buffer_))};
  if (!buffered_.contains(wanted)) return read_at(descriptor_->number, offset, target);
  std::copy_n(buffer_.begin() + (wanted.start - buffered_.start), wanted.count, target.begin());
  return target.size();
}

void RawFile::require_unchanged() const {
  if (descriptor_ ? FileStamp::of_descriptor(descriptor_->number) != version_.stamp
                  : !version_.stamp.still_fits(version_.path)) {
    throw UseSourceDriver("the file has changed since it was opened", UseSourceDriver::Then::kFindNewRoute);
  }
  if (failed_) throw UseSourceDriver("the file could not be read");
}

}  // namespace rcache
