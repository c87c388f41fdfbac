#pragma once

#include <cpl_string.h>

#include <memory>
#include <string>

namespace rcache {

// A file's name may be any bytes, and JSON must be Unicode.
inline std::string as_utf8(const std::string& text) {
  if (CPLIsUTF8(text.c_str(), -1) != 0) return text;
  const std::unique_ptr<char, decltype(&VSIFree)> ascii(CPLForceToASCII(text.c_str(), -1, '?'), VSIFree);
  return ascii.get();
}

}  // namespace rcache
