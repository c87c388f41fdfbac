#include "zarr_coding.h"

#include <cpl_json.h>

#include <algorithm>
#include <array>

#include "quiet_errors.h"

namespace rcache {
namespace {

void add_codec(const std::string& name, ZarrCoding& coding) {
  using enum Codec;
  constexpr std::array kKnown = {kZstd, kGzip, kBlosc, kLz4, kCrc32c};
  const auto* const known = std::ranges::find(kKnown, name, name_of);
  if (name != "zlib" && (known == kKnown.end() || !can_decode(*known))) {
    coding.obstacle = "it uses the codec " + name;
    return;
  }
  std::vector<Codec>& codecs = coding.chunks.codecs;
  const Codec codec = name == "zlib" ? kDeflate : *known;
  const auto compresses = [](Codec step) { return step != kShuffle && step != kCrc32c; };
  if (compresses(codec) && std::ranges::any_of(codecs, compresses)) coding.obstacle = "it is compressed twice";
  codecs.push_back(codec);
}

// A type is written as `<f4`.
ZarrCoding of_version_2(const CPLJSONObject& array) {
  ZarrCoding coding;
  const std::string type = array.GetString("dtype");
  if (type.size() < 3 || !std::string_view("biufc").contains(type[1])) return {.obstacle = kOtherType};
  coding.element_size = CPLAtoGIntBig(&type[2]);
  coding.chunks.big_endian = type[0] == '>';
  if (array.GetString("order") != "C") coding.obstacle = "its chunks are transposed";
  for (const CPLJSONObject& filter : array.GetArray("filters")) {
    if (filter.GetString("id") != "shuffle" || filter.GetLong("elementsize", 4) != coding.element_size ||
        coding.element_size > 8) {
      coding.obstacle = "it uses the filter " + filter.GetString("id");
    }
    coding.chunks.codecs.push_back(Codec::kShuffle);
  }
  if (array["compressor"].GetType() == CPLJSONObject::Type::Object) add_codec(array.GetString("compressor/id"), coding);
  return coding;
}

void add_codecs(const CPLJSONArray& codecs, ZarrCoding& coding) {
  for (int position = 0; position < codecs.Size(); ++position) {
    const std::string name = codecs[position].GetString("name");
    if (position == 0 && name == "bytes") {
      coding.chunks.big_endian = codecs[position].GetString("configuration/endian") == "big";
    } else {
      add_codec(name, coding);
    }
  }
}

// A type is written as `float32`.
ZarrCoding of_version_3(const CPLJSONObject& array) {
  ZarrCoding coding;
  const std::string type = array.GetString("data_type");
  const std::size_t bits = type.find_first_of("123456789");
  const std::string kind = type.substr(0, bits);
  if (kind != "bool" && kind != "int" && kind != "uint" && kind != "float" && kind != "complex")
    return {.obstacle = kOtherType};
  coding.element_size = bits == std::string::npos ? 1 : CPLAtoGIntBig(&type[bits]) / 8;
  const CPLJSONArray codecs = array.GetArray("codecs");
  if (codecs.Size() != 1 || codecs[0].GetString("name") != "sharding_indexed") {
    add_codecs(codecs, coding);
    return coding;
  }
  const CPLJSONObject shards = codecs[0]["configuration"];
  ZarrCoding index;
  add_codecs(shards.GetArray("index_codecs"), index);
  const bool has_checksum = index.chunks.codecs == std::vector{Codec::kCrc32c};
  if (!index.obstacle.empty() || (!has_checksum && !index.chunks.codecs.empty()))
    coding.obstacle = "the index of its shards is compressed";
  coding.shard_index = {shards.GetString("index_location") == "start", index.chunks.big_endian, has_checksum ? 4 : 0};
  add_codecs(shards.GetArray("codecs"), coding);
  return coding;
}

CPLJSONObject json_in(const std::string& path) {
  CPLJSONDocument document;
  if (FileStamp::of(path)) document.Load(path);
  return document.GetRoot();
}

}  // namespace

ZarrCoding ZarrCoding::of(const ZarrLayout& layout) {
  const QuietErrors quiet;
  const auto parse = layout.version_2 ? of_version_2 : of_version_3;
  const std::string description = layout.description();
  const CPLJSONObject own = json_in(description);
  ZarrCoding coding = parse(own);

  // GDAL prefers the copy that the root has of each array's description.
  const CPLJSONObject copies = layout.version_2 ? json_in(layout.root + "/.zmetadata")["metadata"]
                                                : json_in(layout.root + "/zarr.json")["consolidated_metadata/metadata"];
  const auto naming = [](const CPLJSONObject& array) {
    return array.GetString("dimension_separator", ".") + array.GetString("chunk_key_encoding/name") +
           array.GetString("chunk_key_encoding/configuration/separator");
  };
  for (const CPLJSONObject& copy : copies.GetChildren()) {
    if (layout.root + '/' + copy.GetName() == (layout.version_2 ? description : layout.folder) &&
        (parse(copy) != coding || naming(copy) != naming(own))) {
      return {.obstacle = "its metadata files disagree"};
    }
  }
  if (FileStamp::of(description + ".gmac") || CPLGetConfigOption("GDAL_PAM_PROXY_DIR", nullptr) != nullptr)
    coding.obstacle = "GDAL may have a list of its chunks";
  return coding;
}

}  // namespace rcache
