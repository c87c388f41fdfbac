#include <gdal.h>

#include "fuzzer.h"
#include "header_record.h"

// Reads any bytes as a stored header. What is accepted must be usable, and must survive being written again.
void rcache::fuzz(FuzzInput input) {
  [[maybe_unused]] static const bool once = (GDALAllRegister(), true);
  const std::optional<HeaderRecord> record = HeaderRecord::read(input.rest);
  if (!record) return;
  for (const auto& [question, answer] : record->answers) {
    check(answer.texts.size() == CSLCount(answer.list()));
    if (answer.crs_text) crs_from_text(*answer.crs_text);
    if (const Layout* const layout = answer.layout.get(); layout != nullptr && layout->band_count > 0)
      check(GDALGetDataTypeSizeBytes(layout->type) > 0 && layout->block_width > 0 && layout->block_height > 0);
  }
  const std::string bytes = HeaderRecord::write(record->seconds_to_open, record->answers);
  const std::optional<HeaderRecord> again = HeaderRecord::read(bytes);
  check(again && HeaderRecord::write(again->seconds_to_open, again->answers).size() == bytes.size());
}
