#include "kept_descriptor.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <mutex>

#include "rcache/fork_gate.h"

namespace rcache {
namespace {

struct LastOpened {
  std::mutex mutex;  // guards all below
  std::array<std::shared_ptr<const Descriptor>, 8> ring;
  std::size_t count = 0;
};

// Never destroyed: handles may be closed during exit.
LastOpened& last_opened() {
  static auto* const instance = new LastOpened;
  return *instance;
}

}  // namespace

Descriptor::Descriptor(const std::string& path) : number(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {}

Descriptor::~Descriptor() {
  if (number >= 0) close(number);
}

KeptDescriptor::~KeptDescriptor() {
  const ForkGate::Pass pass;
  const std::scoped_lock lock(last_opened().mutex);
  const std::shared_ptr<const Descriptor> own = last_.lock();
  for (std::shared_ptr<const Descriptor>& kept : last_opened().ring) {
    if (kept == own) kept.reset();
  }
}

std::shared_ptr<const Descriptor> KeptDescriptor::open(const std::string& path) {
  const ForkGate::Pass pass;
  LastOpened& all = last_opened();
  std::unique_lock lock(all.mutex);
  if (auto kept = last_.lock()) return kept;
  lock.unlock();
  auto opened = std::make_shared<const Descriptor>(path);
  lock.lock();
  if (opened->number >= 0 && last_.expired()) last_ = all.ring[all.count++ % all.ring.size()] = opened;
  return opened;
}

}  // namespace rcache
