#include "buffer.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <deque>
#include <mutex>
#include <new>
#include <utility>

#include "address_space.h"
#include "box.h"
#include "page_costs.h"
#include "pinned.h"

namespace rcache {
namespace {

constexpr std::int64_t kHugePage = std::int64_t{2} << 20;
constexpr std::int64_t kSmallestMapped = std::int64_t{16} << 10;
constexpr std::int64_t kSharedMapping = 8 * kHugePage;
constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, which older headers lack and older kernels ignore
constexpr std::int64_t kMostTouched = 4 * kHugePage;
constexpr std::int64_t kSpareBytes = std::int64_t{10} << 20;
// Of a limited address space. Decoders and the program would fail for want of it, where they work without the cache.
constexpr std::int64_t kLeftToOthers = std::int64_t{64} << 20;

std::int64_t round_up(std::int64_t size, std::int64_t unit) { return divide_up(size, unit) * unit; }

void advise(std::byte* start, std::int64_t size, int advice) { madvise(start, static_cast<std::size_t>(size), advice); }

}  // namespace

// Address space that is handed out from front to back, once, and unmapped with its last buffer.
struct Buffer::Mapping : Pinned {
  Mapping(std::int64_t bytes, bool on_huge_pages)
      : size(bytes), is_huge(on_huge_pages), mapped(static_cast<std::size_t>(bytes + kHugePage)) {
    if (!has_address_space(bytes + kLeftToOthers)) throw std::bad_alloc();
    address = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (address == MAP_FAILED) throw std::bad_alloc();
    void* aligned = address;
    std::size_t space = mapped;
    start = static_cast<std::byte*>(std::align(kHugePage, static_cast<std::size_t>(size), aligned, space));
    advise(start, size, is_huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
  }
  ~Mapping() { munmap(address, mapped); }

  // The kernel would otherwise fill the hole again to make a huge page.
  void give_back(std::byte* from, std::int64_t bytes) {
    const std::int64_t end = std::min(size, round_up(from + bytes - start, kHugePage));
    if (end > holes_end) advise(start, holes_end = end, MADV_NOHUGEPAGE);
    advise(from, bytes, MADV_DONTNEED);
  }

  std::int64_t size;
  bool is_huge;
  std::size_t mapped;
  void* address = nullptr;
  std::byte* start = nullptr;
  // Guarded by the heap's lock.
  std::int64_t used = 0;
  std::int64_t holes_end = 0;
};

namespace {

struct Pages {
  std::byte* data = nullptr;
  std::int64_t size = 0;
  std::shared_ptr<Buffer::Mapping> mapping;
};

class PageHeap {
 public:
  static PageHeap& instance() {
    static auto* const heap = [] {
      const auto unlock = [] { instance().mutex_.unlock(); };
      pthread_atfork([] { instance().mutex_.lock(); }, unlock, unlock);
      return new PageHeap;
    }();
    return *heap;
  }

  Pages take(std::int64_t size) {
    std::unique_lock lock(mutex_);
    const auto spare = std::ranges::find(spares_, size, &Pages::size);
    if (spare != spares_.end()) {
      Pages pages = std::move(*spare);
      spares_.erase(spare);
      spare_bytes_ -= size;
      return pages;
    }
    Pages pages = take_fresh(size);
    lock.unlock();
    touch(pages);
    return pages;
  }

  void give(Pages pages) {
    if (pages.size > kSpareBytes) return;
    const std::scoped_lock lock(mutex_);
    spare_bytes_ += pages.size;
    spares_.push_front(std::move(pages));
    trim_to(kSpareBytes);
  }

  void release_spares() {
    const std::scoped_lock lock(mutex_);
    trim_to(0);
    retire_current();
  }

 private:
  Pages take_fresh(std::int64_t size) {
    const bool huge = costs_.prefers_huge();
    if (size > kSharedMapping / 4) {
      auto own = std::make_shared<Buffer::Mapping>(size, huge);
      return {own->start, size, std::move(own)};
    }
    if (!current_ || current_->used + size > current_->size || current_->is_huge != huge) {
      retire_current();
      current_ = std::make_shared<Buffer::Mapping>(kSharedMapping, huge);
    }
    return {current_->start + std::exchange(current_->used, current_->used + size), size, current_};
  }

  // One call is quicker than a fault for each page, and shows what they cost. The rest of a large buffer is left to
  // Buffer::populate.
  void touch(const Pages& pages) {
    const Buffer::Mapping& mapping = *pages.mapping;
    const std::int64_t unit = mapping.is_huge ? kHugePage : 1;
    const std::int64_t offset = pages.data - mapping.start;
    const std::int64_t end = std::min(round_up(offset + std::min(pages.size, kMostTouched), unit), mapping.size);
    const std::int64_t first = round_up(offset, unit);
    if (first >= end) return;
    const auto start = std::chrono::steady_clock::now();
    advise(mapping.start + first, end - first, kPopulateWrite);
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    costs_.note(mapping.is_huge, end - first, taken.count());
  }

  void trim_to(std::int64_t bytes) {
    for (; spare_bytes_ > bytes; spares_.pop_back()) {
      const Pages& oldest = spares_.back();
      spare_bytes_ -= oldest.size;
      if (oldest.mapping.use_count() > 1) oldest.mapping->give_back(oldest.data, oldest.size);
    }
  }

  void retire_current() {
    if (current_) advise(current_->start + current_->used, current_->size - current_->used, MADV_DONTNEED);
    current_.reset();
  }

  PageCosts costs_;
  std::mutex mutex_;  // guards all below
  std::shared_ptr<Buffer::Mapping> current_;
  std::deque<Pages> spares_;  // newest first: it is the most likely to be in the processor's cache
  std::int64_t spare_bytes_ = 0;
};

}  // namespace

Buffer::Buffer(std::int64_t size) : size_(size), capacity_(footprint(size)) {
  if (size < kSmallestMapped) {
    data_ = new std::byte[static_cast<std::size_t>(size)];
    return;
  }
  Pages pages = PageHeap::instance().take(capacity_);
  data_ = pages.data;
  mapping_ = std::move(pages.mapping);
}

Buffer::~Buffer() {
  if (mapping_) {
    PageHeap::instance().give({data_, capacity_, std::move(mapping_)});
  } else if (!file_) {
    delete[] data_;
  }
}

Buffer Buffer::scratch(std::int64_t size) {
  const auto unit = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(size) | 4U) / 4);
  Buffer buffer(size > kSpareBytes ? size : round_up(size, unit));
  buffer.size_ = size;
  return buffer;
}

std::int64_t Buffer::footprint(std::int64_t size) {
  static const std::int64_t page = sysconf(_SC_PAGESIZE);
  return size < kSmallestMapped ? size : round_up(size, page);
}

void Buffer::populate() const {
  if (mapping_) advise(data_, capacity_, kPopulateWrite);
}

void Buffer::release_spares() { PageHeap::instance().release_spares(); }

void Buffer::swap(Buffer& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  std::swap(capacity_, other.capacity_);
  mapping_.swap(other.mapping_);
  file_.swap(other.file_);
}

}  // namespace rcache
