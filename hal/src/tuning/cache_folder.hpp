#pragma once

#include <array>
#include <atomic>
#include <filesystem>
#include <unordered_set>

#include "hal/src/tuning/entry.hpp"

namespace tenon {

// The tuning cache on disk: a file for each entry, renamed into place, so that processes share it
// without locks. Each of its 256 subfolders keeps to its share of the limit, so that reading
// and writing an entry never look at the whole. Thread-safe.
class CacheFolder {
 public:
  CacheFolder(const std::filesystem::path& root, uint64_t limit_bytes);

  // A file that is absent, unreadable or damaged is a miss.
  std::optional<Entry> read(const std::string& key_bytes) const;
  std::vector<Entry> read_all() const;
  // It reads only the files whose keys have other hashes than these.
  uint64_t count_except(const std::unordered_set<uint64_t>& hashes) const;

  // These throw TENON_UNAVAILABLE. No entry is replaced until all of them have been written.
  void write(std::span<const Entry> entries);
  void clear() const;

 private:
  static constexpr unsigned kSubfolders = 256;

  std::filesystem::path path_of(uint64_t hash) const;
  std::optional<Entry> read_file(const std::filesystem::path& path) const;
  std::vector<std::filesystem::path> all_files() const;
  uint64_t trim(const std::filesystem::path& subfolder) const;

  std::filesystem::path folder_;
  uint64_t subfolder_limit_;
  // The bytes that may be written to each subfolder before it is trimmed again.
  std::array<std::atomic<int64_t>, kSubfolders> room_{};
};

}  // namespace tenon
