#include "bridge.h"

#include <elf.h>
#include <link.h>

#include <array>
#include <climits>
#include <cstddef>
#include <cstring>

#include "memory_library.h"

namespace rcache {
namespace {

// The smallest shared library that the loader accepts: it has a name, one dependency and no symbol.
struct Image {
  ElfW(Ehdr) header;
  std::array<ElfW(Phdr), 3> segments;
  std::array<ElfW(Dyn), 7> dynamic;
  ElfW(Sym) null_symbol;
  struct Texts {
    std::array<char, 32> own_name;
    std::array<char, PATH_MAX> dependency;
  } texts;
};

}  // namespace

bool bridge_to(const char* gdal_file) {
  Dl_info own{};
  dladdr(reinterpret_cast<void*>(&bridge_to), &own);
  // This library's own header has the right class, byte order and machine.
  Image image{.header = *static_cast<const ElfW(Ehdr)*>(own.dli_fbase), .texts = {{"librcache_host.so"}}};
  image.header.e_phoff = offsetof(Image, segments);
  image.header.e_phnum = std::tuple_size_v<decltype(image.segments)>;
  image.header.e_entry = image.header.e_shoff = image.header.e_shnum = image.header.e_shstrndx = 0;
  const auto segment = [](ElfW(Word) type, std::size_t start, std::size_t size, std::size_t alignment) {
    return ElfW(Phdr){type, PF_R | PF_W, start, start, start, size, size, alignment};
  };
  image.segments = {segment(PT_LOAD, 0, sizeof image, static_cast<std::size_t>(getpagesize())),
                    segment(PT_DYNAMIC, offsetof(Image, dynamic), sizeof image.dynamic, alignof(Image)),
                    segment(PT_GNU_STACK, 0, 0, alignof(Image))};  // without which the stack becomes executable
  image.dynamic = {{{DT_SONAME, {offsetof(Image::Texts, own_name)}},
                    {DT_NEEDED, {offsetof(Image::Texts, dependency)}},
                    {DT_STRTAB, {offsetof(Image, texts)}},
                    {DT_STRSZ, {sizeof image.texts}},
                    {DT_SYMTAB, {offsetof(Image, null_symbol)}},
                    {DT_SYMENT, {sizeof image.null_symbol}},
                    {DT_NULL, {0}}}};
  std::strncpy(image.texts.dependency.data(), gdal_file, image.texts.dependency.size() - 1);
  return load_library_from({reinterpret_cast<const char*>(&image), sizeof image}, "/proc/self/fd/./") != nullptr;
}

}  // namespace rcache
