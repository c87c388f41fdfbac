#include "netcdf_bands.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "gdal_versions.h"

namespace rcache {
namespace {

// netCDF stores a variable under this prefix if a dimension that it does not describe has its name.
constexpr std::string_view kNotACoordinate = "_nc4_non_coord_";

std::string last_part(const std::string& path) { return path.substr(path.rfind('/') + 1); }

// `attribute` gives the text of one, if there is any.
bool is_longitude(std::string name, const auto& attribute) {
  const auto is = [&](const char* item, std::initializer_list<const char*> values) {
    const std::optional<std::string> text = attribute(item);
    return text && std::ranges::any_of(values, [&](const char* value) { return EQUAL(text->c_str(), value); });
  };
  if (name.starts_with(kNotACoordinate)) name.erase(0, kNotACoordinate.size());
  return EQUAL(name.c_str(), "lon") || EQUAL(name.c_str(), "longitude") || is("axis", {"X"}) ||
         is("standard_name", {"longitude"}) || is("long_name", {"longitude"}) || is("_CoordinateAxisType", {"Lon"}) ||
         is("units", {"degrees_east", "degree_east", "degree_E", "degrees_E", "degreeE", "degreesE"});
}

// None for the 64-bit integers, which a double cannot hold.
std::optional<std::pair<double, double>> limits_of(ElementType type) {
  std::optional<std::pair<double, double>> limits;
  with_type(type, [&]<typename T>(T /*zero*/) {
    using Limits = std::numeric_limits<T>;
    limits = Limits::has_infinity ? std::pair<double, double>(-INFINITY, INFINITY)
                                  : std::pair<double, double>(Limits::lowest(), Limits::max());
  });
  return limits;
}

// The number that the driver takes an attribute for. NaN where that is not certain.
std::optional<double> as_number(const Attribute& attribute) {
  if (!attribute.numbers.empty()) return attribute.numbers.front();
  if (attribute.texts.size() != 1) return attribute.texts.empty() ? std::nullopt : std::optional<double>(NAN);
  const char* const text = attribute.texts.front().c_str();
  return CPLGetValueType(text) == CPL_VALUE_STRING ? std::nullopt : std::optional(CPLAtof(text));
}

// The driver prints an attribute, with fewer digits than it has, and reads valid_range from that text.
std::string as_printed(const Attribute& attribute) {
  std::vector<std::string> items = attribute.texts;
  for (const double number : attribute.numbers) {
    items.emplace_back(attribute.single_precision ? CPLSPrintf("%.8g", number) : CPLSPrintf("%.16g", number));
  }
  std::string text;
  for (const std::string& item : items) text += item + ',';
  if (!text.empty()) text.pop_back();
  return items.size() > 1 ? '{' + text + '}' : text;
}

// An end that is not certain is NaN.
std::optional<std::pair<double, double>> valid_range(hid_t dataset, const SourceVariable& source) {
  if (!CPLFetchBool(source.file->request().options.List(), "HONOUR_VALID_RANGE", true)) return std::nullopt;
  if (const std::string text = as_printed(Attribute::of(dataset, "valid_range"));
      text.starts_with('{') && text.ends_with('}')) {
    const CPLStringList ends(CSLTokenizeString2(text.substr(1, text.size() - 2).c_str(), ",", 0));
    if (ends.size() == 2 && CPLGetValueType(ends[0]) != CPL_VALUE_STRING &&
        CPLGetValueType(ends[1]) != CPL_VALUE_STRING) {
      return std::pair(CPLAtof(ends[0]), CPLAtof(ends[1]));
    }
  }
  const std::optional<double> lowest = as_number(Attribute::of(dataset, "valid_min"));
  const std::optional<double> highest = as_number(Attribute::of(dataset, "valid_max"));
  return lowest && highest ? std::optional(std::pair(*lowest, *highest)) : std::nullopt;
}

// The nodata value that the driver writes into pixels: its own, and else 0. It shows one from an .aux.xml file only if
// it has none of its own.
std::optional<double> own_nodata(hid_t dataset, const SourceVariable& source) {
  int found = FALSE;
  const double shown = source.shown->GetNoDataValue(&found);
  if (found == FALSE) return 0.0;
  const char* const name = H5Aexists(dataset, "_FillValue") > 0 ? "_FillValue" : "missing_value";
  const bool own = !source.may_show_a_sidecar() || !nodata_from_sidecar(*source.bands().front()) ||
                   !Attribute::of(dataset, name).numbers.empty();
  return own ? std::optional(shown) : std::nullopt;
}

// The variable, or the mere dimension, that describes an axis.
Hdf5Id coordinate_of(hid_t dataset, std::size_t axis) {
  std::vector<hvl_t> scales(shape_of(dataset).size());
  const Hdf5Id attribute(H5Aopen(dataset, "DIMENSION_LIST", H5P_DEFAULT));
  const Hdf5Id space(H5Aget_space(attribute.get()));
  const Hdf5Id type(H5Tvlen_create(H5T_STD_REF_OBJ));
  if (H5Sget_simple_extent_npoints(space.get()) != std::ssize(scales) ||
      H5Aread(attribute.get(), type.get(), scales.data()) < 0) {
    return Hdf5Id();
  }
  const hvl_t& wanted = scales[axis];
  Hdf5Id coordinate(wanted.len == 1 ? H5Rdereference2(dataset, H5P_DEFAULT, H5R_OBJECT, wanted.p) : H5I_INVALID_HID);
  for (const hvl_t& scale : scales) H5free_memory(scale.p);
  return coordinate;
}

// Empty for an invalid object.
std::string name_of(const Hdf5Id& object) {
  std::array<char, 1024> name{};
  return H5Iget_name(object.get(), name.data(), name.size()) < 0 ? "" : last_part(name.data());
}

// Whether the geotransform can only have come from the coordinates. Then so has the orientation.
bool geotransform_is_from_coordinates(const SourceVariable& source) {
  GDALDataset& root = source.shown_root();
  for (const char* const* item = root.GetMetadata(""); item != nullptr && *item != nullptr; ++item) {
    const CPLString key = CPLString(std::string(*item, std::strcspn(*item, "="))).tolower();
    if (key.ends_with("#geotransform") || key.ends_with("#northernmost_northing")) return false;
  }
  return !source.file->is_edited() &&
         !(source.may_show_a_sidecar() && has_geotransform_from_sidecar(source.file->dataset()));
}

}  // namespace

std::string find_netcdf_variable(hid_t file, const SourceVariable& source) {
  const auto as_stored = [file](const std::string& path) {
    const std::string renamed = std::string(path).insert(path.rfind('/') + 1, kNotACoordinate);
    return H5Lexists(file, renamed.c_str(), H5P_DEFAULT) > 0 ? renamed : path;
  };
  if (source.array) return as_stored(source.array->GetFullName());
  const char* const shown = source.shown->GetMetadataItem("NETCDF_VARNAME");
  if (shown == nullptr) return {};
  const std::string& selector = source.file->name().selector;
  std::string path = selector.starts_with('/') ? selector : '/' + selector;
  if (selector.empty()) {
    // The file's only raster, in whichever group.
    const auto links = find_links(file, "/", true, [&](const std::string& link) { return last_part(link) == shown; });
    if (links.size() != 1) return {};
    path += links.front();
  }
  return last_part(path) == shown ? as_stored(path) : std::string();
}

bool may_be_longitude(GDALMajorObject& band) {
  const auto item = [&](const char* name) {
    const char* const text = band.GetMetadataItem(name);
    return text == nullptr ? std::nullopt : std::optional<std::string>(text);
  };
  return is_longitude(item("NETCDF_VARNAME").value_or(""), item);
}

bool bands_come_first(hid_t dataset, const SourceVariable& source) {
  const std::vector<hsize_t> shape = shape_of(dataset);
  if (shape.size() != 3 || shape[0] != shape[1] || shape[1] != shape[2]) return true;
  const char* const axes_of_bands = source.shown_root().GetMetadataItem("NETCDF_DIM_EXTRA");
  return axes_of_bands != nullptr && !source.file->is_edited() &&
         axes_of_bands == '{' + name_of(coordinate_of(dataset, 0)) + '}';
}

void find_nodata_rule(hid_t dataset, const SourceVariable& source, Hdf5View& view) {
  NodataRule rule{source.in_blocks(1).type};
  if (kBytesMayBeSigned && rule.type == ElementType::kUInt8 && source.structure("PIXELTYPE") == "SIGNEDBYTE")
    rule.type = ElementType::kInt8;
  if (rule.type == ElementType::kUInt8 && view.variable->stored.type == ElementType::kInt8) {
    view.obstacle = "the driver reads its signed bytes as unsigned";
    return;
  }
  const bool floating = GDALDataTypeIsFloating(source.type) != 0;
  auto range = valid_range(dataset, source);
  if (range && rule.type == ElementType::kUInt16 && view.variable->stored.type == ElementType::kInt16) {
    for (double* const end : {&range->first, &range->second}) *end += *end < 0 ? 65536 : 0;
  }
  if (range && range->first > range->second) range.reset();
  if (!range && !floating) return;

  const auto limits = limits_of(rule.type);
  const std::optional<double> nodata = limits ? own_nodata(dataset, source) : std::nullopt;
  const auto fits = [&](double value) {
    return value >= limits->first && value <= limits->second && (floating || value == std::round(value));
  };
  if (!nodata || (!floating && !fits(*nodata)) || (range && (!fits(range->first) || !fits(range->second)))) {
    view.obstacle = "its valid range or nodata value is unusual";
    return;
  }
  rule.nodata = *nodata;
  rule.has_range = range.has_value();
  if (range) {
    // An end that is the nodata value does not count.
    rule.lowest = range->first == rule.nodata ? limits->first : range->first;
    rule.highest = range->second == rule.nodata ? limits->second : range->second;
  }
  view.nodata_rule = rule;
}

std::optional<bool> orientation_from_coordinates(hid_t dataset, const SourceVariable& source) {
  GDALDataset& root = source.shown_root();
  const auto rows = static_cast<hsize_t>(root.GetRasterYSize());
  std::array<double, 6> transform{};
  if (rows == 1) return false;
  if (const char* const option = source.file->option_at_open("GDAL_NETCDF_BOTTOMUP")) return CPLTestBool(option);
  if (GDALGetGeoTransform(&root, transform.data()) != CE_None || !geotransform_is_from_coordinates(source)) {
    return std::nullopt;
  }
  const Hdf5Id coordinate = coordinate_of(dataset, shape_of(dataset).size() - 2);
  const auto text_of = [&](const char* name) {
    const Attribute attribute = Attribute::of(coordinate.get(), name);
    return attribute.texts.size() == 1 ? std::optional(attribute.texts.front()) : std::nullopt;
  };
  std::vector<double> y(rows);
  if (!coordinate.valid() || shape_of(coordinate.get()) != std::vector{rows} ||
      is_longitude(name_of(coordinate), text_of) || H5Aexists(coordinate.get(), "scale_factor") != 0 ||
      H5Dread(coordinate.get(), H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, y.data()) < 0) {
    return std::nullopt;
  }
  // If the driver has switched the axes, or changed the units, the geotransform is not theirs, north up.
  const double step = transform[5];
  const auto is_at = [&](double value, double row) { return std::abs(transform[3] + row * step - value) < -step / 4; };
  if (!is_at(std::max(y.front(), y.back()), 0.5) ||
      !is_at(std::min(y.front(), y.back()), static_cast<double>(rows) - 0.5)) {
    return std::nullopt;
  }
  return y.front() < y.back();
}

}  // namespace rcache
