#include "report.h"

#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <format>
#include <fstream>

#include "options.h"
#include "rcache/fork_gate.h"
#include "summary.h"

namespace rcache {
namespace {

constexpr auto kTimeForRefreshing = std::chrono::milliseconds(50);
constexpr int kPartsOfTheTime = 50;  // of which refreshing may take one more

struct Reports {
  std::mutex mutex;
  std::map<std::string, Report*> by_option;  // none for one that has failed
};

// Never destroyed: they are written during exit.
Reports& reports() {
  static auto* const instance = new Reports;
  return *instance;
}

// Not through GDAL, whose errors may end the program, or be gone at exit.
void complain(const std::string& destination, const char* cause) {
  std::fputs(std::format("RCACHE: cannot write the report to {}: {}\n", destination, cause).c_str(), stderr);
}

}  // namespace

Report* Report::asked_for() {
  const ForkGate::Pass pass;
  std::string destination;
  try {
    destination = report_option();
  } catch (const std::invalid_argument&) {
    return nullptr;  // which fails the next open
  }
  if (destination.empty()) return nullptr;
  const std::scoped_lock lock(reports().mutex);
  const auto [entry, is_new] = reports().by_option.try_emplace(destination);
  try {
    if (is_new && destination != "stderr")
      destination = std::filesystem::weakly_canonical(std::filesystem::absolute(destination));
    if (is_new) entry->second = new Report(destination);
  } catch (const std::system_error& error) {
    complain(destination, error.what());
  }
  return entry->second;
}

Report::Report(std::string destination)
    : destination_(std::move(destination)),
      ledger_(destination_),
      file_(is_printed() ? ledger_.path() + ".txt" : destination_) {
  if (is_printed() && is_the_first_process()) totals().is_watched = 1;
  if (is_printed() && totals().is_watched == 0 && totals().has_a_printer++ == 0)
    print_after(ledger_.first_process(), file_);
  write_file();  // in the place of an earlier job's
  on_exit([](int /*status*/, void* report) { static_cast<Report*>(report)->finish(); }, this);
}

bool Report::is_the_first_process() const { return ledger_.first_process().id == getpid(); }

Ledger::Row& Report::row(const Ledger::Subject& subject) {
  const ForkGate::Pass pass;
  return ledger_.row(subject);
}

void Report::refresh() {
  const Clock::time_point begin = Clock::now();
  if (Clock::duration(time_spent_) > kTimeForRefreshing + (begin - start_) / kPartsOfTheTime) return;
  write_file();
  time_spent_ += (Clock::now() - begin).count();
}

// Whoever reads the file, or ends this process, finds it whole.
bool Report::write_file() {
  if (totals().is_watched != 0) return true;
  const ForkGate::Pass pass;
  bool succeeded = true;
  ledger_.with_rows([&](const Summary::Rows& rows) {
    const Summary summary(totals(), rows);
    const std::string text =
        is_printed() ? summary.text() : summary.json().Format(CPLJSONObject::PrettyFormat::Pretty) + '\n';
    const std::string draft = file_ + '.' + std::to_string(ledger_.first_process().id);
    succeeded = (std::ofstream(draft) << text << std::flush) && std::rename(draft.c_str(), file_.c_str()) == 0;
    if (!succeeded) unlink(draft.c_str());
    // The program may be allowed to write the file, and not its folder.
    if (!succeeded) succeeded = static_cast<bool>(std::ofstream(file_) << text << std::flush);
  });
  return succeeded;
}

void Report::finish() {
  if (!write_file()) complain(destination_, std::strerror(errno));
  if (!is_the_first_process()) return;
  if (is_printed()) {
    const ForkGate::Pass pass;
    ledger_.with_rows([&](const Summary::Rows& rows) { std::fputs(Summary(totals(), rows).text().c_str(), stderr); });
    unlink(file_.c_str());
  }
  unlink(ledger_.path().c_str());
}

}  // namespace rcache
