#include "library_view.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <map>
#include <mutex>

#include "numbers.h"
#include "rcache/fork_gate.h"

namespace rcache {
namespace {

// The plugin's own are closed on exec, and those of these libraries are not.
bool may_be_a_librarys(int descriptor) { return fcntl(descriptor, F_GETFD) == 0; }

}  // namespace

LibraryView::LibraryView() {
  const int lowest = open("/", O_PATH | O_CLOEXEC);
  free_descriptors_.front() = lowest;
  std::generate(free_descriptors_.begin() + 1, free_descriptors_.end(),
                [=] { return fcntl(lowest, F_DUPFD_CLOEXEC, 0); });
  for (const int descriptor : free_descriptors_) close(descriptor);
}

void LibraryView::opened(const DatasetName& name, const void* drivers) {
  stamp_ = name.stamp.value_or(FileStamp{});
  shared_ = join(name.spelling, stamp_);
  of_format_ = join(name.spelling + '\0' + std::to_string(reinterpret_cast<std::uintptr_t>(drivers)), stamp_);
  if (is_older() || of_format_->descriptor >= 0) return;
  const auto* const taken = std::ranges::find_if(free_descriptors_, [this](int free) { return holds_the_file(free); });
  if (taken != free_descriptors_.end()) of_format_->descriptor = *taken;
}

// Looking again rules out a descriptor that another thread had on the file for a moment.
bool LibraryView::is_current() const { return !is_older() && holds_the_file(of_format_->descriptor); }

bool LibraryView::holds_a_lock() const {
  std::string facts;
  std::getline(std::ifstream("/proc/self/fdinfo/" + std::to_string(of_format_->descriptor)), facts, '\0');
  return facts.contains("FLOCK");
}

bool LibraryView::holds_the_file(int descriptor) const {
  return FileStamp::of_descriptor(descriptor) == stamp_ && may_be_a_librarys(descriptor);
}

std::shared_ptr<LibraryView::Shared> LibraryView::join(const std::string& name, const FileStamp& stamp) {
  static std::mutex mutex;
  static auto& open = *new std::map<std::string, std::weak_ptr<Shared>>;
  static std::size_t tidy_at = 0;
  const ForkGate::Pass pass;
  const std::scoped_lock lock(mutex);
  if (open.size() >= tidy_at) {
    std::erase_if(open, [](const auto& entry) { return entry.second.expired(); });
    tidy_at = 2 * open.size() + 16;
  }
  std::shared_ptr<Shared> first = open[name].lock();
  if (!first) {
    open[name] = first = std::make_shared<Shared>();
    first->stamp = stamp;
  }
  return first;
}

Holders Holders::of(const FileStamp& file) {
  Holders found;
  for (const int descriptor : descriptor_numbers()) {
    const std::optional<FileStamp> held = FileStamp::of_descriptor(descriptor);
    if (!held || held->device != file.device || held->inode != file.inode) continue;
    found.any_writes |= (fcntl(descriptor, F_GETFL) & O_ACCMODE) != O_RDONLY;
    found.any_is_a_library |= may_be_a_librarys(descriptor);
  }
  return found;
}

}  // namespace rcache
