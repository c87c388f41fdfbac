#include "question.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <tuple>

#include "gdal_versions.h"
#include "old_sidecars.h"

namespace rcache {
namespace {

using enum Question::Kind;

// These name protected members, in order to reach them in the source.
struct SourceInternals : GDALDataset {
  using GDALDataset::bForceCachedIO;
};

struct SourceBandInternals : GDALRasterBand {
  using GDALRasterBand::InvalidateMaskBand;
};

const char* text_or_none(const std::optional<std::string>& text) { return text ? text->c_str() : nullptr; }

Answer of_list(CSLConstList list) { return {.texts = CPLStringList(CSLDuplicate(list))}; }

Answer of_text(const char* text) { return of_list(std::array<const char*, 2>{text, nullptr}.data()); }

template <typename Number>
Answer of_number(GDALRasterBand& band, Number (GDALRasterBand::*getter)(int*)) {
  Answer answer;
  answer.bits = std::bit_cast<std::uint64_t>((band.*getter)(&answer.code));
  return answer;
}

Answer ask_dataset(GDALDataset& dataset, Question::Kind kind) {
  Answer answer;
  if (kind == kFileList) answer.texts.Assign(dataset.GetFileList());
  if (kind == kGcpCount) answer.code = dataset.GetGCPCount();
  if (kind == kLayerCount) answer.code = dataset.GetLayerCount();
  if (kind == kGeoTransform) {
    answer.transform = {0, 1, 0, 0, 0, 1};
    answer.code = GDALGetGeoTransform(&dataset, answer.transform.data());
  }
  if (const OGRSpatialReference* const crs = kind == kCrs ? dataset.GetSpatialRef() : nullptr)
    answer.crs.reset(crs->Clone());
  if (const std::optional<Layout> layout = kind == kLayout ? Layout::of(dataset) : std::nullopt) {
    answer.layout = std::make_unique<Layout>(*layout);
    answer.bits = static_cast<std::uint64_t>(decoder_memory_of(dataset));
  }
  return answer;
}

bool mask_is_gdals_own(GDALRasterBand& band) {
  GDALRasterBand* const mask = band.GetMaskBand();
  const int flags = band.GetMaskFlags();
  GDALDataset& dataset = *band.GetDataset();
  return flags == GMF_ALL_VALID || is_computed_mask(mask, flags) ||
         ((flags & GMF_ALPHA) != 0 && mask == dataset.GetRasterBand(dataset.GetRasterCount()));
}

Answer ask_band(GDALRasterBand& band, Question::Kind kind) {
  switch (kind) {
    case kDescription:
      return of_text(band.GetDescription());
    case kUnit:
      return of_text(band.GetUnitType());
    case kCategoryNames:
      return of_list(band.GetCategoryNames());
    case kOverviewCount:
      return {band.GetOverviewCount()};
    case kArbitraryOverviews:
      return {band.HasArbitraryOverviews()};
    case kMaskFlags:
      return {band.GetMaskFlags()};
    case kMaskIsGdalsOwn:
      return {mask_is_gdals_own(band) ? TRUE : FALSE};
    case kNodata:
      return of_number<double>(band, &GDALRasterBand::GetNoDataValue);
    case kNodataAsInt64:
      return of_number(band, &GDALRasterBand::GetNoDataValueAsInt64);
    case kNodataAsUInt64:
      return of_number(band, &GDALRasterBand::GetNoDataValueAsUInt64);
    case kScale:
      return of_number(band, &GDALRasterBand::GetScale);
    case kOffset:
      return of_number(band, &GDALRasterBand::GetOffset);
    case kColorInterpretation:
      return {band.GetColorInterpretation()};
    case kHasColorTable:
      return {band.GetColorTable() != nullptr ? TRUE : FALSE};
    case kIsMask:
      return {band.IsMaskBand() ? TRUE : FALSE};
    default:
      return {band.GetSuggestedBlockAccessPattern()};
  }
}

}  // namespace

std::optional<Layout> Layout::of(GDALDataset& dataset) {
  Layout layout{.width = dataset.GetRasterXSize(),
                .height = dataset.GetRasterYSize(),
                .band_count = dataset.GetRasterCount(),
                .forces_caching = dataset.*&SourceInternals::bForceCachedIO,
                .has_sought_xml = rcache::has_sought_xml(dataset),
                .driver = dataset.GetDriver(),
                .description = dataset.GetDescription()};
  const auto traits = [&](int number) {
    GDALRasterBand& band = *dataset.GetRasterBand(number);
    layout.type = band.GetRasterDataType();
    band.GetBlockSize(&layout.block_width, &layout.block_height);
    return std::tuple(layout.type, layout.block_width, layout.block_height);
  };
  for (int number = 2; number <= layout.band_count; ++number) {
    if (traits(number) != traits(1)) return std::nullopt;
  }
  if (layout.band_count > 0) traits(1);
  return layout;
}

bool Layout::has_the_bands_of(const Layout& other) const {
  const auto numbers = [](const Layout& it) {
    return std::tie(it.width, it.height, it.type, it.block_width, it.block_height);
  };
  return numbers(*this) == numbers(other) && band_count >= other.band_count;
}

std::int64_t Answer::bytes() const {
  constexpr std::int64_t kCrsBytes = 16 << 10;
  std::int64_t sum = 2 * std::int64_t{sizeof(Answer)} + (crs || crs_text ? kCrsBytes : 0) + (layout ? 512 : 0);
  for (int i = 0; i < texts.size(); ++i) sum += 32 + static_cast<std::int64_t>(std::strlen(texts[i]));
  return sum;
}

Question Question::of(Kind kind, int level, int band, const char* name, const char* domain) {
  Question question{kind, level, band};
  if (name != nullptr) question.name = name;
  if (domain != nullptr) question.domain = domain;
  return question;
}

bool Question::can_be_kept() const {
  constexpr auto kDomains =
      std::to_array<std::string_view>({"", "IMAGE_STRUCTURE", "SUBDATASETS", "GEOLOCATION", "RPC"});
  return (kind != kMetadataItem || name) && std::ranges::count(kDomains, domain.value_or("")) > 0;
}

bool Question::is_of_overviews_or_masks() const {
  return level != kRoot || kind == kFileList || (kind >= kOverviewCount && kind <= kMaskIsGdalsOwn);
}

std::string Question::text() const {
  const std::array<int, 3> numbers = {static_cast<int>(kind) * 2 + (domain ? 1 : 0), level, band};
  std::string text(reinterpret_cast<const char*>(numbers.data()), sizeof numbers);
  if (name) text += *name;
  return domain ? text + '\0' + *domain : text;
}

Answer Question::put_to(GDALDataset& root) const {
  GDALDataset* const dataset = dataset_at(root, level);
  if (dataset == nullptr) return {};
  GDALRasterBand* const asked = band == 0 ? nullptr : dataset->GetRasterBand(band);
  GDALMajorObject& object = asked == nullptr ? static_cast<GDALMajorObject&>(*dataset) : *asked;
  if (kind == kMetadata) return of_list(object.GetMetadata(text_or_none(domain)));
  if (kind != kMetadataItem) return asked == nullptr ? ask_dataset(*dataset, kind) : ask_band(*asked, kind);
  if (asked != nullptr) warn_of_pixel_type(*asked, false);
  return of_text(object.GetMetadataItem(text_or_none(name), text_or_none(domain)));
}

void Question::take_back_from(GDALDataset& root) const {
  GDALDataset* const dataset = kind == kMaskFlags || kind == kMaskIsGdalsOwn ? dataset_at(root, level) : nullptr;
  if (dataset != nullptr) (dataset->GetRasterBand(band)->*&SourceBandInternals::InvalidateMaskBand)();
}

GDALDataset* dataset_at(GDALDataset& root, int level) {
  if (level == Question::kRoot) return &root;
  GDALDataset* overview = nullptr;
  for (int number = 1; number <= root.GetRasterCount(); ++number) {
    GDALRasterBand* const band = root.GetRasterBand(number)->GetOverview(level);
    if (number == 1 && band != nullptr) overview = band->GetDataset();
    if (overview == nullptr || overview == &root || overview->GetRasterCount() != root.GetRasterCount() ||
        overview->GetRasterBand(number) != band) {
      return nullptr;
    }
  }
  return overview;
}

bool is_computed_mask(GDALRasterBand* mask, int flags) {
  return dynamic_cast<GDALNoDataMaskBand*>(mask) != nullptr ||
         dynamic_cast<GDALNoDataValuesMaskBand*>(mask) != nullptr ||
         ((flags & GMF_ALPHA) != 0 && mask != nullptr && mask->GetDataset() == nullptr);
}

}  // namespace rcache
