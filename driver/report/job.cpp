#include "job.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "numbers.h"

namespace rcache {
namespace {

std::string proc_path(pid_t process, const char* name) { return "/proc/" + std::to_string(process) + '/' + name; }

std::string proc_text(pid_t process, const char* name) {
  std::ostringstream text;
  text << std::ifstream(proc_path(process, name)).rdbuf();
  return text.str();
}

std::string report_at_start(pid_t process) {
  std::istringstream variables(proc_text(process, "environ"));
  std::string variable;
  while (std::getline(variables, variable, '\0')) {
    if (variable.starts_with("RCACHE_REPORT=")) return variable;
  }
  return {};
}

}  // namespace

std::optional<Process> Process::of(pid_t id) {
  constexpr int kFieldsFromParentToStart = 18;
  const std::string status = proc_text(id, "stat");
  std::istringstream fields(status.substr(status.rfind(')') + 1));  // the name before that may hold anything
  Process process{id};
  char state = 0;
  fields >> state >> process.parent;
  for (int field = 0; field < kFieldsFromParentToStart; ++field) fields >> process.start;
  return fields ? std::optional(process) : std::nullopt;
}

bool Process::is_a_worker() const {
  std::error_code error;
  if (!std::filesystem::equivalent(proc_path(id, "exe"), proc_path(parent, "exe"), error)) return false;
  const std::string command = proc_text(id, "cmdline");
  if (command == proc_text(parent, "cmdline") || command.contains("from multiprocessing.")) return true;
  const std::string report = report_at_start(id);
  return !report.empty() && report == report_at_start(parent);
}

void print_after(const Process& process, const std::string& file) {
  // The link goes when the process ends, even if its parent waits for the end of stderr before it collects it.
  const std::string link = proc_path(process.id, "exe");
  const char* const script = R"((while [ -e "$1" ]; do sleep 0.05; done; [ -e "$2" ] && cat "$2" >&2; rm -f "$2") &)";
  const std::array<const char*, 7> words = {"sh", "-c", script, "sh", link.c_str(), file.c_str()};
  // The parent may wait for the end of any other descriptor.
  posix_spawn_file_actions_t actions{};
  posix_spawn_file_actions_init(&actions);
  for (const int descriptor : descriptor_numbers()) {
    if (descriptor > STDERR_FILENO) posix_spawn_file_actions_addclose(&actions, descriptor);
  }
  pid_t shell = 0;
  if (posix_spawn(&shell, "/bin/sh", &actions, nullptr, const_cast<char**>(words.data()), environ) == 0)
    waitpid(shell, nullptr, 0);
  posix_spawn_file_actions_destroy(&actions);
}

}  // namespace rcache
