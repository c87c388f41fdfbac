#include "ledger.h"

#include <cpl_multiproc.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "numbers.h"
#include "rcache/box.h"
#include "rcache/chunk_store.h"

namespace rcache {
namespace {

constexpr std::int64_t kLargestFile = std::int64_t{64} << 20;

// In the file, a row is followed by these, each with a null character, and by padding.
constexpr std::array kTexts = {&Ledger::Subject::file,        &Ledger::Subject::variable, &Ledger::Subject::shape,
                               &Ledger::Subject::chunk_shape, &Ledger::Subject::method,   &Ledger::Subject::reason};

std::int64_t bytes_of_row(const Ledger::Subject& subject) {
  std::int64_t bytes = sizeof(Ledger::Row);
  for (const auto text : kTexts) bytes += std::ssize(subject.*text) + 1;
  return divide_up(bytes, alignof(Ledger::Row)) * std::int64_t{alignof(Ledger::Row)};
}

[[noreturn]] void fail(int error, const std::string& path) {
  throw std::system_error(error, std::generic_category(), path);
}

std::filesystem::path private_folder() {
  std::filesystem::path folder = std::filesystem::temp_directory_path() / ("rcache-jobs-" + std::to_string(geteuid()));
  mkdir(folder.c_str(), S_IRWXU);
  struct stat status{};
  if (lstat(folder.c_str(), &status) != 0) fail(errno, folder);
  if (status.st_uid != geteuid() || (status.st_mode & (S_IRWXG | S_IRWXO)) != 0) fail(EACCES, folder);
  return std::filesystem::absolute(folder);
}

// Machines and containers may share the folder, and cannot see each other's processes.
std::string name_of_the_system() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  std::error_code error;
  return ChunkStore::Key::of(boot + std::filesystem::read_symlink("/proc/self/ns/pid", error).string()).text() + '-';
}

void remove_ledgers_of_ended_jobs(const std::filesystem::path& folder, const std::string& system) {
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(system) && !entry.path().has_extension() && !Process::of(number_in(&name[system.size()])))
      unlink(entry.path().c_str());
  }
}

}  // namespace

Ledger::Ledger(const std::string& destination) {
  const std::filesystem::path folder = private_folder();
  const std::string system = name_of_the_system();
  // It belongs to the nearest ancestor that has one, or else to the first that is not a worker.
  bool is_within_the_job = true;
  for (auto process = Process::of(getpid()); process; process = Process::of(process->parent)) {
    const std::string path = folder / (system + std::to_string(process->id) + '-' +
                                       ChunkStore::Key::of(RCACHE_VERSION " " + process->start + destination).text());
    const bool exists = access(path.c_str(), F_OK) == 0;
    if (exists || is_within_the_job) std::tie(first_process_, path_) = std::pair(*process, path);
    if (exists) break;
    is_within_the_job = is_within_the_job && process->is_a_worker();
  }
  const int file = open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (file < 0) fail(errno, path_);
  // Space is set aside before it is touched, since a full disk would then end the program.
  const int error = posix_fallocate(file, 0, sizeof(Totals));
  void* const memory = mmap(nullptr, kLargestFile, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  if (error != 0 || memory == MAP_FAILED) fail(error != 0 ? error : ENOMEM, path_);
  memory_ = static_cast<std::byte*>(memory);
  totals().cores = CPLGetNumCPUs();
  if (totals().processes++ == 0) remove_ledgers_of_ended_jobs(folder, system);
}

// Also reads the rows that have been added.
void Ledger::locked(const std::function<void(int descriptor)>& action) {
  const int file = open(path_.c_str(), O_RDWR | O_CLOEXEC);
  if (file < 0) return;
  const auto let_go = [](const int* descriptor) { close(*descriptor); };
  const std::unique_ptr<const int, decltype(let_go)> closer(&file);
  while (flock(file, LOCK_EX) != 0 && errno == EINTR) {
  }
  while (bytes_read_ < totals().bytes_used) {
    auto* const row = reinterpret_cast<Row*>(memory_ + bytes_read_);
    const char* next = reinterpret_cast<const char*>(row + 1);
    Subject subject;
    for (const auto text : kTexts) next += (subject.*text = next).size() + 1;
    bytes_read_ += bytes_of_row(subject);
    rows_.emplace(std::move(subject), row);
  }
  action(file);
}

Ledger::Row& Ledger::row(const Subject& subject) {
  const std::scoped_lock lock(mutex_);
  if (const auto known = rows_.find(subject); known != rows_.end()) return *known->second;
  Row* row = &void_row_;
  locked([&](int file) {
    const std::int64_t bytes = bytes_of_row(subject);
    if (rows_.contains(subject)) {
      row = rows_[subject];
    } else if (bytes_read_ + bytes > kLargestFile || posix_fallocate(file, bytes_read_, bytes) != 0) {
      totals().is_full = 1;
    } else {
      row = rows_[subject] = new (memory_ + bytes_read_) Row{};
      char* next = reinterpret_cast<char*>(row + 1);
      for (const auto text : kTexts) next = std::copy_n((subject.*text).c_str(), (subject.*text).size() + 1, next);
      totals().bytes_used = bytes_read_ += bytes;
    }
  });
  return *row;
}

void Ledger::with_rows(const std::function<void(const std::map<Subject, Row*>&)>& action) {
  const std::scoped_lock lock(mutex_);
  locked([&](int /*descriptor*/) { action(rows_); });
}

}  // namespace rcache
