// `rcache try`: a command without and with the plugin.

#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <fstream>
#include <iostream>
#include <map>

#include "json_text.h"
#include "options.h"
#include "rcache/chunk_store.h"
#include "summary.h"
#include "tool.h"

namespace rcache {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPrinted = "what it printed";

class TemporaryFolder : Pinned {
 public:
  TemporaryFolder() {
    if (mkdtemp(path_.data()) == nullptr) throw std::system_error(errno, std::generic_category(), path_);
  }
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }
  std::string file(const char* name) const { return fs::canonical(path_) / name; }

 private:
  std::string path_ = fs::temp_directory_path() / "rcache-try-XXXXXX";
};

std::string digest_of(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string block(std::size_t{1} << 20, '\0');
  std::string digest;
  while (const std::streamsize size = file.read(block.data(), std::ssize(block)).gcount())
    digest = ChunkStore::Key::of(digest.append(block, 0, static_cast<std::size_t>(size))).text();
  return digest;
}

// Of the files that the command may write: those in the working folder, and those at or below what its words name.
std::map<std::string, fs::file_time_type> file_times(const std::vector<std::string>& command) {
  std::map<std::string, fs::file_time_type> times;
  std::error_code error;
  const auto note = [&](const fs::path& path) {
    if (fs::is_regular_file(path, error)) times[path.lexically_normal()] = fs::last_write_time(path, error);
  };
  for (const auto& entry : fs::directory_iterator(".", error)) note(entry);
  for (const std::string& word : std::span(command).subspan(1)) {
    const fs::path path = word.substr(word.starts_with('-') ? word.find('=') + 1 : 0);
    note(path);
    if (path == path.root_path()) continue;
    const fs::recursive_directory_iterator end;
    for (fs::recursive_directory_iterator below(path, fs::directory_options::skip_permission_denied, error);
         !error && below != end; below.increment(error))
      note(*below);
  }
  return times;
}

struct Run {
  double seconds = 0;
  std::int64_t peak_bytes = 0;  // of its largest process
  int status = 0;               // as a shell gives it
  std::map<std::string, std::string> digests;

  void add_to(Outcome& outcome, const char* key, const char* label) const {
    CPLJSONObject json;
    json.Add("seconds", seconds);
    json.Add("peak_bytes", static_cast<GInt64>(peak_bytes));
    json.Add("exit_code", status);
    outcome.json.Add(key, json);
    outcome.text += label + in_seconds(seconds) + ", at most " + in_mebibytes(static_cast<double>(peak_bytes)) +
                    " of memory" + (status == 0 ? "" : ", and it failed with exit code " + std::to_string(status)) +
                    '\n';
  }
};

Run run_once(const std::vector<std::string>& command, const CPLStringList& variables, const std::string& printed) {
  CPLStringList words;
  for (const std::string& word : command) words.AddString(word.c_str());
  posix_spawn_file_actions_t actions{};
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, printed.c_str(), O_WRONLY | O_CREAT | O_TRUNC,
                                   S_IRUSR | S_IWUSR);
  const auto before = file_times(command);
  const auto start = std::chrono::steady_clock::now();
  pid_t child = 0;
  const int error = posix_spawnp(&child, words[0], &actions, nullptr, words.List(), CPLStringList(variables).List());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot run " + command.front());
  int status = 0;
  rusage usage{};
  wait4(child, &status, 0, &usage);
  Run run{std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(),
          usage.ru_maxrss * 1024,
          WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
          {{kPrinted, digest_of(printed)}}};
  for (const auto& [path, time] : file_times(command)) {
    // Both runs may add to a log that stderr leads to.
    std::error_code ignored;
    if ((!before.contains(path) || before.at(path) != time) && !fs::equivalent(path, "/dev/stderr", ignored))
      run.digests[path] = digest_of(path);
  }
  return run;
}

std::set<std::string> differences(const Run& one, const Run& other) {
  std::vector<std::pair<std::string, std::string>> unmatched;
  std::ranges::set_symmetric_difference(one.digests, other.digests, std::back_inserter(unmatched));
  std::set<std::string> names;
  for (const auto& [name, digest] : unmatched) names.insert(name);
  if (one.status != other.status) names.insert("its exit code");
  return names;
}

void add_comparison(const Run& without, const Run& with, Outcome& outcome) {
  without.add_to(outcome, "without", "Without the plugin: ");
  with.add_to(outcome, "with", "With the plugin:    ");
  outcome.text += CPLSPrintf("It ran at %.2f times the speed.\n", without.seconds / with.seconds);
  CPLJSONArray list;
  std::string in_words;
  for (const std::string& name : differences(without, with)) {
    list.Add(as_utf8(name));
    in_words += (in_words.empty() ? "" : ", ") + name;
  }
  outcome.json.Add("same_output", in_words.empty());
  outcome.json.Add("differences", list);
  outcome.failed = !in_words.empty() || with.status != 0;
  outcome.text +=
      in_words.empty()
          ? "The output was the same: what it printed, and " + counted(std::ssize(with.digests) - 1, "file") +
                " that it wrote.\n"
          : "The output was not the same: " + in_words +
                ".\nThat also happens if a command prints or stores the time, or finds the files of its first run.\n";
}

}  // namespace

Outcome try_command(const std::vector<std::string>& command) {
  std::cerr << "The command will run twice, first without the plugin and then with it.\n";
  const TemporaryFolder folder;
  CPLStringList variables(CSLDuplicate(environ));
  variables.SetNameValue("RCACHE_REPORT", nullptr);
  CPLSetConfigOption("RCACHE_REPORT", "");
  // In a wheel, rasterio finds it, and no other GDAL can use it.
  if (!RCACHE_FOR_WHEEL) variables.SetNameValue("GDAL_DRIVER_PATH", gdal_driver_path_with_plugin().c_str());
  const std::string skipped = gdal_skip_without_plugin();
  variables.SetNameValue("GDAL_SKIP", (skipped + ",RCACHE").c_str());
  const Run without = run_once(command, variables, folder.file("printed"));

  const std::string report = folder.file("report.json");
  Ledger ledger(report);
  ledger.totals().processes = 0;
  ledger.totals().is_watched = 1;
  variables.SetNameValue("GDAL_SKIP", skipped.c_str());
  variables.SetNameValue("RCACHE_REPORT", report.c_str());
  const Run with = run_once(command, variables, folder.file("printed"));

  Outcome outcome;
  add_comparison(without, with, outcome);
  outcome.json.Add("loaded", ledger.totals().processes > 0);
  ledger.with_rows([&](const Summary::Rows& rows) {
    const Summary summary(ledger.totals(), rows);
    outcome.json.Add("report", summary.json());
    for (const std::string& line : summary.lines()) outcome.text += line + '\n';
  });
  if (ledger.totals().processes == 0)
    outcome.text += "The command never loaded the plugin: it uses no GDAL, or another one.\n";
  unlink(ledger.path().c_str());
  return outcome;
}

}  // namespace rcache
