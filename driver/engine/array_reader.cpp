#include "array_reader.h"

#include <array>

#include "gdal_versions.h"
#include "options.h"
#include "pixel_converter.h"

namespace rcache {

bool ArrayReader::is_worth_having() {
  if (!is_recognised()) return false;
  const auto elements = static_cast<std::int64_t>(source_.array->GetTotalElementsCount());
  return elements * size_of(source_.blocks.type) >= Admission::kSmallestArray ||
         source_.file->request().keeps_everything();
}

bool ArrayReader::converts_as_the_driver(GDALDataType type) const {
  // The netCDF driver converts in place, which spoils some values of a complex type.
  if (type != source_.type && GDALDataTypeIsComplex(type) != 0) return false;
  if (type == source_.type || route_->conversions == Route::Conversions::kAll) return true;
  const auto is_usual = [](ElementType element) {
    return element <= ElementType::kFloat64 && element != ElementType::kFloat16;
  };
  return route_->conversions == Route::Conversions::kLossless &&
         is_usual(element_type_of(type).value_or(ElementType::kFloat16)) &&
         GDALDataTypeIsConversionLossy(source_.type, type) == 0;
}

std::optional<bool> ArrayReader::read(const ArrayRequest::Arguments& arguments) {
  const std::scoped_lock lock(mutex_);
  for (int attempt = 0; attempt == 0 || (attempt == 1 && !route_); ++attempt) {
    try {
      return serve(arguments) ? std::optional(true) : std::nullopt;
    } catch (const std::exception&) {
      if (recover()) return false;
    }
  }
  return std::nullopt;
}

void ArrayReader::note_last_element(const ArrayRequest::Arguments& arguments) {
  file_.last_array = source_.array;
  file_.last_place.assign(arguments.start, arguments.start + arguments.rank);
  for (std::size_t axis = 0; axis < arguments.rank; ++axis)
    file_.last_place[axis] += (arguments.count[axis] - 1) * static_cast<GUInt64>(arguments.step[axis]);
}

// The driver keeps the last thing that it has decoded, under whichever value of its late option.
void ArrayReader::hand_over_last_element() {
  const std::shared_ptr<GDALMDArray> array = std::exchange(file_.last_array, {}).lock();
  if (!array || !source_.late_option_has_changed()) return;
  const ImposedOptions as_at_first(source_.late_option);
  const QuietErrors quiet;
  const std::vector<std::size_t> ones(file_.last_place.size(), 1);
  double value = 0;
  array->Read(file_.last_place.data(), ones.data(), nullptr, nullptr, GDALExtendedDataType::Create(GDT_Float64),
              &value);
}

bool ArrayReader::serve(const ArrayRequest::Arguments& arguments) {
  std::unique_lock file_lock(file_.mutex);
  hand_over_last_element();
  if (source_.late_option_has_changed()) source_.file->distrust();
  if (!source_.file->is_trusted() || is_bypassed()) return false;
  std::array<std::byte, 256> stack;
  std::pmr::monotonic_buffer_resource memory(stack.data(), stack.size());
  ArrayRequest request(arguments, source_.axes.shape, &memory);
  if (!request.has_a_plain_buffer() ||
      (request.has_a_step_of_zero() && !source_.format->arrays.repeat_on_a_step_of_zero) ||
      (aside_.is_waiting() && aside_.leaves(request.window())) || !bind() || !converts_as_the_driver(arguments.type)) {
    return false;
  }
  if (!source_.late_option.empty()) note_last_element(arguments);
  if (route_->direct) file_lock.unlock();
  const PixelConverter converter(route_->nodata_rule, source_.type, arguments.type, PixelConverter::Runs::kUnknown);
  return request.visit([this, &converter](const Selection& selection, Target target) {
    if (!converter.changes_nothing()) target.converter = &converter;
    return read_selection(selection, target);
  });
}

void ArrayReader::note_failure_of_driver() {
  const std::scoped_lock lock(file_.mutex);
  source_.file->distrust();
}

// A driver that cannot decode the array at all says so when it is advised.
void ArrayReader::try_first_element(const Selection& selection) {
  std::array<std::byte, size_of(ElementType::kComplexFloat64)> element;
  read_selection(
      {selection.layers.first(1), AxisSelection(selection.rows[0], 1), AxisSelection(selection.columns[0], 1)},
      Target::packed(element.data(), size_of(source_.blocks.type), 1, 1));
}

bool ArrayReader::advise(const ArrayRequest::Arguments& arguments) try {
  const std::scoped_lock lock(mutex_, file_.mutex);
  ArrayRequest request(arguments, source_.axes.shape, std::pmr::new_delete_resource());
  const Box window = request.window();
  // The Zarr driver refuses what does not fit in half of the block cache's free room.
  if (Admission::work_for(source_.blocks, window) > (GDALGetCacheMax64() - GDALGetCacheUsed64()) / 4) return false;
  if (!source_.file->is_trusted() || aside_.would_leave(window) || !bind()) return false;
  aside_.stop_waiting();
  return request.visit([this](const Selection& selection, const Target& /*target*/) {
    if (!route_->direct && source_.format->arrays.keep_what_is_advised) try_first_element(selection);
    return advise_of(selection);
  });
} catch (const std::exception&) {
  return false;
}

}  // namespace rcache
