#include "hdf5_file.h"

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <limits>

#include "library_view.h"
#include "rcache/cache_manager.h"

namespace rcache {
namespace {

thread_local Hdf5Session* current_session = nullptr;

}  // namespace

// The library may have shut down already when a handle is closed at exit.
Hdf5Id::~Hdf5Id() {
  if (valid() && H5Iis_valid(id_) > 0) H5Idec_ref(id_);
}

// A read-only virtual file driver over the session's file.
struct Hdf5Session::Driver {
  H5FD_t base;
  haddr_t end_of_addresses;
  haddr_t size;

  static Driver& from(const H5FD_t* file) { return *reinterpret_cast<Driver*>(const_cast<H5FD_t*>(file)); }

  static herr_t read(H5FD_t* /*file*/, H5FD_mem_t kind, hid_t /*transfer*/, haddr_t offset, size_t size, void* data) {
    if (current_session == nullptr) return -1;
    if (current_session->intercepting_ && kind == H5FD_MEM_DRAW) {
      current_session->intercepted_ = ChunkAddress{offset, size};
      return current_session->intercepted_reads_fail_ ? -1 : 0;
    }
    if (const auto [remote, missing] = current_session->deferring_; remote != nullptr) {
      const Range wanted = Range{static_cast<std::int64_t>(offset), static_cast<std::int64_t>(size)};
      if (Range{0, current_session->file_.size()}.contains(wanted) && !remote->expects(wanted)) {
        missing->push_back(wanted);
        return -1;
      }
    }
    // The library reads headers speculatively, past the end of the file.
    const std::span target(static_cast<std::byte*>(data), size);
    std::ranges::fill(target.subspan(current_session->file_.read(offset, target)), std::byte{});
    return current_session->file_.failed() ? -1 : 0;
  }

  static H5FD_class_t description() {
    H5FD_class_t driver{};
#if H5_VERSION_GE(1, 13, 2)
    driver.version = H5FD_CLASS_VERSION;
    driver.value = 509;  // in the range that is free for private use
#endif
    driver.name = "rcache";
    driver.maxaddr = std::numeric_limits<std::int64_t>::max();
    driver.fc_degree = H5F_CLOSE_WEAK;
    driver.open = [](const char*, unsigned, hid_t, haddr_t) -> H5FD_t* {
      if (current_session == nullptr || !current_session->may_open_) return nullptr;
      return &(new Driver{{}, 0, static_cast<haddr_t>(current_session->file_.size())})->base;
    };
    driver.close = [](H5FD_t* file) {
      delete &from(file);
      return 0;
    };
    driver.get_eoa = [](const H5FD_t* file, H5FD_mem_t) { return from(file).end_of_addresses; };
    driver.set_eoa = [](H5FD_t* file, H5FD_mem_t, haddr_t end) {
      from(file).end_of_addresses = end;
      return 0;
    };
    driver.get_eof = [](const H5FD_t* file, H5FD_mem_t) { return from(file).size; };
    driver.read = read;
    driver.write = [](H5FD_t*, H5FD_mem_t, hid_t, haddr_t, size_t, const void*) { return -1; };
    return driver;
  }
};

Hdf5Session::Hdf5Session(RawFile& file) : file_(file) {
  H5Eget_auto2(H5E_DEFAULT, &printer_, &printer_data_);
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  current_session = this;
}

Hdf5Session::~Hdf5Session() {
  current_session = nullptr;
  H5Eclear2(H5E_DEFAULT);
  H5Eset_auto2(H5E_DEFAULT, printer_, printer_data_);
}

bool Hdf5Session::available(CacheManager& cache) {
  static const bool is_there = [&] {
    if (hdf5_library() == nullptr) return false;
    // Registered after the library's own exit handler, and so run before it.
    H5open();
    on_exit([](int /*status*/, void* manager) { static_cast<CacheManager*>(manager)->stop_threads(); }, &cache);
    return true;
  }();
  return is_there;
}

Hdf5Id Hdf5Session::open() {
  static const H5FD_class_t description = Driver::description();
  // The program may close the library, and with it the driver, between two files.
  static std::atomic<hid_t> driver = H5I_INVALID_HID;
  if (H5Iget_type(driver) != H5I_VFL) driver = H5FDregister(&description);
  const Hdf5Id access(H5Pcreate(H5P_FILE_ACCESS));
  if (H5Pset_driver(access.get(), driver, nullptr) < 0) return Hdf5Id();
  may_open_ = true;
  Hdf5Id file(H5Fopen("rcache", H5F_ACC_RDONLY, access.get()));
  may_open_ = false;
  return file;
}

std::optional<ChunkAddress> Hdf5Session::locate(hid_t dataset, const std::vector<hsize_t>& origin) {
  std::uint32_t skipped = 0;
  std::byte untouched{};
  intercepted_.reset();
  intercepting_ = true;
  intercepted_reads_fail_ = false;
  // Version 2 has numbered its name.
  static const auto read_chunk = reinterpret_cast<herr_t (*)(hid_t, hid_t, const hsize_t*, std::uint32_t*, void*)>(
      hdf5_symbol(hdf5_symbol("H5Dread_chunk1") != nullptr ? "H5Dread_chunk1" : "H5Dread_chunk"));
  const auto lock = lock_hdf5();
  const herr_t status = read_chunk(dataset, H5P_DEFAULT, origin.data(), &skipped, &untouched);
  intercepting_ = false;
  if (status < 0 || !intercepted_) return std::nullopt;
  intercepted_->skipped_filters = skipped;
  return intercepted_;
}

bool Hdf5Session::read_fill_value(hid_t dataset, const std::vector<hsize_t>& origin, std::span<std::byte> value) {
  const std::vector<hsize_t> one(origin.size(), 1);
  const Hdf5Id in_file(H5Dget_space(dataset));
  const Hdf5Id in_memory(H5Screate_simple(static_cast<int>(one.size()), one.data(), nullptr));
  const Hdf5Id type(H5Tget_native_type(Hdf5Id(H5Dget_type(dataset)).get(), H5T_DIR_ASCEND));
  if (H5Tget_size(type.get()) > value.size() ||
      H5Sselect_hyperslab(in_file.get(), H5S_SELECT_SET, origin.data(), nullptr, one.data(), nullptr) < 0) {
    return false;
  }
  intercepting_ = intercepted_reads_fail_ = true;
  const herr_t status = H5Dread(dataset, type.get(), in_memory.get(), in_file.get(), H5P_DEFAULT, value.data());
  intercepting_ = false;
  return status >= 0;
}

bool library_differs_from_disk(const DatasetName& file) {
  if (hdf5_is_private()) return file.stamp && Holders::of(*file.stamp).any_writes;
  const auto differs = [&](hid_t id) {
    unsigned intent = 0;
    hsize_t size = 0;
    void* descriptor = nullptr;
    std::array<char, PATH_MAX> name{};
    // The netCDF driver shares files only with those who use the default file driver.
    if (H5Fget_intent(id, &intent) < 0 || H5Fget_name(id, name.data(), name.size()) < 0 ||
        H5Pget_driver(Hdf5Id(H5Fget_access_plist(id)).get()) != H5Pget_driver(H5P_FILE_ACCESS_DEFAULT) ||
        H5Fget_vfd_handle(id, H5P_DEFAULT, &descriptor) < 0 || H5Fget_filesize(id, &size) < 0) {
      return false;
    }
    const std::optional<FileStamp> held = FileStamp::of_descriptor(*static_cast<int*>(descriptor));
    if (!held || !file.stamp) return false;
    if (held->device != file.stamp->device || held->inode != file.stamp->inode) return file.spelling == name.data();
    return (intent & H5F_ACC_RDWR) != 0 || std::cmp_not_equal(size, held->size);
  };
  bool found = false;
  H5E_BEGIN_TRY {
    std::vector<hid_t> open(
        static_cast<std::size_t>(std::max<ssize_t>(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_FILE), 0)));
    if (!open.empty()) H5Fget_obj_ids(H5F_OBJ_ALL, H5F_OBJ_FILE, open.size(), open.data());
    found = std::ranges::any_of(open, differs);
  }
  H5E_END_TRY;
  return found;
}

Attribute Attribute::of(hid_t object, const char* name) {
  if (H5Aexists(object, name) <= 0) return {};
  const Hdf5Id id(H5Aopen(object, name, H5P_DEFAULT));
  const Hdf5Id type(H5Aget_type(id.get()));
  const hssize_t points = H5Sget_simple_extent_npoints(Hdf5Id(H5Aget_space(id.get())).get());
  if (points <= 0) return {};
  const auto count = static_cast<std::size_t>(points);
  const std::size_t size = H5Tget_size(type.get());
  Attribute attribute;
  if (H5Tget_class(type.get()) != H5T_STRING) {
    attribute.numbers.resize(count);
    attribute.single_precision = H5Tget_class(type.get()) == H5T_FLOAT && size == sizeof(float);
    if (H5Aread(id.get(), H5T_NATIVE_DOUBLE, attribute.numbers.data()) < 0) return {};
  } else if (H5Tis_variable_str(type.get()) > 0) {
    std::vector<char*> texts(count);
    if (H5Aread(id.get(), type.get(), static_cast<void*>(texts.data())) < 0) return {};
    for (char* const text : texts) {
      attribute.texts.emplace_back(text == nullptr ? "" : text);
      H5free_memory(text);
    }
  } else {
    std::string all(count * size, '\0');
    if (H5Aread(id.get(), type.get(), all.data()) < 0) return {};
    for (std::size_t i = 0; i < count; ++i) attribute.texts.emplace_back(&all[i * size], strnlen(&all[i * size], size));
  }
  return attribute;
}

std::vector<std::string> find_links(hid_t file, const std::string& group, bool recursive,
                                    const std::function<bool(const std::string&)>& matches) {
  std::vector<std::string> found;
  std::function<void(const char*)> consider = [&](const char* link) {
    if (matches(link)) found.emplace_back(link);
  };
  const auto visit = [](hid_t, const char* link, const H5L_info_t*, void* data) {
    (*static_cast<decltype(consider)*>(data))(link);
    return herr_t{0};
  };
  const herr_t status =
      recursive ? H5Lvisit_by_name(file, group.c_str(), H5_INDEX_NAME, H5_ITER_NATIVE, visit, &consider, H5P_DEFAULT)
                : H5Literate_by_name(file, group.c_str(), H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, visit, &consider,
                                     H5P_DEFAULT);
  return status < 0 ? std::vector<std::string>() : found;
}

bool has_data_elsewhere(hid_t creation) {
  const H5D_layout_t layout = H5Pget_layout(creation);
  return layout == H5D_LAYOUT_ERROR || layout == H5D_VIRTUAL || H5Pget_external_count(creation) != 0;
}

bool has_anything_elsewhere(hid_t file) {
  const std::vector<std::string> links = find_links(file, "/", true, [](const std::string& /*link*/) { return true; });
  return links.empty() || std::ranges::any_of(links, [file](const std::string& link) {
           const Hdf5Id object(H5Oopen(file, link.c_str(), H5P_DEFAULT));
           return !object.valid() || (H5Iget_type(object.get()) == H5I_DATASET &&
                                      has_data_elsewhere(Hdf5Id(H5Dget_create_plist(object.get())).get()));
         });
}

std::vector<hsize_t> shape_of(hid_t dataset) {
  std::array<hsize_t, H5S_MAX_RANK> sizes{};
  const int rank = H5Sget_simple_extent_dims(Hdf5Id(H5Dget_space(dataset)).get(), sizes.data(), nullptr);
  return {sizes.begin(), sizes.begin() + std::max(rank, 0)};
}

}  // namespace rcache
