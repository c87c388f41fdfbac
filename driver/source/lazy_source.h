#pragma once

#include <bitset>
#include <list>
#include <map>
#include <memory>
#include <unordered_set>

#include "driver_options.h"
#include "header.h"
#include "held_file.h"
#include "sidecar_watch.h"

namespace rcache {

class SourceFile;
struct Format;

// A handle's source, where its file's header is kept. It answers from the header, and adds to that what the source
// says. If the header knows the layout, the source is opened only when something else is wanted of it. It is then asked
// all that has been answered for it, so that it stands where stock GDAL's would. For the program's threads.
class LazySource : Pinned {
 public:
  // None if the file's header cannot be kept. `siblings` are the names in its folder, for a file on a network.
  static std::unique_ptr<LazySource> of(SourceFile& file, const Format& format, const char* const* siblings);
  LazySource(SourceFile& file, const Format& format);
  // Leaves the header in the store.
  ~LazySource();

  // Takes hold of the file if the header can stand in for the open. Otherwise none.
  const Layout* recall_layout();
  // For a source that has been opened. False if it cannot be kept.
  bool keep_layout();
  // Of the root, or of an overview whose layout has been answered.
  const Layout& layout(int level) const { return *layouts_.at(level)->layout; }
  std::int64_t decoder_memory() const { return static_cast<std::int64_t>(layouts_.at(Question::kRoot)->bits); }
  double seconds_to_open() const { return header_->seconds_to_open; }
  // Whether all that has been answered comes from the file itself.
  bool shows_no_sidecar() const { return !is_in_use_ && !sidecars_->has_xml(); }

  // None if it is the source that must be asked. An answer lasts as long as this.
  const Answer* answer(const Question& question);
  // Something that has taken a look into the file to find out, and that holds for every handle with this header.
  std::optional<bool> finding(const std::string& name);
  void keep_finding(const std::string& name, bool is_so);
  const OGRSpatialReference* crs_in(const Answer& answer);
  // The source's own dataset, after which nothing more is answered or kept. If that cannot be opened as it was, there
  // is an error, and what stands in for it fails each read.
  GDALDataset& source_at(int level);

 private:
  // A time in which one set of options was in force.
  struct Period {
    DriverOptions options;
    std::vector<Question> unheard;  // by the source
    std::string name;               // made from all that came before; empty for the first
  };

  bool find_header(const char* const* siblings);
  bool may_use_answers_of_others(ProductCache& product);
  bool may_answer(const Question& question);
  std::string key_of(const Question& question) const;
  bool note_given(const Answer& answer, const std::string& key);
  const Answer* ask_source(const Question& question, const std::string& key);
  void ask_other_bands(Question question);
  std::int64_t most_bytes() const;
  bool has_room() const { return header_->bytes() < most_bytes(); }
  bool open_source();
  bool open_as_it_was();
  bool driver_lists_the_folder() const;
  void replay(Period& period);

  SourceFile& file_;
  const Format& format_;
  std::shared_ptr<HeaderNotes> notes_;
  std::unique_ptr<SidecarWatch> sidecars_;
  std::shared_ptr<Header> header_;
  std::optional<ChunkStore::Key> key_in_store_;  // none if it stays in this process
  std::optional<HeldFile> held_;
  std::vector<Period> periods_{1};
  std::unordered_set<const Answer*> given_;
  std::size_t trail_ = 0;  // a hash of all questions so far
  std::bitset<32> kinds_asked_;
  std::bitset<32> kinds_kept_;
  std::map<int, const Answer*> layouts_;
  std::map<const Answer*, Crs> crs_copies_;
  std::list<Answer> not_kept_;
  std::map<int, GDALDataset*> sources_;
  std::map<int, std::unique_ptr<GDALDataset>> lost_;
  bool has_sought_sidecars_ = false;    // as far as stock GDAL would have
  bool has_told_of_overviews_ = false;  // or of masks, in the place of the source
  bool needs_old_xml_ = false;          // until the source has heard what has been answered for it
  bool is_in_use_ = false;              // so that the source may no longer answer as a fresh one does
};

}  // namespace rcache
