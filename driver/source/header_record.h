#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "question.h"

namespace rcache {

// A header as it lies in the store: the seconds that the open took, then each question with its answer.
struct HeaderRecord {
  using Answers = std::unordered_map<std::string, Answer>;

  double seconds_to_open = 0;
  Answers answers;

  // Leaves out a CRS that no text gives again.
  static std::string write(double seconds_to_open, const Answers& answers);
  // None unless all of it is sound. A CRS stays a text.
  static std::optional<HeaderRecord> read(std::string_view bytes);
};

// None if the text is not a record's.
Crs crs_from_text(std::string_view text);

}  // namespace rcache
