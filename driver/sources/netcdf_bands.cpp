#include "sources/netcdf_bands.h"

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

template <typename T>
std::pair<double, double> limits_of() {
  using Limits = std::numeric_limits<T>;
  if constexpr (Limits::has_infinity) return {-Limits::infinity(), Limits::infinity()};
  return {static_cast<double>(Limits::lowest()), static_cast<double>(Limits::max())};
}

// None for the 64-bit integers, which a double cannot hold.
std::optional<std::pair<double, double>> limits_of(ElementType type) {
  using enum ElementType;
  if (type == kUInt8) return limits_of<std::uint8_t>();
  if (type == kInt8) return limits_of<std::int8_t>();
  if (type == kUInt16) return limits_of<std::uint16_t>();
  if (type == kInt16) return limits_of<std::int16_t>();
  if (type == kUInt32) return limits_of<std::uint32_t>();
  if (type == kInt32) return limits_of<std::int32_t>();
  if (type == kFloat32 || type == kFloat64) return limits_of<double>();
  return std::nullopt;
}

// The driver takes valid_range from the text that it shows, which has fewer digits than the attribute. An end that
// is not certain is NaN.
std::optional<std::pair<double, double>> valid_range(hid_t dataset, const SourceLayers& layers) {
  if (!CPLFetchBool(layers.file->request().options.List(), "HONOUR_VALID_RANGE", true)) return std::nullopt;
  if (const std::vector<double> stored = numbers_attribute(dataset, "valid_range"); stored.size() == 2) {
    const char* const text = layers.bands.front()->GetMetadataItem("valid_range");
    const CPLStringList shown(CSLTokenizeString2(text == nullptr ? "" : text, "{,}", 0));
    // An .aux.xml file may have changed the text since. Unsigned shorts are shown as such.
    const auto end = [&](std::size_t which) -> double {
      const double value = shown.size() == 2 ? CPLAtof(shown[static_cast<int>(which)]) : NAN;
      return std::abs(value - stored[which]) <= 1e-6 * std::abs(value) || value == stored[which] + 65536 ? value : NAN;
    };
    return std::pair(end(0), end(1));
  }
  if (text_attribute(dataset, "valid_range").value_or("").starts_with('{')) return std::pair(NAN, NAN);
  if (H5Aexists(dataset, "valid_min") <= 0 || H5Aexists(dataset, "valid_max") <= 0) return std::nullopt;
  return std::pair(number_attribute(dataset, "valid_min").value_or(NAN),
                   number_attribute(dataset, "valid_max").value_or(NAN));
}

// The nodata value that the driver writes into pixels: its own, never one from an .aux.xml file, and else 0.
std::optional<double> own_nodata(hid_t dataset, GDALRasterBand& band) {
  int found = FALSE;
  const double shown = band.GetNoDataValue(&found);
  if (found == FALSE) return 0.0;
  constexpr std::array kDefaultFills = {-32767.0, 65535.0, -2147483647.0, 4294967295.0, 9.9692099683868690e+36};
  const bool own = H5Aexists(dataset, "_FillValue") > 0 || number_attribute(dataset, "missing_value") ||
                   std::ranges::find(kDefaultFills, shown) != kDefaultFills.end();
  return own ? std::optional(shown) : std::nullopt;
}

// The coordinate variable of the rows.
Hdf5Id row_coordinate(hid_t dataset) {
  std::vector<hvl_t> scales(shape_of(dataset).size());
  const Hdf5Id attribute(H5Aopen(dataset, "DIMENSION_LIST", H5P_DEFAULT));
  const Hdf5Id space(H5Aget_space(attribute.get()));
  const Hdf5Id type(H5Tvlen_create(H5T_STD_REF_OBJ));
  if (H5Sget_simple_extent_npoints(space.get()) != std::ssize(scales) ||
      H5Aread(attribute.get(), type.get(), scales.data()) < 0) {
    return Hdf5Id();
  }
  const hvl_t& rows = scales[scales.size() - 2];
  Hdf5Id coordinate(rows.len == 1 ? H5Rdereference2(dataset, H5P_DEFAULT, H5R_OBJECT, rows.p) : H5I_INVALID_HID);
  for (const hvl_t& scale : scales) H5free_memory(scale.p);
  return coordinate;
}

}  // namespace

std::string find_netcdf_variable(hid_t file, const SourceLayers& layers) {
  const char* const shown = layers.bands.front()->GetMetadataItem("NETCDF_VARNAME");
  if (shown == nullptr) return {};
  const std::string& selector = layers.file->name().selector;
  std::string path = selector.starts_with('/') ? selector : '/' + selector;
  if (selector.empty()) {
    // The file's only raster, in whichever group.
    const auto links = find_links(file, "/", true, [&](const std::string& link) { return last_part(link) == shown; });
    if (links.size() != 1) return {};
    path += links.front();
  }
  if (last_part(path) != shown) return {};
  const std::string renamed = std::string(path).insert(path.rfind('/') + 1, kNotACoordinate);
  return H5Lexists(file, renamed.c_str(), H5P_DEFAULT) > 0 ? renamed : path;
}

bool may_be_longitude(GDALRasterBand& band) {
  const auto item = [&](const char* name) {
    const char* const text = band.GetMetadataItem(name);
    return text == nullptr ? std::nullopt : std::optional<std::string>(text);
  };
  return is_longitude(item("NETCDF_VARNAME").value_or(""), item);
}

void find_nodata_rule(hid_t dataset, const SourceLayers& layers, Hdf5Variable& variable) {
  GDALRasterBand& band = *layers.bands.front();
  NodataRule rule{variable.stored.type};
  if (kBytesMayBeSigned && rule.type == ElementType::kUInt8 && layers.structure("PIXELTYPE") == "SIGNEDBYTE")
    rule.type = ElementType::kInt8;
  if (rule.type == ElementType::kUInt8 && variable.is_signed) {
    variable.obstacle = "the driver reads its signed bytes as unsigned";
    return;
  }
  const bool floating = GDALDataTypeIsFloating(band.GetRasterDataType()) != 0;
  auto range = valid_range(dataset, layers);
  if (range && rule.type == ElementType::kUInt16 && variable.is_signed) {
    for (double* const end : {&range->first, &range->second}) *end += *end < 0 ? 65536 : 0;
  }
  if (range && range->first > range->second) range.reset();
  if (!range && !floating) return;

  const auto limits = limits_of(rule.type);
  const std::optional<double> nodata = limits ? own_nodata(dataset, band) : std::nullopt;
  const auto fits = [&](double value) {
    return value >= limits->first && value <= limits->second && (floating || value == std::round(value));
  };
  if (!nodata || (!floating && !fits(*nodata)) || (range && (!fits(range->first) || !fits(range->second)))) {
    variable.obstacle = "its valid range or nodata value is unusual";
    return;
  }
  rule.nodata = *nodata;
  rule.has_range = range.has_value();
  if (range) {
    // An end that is the nodata value does not count.
    rule.lowest = range->first == rule.nodata ? limits->first : range->first;
    rule.highest = range->second == rule.nodata ? limits->second : range->second;
  }
  variable.nodata_rule = rule;
}

std::optional<bool> orientation_from_coordinates(hid_t dataset, const SourceLayers& layers) {
  GDALDataset& source = layers.file->dataset();
  const auto rows = static_cast<hsize_t>(source.GetRasterYSize());
  std::array<double, 6> transform{};
  if (rows == 1) return false;
  if (CPLString(decoding_options()).find("GDAL_NETCDF_BOTTOMUP") != std::string::npos ||
      source.GetMetadata("GEOLOCATION") != nullptr || GDALGetGeoTransform(&source, transform.data()) != CE_None) {
    return std::nullopt;
  }
  const Hdf5Id coordinate = row_coordinate(dataset);
  std::vector<double> y(rows);
  std::array<char, 256> name{};
  if (!coordinate.valid() || shape_of(coordinate.get()) != std::vector{rows} ||
      H5Iget_name(coordinate.get(), name.data(), name.size()) < 0 ||
      is_longitude(last_part(name.data()), std::bind_front(text_attribute, coordinate.get())) ||
      H5Dread(coordinate.get(), H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, y.data()) < 0) {
    return std::nullopt;
  }
  // The driver has used the coordinates if its geotransform is theirs, north up.
  const double step = transform[5];
  const auto is_at = [&](double value, double row) { return std::abs(transform[3] + row * step - value) < -step / 4; };
  if (!is_at(std::max(y.front(), y.back()), 0.5) ||
      !is_at(std::min(y.front(), y.back()), static_cast<double>(rows) - 0.5)) {
    return std::nullopt;
  }
  if (y.front() < y.back()) return true;
  // Upside down is its default, which stands if it has taken the same geotransform from elsewhere.
  for (const char* const* item = source.GetMetadata(); item != nullptr && *item != nullptr; ++item) {
    const std::string_view key(*item, std::strcspn(*item, "="));
    if (key.ends_with("#GeoTransform") || key.ends_with("#Northernmost_Northing")) return std::nullopt;
  }
  const CPLStringList files(source.GetFileList());
  return files.size() == 1 ? std::optional(false) : std::nullopt;
}

}  // namespace rcache
