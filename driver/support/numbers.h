#pragma once

#include <charconv>
#include <filesystem>
#include <string_view>
#include <vector>

namespace rcache {

// The one that the text begins with, or else 0.
inline int number_in(std::string_view text) {
  int number = 0;
  std::from_chars(text.begin(), text.end(), number);
  return number;
}

// The descriptors that this process has open, and the one that was open in order to list them.
inline std::vector<int> descriptor_numbers() {
  std::vector<int> numbers;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", error))
    numbers.push_back(number_in(entry.path().filename().native()));
  return numbers;
}

}  // namespace rcache
