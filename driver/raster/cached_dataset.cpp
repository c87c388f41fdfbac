#include "cached_dataset.h"

#include <algorithm>
#include <numeric>

#include "gate.h"
#include "routing.h"

namespace rcache {
namespace {

// Names protected members, in order to reach them in the source.
struct DatasetInternals : GDALDataset {
  using GDALDataset::bForceCachedIO;
  using GDALDataset::CloseDependentDatasets;
  using GDALDataset::IRasterIO;
};

using enum Question::Kind;

}  // namespace

std::unique_ptr<GDALDataset> CachedDataset::open(OpenRequest request, const Format* expected, const Settings& settings,
                                                 GDALOpenInfo* info) {
  const auto file = std::make_shared<SourceFile>(std::move(request), CacheManager::instance(), settings);
  if (!file->open(expected, info, find_format)) return nullptr;
  const Format* const format = file->format();
  const auto has_layers = [&] {
    const Answer* const count = file->lazy_source() != nullptr ? file->lazy_source()->answer({kLayerCount}) : nullptr;
    return (count != nullptr ? count->code : file->dataset().GetLayerCount()) > 0;
  };
  const bool is_for_vectors = format != nullptr && format->is_a_database && has_layers();
  if (format != nullptr && settings.allows(file->driver().GetDescription()) &&
      (format->arrays.are_wrapped || !file->request().asks_for_arrays()) && !is_for_vectors) {
    return std::make_unique<CachedDataset>(file);
  }
  if (file->open_dataset() == nullptr) file->dataset();
  if (is_for_vectors) file->request().meeting.note_useless();
  report_passed_over(file->request().name, is_for_vectors ? "it also holds vector layers" : kNotWrapped);
  return std::unique_ptr<GDALDataset>(file->release().release());
}

CachedDataset::CachedDataset(const std::shared_ptr<SourceFile>& file)
    : own_wrappers_(std::make_unique<Wrappers>(*this, file)),
      wrappers_(*own_wrappers_),
      tree_(file->request().asks_for_arrays() ? std::make_shared<Tree>(file) : nullptr) {
  if (file->lazy_source() != nullptr) {
    wrap_lazy_bands({.file = file.get(), .format = file->format(), .lazy_level = Question::kRoot});
  } else {
    source_ = file->open_dataset();
    wrap_bands({file.get(), file->format()});
  }
}

CachedDataset::CachedDataset(Wrappers& wrappers, int level) : wrappers_(wrappers) {
  SourceFile& file = wrappers.file();
  wrap_lazy_bands({.file = &file,
                   .format = file.format(),
                   .container = file.lazy_source()->layout(level).description,
                   .path = BandPath().then({BandPath::Step::Kind::kOverview, level}),
                   .lazy_level = level});
}

CachedDataset::CachedDataset(Wrappers& wrappers, GDALDataset& source, const SourceVariable& place)
    : wrappers_(wrappers), source_(&source) {
  wrap_bands(place);
}

CachedDataset::~CachedDataset() {
  CachedDataset::close_source();
  drop_bands();
}

// They are not GDAL's to delete.
void CachedDataset::drop_bands() {
  bands_.clear();
  std::fill_n(papoBands, std::exchange(nBands, 0), nullptr);
}

void CachedDataset::wrap_bands(const SourceVariable& place) {
  nRasterXSize = source_->GetRasterXSize();
  nRasterYSize = source_->GetRasterYSize();
  poDriver = source_->GetDriver();
  bForceCachedIO = source_->*&DatasetInternals::bForceCachedIO;
  GDALDataset::SetDescription(source_->GetDescription());

  SourceVariable all = place;
  all.band_count = source_->GetRasterCount();
  all.shown = all.band_count > 0 ? source_->GetRasterBand(1) : nullptr;
  const bool uniform = Layout::of(*source_).has_value();
  bands_ = Bands(static_cast<std::size_t>(all.band_count));
  // From the last, so that GDAL sizes its list of bands once.
  for (int number = source_->GetRasterCount(); number >= 1; --number) {
    GDALRasterBand& band = *source_->GetRasterBand(number);
    if (!uniform) {
      readers_.push_back(std::make_shared<LayerReader>(SourceVariable{
          place.file, place.format, place.container, place.path.then({BandPath::Step::Kind::kBand, number}), &band}));
    } else if (readers_.empty()) {
      readers_.push_back(std::make_shared<LayerReader>(all));
    }
    SetBand(number, &bands_.begin()[number - 1].emplace(wrappers_, band, this, readers_.back()));
  }
  std::ranges::reverse(readers_);
}

void CachedDataset::wrap_lazy_bands(SourceVariable place) {
  lazy_level_ = place.lazy_level;
  const Layout& layout = place.file->lazy_source()->layout(lazy_level_.value_or(Question::kRoot));
  nRasterXSize = layout.width;
  nRasterYSize = layout.height;
  poDriver = layout.driver;
  bForceCachedIO = layout.forces_caching;
  GDALDataset::SetDescription(layout.description.c_str());
  if (layout.band_count == 0) return;
  place.band_count = layout.band_count;
  readers_.push_back(std::make_shared<LayerReader>(std::move(place)));
  // Each band looks this option up, and finds it sooner among the thread's own.
  const CPLConfigOptionSetter near("GDAL_FORCE_CACHING", layout.forces_caching ? "YES" : "NO", true);
  bands_ = Bands(static_cast<std::size_t>(layout.band_count));
  for (int number = layout.band_count; number >= 1; --number)
    SetBand(number, &bands_.begin()[number - 1].emplace(wrappers_, layout, readers_.front()));
  readers_.front()->show_as(*GetRasterBand(1));
}

GDALDataset& CachedDataset::source() const {
  return lazy_level_ ? wrappers_.file().lazy_source()->source_at(*lazy_level_) : *source_;
}

const Answer* CachedDataset::recall(Question::Kind kind, int band, const char* name, const char* domain) const {
  if (!lazy_level_ || !AreOverviewsEnabled()) return nullptr;
  return wrappers_.recall(Question::of(kind, *lazy_level_, band, name, domain));
}

CPLErr CachedDataset::close_source() {
  for_each_reader([](LayerReader& reader) { reader.reset(); });
  if (!own_wrappers_ || is_closed()) return CE_None;
  report_open_spared(wrappers_.file());
  wrappers_.forget_related();
  // The bands go too, so that nothing reaches the source's through them.
  drop_bands();
  readers_.clear();
  if (tree_) tree_->dataset_has_closed();
  const CPLErr result = close(wrappers_.file().release().release());
  if (!tree_) wrappers_.file().closed();
  return result;
}

// GDAL calls this at exit, before it destroys the open datasets in any order. The source's overview file is one.
int CachedDataset::CloseDependentDatasets() {
  if (!own_wrappers_ || wrappers_.file().open_dataset() == nullptr) return FALSE;
  wrappers_.forget_related();
  return (source().*&DatasetInternals::CloseDependentDatasets)();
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

void CachedDataset::SetDescription(const char* text) {
  GDALDataset::SetDescription(text);
  if (!is_closed()) source().SetDescription(text);
}

MetadataList CachedDataset::GetMetadata(const char* domain) {
  if (CacheDomain::is(domain)) return domain_.list(first_reader());
  const Answer* const known = recall(kMetadata, 0, nullptr, domain);
  return known != nullptr ? known->list() : GDALProxyDataset::GetMetadata(domain);
}

const char* CachedDataset::GetMetadataItem(const char* name, const char* domain) {
  if (CacheDomain::is(domain)) return domain_.item(name, first_reader());
  const Answer* const known = recall(kMetadataItem, 0, name, domain);
  return known != nullptr ? known->text() : GDALProxyDataset::GetMetadataItem(name, domain);
}

GDALDataset& CachedDataset::changed() {
  wrappers_.file().note_edit();
  return source();
}

const OGRSpatialReference* CachedDataset::GetSpatialRef() const {
  const Answer* const known = recall(kCrs);
  return known != nullptr ? wrappers_.file().lazy_source()->crs_in(*known) : GDALProxyDataset::GetSpatialRef();
}

CPLErr CachedDataset::get_geotransform(double* transform) const {
  const Answer* const known = recall(kGeoTransform);
  if (known == nullptr) return is_closed() ? CE_Failure : GDALGetGeoTransform(&source(), transform);
  std::ranges::copy(known->transform, transform);
  return static_cast<CPLErr>(known->code);
}

// A VRT asks this of each of its sources.
std::int64_t CachedDataset::decoder_memory() const {
  return own_wrappers_ ? wrappers_.file().decoder_memory() : decoder_memory_of(source());
}

int CachedDataset::GetGCPCount() {
  const Answer* const known = recall(kGcpCount);
  return known != nullptr ? known->code : GDALProxyDataset::GetGCPCount();
}

char** CachedDataset::GetFileList() {
  if (const Answer* const known = recall(kFileList)) return CSLDuplicate(known->list());
  return own_wrappers_ && !is_closed() ? wrappers_.file().file_list().StealList() : GDALProxyDataset::GetFileList();
}

int CachedDataset::GetLayerCount() RCACHE_CONST_SINCE_3_12 {
  if (const Answer* const known = recall(kLayerCount)) return known->code;
  return is_closed() ? 0 : source().GetLayerCount();
}

void CachedDataset::flush_wrapper(bool at_closing) {
  for_each_reader([](LayerReader& reader) { reader.flush(); });
  for (int band = 0; band < nBands; ++band) papoBands[band]->GDALRasterBand::FlushCache(at_closing);
}

FlushResult CachedDataset::FlushCache(bool at_closing) {
  const auto turn = wrappers_.take_turn();
  flush_wrapper(at_closing);
  if (own_wrappers_) wrappers_.flush(at_closing);
  return wrappers_.file().open_dataset() == nullptr ? FlushResult() : GDALProxyDataset::FlushCache(at_closing);
}

CPLErr CachedDataset::CreateMaskBand(int flags) {
  wrappers_.forget_related();
  return source().CreateMaskBand(flags);
}

CPLErr CachedDataset::IBuildOverviews(const char* method, int level_count, const int* levels, int band_count,
                                      const int* bands, GDALProgressFunc progress, void* progress_data,
                                      CSLConstList options) {
  const CPLErr result = changing_overviews([&] {
    return GDALProxyDataset::IBuildOverviews(method, level_count, levels, band_count, bands, progress, progress_data,
                                             options);
  });
  if (result == CE_None && level_count > 0 && readers_.size() == 1)
    first_reader()->note_as_read({bands, static_cast<std::size_t>(band_count)});
  return result;
}

CPLErr CachedDataset::changing_overviews(const std::function<CPLErr()>& change) {
  wrappers_.forget_related();
  const CPLErr result = readers_.empty() ? change() : first_reader()->on_own_source(change);
  wrappers_.forget_related();
  return result;
}

// For interleaved bands, GDAL does so even where a window that lies off the pixel grid has the buffer's own size.
bool CachedDataset::takes_an_overview(const RasterRequest& request, int band) {
  if (!request.same_size() || !first_reader()->source().interleaved()) return false;
  std::array window{0, 0, request.width, request.height};
  return GDALBandGetBestOverviewLevel2(GetRasterBand(band), window[0], window[1], window[2], window[3], request.width,
                                       request.height, nullptr) >= 0;
}

CPLErr CachedDataset::IRasterIO(GDALRWFlag direction, int x, int y, int width, int height, void* data, int buffer_width,
                                int buffer_height, GDALDataType type, int band_count, BandMap bands,
                                GSpacing pixel_space, GSpacing line_space, GSpacing band_space,
                                GDALRasterIOExtraArg* extra) {
  const auto turn = wrappers_.take_turn();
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
    const bool is_picked = request.plain() || request.nearest();
    if (is_picked && (readers_.size() > 1 || reader->splits(numbers))) {
      return call([this](auto... arguments) { return BandBasedRasterIO(arguments...); });
    }
    if (is_picked && !has_overviews) {
      const bool is_plain_enough = request.plain() || band_count == 1 || !takes_an_overview(request, bands[0]);
      if (const auto result = is_plain_enough ? reader->read(request, numbers) : std::nullopt) return *result;
    } else if (!request.same_size() || band_count == 1 || !reader->source().interleaved()) {
      const auto resample = [&] {
        return call([this](auto... arguments) { return GDALDataset::IRasterIO(arguments...); });
      };
      if (const auto result = wrappers_.attempt().run(resample)) return *result;
    }
  }
  const auto by_driver = [&](GDALDataset& theirs) {
    return call([&](auto... arguments) { return (theirs.*&DatasetInternals::IRasterIO)(arguments...); });
  };
  if (reader == nullptr) return by_driver(source());
  return wrappers_.by_driver(*reader, numbers, [&](GDALRasterBand* first) {
    return by_driver(first == nullptr ? source() : *first->GetDataset());
  });
}

CPLErr CachedDataset::AdviseRead(int x, int y, int width, int height, int buffer_width, int buffer_height,
                                 GDALDataType type, int band_count, int* bands, OptionList options) {
  const auto turn = wrappers_.take_turn();
  if (readers_.size() == 1 && band_count > 0 && (bands != nullptr || band_count <= nBands)) {
    std::vector<int> numbers(static_cast<std::size_t>(band_count));
    std::ranges::iota(numbers, 1);
    if (bands != nullptr) std::copy_n(bands, band_count, numbers.begin());
    const bool shrinks = buffer_width < width || buffer_height < height;
    if (first_reader()->advise({y, height}, {x, width}, numbers, shrinks)) return CE_None;
  }
  return source().AdviseRead(x, y, width, height, buffer_width, buffer_height, type, band_count, bands, options);
}

}  // namespace rcache
