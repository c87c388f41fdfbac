#include "header_record.h"

#include <array>
#include <limits>
#include <stdexcept>
#include <utility>
#include <vector>

#include "numbers.h"
#include "quiet_errors.h"

namespace rcache {
namespace {

// Numbers are as they lie in memory, since a record is for one installation of GDAL. A text follows its length.
struct RecordWriter {
  template <typename Number>
  void operator()(const Number& number) {
    bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
  }
  void text(std::string_view text) {
    (*this)(text.size());
    bytes += text;
  }

  std::string bytes;
};

// Throws std::out_of_range at the end of the bytes.
struct RecordReader {
  template <typename Number>
  Number take() {
    Number number{};
    next(sizeof number).copy(reinterpret_cast<char*>(&number), sizeof number);
    return number;
  }
  bool flag() { return take<std::uint8_t>() != 0; }
  int within(int least, int most) {
    const int number = take<int>();
    if (number < least || number > most) throw std::out_of_range("a number in a header");
    return number;
  }
  std::string text() { return std::string(next(take<std::size_t>())); }
  std::string_view next(std::size_t count) {
    if (count > rest.size()) throw std::out_of_range("the end of a header");
    return std::exchange(rest, rest.substr(count)).substr(0, count);
  }

  std::string_view rest;
};

std::string as_wkt(const OGRSpatialReference& crs, const char* format) {
  char* text = nullptr;
  crs.exportToWkt(&text, std::array<const char*, 2>{format, nullptr}.data());
  const std::unique_ptr<char, decltype(&VSIFree)> owner(text, VSIFree);
  return text == nullptr ? "" : text;
}

// All that a program can see of it.
std::string forms_of(const OGRSpatialReference& crs) {
  std::array<char*, 2> texts{};
  crs.exportToPROJJSON(texts.data(), nullptr);
  crs.exportToProj4(&texts[1]);
  std::string forms = as_wkt(crs, "FORMAT=WKT2_2019") + as_wkt(crs, nullptr);
  for (char* const text : texts) {
    forms += text == nullptr ? "" : text;
    VSIFree(text);
  }
  for (const int axis : crs.GetDataAxisToSRSAxisMapping()) forms += std::to_string(axis);
  return forms + std::to_string(crs.GetAxisMappingStrategy());
}

std::string text_of_crs(const OGRSpatialReference& crs) {
  const QuietErrors quiet;
  const std::string forms = forms_of(crs);
  const char* const code = crs.GetAuthorityCode(nullptr);
  // Each of these loses something of a CRS that has been made from another.
  for (const std::string& definition :
       {std::string(code == nullptr ? "" : code), as_wkt(crs, "FORMAT=WKT2_2019"), as_wkt(crs, "FORMAT=WKT1")}) {
    RecordWriter writer;
    writer.text(definition);
    writer(crs.GetCoordinateEpoch());
    writer(static_cast<int>(crs.GetAxisMappingStrategy()));
    for (const int axis : crs.GetDataAxisToSRSAxisMapping()) writer(axis);
    if (const Crs again = crs_from_text(writer.bytes); again && forms_of(*again) == forms) return writer.bytes;
  }
  return {};
}

void write_layout(const Layout& layout, RecordWriter& writer) {
  for (const int number : {layout.width, layout.height, layout.band_count, static_cast<int>(layout.type),
                           layout.block_width, layout.block_height}) {
    writer(number);
  }
  writer(layout.forces_caching);
  writer(layout.has_sought_xml);
  writer.text(layout.driver == nullptr ? "" : layout.driver->GetDescription());
  writer.text(layout.description);
}

Layout read_layout(RecordReader& reader) {
  constexpr int kAny = std::numeric_limits<int>::max();
  constexpr int kMostBands = 1 << 24;
  Layout layout;
  layout.width = reader.within(0, kAny);
  layout.height = reader.within(0, kAny);
  layout.band_count = reader.within(0, kMostBands);
  const int least = layout.band_count > 0 ? 1 : 0;
  layout.type = static_cast<GDALDataType>(reader.within(least, GDT_TypeCount - 1));
  layout.block_width = reader.within(least, kAny);
  layout.block_height = reader.within(least, kAny);
  layout.forces_caching = reader.flag();
  layout.has_sought_xml = reader.flag();
  const std::string driver = reader.text();
  layout.driver = driver.empty() ? nullptr : static_cast<GDALDriver*>(GDALGetDriverByName(driver.c_str()));
  if (!driver.empty() && layout.driver == nullptr) throw std::out_of_range("the driver of a header");
  layout.description = reader.text();
  return layout;
}

}  // namespace

Crs crs_from_text(std::string_view text) try {
  const QuietErrors quiet;
  RecordReader reader{text};
  Crs crs(new OGRSpatialReference);
  const std::string definition = reader.text();
  const int code = number_in(definition);
  if ((code > 0 ? crs->importFromEPSG(code) : crs->importFromWkt(definition.c_str())) != OGRERR_NONE) return nullptr;
  crs->SetCoordinateEpoch(reader.take<double>());
  const auto strategy = static_cast<OSRAxisMappingStrategy>(reader.within(0, OAMS_CUSTOM));
  crs->SetAxisMappingStrategy(strategy);
  std::vector<int> axes;
  while (!reader.rest.empty()) axes.push_back(reader.take<int>());
  if (strategy == OAMS_CUSTOM) crs->SetDataAxisToSRSAxisMapping(axes);
  return crs;
} catch (const std::out_of_range&) {
  return nullptr;
}

std::string HeaderRecord::write(double seconds_to_open, const Answers& answers) {
  RecordWriter writer;
  writer(seconds_to_open);
  for (const auto& [question, answer] : answers) {
    if (answer.crs && !answer.crs_text) answer.crs_text = text_of_crs(*answer.crs);
    if (answer.crs_text && answer.crs_text->empty()) continue;
    writer.text(question);
    writer(answer.code);
    writer(answer.bits);
    writer(answer.transform);
    writer.text(answer.crs_text.value_or(""));
    // No list is not an empty one.
    writer(answer.list() == nullptr ? -1 : answer.texts.size());
    for (int i = 0; i < answer.texts.size(); ++i) writer.text(answer.texts[i]);
    writer(answer.layout != nullptr);
    if (answer.layout) write_layout(*answer.layout, writer);
  }
  return writer.bytes;
}

std::optional<HeaderRecord> HeaderRecord::read(std::string_view bytes) try {
  RecordReader reader{bytes};
  HeaderRecord record{reader.take<double>()};
  while (!reader.rest.empty()) {
    Answer& answer = record.answers[reader.text()] = {};
    answer.code = reader.take<int>();
    answer.bits = reader.take<std::uint64_t>();
    answer.transform = reader.take<decltype(answer.transform)>();
    if (std::string crs = reader.text(); !crs.empty()) answer.crs_text = std::move(crs);
    const int count = reader.take<int>();
    if (count == 0) answer.texts.Assign(static_cast<char**>(CPLCalloc(1, sizeof(char*))));
    for (int i = 0; i < count; ++i) answer.texts.AddString(reader.text().c_str());
    if (reader.flag()) answer.layout = std::make_unique<Layout>(read_layout(reader));
  }
  return record;
} catch (const std::out_of_range&) {
  return std::nullopt;
}

}  // namespace rcache
