#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "header_record.h"
#include "rcache/chunk_store.h"
#include "rcache/product_cache.h"
#include "sidecars.h"

namespace rcache {

// What the handles have been told that opened one version of a file and of its sidecars, under one name and the same
// options. An answer never changes or moves. For any thread.
class Header {
 public:
  // `xml` is what the file's .aux.xml file holds, or empty.
  explicit Header(std::string xml) : xml_(std::move(xml)), bytes_(512 + std::ssize(xml_)) {}

  // None if it has not been kept.
  const Answer* find(const std::string& question);
  // Gives the answer that was kept first.
  const Answer& keep(const std::string& question, Answer answer);
  // A CRS is not for several threads at once, even to be copied.
  Crs copy_of_crs(const Answer& answer);
  const std::string& xml() const { return xml_; }
  std::int64_t bytes() const { return bytes_; }

  // Adds the answers that other processes have left, unless it has looked before.
  void load(ChunkStore& store, const ChunkStore::Key& key, std::int64_t most_bytes);
  // Leaves its answers for them, if enough are new.
  void save(ChunkStore& store, const ChunkStore::Key& key);

  std::atomic<double> seconds_to_open = 0;
  std::atomic<bool> has_caused_messages = false;  // GDAL gives some once in each process, so it stays in this one
  std::atomic<int> opens_for_a_band = 0;          // that a question about a single band has caused

 private:
  const Answer& add(const std::string& question, Answer answer);

  const std::string xml_;
  std::atomic<std::int64_t> bytes_;
  std::mutex mutex_;  // guards all below
  HeaderRecord::Answers answers_;
  const ChunkStore* loaded_from_ = nullptr;  // only compared
  std::int64_t bytes_in_store_ = 0;
};

// The header of a file under one name and the same options, for the latest version of its sidecars. For any thread.
class HeaderNotes final : public ProductNotes {
 public:
  // From `make`, unless it is for that version already. None if that gives none.
  std::shared_ptr<Header> header_for(const std::string& sidecars_version,
                                     const std::function<std::shared_ptr<Header>()>& make);
  std::int64_t bytes() const override;

  SidecarSearch sidecars;

 private:
  mutable std::mutex mutex_;  // guards all below, and is never held while anything is waited for
  std::string version_;
  std::shared_ptr<Header> header_;
};

}  // namespace rcache
