// What a CachedBand tells of itself: from the file's kept header, or else from its source.

#include "cached_band.h"
#include "cached_dataset.h"

namespace rcache {

using enum Question::Kind;

const Answer* CachedBand::recall(Question::Kind kind, const char* name, const char* domain) const {
  return source_ != nullptr ? nullptr : static_cast<CachedDataset*>(poDS)->recall(kind, nBand, name, domain);
}

const char* CachedBand::GetDescription() const {
  const Answer* const known = recall(kDescription);
  return known != nullptr ? known->text() : source().GetDescription();
}

MetadataList CachedBand::GetMetadata(const char* domain) {
  if (CacheDomain::is(domain)) return domain_.list(reader_.get());
  const Answer* const known = recall(kMetadata, nullptr, domain);
  return known != nullptr ? known->list() : source().GetMetadata(domain);
}

const char* CachedBand::GetMetadataItem(const char* name, const char* domain) {
  if (CacheDomain::is(domain)) return domain_.item(name, reader_.get());
  const bool warns = warns_of_pixel_type() && eDataType == GDT_Byte && name != nullptr && EQUAL(name, "PIXELTYPE");
  if (const Answer* const known = warns ? nullptr : recall(kMetadataItem, name, domain)) return known->text();
  warn_of_pixel_type(source(), warns_of_pixel_type());
  return source().GetMetadataItem(name, domain);
}

GDALSuggestedBlockAccessPattern CachedBand::GetSuggestedBlockAccessPattern() const {
  const Answer* const known = recall(kAccessPattern);
  return known != nullptr ? known->code : source().GetSuggestedBlockAccessPattern();
}

const char* CachedBand::GetUnitType() {
  const Answer* const known = recall(kUnit);
  return known != nullptr ? known->text() : source().GetUnitType();
}

char** CachedBand::GetCategoryNames() {
  const Answer* const known = recall(kCategoryNames);
  return known != nullptr ? known->list() : source().GetCategoryNames();
}

double CachedBand::GetScale(int* found) {
  const Answer* const known = recall(kScale);
  return known != nullptr ? known->number<double>(found) : source().GetScale(found);
}

double CachedBand::GetOffset(int* found) {
  const Answer* const known = recall(kOffset);
  return known != nullptr ? known->number<double>(found) : source().GetOffset(found);
}

GDALColorInterp CachedBand::GetColorInterpretation() {
  const Answer* const known = recall(kColorInterpretation);
  return known != nullptr ? static_cast<GDALColorInterp>(known->code) : source().GetColorInterpretation();
}

// The program may change the table that it is given.
GDALColorTable* CachedBand::GetColorTable() {
  const Answer* const known = recall(kHasColorTable);
  return known != nullptr && known->code == FALSE ? nullptr : source().GetColorTable();
}

bool CachedBand::IsMaskBand() const {
  const Answer* const known = recall(kIsMask);
  return known != nullptr ? known->code != FALSE : source().IsMaskBand();
}

double CachedBand::GetNoDataValue(int* found) {
  settle_nodata();
  const Answer* const known = recall(kNodata);
  return known != nullptr ? known->number<double>(found) : source().GetNoDataValue(found);
}

int64_t CachedBand::GetNoDataValueAsInt64(int* found) {
  const Answer* const known = recall(kNodataAsInt64);
  return known != nullptr ? known->number<int64_t>(found) : source().GetNoDataValueAsInt64(found);
}

uint64_t CachedBand::GetNoDataValueAsUInt64(int* found) {
  const Answer* const known = recall(kNodataAsUInt64);
  return known != nullptr ? known->number<uint64_t>(found) : source().GetNoDataValueAsUInt64(found);
}

int CachedBand::HasArbitraryOverviews() {
  const Answer* const known = recall(kArbitraryOverviews);
  return known != nullptr ? known->code : source().HasArbitraryOverviews();
}

int CachedBand::GetOverviewCount() {
  if (poDS == nullptr || poDS->AreOverviewsEnabled()) wrappers_.file().has_counted_overviews = true;
  if (const Answer* const known = recall(kOverviewCount)) return known->code;
  const auto turn = wrappers_.take_turn();
  const Wrappers::MirroredSwitches mirrored(wrappers_);
  return source().GetOverviewCount();
}

GDALRasterBand* CachedBand::GetOverview(int index) {
  GetOverviewCount();
  const auto turn = wrappers_.take_turn();
  const Wrappers::MirroredSwitches mirrored(wrappers_);
  return wrappers_.related(*this, {BandPath::Step::Kind::kOverview, index});
}

int CachedBand::GetMaskFlags() {
  settle_nodata();
  const Answer* const known = recall(kMaskFlags);
  return known != nullptr ? known->code : source().GetMaskFlags();
}

GDALRasterBand* CachedBand::GetMaskBand() {
  settle_nodata();
  if (const Answer* const own = recall(kMaskIsGdalsOwn); own != nullptr && own->code != FALSE) {
    if (GDALRasterBand* const ours = computed_mask(GetMaskFlags(), nullptr)) return ours;
  }
  GDALRasterBand* const theirs = source().GetMaskBand();
  const int flags = source().GetMaskFlags();
  const bool computed = is_computed_mask(theirs, flags);
  if (GDALRasterBand* const ours = computed ? computed_mask(flags, theirs) : nullptr) return ours;
  return computed || flags == GMF_ALL_VALID ? theirs : wrappers_.related(*this, {BandPath::Step::Kind::kMask});
}

}  // namespace rcache
