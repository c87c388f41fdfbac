#include "lazy_source.h"

#include <array>
#include <chrono>

#include "format.h"
#include "gdal_identity.h"
#include "gdal_versions.h"
#include "old_sidecars.h"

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

LazySource::~LazySource() try {
  if (key_in_store_ && !layouts_.empty()) header_->save(*file_.store(), *key_in_store_);
} catch (const std::exception&) {
  return;  // the next process opens the source
}

std::unique_ptr<LazySource> LazySource::of(SourceFile& file, const Format& format, const char* const* siblings) try {
  const DatasetName& name = file.name();
  // Without a listing, only a driver that is watched is known to look for no more than GDAL's general sidecars.
  if (format.sidecars == Format::Sidecars::kUnknown || file.request().asks_for_arrays() || !name.stamp ||
      !file.predates_open(*name.stamp) ||
      (!name.on_disk() && siblings == nullptr && format.downloads != Format::Downloads::kAreWatched)) {
    return nullptr;
  }
  // Under a prefix, the TIFF driver seeks other sidecars, at other times.
  if (format.sidecars == Format::Sidecars::kLate && !name.prefix.empty()) return nullptr;
  auto source = std::make_unique<LazySource>(file, format);
  return source->find_header(siblings) ? std::move(source) : nullptr;
} catch (const UseSourceDriver&) {
  return nullptr;
}

bool LazySource::find_header(const char* const* siblings) {
  const OpenRequest& request = file_.request();
  const DriverOptions& options = periods_.front().options;
  // With these, GDAL finds sidecars elsewhere, or under other names.
  for (const char* const option : {"GDAL_PAM_PROXY_DIR", "GDAL_READDIR_LIMIT_ON_OPEN"}) {
    if (options.value_of(option) != nullptr) return false;
  }
  const std::shared_ptr<ProductCache> product = file_.shared_product();
  if (!product) return false;
  // Sidecars are looked for beside the name that was given, even if that is a link.
  const std::string name = "header of " + request.name + '\0' + file_.name().path + '\0' +
                           std::to_string(request.flags & GDAL_OF_KIND_MASK) + as_text(request.drivers) + '\0' +
                           as_text(request.options) + '\0' + options.text();
  notes_ = product->notes<HeaderNotes>(name);
  sidecars_ = std::make_unique<SidecarWatch>(file_, format_, siblings, notes_->sidecars);
  const std::optional<std::string>& version = sidecars_->version();
  if (!version || (format_.reads_vendors_files_at_open && sidecars_->has_a_vendors_file())) return false;
  header_ = notes_->header_for(*version, [this] {
    std::optional<std::string> xml = sidecars_->read_xml();
    return xml ? std::make_shared<Header>(std::move(*xml)) : nullptr;
  });
  // Answers repeat the name.
  if (header_ && file_.store() && product->account().scope == Scope::kMachine &&
      without_credentials(request.name) == request.name) {
    key_in_store_ = file_.store()->key_for(gdal_identity() + product->key() + '\0' + name + *version);
    header_->load(*file_.store(), *key_in_store_, most_bytes());
  }
  return header_ && may_use_answers_of_others(*product);
}

// Looking for references is left to the second handle, which saves an open by it.
bool LazySource::may_use_answers_of_others(ProductCache& product) {
  const Answer* const known = header_->find(key_of({}));
  if (known == nullptr || !known->layout || known->layout->driver == nullptr) return true;
  load_library_of(*known->layout->driver);
  if (format_.refers_to_other_files == nullptr) return true;
  constexpr const char* kFinding = "refers to other files";
  if (!finding(kFinding)) keep_finding(kFinding, format_.refers_to_other_files(file_, product));
  return finding(kFinding) == false;
}

const Layout* LazySource::recall_layout() {
  const Answer* const known = header_->find(key_of({}));
  if (known == nullptr || !known->layout || known->layout->driver == nullptr) return nullptr;
  using enum HeldFile::Grip;
  const HeldFile::Grip grip = format_.is_a_database ? kPath : known->code == TRUE ? kLocked : kOpen;
  if ((file_.name().on_disk() && !held_.emplace(file_.name(), grip).is_held()) ||
      (format_.library_may_show_another != nullptr && format_.library_may_show_another(file_))) {
    held_.reset();
    return nullptr;
  }
  layouts_[Question::kRoot] = known;
  has_sought_sidecars_ |= format_.sidecars == Format::Sidecars::kLate && known->layout->has_sought_xml;
  return known->layout.get();
}

bool LazySource::keep_layout() {
  if (file_.open_raised_messages()) header_->has_caused_messages = true;
  if (file_.open_raised_messages() || !file_.has_seen_every_byte() ||
      (file_.library_view() != nullptr && !file_.library_view()->is_current())) {
    return false;
  }
  Answer answer = Question().put_to(*file_.open_dataset());
  if (!answer.layout || !sidecars_->are_as_at_open()) return false;
  // A late driver that has read the file so early has acted on it, which no stand-in could repeat.
  if (format_.sidecars == Format::Sidecars::kLate && answer.layout->has_sought_xml && sidecars_->has_xml())
    return false;
  answer.code = file_.library_view() != nullptr && file_.library_view()->holds_a_lock() ? TRUE : FALSE;
  header_->seconds_to_open = file_.seconds_to_open();
  const Answer& kept = header_->keep(key_of({}), std::move(answer));
  if (kept.layout) layouts_[Question::kRoot] = &kept;
  return kept.layout != nullptr;
}

std::string LazySource::key_of(const Question& question) const {
  std::string key = question.text() + periods_.back().name;
  if (question.depends_on_the_folder()) key += sidecars_->folder_version();
  // Only some questions make a late driver read that file.
  if (format_.sidecars == Format::Sidecars::kLate && sidecars_->has_xml() && !question.is_of_structure())
    key += std::to_string(kinds_asked_.to_ulong());
  return key;
}

// Whether stock GDAL's answer can only be the one that is kept under the question's key.
bool LazySource::may_answer(const Question& question) {
  if (is_in_use_ || !question.can_be_kept()) return false;
  const auto kind = static_cast<std::size_t>(question.kind);
  const bool is_first_of_its_kind = !kinds_asked_[kind];
  if (question.is_plain_number() && !is_first_of_its_kind) return true;
  kinds_asked_.set(kind);
  if (!periods_.back().options.are_in_force()) {
    if (periods_.size() == kMostPeriods) return false;
    const std::string before = periods_.back().name + std::to_string(trail_);
    Period& period = periods_.emplace_back();
    period.name = '\0' + ChunkStore::Key::of(before + period.options.text()).text();
  }
  if (question.depends_on_the_folder() && !sidecars_->folder_is_as_at_open()) return false;
  if (!sidecars_->server_has_none_for(question)) return false;
  const bool is_late = format_.sidecars == Format::Sidecars::kLate;
  const bool seeks_sidecars = is_late ? !question.is_of_structure() : question.is_of_overviews_or_masks();
  // Without a listing of the folder, GDAL looks for overviews and for masks each when it is first asked.
  const bool seeks_again =
      (is_first_of_its_kind && question.is_of_overviews_or_masks()) || (is_late && sidecars_->has_xml());
  if (!seeks_sidecars || (has_sought_sidecars_ && !seeks_again)) return true;
  const bool are_unchanged = sidecars_->are_as_at_open();
  has_sought_sidecars_ |= are_unchanged;
  return are_unchanged;
}

const Answer* LazySource::answer(const Question& question) {
  const std::scoped_lock lock(file_.source_mutex);
  if (!may_answer(question)) return nullptr;
  const std::string key = key_of(question);
  const Answer* known = header_->find(key);
  if (known == nullptr) {
    known = ask_source(question, key);
  } else if (note_given(*known, key)) {
    periods_.back().unheard.push_back(question);
    has_told_of_overviews_ |= question.is_of_overviews_or_masks();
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

std::int64_t LazySource::most_bytes() const { return file_.cache().statistics().memory_limit / kBudgetDivisor; }

const Answer* LazySource::ask_source(const Question& question, const std::string& key) {
  const bool is_first_miss = file_.open_dataset() == nullptr;
  if (!has_room() || !open_source() || is_in_use_) return nullptr;
  if (is_first_miss && question.band > 0) ++header_->opens_for_a_band;
  Answer answer;
  // An answer that comes with a warning must do so for every handle.
  const auto errors = CPLGetErrorCounter();
  is_in_use_ =
      raises_messages([&] { answer = question.put_to(*file_.open_dataset()); }) || errors < CPLGetErrorCounter();
  if (is_in_use_) header_->has_caused_messages = true;
  // The first of a kind has made the driver read any sidecar.
  const auto kind = static_cast<std::size_t>(question.kind);
  if (!question.is_plain_number() || !kinds_kept_[kind]) is_in_use_ |= !sidecars_->are_as_at_open();
  is_in_use_ |= !file_.has_seen_every_byte();
  is_in_use_ |= question.depends_on_the_folder() && sidecars_->has_a_vendors_file();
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
    question.take_back_from(*file_.open_dataset());
    if (!quiet.messages().empty() || !file_.has_seen_every_byte()) return;
    header_->keep(key, std::move(answer));
  }
}

std::optional<bool> LazySource::finding(const std::string& name) {
  const Answer* const known = header_->find(name);
  return known == nullptr ? std::nullopt : std::optional(known->code != 0);
}

void LazySource::keep_finding(const std::string& name, bool is_so) {
  if (file_.is_trusted() && !file_.is_edited()) header_->keep(name, {is_so ? 1 : 0});
}

const OGRSpatialReference* LazySource::crs_in(const Answer& answer) {
  const std::scoped_lock lock(file_.source_mutex);
  Crs& copy = crs_copies_[&answer];
  if (!copy) copy = header_->copy_of_crs(answer);
  return copy.get();
}

// Also puts to it what has been answered since the last call.
bool LazySource::open_source() {
  const bool is_new = file_.open_dataset() == nullptr;
  if (is_new && !open_as_it_was()) return false;
  for (Period& period : periods_) replay(period);
  // Not before: the JPEG driver opens the file of that name again when it is first asked for overviews.
  if (is_new) file_.open_dataset()->GDALMajorObject::SetDescription(layout(Question::kRoot).description.c_str());
  if (std::exchange(needs_old_xml_, false) && !driver_lists_the_folder()) limit_sidecars(*file_.open_dataset(), {});
  return true;
}

// GDAL makes no listing where that is turned off, or of a large folder.
bool LazySource::driver_lists_the_folder() const {
  if (format_.sidecars == Format::Sidecars::kLateForOverviews) return false;
  const DriverOptions::Imposed as_at_open(periods_.front().options);
  const std::string& path = file_.name().path;
  const bool is_off = CPLTestBool(VSIGetPathSpecificOption(path.c_str(), "GDAL_DISABLE_READDIR_ON_OPEN", "NO"));
  return sidecars_->is_listed() || (!is_off && !names_beside(path, std::nullopt).empty());
}

bool LazySource::open_as_it_was() {
  const DriverOptions::Imposed as_at_open(periods_.front().options);
  const DatasetName& name = file_.name();
  const std::string path = held_ ? held_->path() : name.spelling;
  if (path.empty()) return false;
  const bool has_moved = path != name.spelling;
  needs_old_xml_ = has_moved || !sidecars_->are_as_at_open();

  // A driver that has listed the folder does not notice later sidecars.
  const bool was_listed_at_open = !name.on_disk() || sidecars_->is_listed();
  const bool has_listed = was_listed_at_open || (needs_old_xml_ && has_sought_sidecars_);
  const CPLStringList siblings = has_listed ? sidecars_->siblings() : CPLStringList();
  // The TIFF driver lists the folder anew, unless it is told at the open that its file is alone there.
  const bool is_told_late = has_listed && !was_listed_at_open && format_.sidecars == Format::Sidecars::kLate;
  const std::array<const char*, 2> alone = {CPLGetFilename(path.c_str()), nullptr};
  const bool hides_xml = needs_old_xml_ && layout(Question::kRoot).has_sought_xml;
  std::optional<CPLConfigOptionSetter> without_xml;
  if (hides_xml) without_xml.emplace("GDAL_PAM_ENABLED", "NO", false);
  if (!file_.open_late(path, is_told_late ? alone.data() : siblings.List(), layout(Question::kRoot))) return false;
  without_xml.reset();

  GDALDataset& source = *file_.open_dataset();
  const QuietErrors quiet;
  const bool is_misnamed = has_moved && !format_.takes_over_gdals_file;
  if (is_misnamed) move_sidecars(source, name.spelling, !format_.is_a_database);
  // A database's driver keeps no listing of the folder.
  if (needs_old_xml_ && (is_misnamed || is_told_late || has_told_of_overviews_) && !format_.is_a_database)
    limit_sidecars(source, siblings);
  if (hides_xml) XmlStandIn(source, header_->xml()).catch_up();
  if (held_) held_->let_go();
  is_in_use_ |= needs_old_xml_ || !file_.is_trusted();
  return true;
}

void LazySource::replay(Period& period) {
  if (period.unheard.empty()) return;
  std::optional<DriverOptions::Imposed> as_then;
  if (!period.options.are_in_force()) as_then.emplace(period.options);
  const QuietErrors quiet;
  std::optional<XmlStandIn> old_xml;
  if (needs_old_xml_) old_xml.emplace(*file_.open_dataset(), header_->xml());
  for (const Question& question : std::exchange(period.unheard, {})) question.put_to(*file_.open_dataset());
}

GDALDataset& LazySource::source_at(int level) {
  const std::scoped_lock lock(file_.source_mutex);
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
