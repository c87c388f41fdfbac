#include "memory_shortage.h"

#include <algorithm>
#include <fstream>
#include <limits>
#include <new>
#include <string>
#include <string_view>

namespace rcache {
namespace {

namespace fs = std::filesystem;

// Each process overshoots by some megabytes before it asks again, which counts for more in a small container.
std::int64_t reserve_of(std::int64_t total) { return std::min(total / 4, total / 10 + (std::int64_t{256} << 20)); }

// The two versions of control groups have other names for the same things.
struct GroupNames {
  std::string_view controller;  // in the list of the process's groups
  const char* folder;
  const char* limit;
  const char* private_memory;
  const char* shared_memory;
};
constexpr GroupNames kVersion1 = {":memory:/", "sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss",
                                  "total_shmem"};
constexpr GroupNames kVersion2 = {"::/", "sys/fs/cgroup", "memory.max", "anon", "shmem"};

// From the line that begins with this name. 0 if there is none.
std::int64_t number_named(std::string_view name, const fs::path& table) {
  std::ifstream lines(table);
  std::int64_t number = 0;
  for (std::string word; lines >> word && word != name;) lines.ignore(std::numeric_limits<int>::max(), '\n');
  lines >> number;
  return number;
}

// A container sees its own group as the top, so not all of these folders need exist.
std::int64_t shortage_in_groups(const fs::path& top, fs::path group, const GroupNames& names, std::int64_t machine) {
  std::int64_t shortage = 0;
  for (;; group = group.parent_path()) {
    if (std::int64_t limit = 0; std::ifstream(top / group / names.limit) >> limit && limit < machine) {
      const fs::path table = top / group / "memory.stat";
      const std::int64_t used = number_named(names.private_memory, table) + number_named(names.shared_memory, table);
      shortage = std::max(shortage, used + reserve_of(limit) - limit);
    }
    if (!group.has_relative_path()) return shortage;
  }
}

}  // namespace

std::int64_t memory_shortage(const fs::path& root) try {
  const std::int64_t machine = 1024 * number_named("MemTotal:", root / "proc/meminfo");
  const std::int64_t available = 1024 * number_named("MemAvailable:", root / "proc/meminfo");
  std::int64_t shortage = std::max<std::int64_t>(reserve_of(machine) - available, 0);
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    for (const GroupNames& names : {kVersion1, kVersion2}) {
      const std::size_t at = line.find(names.controller);
      if (at == std::string::npos) continue;
      const fs::path group = line.substr(at + names.controller.size());
      shortage = std::max(shortage, shortage_in_groups(root / names.folder, group, names, machine));
    }
  }
  return shortage;
} catch (const std::bad_alloc&) {
  return std::numeric_limits<std::int64_t>::max();
}

}  // namespace rcache
