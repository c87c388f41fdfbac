#include <array>

#include "array_provider.h"
#include "gdal_provider.h"
#include "raw_file.h"

namespace rcache {
namespace {

// False if that is not certain.
bool has_one_field_per_message(RawFile& file) {
  constexpr std::uint64_t kDataSection = 7;
  const auto number_at = [&](std::uint64_t offset, std::size_t size) {
    std::array<std::byte, 8> bytes{};
    file.read(offset, std::span(bytes).first(size));
    std::uint64_t number = 0;
    for (const std::byte byte : std::span(bytes).first(size)) number = number << 8 | std::to_integer<unsigned>(byte);
    return number;
  };
  const auto size = static_cast<std::uint64_t>(file.size());
  for (std::uint64_t start = 0, length = 0; start < size; start += length) {
    const std::uint64_t edition = number_at(start + 7, 1);
    length = edition == 1 ? number_at(start + 4, 3) : number_at(start + 8, 8);
    if (number_at(start, 4) != 0x47524942 /* GRIB */ || length < 16 || length > size - start) return false;
    for (std::uint64_t section = start + 16, end = start + length - 4; edition == 2 && section < end;) {
      const std::uint64_t head = number_at(section, 5);
      section += head >> 8;
      if (head >> 8 == 0 || ((head & 0xff) == kDataSection && section != end)) return false;
    }
  }
  return true;
}

struct GribNotes final : ProductNotes {
  bool have_one_field_each = false;
  std::int64_t bytes() const override { return 64; }
};

Route route_array(Route route, const SourceVariable& source) {
  if (!route.shared || source.slow_to_reach()) return Route::bypass("its messages could not be inspected");
  const auto messages = route.product->notes<GribNotes>("messages", [&] {
    auto found = std::make_shared<GribNotes>();
    const FileVersion version = source.file->version();
    RawFile file(version);
    found->have_one_field_each = has_one_field_per_message(file);
    file.require_unchanged();
    return found;
  });
  if (!messages->have_one_field_each) return Route::bypass("the driver confuses the fields of one message");
  VariableDescriptor fields = source.axes;
  fields.chunk_shape = fields.shape;
  std::fill(fields.chunk_shape.begin(), fields.chunk_shape.end() - 2, 1);
  return array_through_driver(std::move(route), source, std::move(fields), kOwnCodec);
}

// A message holds one whole band.
Route route_grib(const SourceVariable& source, const RouteOptions& /*options*/) {
  Route route = Route::cached(source);
  if (source.array) return route_array(std::move(route), source);
  route.reads_by_blocks = true;
  return through_driver(std::move(route), source, source.whole(1), GdalProvider::Access::kParallel, kOwnCodec);
}

}  // namespace

const Format kGribFormat = {.route = route_grib,
                            .options_read_at_open = "GRIB_ADJUST_LONGITUDE_RANGE=YES GRIB_RESOURCE_DIR",
                            .option_read_late = "GRIB_NORMALIZE_UNITS=YES",
                            .option_for_spares = "GRIB_CACHEMAX=0",  // or they keep a copy of each message
                            .index_ending = ".idx",
                            .decoding_may_change_nodata = true,
                            .keeps_what_it_decodes = true,
                            .takes_over_gdals_file = true,
                            .sidecars = Format::Sidecars::kAtOpen,
                            .downloads = Format::Downloads::kAreWatched,
                            .arrays = {.are_wrapped = true, .repeat_on_a_step_of_zero = true}};

}  // namespace rcache
