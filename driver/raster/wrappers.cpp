#include "wrappers.h"

#include "cached_band.h"
#include "cached_dataset.h"
#include "routing.h"

namespace rcache {
namespace {

constexpr const char* kReplaced = "the handle's overviews or masks have changed";

bool is_own_band(GDALDataset* dataset, GDALRasterBand& band) {
  return dataset != nullptr && band.GetBand() >= 1 && band.GetBand() <= dataset->GetRasterCount() &&
         dataset->GetRasterBand(band.GetBand()) == &band;
}

}  // namespace

Wrappers::Wrappers(CachedDataset& root, std::shared_ptr<SourceFile> file) : root_(root), file_(std::move(file)) {}

Wrappers::~Wrappers() = default;

const Answer* Wrappers::recall(const Question& question) const {
  LazySource* const source = file_->is_released() ? nullptr : file_->lazy_source();
  return source == nullptr || !root_.AreOverviewsEnabled() ? nullptr : source->answer(question);
}

CachedDataset* Wrappers::recalled_overview(int level) {
  const Answer* const answer = recall({Question::Kind::kLayout, level});
  if (answer == nullptr || !answer->layout) return nullptr;
  const Layout& layout = *answer->layout;
  if (layout.driver != nullptr && layout.driver != &file_->driver()) return nullptr;
  std::unique_ptr<CachedDataset>& overview = recalled_overviews_[level];
  if (!overview) overview = std::make_unique<CachedDataset>(*this, level);
  return overview.get();
}

CachedDataset* Wrappers::wrapper_of(GDALDataset* source) const {
  if (source == &file_->dataset()) return &root_;
  for (const auto& [level, overview] : recalled_overviews_) {
    if (source == &overview->source()) return overview.get();
  }
  const auto known = datasets_.find(source);
  return known == datasets_.end() ? nullptr : known->second.get();
}

GDALRasterBand* Wrappers::related(CachedBand& parent, BandPath::Step step) {
  const auto turn = take_turn();
  if (step.kind == BandPath::Step::Kind::kOverview && step.index >= 0 && parent.GetDataset() == &root_ &&
      parent.reader().source().lazy_level) {
    if (CachedDataset* const overview = recalled_overview(step.index)) return overview->GetRasterBand(parent.GetBand());
  }
  GDALRasterBand* const band = step.from(parent.source());
  if (band == nullptr) return nullptr;
  GDALDataset* const dataset = band->GetDataset();
  const bool own_band = is_own_band(dataset, *band);
  CachedDataset* const wrapper = wrapper_of(dataset);
  if (own_band && wrapper != nullptr) return wrapper->GetRasterBand(band->GetBand());
  if (const auto known = loose_bands_.find(band); known != loose_bands_.end()) return known->second.get();
  if (band->GetAccess() == GA_Update || (dataset != nullptr && dataset->GetAccess() == GA_Update)) return band;

  // What all bands share must have one name, whichever of them asks first.
  const SourceVariable& above = parent.reader().source();
  GDALRasterBand* const of_first = step.from(*above.bands().front());
  const bool shared = of_first == band || (own_band && of_first != nullptr && of_first->GetDataset() == dataset);
  SourceVariable variable{file_.get(), above.format, above.container, (shared ? above.path : parent.path()).then(step),
                          band};
  if (!own_band) {
    auto loose =
        std::make_unique<CachedBand>(*this, *band, wrapper, std::make_shared<LayerReader>(std::move(variable)));
    return loose_bands_.emplace(band, std::move(loose)).first->second.get();
  }
  if (dataset->GetDriver() != nullptr) variable.format = find_format(dataset->GetDriver()->GetDescription());
  if (variable.format == nullptr) return band;
  // The further levels of an overview file have no name of their own.
  if (step.kind == BandPath::Step::Kind::kOverview && step.index > 0) {
    if (auto* const previous = dynamic_cast<CachedBand*>(related(parent, {step.kind, step.index - 1}))) {
      variable.format = previous->reader().source().format;
      variable.container = previous->reader().source().container;
    }
  }
  if (*dataset->GetDescription() != '\0') variable.container = dataset->GetDescription();
  if ((shared ? of_first : band)->GetBand() != 1) variable.path = variable.path.then({BandPath::Step::Kind::kBand, 1});
  auto made = std::make_unique<CachedDataset>(*this, *dataset, variable);
  return datasets_.emplace(dataset, std::move(made)).first->second->GetRasterBand(band->GetBand());
}

void Wrappers::forget_related() {
  const auto forget_all = [this](auto& datasets) {
    for (auto& [source, dataset] : datasets) {
      dataset->for_each_reader([](LayerReader& reader) { reader.use_source_driver(kReplaced); });
      forgotten_.push_back(std::move(dataset));
    }
    datasets.clear();
  };
  forget_all(datasets_);
  forget_all(recalled_overviews_);
  for (auto& [source, band] : loose_bands_) {
    band->reader().use_source_driver(kReplaced);
    forgotten_.push_back(std::move(band));
  }
  loose_bands_.clear();
  root_.for_each_reader([](LayerReader& reader) { reader.flush(); });
  file_->close_further_handles();
}

Wrappers::MirroredSwitches::MirroredSwitches(const Wrappers& wrappers) {
  const auto turn_off = [this](GDALDataset* source) {
    if (source == nullptr || !source->AreOverviewsEnabled()) return;
    turned_off_.push_back(source);
    source->SetEnableOverviews(false);
  };
  const auto mirror = [&](const CachedDataset& wrapper) {
    if (!wrapper.AreOverviewsEnabled()) turn_off(&wrapper.source());
  };
  mirror(wrappers.root_);
  if (!wrappers.root_.AreOverviewsEnabled()) turn_off(wrappers.file_->present_stand_in());
  for (const auto& [source, dataset] : wrappers.datasets_) mirror(*dataset);
  for (const auto& [level, dataset] : wrappers.recalled_overviews_) mirror(*dataset);
}

Wrappers::MirroredSwitches::~MirroredSwitches() {
  for (GDALDataset* const source : turned_off_) source->SetEnableOverviews(true);
}

CPLErr Wrappers::by_driver(LayerReader& reader, std::span<const int> bands,
                           const std::function<CPLErr(GDALRasterBand*)>& read) {
  const auto turn = take_turn();
  return attempt_.by_driver([&] {
    GDALRasterBand* const first = reader.stand_in_for(bands);
    const MirroredSwitches mirrored(*this);
    Messages unheard = file_->take_unheard_warnings();  // a stand-in has its own
    if (first == nullptr)
      return reader.on_own_source([&] { return read_again(std::move(unheard), [&] { return read(nullptr); }); }, bands);
    const auto messages = CPLGetErrorCounter();
    const CPLErr result = read(first);
    file_->stand_in_has_complained |= messages != CPLGetErrorCounter();
    return result;
  });
}

void Wrappers::flush(bool at_closing) {
  if (GDALDataset* const stand_in = file_->present_stand_in()) {
    const QuietErrors quiet;  // the handle's own source is flushed too, and says the same
    stand_in->FlushCache(at_closing);
  }
  for (const auto& [source, dataset] : datasets_) dataset->flush_wrapper(at_closing);
  for (const auto& [level, dataset] : recalled_overviews_) dataset->flush_wrapper(at_closing);
  for (const auto& [source, band] : loose_bands_) band->reader().flush();
}

}  // namespace rcache
