#include "lazy_source.h"

#include <chrono>
#include <filesystem>

#include "format.h"

namespace rcache {
namespace {

constexpr std::size_t kMostPeriods = 8;
constexpr std::int64_t kBudgetDivisor = 32;
// Asking the other bands may take this many times as long as the open that it would spare.
constexpr double kOpensToSpend = 2;

// Has the layout of a source that cannot be opened any more.
class LostDataset final : public GDALDataset {
 public:
  explicit LostDataset(const Layout& layout) {
    nRasterXSize = layout.width;
    nRasterYSize = layout.height;
    for (int number = layout.band_count; number >= 1; --number) SetBand(number, new Band(layout));
  }

 private:
  struct Band final : GDALRasterBand {
    explicit Band(const Layout& layout) {
      eDataType = layout.type;
      nBlockXSize = layout.block_width;
      nBlockYSize = layout.block_height;
    }
    CPLErr IReadBlock(int /*column*/, int /*row*/, void* /*data*/) override { return CE_Failure; }
  };
};

}  // namespace

LazySource::LazySource(SourceFile& file, const Format& format)
    : file_(file), format_(format), has_sought_sidecars_(format.sidecars == Format::Sidecars::kAtOpen) {}

std::unique_ptr<LazySource> LazySource::of(SourceFile& file, const Format& format, const char* const* siblings) try {
  const DatasetName& name = file.name();
  const OpenRequest& request = file.request();
  if (format.sidecars == Format::Sidecars::kUnknown || request.asks_for_arrays() || !name.stamp ||
      !file.predates_open(*name.stamp) || (!name.on_disk() && siblings == nullptr)) {
    return nullptr;
  }
  auto source = std::make_unique<LazySource>(file, format);
  const DriverOptions& options = source->periods_.front().options;
  // With these, GDAL finds sidecars elsewhere, or under other names.
  for (const char* const option : {"GDAL_PAM_PROXY_DIR", "GDAL_READDIR_LIMIT_ON_OPEN"}) {
    if (options.value_of(option) != nullptr) return nullptr;
  }
  source->siblings_ = CPLStringList(CSLDuplicate(siblings));
  const std::shared_ptr<ProductCache> product = file.shared_product();
  if (!product) return nullptr;
  // Sidecars are looked for beside the name that was given, even if that is a link.
  source->header_ = product->notes<Header>(
      "header of " + request.name + '\0' + name.path + '\0' + std::to_string(request.flags & GDAL_OF_KIND_MASK) +
      as_text(request.drivers) + '\0' + as_text(request.options) + '\0' + options.text());
  source->folder_ = source->settled_folder();
  const bool has_sidecar = (siblings != nullptr && lists_a_sidecar(siblings, name.path)) ||
                           (name.on_disk() && source->header_->sidecars.finds_any(name.path, source->folder_));
  return has_sidecar ? nullptr : std::move(source);
} catch (const UseSourceDriver&) {
  return nullptr;
}

std::optional<FileStamp> LazySource::settled_folder() const {
  if (!file_.name().on_disk()) return std::nullopt;
  const std::int64_t now = file_clock_ns();
  const std::optional<FileStamp> folder = FileStamp::of(std::filesystem::path(file_.name().path).parent_path());
  return folder && folder->unchanged_since(now) ? folder : std::nullopt;
}

// GDAL remembers the names on a network. A relative name may lead elsewhere by now.
bool LazySource::stands_alone() {
  const DatasetName& name = file_.name();
  std::error_code error;
  return !name.on_disk() || (std::filesystem::absolute(name.spelling, error) == name.path &&
                             !header_->sidecars.finds_any(name.path, settled_folder()));
}

const Layout* LazySource::recall_layout() {
  const Answer* const known = header_->find(key_of({}));
  if (known == nullptr || (file_.name().on_disk() && !held_.emplace(file_.name()).is_held()) ||
      (format_.library_may_show_another != nullptr && format_.library_may_show_another(file_))) {
    held_.reset();
    return nullptr;
  }
  layouts_[Question::kRoot] = known;
  return known->layout.get();
}

bool LazySource::keep_layout() {
  if (file_.open_raised_messages() || (file_.library_view() != nullptr && !file_.library_view()->is_current()))
    return false;
  Answer answer = Question().put_to(*file_.open_dataset());
  if (!answer.layout || !stands_alone()) return false;
  header_->seconds_to_open = file_.seconds_to_open();
  layouts_[Question::kRoot] = &header_->keep(key_of({}), std::move(answer));
  return true;
}

std::string LazySource::key_of(const Question& question) const {
  std::string key = question.text() + periods_.back().name;
  if (question.depends_on_the_folder()) key += folder_ ? folder_->text() : as_text(siblings_);
  return key;
}

// Whether stock GDAL's answer can only be the one that is kept under the question's key.
bool LazySource::may_answer(const Question& question) {
  if (is_in_use_ || !question.can_be_kept()) return false;
  const auto kind = static_cast<std::size_t>(question.kind);
  if (question.is_plain_number() && kinds_asked_[kind]) return true;
  kinds_asked_.set(kind);
  if (!periods_.back().options.are_in_force()) {
    if (periods_.size() == kMostPeriods) return false;
    const std::string before = periods_.back().name + std::to_string(trail_);
    Period& period = periods_.emplace_back();
    period.name = '\0' + ChunkStore::Key::of(before + period.options.text()).text();
  }
  if (question.depends_on_the_folder() && file_.name().on_disk() && (!folder_ || settled_folder() != folder_))
    return false;
  const bool seeks_sidecars =
      format_.sidecars == Format::Sidecars::kLate ? !question.is_of_structure() : question.is_of_overviews_or_masks();
  if (has_sought_sidecars_ || !seeks_sidecars) return true;
  return has_sought_sidecars_ = stands_alone();
}

const Answer* LazySource::answer(const Question& question) {
  if (!may_answer(question)) return nullptr;
  const std::string key = key_of(question);
  const Answer* known = header_->find(key);
  if (known == nullptr) {
    known = ask_source(question, key);
  } else if (note_given(*known, key)) {
    periods_.back().unheard.push_back(question);
  }
  if (known != nullptr && known->layout) layouts_[question.level] = known;
  return known;
}

// Tells whether that is the first time.
bool LazySource::note_given(const Answer& answer, const std::string& key) {
  const bool is_new = given_.insert(&answer).second;
  if (is_new) trail_ = 31 * trail_ + std::hash<std::string>()(key);
  return is_new;
}

bool LazySource::has_room() const {
  return header_->bytes() < file_.cache().statistics().memory_limit / kBudgetDivisor;
}

const Answer* LazySource::ask_source(const Question& question, const std::string& key) {
  const bool is_first_miss = file_.open_dataset() == nullptr;
  if (!has_room() || !open_source() || is_in_use_) return nullptr;
  if (is_first_miss && question.band > 0) ++header_->opens_for_a_band;
  Answer answer;
  // An answer that comes with a warning must do so for every handle.
  const auto errors = CPLGetErrorCounter();
  is_in_use_ =
      raises_messages([&] { answer = question.put_to(*file_.open_dataset()); }) || errors < CPLGetErrorCounter();
  // The first of a kind has made the driver read any sidecar.
  const auto kind = static_cast<std::size_t>(question.kind);
  if (!question.is_plain_number() || !kinds_kept_[kind]) is_in_use_ |= !stands_alone();
  kinds_kept_.set(kind);
  if (is_in_use_) return &not_kept_.emplace_back(std::move(answer));
  const Answer& kept = header_->keep(key, std::move(answer));
  note_given(kept, key);
  if (held_ && question.band > 0 && header_->opens_for_a_band > 1) ask_other_bands(question);
  return &kept;
}

// For a program that opens a file of many bands again and again, for another band each time. A driver with a late
// option settles a band when it is first asked.
void LazySource::ask_other_bands(Question question) {
  if (*format_.option_read_late != '\0') return;
  const auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(kOpensToSpend * seconds_to_open());
  const QuietErrors quiet;
  const int count = layout(question.level).band_count;
  for (question.band = 1; question.band <= count; ++question.band) {
    const std::string key = key_of(question);
    if (header_->find(key) != nullptr) continue;
    if (std::chrono::steady_clock::now() > end || !has_room()) return;
    Answer answer = question.put_to(*file_.open_dataset());
    if (!quiet.messages().empty()) return;
    header_->keep(key, std::move(answer));
  }
}

const OGRSpatialReference* LazySource::crs_in(const Answer& answer) {
  Crs& copy = crs_copies_[&answer];
  if (!copy) copy = header_->copy_of_crs(answer);
  return copy.get();
}

// Also puts to it what has been answered since the last call.
bool LazySource::open_source() {
  if (file_.open_dataset() == nullptr) {
    const DriverOptions::Imposed as_at_open(periods_.front().options);
    const std::string path = held_ ? held_->path() : file_.name().spelling;
    const bool is_alone = stands_alone();
    // A driver that has listed the folder does not notice later sidecars.
    if (!is_alone && has_sought_sidecars_) siblings_.Assign(CSLAddString(nullptr, CPLGetFilename(path.c_str())));
    if (path.empty() || !file_.open_late(path, siblings_.List(), layout(Question::kRoot))) return false;
    if (held_) held_->let_go();
    is_in_use_ |= !is_alone || path != file_.name().spelling || !file_.is_trusted();
  }
  for (Period& period : periods_) {
    if (period.unheard.empty()) continue;
    std::optional<DriverOptions::Imposed> as_then;
    if (!period.options.are_in_force()) as_then.emplace(period.options);
    const QuietErrors quiet;
    for (const Question& question : std::exchange(period.unheard, {})) question.put_to(*file_.open_dataset());
  }
  return true;
}

GDALDataset& LazySource::source_at(int level) {
  GDALDataset*& source = sources_[level];
  if (source == nullptr && open_source()) {
    GDALDataset* const found = dataset_at(*file_.open_dataset(), level);
    const std::optional<Layout> now = found == nullptr || level == Question::kRoot ? std::nullopt : Layout::of(*found);
    if (level == Question::kRoot || (now && now->has_the_bands_of(layout(level)))) source = found;
  }
  if (source != nullptr) {
    is_in_use_ = true;
    return *source;
  }
  CPLError(CE_Failure, CPLE_FileIO, "RCACHE: %s can no longer be read as it was when it was opened.",
           without_credentials(file_.request().name).c_str());
  std::unique_ptr<GDALDataset>& lost = lost_[level];
  if (!lost) lost = std::make_unique<LostDataset>(layout(level));
  return *lost;
}

}  // namespace rcache
