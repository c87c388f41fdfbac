// The arguments and the exit codes of `rcache`.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <iostream>

#include "json_text.h"
#include "rcache.h"
#include "rcache/byte_size.h"
#include "tool.h"

namespace rcache {
namespace {

constexpr int kFailure = 1;
constexpr int kBadUsage = 2;

void add_warm_options(CLI::App& command, WarmOptions& options) {
  command.add_option("FILE", options.files, "Files, subdatasets, mosaics or /vsicurl/ names")->required();
  command.add_option("--bands", options.bands, "Such as 1,3,10-20 (default: all)")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("LIST")
      ->check([](const std::string& item) {
        const bool plain =
            item.find_first_not_of("0123456789- ") == std::string::npos && std::ranges::count(item, '-') < 2;
        return plain ? "" : "use numbers and ranges, such as 1,3,10-20";
      });
  CLI::Option* const box =
      command.add_option("--bbox", options.box, "Only this box. In degrees, WEST above EAST crosses the antimeridian")
          ->delimiter(',')
          ->expected(4)
          ->allow_extra_args(false)
          ->option_text("WEST SOUTH EAST NORTH");
  command.add_option("--crs", options.crs, "The box's CRS, such as EPSG:4326 (default: each raster's own)")->needs(box);
  command.add_flag_callback("-q,--quiet", [&options] { options.progress = false; }, "Show no progress");
  command.parse_complete_callback([&options] {
    const std::vector<double>& edges = options.box;
    if (!edges.empty() && (!std::isfinite(edges[0] + edges[1] + edges[2] + edges[3]) || edges[1] > edges[3])) {
      throw CLI::ValidationError("--bbox", "give WEST SOUTH EAST NORTH, with SOUTH not above NORTH");
    }
  });
}

int run(int count, char** words) {
  CLI::App app("Looks after RCACHE, the GDAL plugin that decodes each chunk once.", "rcache");
  app.footer("Exit codes: 0 for success, 1 for a failure or a problem found, 2 for bad usage.");
  app.set_version_flag("--version", "rcache " RCACHE_VERSION " for GDAL " GDAL_RELEASE_NAME);
  app.require_subcommand(1);
  bool json = false;
  std::function<Outcome()> action;
  const auto add_command = [&](CLI::App& parent, const char* name, const char* about, std::function<Outcome()> work) {
    CLI::App* const command = parent.add_subcommand(name, about);
    command->add_flag("--json", json, "Print one JSON object");
    return command->final_callback([&action, work = std::move(work)] { action = work; });
  };
  std::string folder;
  const auto with_store = [&](CLI::App* command) {
    command->add_option("--store", folder, "The store (default: RCACHE_STORE)")->type_name("FOLDER");
    return command;
  };
  app.add_flag("--json", json, "Print one JSON object");

  std::vector<std::string> files;
  add_command(app, "explain", "Show each variable's real chunks, how it is read, and the memory that reading needs",
              [&] { return explain(files); })
      ->add_option("FILE", files, "Files, subdatasets, mosaics or /vsicurl/ names")
      ->required();

  // CLI11 would take apart what follows the dashes, which is the command's.
  char** const dashes = std::find(words, words + count, std::string_view("--"));
  const bool has_a_command = std::find(words, dashes, std::string_view("try")) != dashes && dashes + 1 < words + count;
  const std::vector<std::string> command(has_a_command ? dashes + 1 : words + count, words + count);
  add_command(app, "try", "Run the command that follows -- without and with the plugin, and compare",
              [&] { return try_command(command); })
      ->allow_extras(!has_a_command)
      ->parse_complete_callback([&] {
        if (!has_a_command)
          throw CLI::ValidationError("try", "give the command after two dashes: rcache try -- COMMAND...");
      });

  WarmOptions warming;
  add_warm_options(*with_store(add_command(app, "warm", "Decode files and their overviews into the store",
                                           [&] {
                                             warming.progress &= !json;
                                             return warm(warming);
                                           })),
                   warming);

  std::string size;
  CLI::App& store = *app.add_subcommand("store", "Inspect or shrink the store")->require_subcommand(1);
  with_store(add_command(store, "info", "Show its size and its limit", store_info));
  with_store(add_command(store, "trim", "Remove its oldest chunks", [&] { return store_trim(size); }))
      ->add_option("--to", size, "The size to keep, such as 2GB, or 50% of the limit (default: RCACHE_STORE_LIMIT)")
      ->type_name("SIZE")
      ->check([](const std::string& text) {
        return parse_byte_size(text, 1) ? "" : "use a size such as 512MB, 1.5G or 50%";
      });
  with_store(add_command(store, "clear", "Remove all its chunks, and no other file", [] { return store_trim("0"); }));

  add_command(app, "doctor", "Tell whether GDAL loads the plugin, show the settings, and say how to fix what is wrong",
              doctor);

  try {
    app.parse(has_a_command ? static_cast<int>(dashes - words) : count, words);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadUsage;
  }
  Outcome outcome;
  try {
    GetGDALDriverManager();  // which reads GDAL's configuration file
    if (!folder.empty()) CPLSetConfigOption("RCACHE_STORE", folder.c_str());
    outcome = action();
  } catch (const std::exception& error) {
    std::cerr << "rcache: " << error.what() << '\n';
    outcome.json.Add("error", as_utf8(error.what()));
    outcome.failed = true;
  }
  std::cout << (json ? outcome.json.Format(CPLJSONObject::PrettyFormat::Pretty) + '\n' : outcome.text) << std::flush;
  return outcome.failed || !std::cout ? kFailure : 0;
}

}  // namespace
}  // namespace rcache

// In a wheel, the command is a library.
extern "C" RCACHE_API int rcache_main(int count, char** words) { return rcache::run(count, words); }

// NOLINTNEXTLINE(bugprone-exception-escape): only from describing the arguments wrongly, which every run would show.
int main(int count, char** words) { return rcache_main(count, words); }
