#include "cached_dataset.h"

#include <algorithm>
#include <numeric>

#include "cached_band.h"
#include "routing.h"

namespace rcache {
namespace {

// Names protected members, in order to reach them in the source.
struct DatasetInternals : GDALDataset {
  using GDALDataset::bForceCachedIO;
  using GDALDataset::CloseDependentDatasets;
  using GDALDataset::IRasterIO;
};

bool same_layout(GDALRasterBand& a, GDALRasterBand& b) {
  const auto layout = [](GDALRasterBand& band) {
    int width = 0;
    int height = 0;
    band.GetBlockSize(&width, &height);
    return std::tuple(band.GetRasterDataType(), band.GetXSize(), band.GetYSize(), width, height);
  };
  return layout(a) == layout(b);
}

}  // namespace

std::unique_ptr<GDALDataset> CachedDataset::open(OpenRequest request, const Format* expected, const Settings& settings,
                                                 const char* const* siblings) {
  const auto file = std::make_shared<SourceFile>(std::move(request), CacheManager::instance());
  GDALDatasetUniquePtr source = file->open(expected, siblings, find_format);
  const Format* const format = file->format();
  if (format == nullptr || !settings.allows(source->GetDriver()->GetDescription()) ||
      (file->request().asks_for_arrays() && !format->arrays.are_wrapped) ||
      (format->is_a_database && source->GetLayerCount() > 0))
    return std::unique_ptr<GDALDataset>(source.release());
  return std::make_unique<CachedDataset>(file, std::move(source), *format);
}

CachedDataset::CachedDataset(const std::shared_ptr<SourceFile>& file, GDALDatasetUniquePtr source, const Format& format)
    : own_wrappers_(std::make_unique<Wrappers>(*this, file, format)),
      wrappers_(*own_wrappers_),
      source_(source.get()),
      tree_(file->request().asks_for_arrays() ? std::make_shared<Tree>(file) : nullptr) {
  wrap_bands({&wrappers_.file(), &format, {}, {}, {}});
  source_ = source.release();
}

CachedDataset::CachedDataset(Wrappers& wrappers, GDALDataset& source, const SourceVariable& place)
    : wrappers_(wrappers), source_(&source) {
  wrap_bands(place);
}

CachedDataset::~CachedDataset() { CachedDataset::close_source(); }

void CachedDataset::wrap_bands(const SourceVariable& place) {
  nRasterXSize = source_->GetRasterXSize();
  nRasterYSize = source_->GetRasterYSize();
  poDriver = source_->GetDriver();
  bForceCachedIO = source_->*&DatasetInternals::bForceCachedIO;
  GDALDataset::SetDescription(source_->GetDescription());

  SourceVariable all = place;
  all.bands.clear();
  for (int number = 1; number <= source_->GetRasterCount(); ++number)
    all.bands.push_back(source_->GetRasterBand(number));
  const bool uniform =
      std::ranges::all_of(all.bands, [&](auto* band) { return same_layout(*band, *all.bands.front()); });
  // From the last, so that GDAL sizes its list of bands once.
  for (int number = source_->GetRasterCount(); number >= 1; --number) {
    GDALRasterBand& band = *source_->GetRasterBand(number);
    if (!uniform) {
      readers_.push_back(std::make_shared<LayerReader>(SourceVariable{
          place.file, place.format, place.container, place.path.then({BandPath::Step::Kind::kBand, number}), {&band}}));
    } else if (readers_.empty()) {
      readers_.push_back(std::make_shared<LayerReader>(all));
    }
    SetBand(number, new CachedBand(wrappers_, band, this, readers_.back()));
  }
  std::ranges::reverse(readers_);
}

CPLErr CachedDataset::close_source() {
  for_each_reader([](LayerReader& reader) { reader.reset(); });
  if (!own_wrappers_ || source_ == nullptr) return CE_None;
  wrappers_.forget_related();
  // The bands go too, so that nothing reaches the source's through them.
  for (; nBands > 0; --nBands) delete std::exchange(papoBands[nBands - 1], nullptr);
  readers_.clear();
  if (tree_) tree_->dataset_has_closed();
  const CPLErr result = close(std::exchange(source_, nullptr));
  if (!tree_) wrappers_.file().closed();
  return result;
}

// GDAL calls this at exit, before it destroys the open datasets in any order. The source's overview file is one.
int CachedDataset::CloseDependentDatasets() {
  if (!own_wrappers_ || source_ == nullptr) return FALSE;
  wrappers_.forget_related();
  return (source_->*&DatasetInternals::CloseDependentDatasets)();
}

std::unique_ptr<GDALDataset> CachedDataset::open_again() const {
  try {
    OpenRequest request = wrappers_.file().request();
    request.meeting = {};
    return own_wrappers_ ? open(std::move(request), wrappers_.file().format(), Settings::read(), nullptr) : nullptr;
  } catch (const std::exception& error) {
    CPLError(CE_Failure, CPLE_AppDefined, "RCACHE: %s", error.what());
    return nullptr;
  }
}

void CachedDataset::for_each_reader(const std::function<void(LayerReader&)>& action) const {
  for (const auto& reader : readers_) action(*reader);
}

void CachedDataset::mirror_overview_switch() { source_->SetEnableOverviews(AreOverviewsEnabled()); }

void CachedDataset::SetDescription(const char* text) {
  GDALDataset::SetDescription(text);
  if (source_ != nullptr) source_->SetDescription(text);
}

// A driver lists its domains in the order in which it has filled them, and looking up the CRS fills one.
char** CachedDataset::GetMetadataDomainList() {
  if (own_wrappers_ && source_ != nullptr && wrappers_.header().has_given_crs()) source_->GetSpatialRef();
  return GDALProxyDataset::GetMetadataDomainList();
}

MetadataList CachedDataset::GetMetadata(const char* domain) {
  return CacheDomain::is(domain) ? domain_.list(first_reader()) : GDALProxyDataset::GetMetadata(domain);
}

const char* CachedDataset::GetMetadataItem(const char* name, const char* domain) {
  return CacheDomain::is(domain) ? domain_.item(name, first_reader()) : GDALProxyDataset::GetMetadataItem(name, domain);
}

GDALDataset& CachedDataset::changed() {
  wrappers_.header().disable();
  wrappers_.file().note_edit();
  return *source_;
}

const OGRSpatialReference* CachedDataset::GetSpatialRef() const {
  return own_wrappers_ && source_ != nullptr ? wrappers_.header().crs() : GDALProxyDataset::GetSpatialRef();
}

void CachedDataset::flush_wrapper(bool at_closing) {
  for_each_reader([](LayerReader& reader) { reader.flush(); });
  for (int band = 0; band < nBands; ++band) papoBands[band]->GDALRasterBand::FlushCache(at_closing);
}

FlushResult CachedDataset::FlushCache(bool at_closing) {
  flush_wrapper(at_closing);
  if (own_wrappers_) wrappers_.flush(at_closing);
  return GDALProxyDataset::FlushCache(at_closing);
}

CPLErr CachedDataset::CreateMaskBand(int flags) {
  wrappers_.forget_related();
  return source_->CreateMaskBand(flags);
}

CPLErr CachedDataset::IBuildOverviews(const char* method, int level_count, const int* levels, int band_count,
                                      const int* bands, GDALProgressFunc progress, void* progress_data,
                                      CSLConstList options) {
  return changing_overviews([&] {
    return GDALProxyDataset::IBuildOverviews(method, level_count, levels, band_count, bands, progress, progress_data,
                                             options);
  });
}

CPLErr CachedDataset::changing_overviews(const std::function<CPLErr()>& change) {
  wrappers_.forget_related();
  const CPLErr result = readers_.empty() ? change() : first_reader()->on_own_source(change);
  wrappers_.forget_related();
  return result;
}

CPLErr CachedDataset::IRasterIO(GDALRWFlag direction, int x, int y, int width, int height, void* data, int buffer_width,
                                int buffer_height, GDALDataType type, int band_count, BandMap bands,
                                GSpacing pixel_space, GSpacing line_space, GSpacing band_space,
                                GDALRasterIOExtraArg* extra) {
  const RasterRequest request{{x, width}, {y, height}, data,       buffer_width, buffer_height,
                              type,       pixel_space, line_space, band_space,   extra};
  // Calls one of GDAL's methods that take these arguments.
  const auto call = [&](const auto& method) {
    return method(direction, x, y, width, height, data, buffer_width, buffer_height, type, band_count, bands,
                  pixel_space, line_space, band_space, extra);
  };
  LayerReader* const reader = first_reader();
  const std::span<const int> numbers(bands, static_cast<std::size_t>(band_count));
  if (direction == GF_Read && reader != nullptr && band_count > 0 &&
      (request.plain() || !reader->leaves_resampling_to_source(request, numbers))) {
    const bool has_overviews = request.shrinks() && GetRasterBand(bands[0])->GetOverviewCount() > 0;
    const Format::Overviews picked = reader->source().format->overviews;
    const bool both_shrink = request.width < request.columns.count && request.height < request.rows.count;
    if (has_overviews && picked != Format::Overviews::kLeftToGdal &&
        (both_shrink || picked == Format::Overviews::kIfEitherSideShrinks)) {
      int tried = FALSE;
      const CPLErr result = call([&](auto... arguments) { return TryOverviewRasterIO(arguments..., &tried); });
      if (tried != FALSE) return result;
    }
    if ((readers_.size() > 1 || reader->splits(numbers)) && (request.plain() || request.nearest())) {
      return call([this](auto... arguments) { return BandBasedRasterIO(arguments...); });
    }
    if (request.plain() || (request.nearest() && !has_overviews)) {
      if (const auto result = reader->read(request, numbers)) return *result;
    } else if (!request.same_size() || band_count == 1 || !reader->source().interleaved()) {
      return call([this](auto... arguments) { return GDALDataset::IRasterIO(arguments...); });
    }
  }
  const auto by_driver = [&](GDALDataset& theirs) {
    return call([&](auto... arguments) { return (theirs.*&DatasetInternals::IRasterIO)(arguments...); });
  };
  if (reader == nullptr) return by_driver(*source_);
  if (GDALRasterBand* const first = reader->stand_in_for(numbers)) return by_driver(*first->GetDataset());
  wrappers_.mirror_overview_switches();
  return reader->on_own_source([&] { return by_driver(*source_); }, numbers);
}

CPLErr CachedDataset::AdviseRead(int x, int y, int width, int height, int buffer_width, int buffer_height,
                                 GDALDataType type, int band_count, int* bands, OptionList options) {
  if (readers_.size() == 1 && band_count > 0 && (bands != nullptr || band_count <= nBands)) {
    std::vector<int> numbers(static_cast<std::size_t>(band_count));
    std::iota(numbers.begin(), numbers.end(), 1);
    if (bands != nullptr) std::copy_n(bands, band_count, numbers.begin());
    const bool shrinks = buffer_width < width || buffer_height < height;
    if (first_reader()->advise({y, height}, {x, width}, numbers, shrinks)) return CE_None;
  }
  return source_->AdviseRead(x, y, width, height, buffer_width, buffer_height, type, band_count, bands, options);
}

}  // namespace rcache
