#pragma once

#include "report.h"
#include "stock_model.h"

// What handles tell the report, if one is asked for.

namespace rcache {

// Counts one handle's reads of a cached variable.
class Meter : Pinned {
 public:
  // None without a report. The variable must outlive it.
  static std::unique_ptr<Meter> of(const SourceVariable& source, const Route& route, VariableCache& variable);

  Meter(Report& report, const SourceVariable& source, const Route& route, VariableCache& variable);
  ~Meter() { report_.refresh(); }

  // `read` gives the number of chunks that were missing, which is passed on.
  std::int64_t measure(const Selection& selection, const ReadOptions& options,
                       const std::function<std::int64_t()>& read);

 private:
  Report& report_;
  Ledger::Row& row_;
  ChunkTable& table_;
  StockModel stock_;
  const bool stock_has_one_lock_;
};

void report_passed_over(const std::string& name, const std::string& reason);
// For a handle that closes.
void report_open_spared(const SourceFile& file);

}  // namespace rcache
