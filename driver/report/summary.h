#pragma once

#include <cpl_json.h>

#include <vector>

#include "ledger.h"

namespace rcache {

// The reason for which a file is passed over until it comes back. It is left out once there is more to say.
constexpr const char* kNothingToGainYet = "too little of it was read for a cache to pay";

// What a ledger says, for people and for programs.
class Summary {
 public:
  using Rows = std::map<Ledger::Subject, Ledger::Row*>;

  // The rows must outlive it.
  Summary(const Ledger::Totals& totals, const Rows& rows);

  // Whether it has helped, in a few sentences, and then the first files that were passed over.
  std::vector<std::string> lines() const;
  // Those lines, and one for each variable.
  std::string text() const;
  CPLJSONObject json() const;

 private:
  void suggest(double seconds, const std::string& setting, const std::string& why);

  const Ledger::Totals& totals_;
  std::vector<const Rows::value_type*> variables_;
  std::vector<const Ledger::Subject*> passed_over_;
  std::int64_t loads_ = 0;
  std::int64_t store_hits_ = 0;
  std::int64_t stock_loads_ = 0;
  double decoding_seconds_ = 0;
  double saved_seconds_ = 0;
  double seconds_to_gain_ = 0;
  std::string setting_;
  std::string why_;
};

}  // namespace rcache
