#include "hal/src/tuning/cache_folder.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <map>
#include <random>

#include "loader/log.hpp"
#include "support/bytes.hpp"
#include "support/system_files.hpp"

namespace tenon {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kBlockBytes = 4 * kKiB;
constexpr uint64_t kMostFileBytes = 64 * kMiB;
// How many processes can write at once and still keep to the limit between their trims.
constexpr uint64_t kWriters = 8;
constexpr time_t kHour = 3600;
constexpr char kEntry[] = ".entry";
constexpr char kUnfinished[] = ".unfinished";

using File = std::unique_ptr<FILE, decltype([](FILE* file) { std::fclose(file); })>;

[[noreturn]] void fail_on(const char* action, const fs::path& path, std::error_code cause) {
  fail(TENON_UNAVAILABLE, "the tuning cache cannot {} {}: {}", action, path.string(),
       cause.message());
}

uint64_t on_disk(uint64_t bytes) { return round_up(bytes + 1, kBlockBytes); }

std::error_code last_cause() { return {errno, std::generic_category()}; }

// Those that start with this many hexadecimal digits. Anything else in the folder is the user's,
// and is left alone.
std::vector<fs::path> hashed_names_in(const fs::path& folder, size_t digits) {
  std::vector<fs::path> paths;
  std::error_code cause;
  for (const std::string& name : names_in(folder, cause)) {
    if (std::min(name.find_first_not_of("0123456789abcdef"), name.size()) == digits) {
      paths.push_back(folder / name);
    }
  }
  if (cause && cause != std::errc::no_such_file_or_directory &&
      cause != std::errc::not_a_directory) {
    fail_on("list", folder, cause);
  }
  return paths;
}

std::vector<fs::path> own_files(const fs::path& subfolder) {
  std::vector<fs::path> paths = hashed_names_in(subfolder, 16);
  std::erase_if(paths, [](const fs::path& path) {
    return !path.native().ends_with(kEntry) && !path.native().ends_with(kUnfinished);
  });
  return paths;
}

// Files that are removed unless they were renamed into place.
class Staging {
 public:
  ~Staging() {
    for (size_t i = renamed_; i < files_.size(); ++i) unlink(files_[i].first.c_str());
  }

  void add(const fs::path& destination, const std::string& bytes) {
    std::error_code cause;
    fs::create_directories(destination.parent_path(), cause);
    if (cause) fail_on("create", destination.parent_path(), cause);
    fs::path path = destination;
    path.replace_extension(fmt::format(".{:08x}{:08x}{}", random_(), random_(), kUnfinished));
    files_.emplace_back(path, destination);
    File file(std::fopen(path.c_str(), "wxe"));
    if (!file || std::fwrite(bytes.data(), 1, bytes.size(), file.get()) != bytes.size() ||
        std::fclose(file.release()) != 0) {
      fail_on("write", path, last_cause());
    }
  }

  void rename_all() {
    for (; renamed_ < files_.size(); ++renamed_) {
      const auto& [from, to] = files_[renamed_];
      if (std::rename(from.c_str(), to.c_str()) != 0) fail_on("replace", to, last_cause());
    }
  }

 private:
  std::random_device random_;
  std::vector<std::pair<fs::path, fs::path>> files_;
  size_t renamed_ = 0;
};

}  // namespace

CacheFolder::CacheFolder(const fs::path& root, uint64_t limit_bytes)
    : folder_(root / fmt::format("tuning-v{}", kKeyVersion)),
      subfolder_limit_(limit_bytes / kSubfolders) {}

fs::path CacheFolder::path_of(uint64_t hash) const {
  const std::string name = fmt::format("{:016x}", hash);
  return folder_ / name.substr(0, 2) / (name + kEntry);
}

std::optional<Entry> CacheFolder::read(const std::string& key_bytes) const {
  std::optional<Entry> entry = read_file(path_of(hash_of(key_bytes)));
  if (entry && entry->key.bytes() != key_bytes) return {};
  return entry;
}

std::optional<Entry> CacheFolder::read_file(const fs::path& path) const {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  const File file(std::fopen(path.c_str(), "re"));
  // Another process may have replaced it since.
  if (!file || fstat(fileno(file.get()), &status) != 0) return {};
  std::string bytes(std::min<uint64_t>(status.st_size, kMostFileBytes), '\0');
  bytes.resize(std::fread(bytes.data(), 1, bytes.size(), file.get()));
  try {
    Entry entry = decode_file(bytes);
    require(path_of(hash_of(entry.key.bytes())) == path, "it holds another key");
    return entry;
  } catch (const Error& error) {
    log(TENON_LOG_WARNING, "{}: ignored: {}", path.string(), error.what());
    return {};
  }
}

std::vector<fs::path> CacheFolder::all_files() const {
  std::vector<fs::path> paths;
  for (const fs::path& subfolder : hashed_names_in(folder_, 2)) {
    if (subfolder.filename().native().size() != 2) continue;
    std::ranges::move(own_files(subfolder), std::back_inserter(paths));
  }
  return paths;
}

std::vector<Entry> CacheFolder::read_all() const {
  std::vector<Entry> entries;
  for (const fs::path& path : all_files()) {
    if (path.extension() != kEntry) continue;
    if (std::optional<Entry> entry = read_file(path)) {
      std::string().swap(entry->compiled);
      entries.push_back(std::move(*entry));
    }
  }
  return entries;
}

uint64_t CacheFolder::count_except(const std::unordered_set<uint64_t>& hashes) const {
  return std::ranges::count_if(all_files(), [&](const fs::path& path) {
    const std::string_view text = path.native();
    uint64_t hash = 0;
    std::from_chars(&text[text.rfind('/') + 1], text.data() + text.size(), hash, 16);
    return text.ends_with(kEntry) && !hashes.contains(hash) && read_file(path);
  });
}

void CacheFolder::write(std::span<const Entry> entries) {
  Staging staging;
  std::map<uint64_t, fs::path> crowded;
  for (Entry entry : entries) {
    // Compiled code only saves time, so it is not worth a subfolder's other entries.
    if (entry.compiled.size() > std::min(subfolder_limit_, kMostFileBytes) / 2) entry.compiled = {};
    const uint64_t hash = hash_of(entry.key.bytes());
    const fs::path path = path_of(hash);
    const std::string bytes = encode_file(entry);
    staging.add(path, bytes);
    const uint64_t index = hash / (UINT64_MAX / kSubfolders + 1);
    if ((room_[index] -= on_disk(bytes.size())) < 0) crowded[index] = path.parent_path();
  }
  staging.rename_all();
  for (const auto& [index, subfolder] : crowded) room_[index] = trim(subfolder) / kWriters;
}

void CacheFolder::clear() const {
  for (const fs::path& path : all_files()) {
    if (unlink(path.c_str()) != 0 && errno != ENOENT) fail_on("remove", path, last_cause());
  }
}

// Removes the oldest entries that pass the limit, and what killed writers left behind. Returns
// the bytes that are free below the limit.
uint64_t CacheFolder::trim(const fs::path& subfolder) const {
  std::vector<std::tuple<time_t, long, uint64_t, fs::path>> files;
  for (fs::path& path : own_files(subfolder)) {
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) continue;
    if (path.extension() == kEntry) {
      files.emplace_back(status.st_mtim.tv_sec, status.st_mtim.tv_nsec, on_disk(status.st_size),
                         std::move(path));
    } else if (status.st_mtime + kHour < std::time(nullptr)) {
      unlink(path.c_str());
    }
  }
  std::ranges::sort(files, std::greater());
  uint64_t total = 0;
  for (const auto& [seconds, nanoseconds, bytes, path] : files) {
    if ((total += bytes) > subfolder_limit_) unlink(path.c_str());
  }
  return subfolder_limit_ - std::min(total, subfolder_limit_);
}

}  // namespace tenon
