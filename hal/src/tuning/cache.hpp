#pragma once

#include <shared_mutex>
#include <unordered_map>

#include "hal/src/tuning/cache_folder.hpp"

namespace tenon {

// A runtime's tuning results: those it has met, in memory, over the folder that processes share.
// Thread-safe.
class Cache {
 public:
  explicit Cache(Runtime& runtime);

  // Empty if nothing is kept on disk.
  const std::string& root() const { return root_; }

  // Null unless there is an entry that took the effort. Neither of these fails for the disk's sake.
  std::shared_ptr<const Entry> find(const Key& key, tenon_effort effort = TENON_EFFORT_NONE);
  void insert(const Entry& entry);

  // Whether inserting this would replace an entry that took more effort.
  bool holds_better_than(const Entry& entry);

  // For a problem that has been neither validated nor made canonical: it is remembered as it is,
  // so that asking again costs a comparison. Fills no more than out.size bytes.
  bool find(Device& device, const tenon_problem& problem, tenon_cache_entry& out);

  // In the order of their keys, without compiled code.
  std::vector<Entry> all() const;
  uint64_t count() const;
  // All or nothing. An entry that took more effort than its replacement stays.
  void import(std::vector<Entry> entries);
  void reset();

 private:
  struct Shortcut {
    const Device* device;
    tenon_problem problem;
    tenon_cache_entry entry;
  };

  void remember(std::shared_ptr<const Entry> entry);
  void note_change();

  std::string root_;
  std::optional<CacheFolder> folder_;
  mutable std::shared_mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<const Entry>> entries_;
  uint64_t bytes_ = 0;
  std::unordered_multimap<uint64_t, Shortcut> shortcuts_;
  uint64_t changes_ = 0;
};

}  // namespace tenon
