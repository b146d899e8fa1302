#include <fmt/core.h>
#include <sys/stat.h>

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>
#include <tenon/cpp/tuning.hpp>

#include "clients/cli/commands.hpp"
#include "clients/cli/output.hpp"

namespace tenon::cli {
namespace {

using Json = nlohmann::ordered_json;

struct CacheOptions {
  std::string file = "-";
  bool json = false;
};

using File = std::unique_ptr<FILE, int (*)(FILE*)>;

[[noreturn]] void fail_on(const char* action, const std::string& path) {
  throw std::system_error(errno, std::generic_category(),
                          fmt::format("cannot {} {}", action, path));
}

File open(const std::string& path, const char* mode, FILE* standard) {
  if (path == "-") return {standard, std::fflush};
  File file(std::fopen(path.c_str(), mode), std::fclose);
  if (!file) fail_on("open", path);
  return file;
}

// Only an import needs to know which devices are present.
Runtime runtime_without_plugins() {
  RuntimeOptions options;
  options.flags = TENON_RUNTIME_NO_DISCOVERY;
  return Runtime(options);
}

TuningCache cache_on_disk(const Runtime& runtime) {
  const TuningCache cache(runtime);
  if (cache.folder().empty())
    throw std::runtime_error("there is no cache folder: set TENON_CACHE_DIR");
  return cache;
}

// Without strides and alignments, which only --json shows.
std::string abridged(const std::string& problem) {
  std::string text;
  bool skipping = false;
  for (const char letter : problem) {
    if (letter == '(' || letter == ' ') skipping = letter == '(';
    if (!skipping) text += letter;
  }
  return text;
}

void list(const CacheOptions& options) {
  const Runtime runtime = runtime_without_plugins();
  const TuningCache cache = cache_on_disk(runtime);
  const Json entries = std::move(Json::parse(cache.export_json())["entries"]);
  if (options.json) return print_json({{"folder", cache.folder()}, {"entries", entries}});
  std::map<std::string, std::vector<std::vector<std::string>>> tables;
  for (const Json& entry : entries) {
    const auto text = [&](const char* name) { return entry[name].get<std::string>(); };
    auto& rows = tables[fmt::format("{} ({} {}, driver {}, {})", text("device"), text("plugin"),
                                    text("plugin_version"), text("driver"), text("libraries"))];
    if (rows.empty()) rows.push_back({"effort", "us", "winner", "problem"});
    const Json& winner = entry["winner"];
    const auto nanoseconds = winner["nanoseconds"].get<double>();
    rows.push_back(
        {text("effort"), nanoseconds ? fmt::format("{:.1f}", nanoseconds / 1000) : "-",
         winner["id"].get<std::string>(),
         abridged(text("problem")) + (text("own").empty() ? "" : " own=" + text("own"))});
  }
  for (const auto& [device, rows] : tables) {
    fmt::print("{}\n", device);
    print_table(rows);
    fmt::print("\n");
  }
  fmt::print("entries in {}: {}\n", cache.folder(), entries.size());
}

void export_to(const CacheOptions& options) {
  const std::string text = cache_on_disk(runtime_without_plugins()).export_json();
  const File file = open(options.file, "w", stdout);
  if (std::fwrite(text.data(), 1, text.size(), file.get()) != text.size() ||
      std::fflush(file.get()) != 0) {
    fail_on("write", options.file);
  }
}

void import_from(const CacheOptions& options) {
  const File file = open(options.file, "r", stdin);
  struct stat status{};
  if (fstat(fileno(file.get()), &status) == 0 && status.st_size > TENON_MAX_IMPORT_BYTES) {
    throw std::runtime_error(fmt::format("{}: it is above the limit of {} MiB", options.file,
                                         TENON_MAX_IMPORT_BYTES >> 20));
  }
  std::string text;
  for (char piece[1 << 16]; text.size() <= TENON_MAX_IMPORT_BYTES && !std::feof(file.get());) {
    text.append(piece, std::fread(piece, 1, sizeof piece, file.get()));
    if (std::ferror(file.get())) fail_on("read", options.file);
  }
  const Runtime runtime;
  const auto [entries, absent] = cache_on_disk(runtime).import_json(text);
  if (options.json) return print_json({{"imported", entries}, {"for_absent_devices", absent}});
  fmt::print("entries imported: {}, of which for devices that are not here: {}\n", entries, absent);
}

void clear(const CacheOptions& options) {
  const Runtime runtime = runtime_without_plugins();
  const TuningCache cache = cache_on_disk(runtime);
  const uint64_t count = cache.count();
  cache.reset();
  if (options.json) return print_json({{"removed", count}});
  fmt::print("entries removed from {}: {}\n", cache.folder(), count);
}

}  // namespace

void add_cache(CLI::App& app) {
  const auto options = std::make_shared<CacheOptions>();
  CLI::App& cache =
      *app.add_subcommand("cache", "Show, share or clear the tuning cache")->require_subcommand(1);
  const auto add = [&](const char* name, const char* purpose, void (*action)(const CacheOptions&)) {
    CLI::App* command = cache.add_subcommand(name, purpose);
    command->add_flag("--json", options->json, "Print JSON");
    return command->callback([options, action] { action(*options); });
  };
  add("list", "List the entries", list);
  add("export", "Write the entries as JSON", export_to)
      ->add_option("FILE", options->file, "Where to write; by default, standard output");
  add("import", "Add all the entries of an export, or none", import_from)
      ->add_option("FILE", options->file, "An export, or - for standard input")
      ->required();
  add("clear", "Remove every entry", clear);
}

}  // namespace tenon::cli
