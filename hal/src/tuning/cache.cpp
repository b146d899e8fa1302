#include "hal/src/tuning/cache.hpp"

#include <algorithm>
#include <charconv>
#include <map>

#include "hal/src/device/runtime.hpp"
#include "hal/src/ops/problem.hpp"
#include "loader/log.hpp"
#include "loader/settings.hpp"
#include "support/bytes.hpp"

namespace tenon {
namespace {

constexpr uint32_t kDefaultLimitMiB = 1024;
constexpr uint64_t kMostBytesInMemory = 512 * kMiB;
constexpr size_t kMostShortcuts = 4096;

std::string chosen_root(const RuntimeSettings& settings) {
  if (settings.cache_dir) return *settings.cache_dir;
  const std::string home = setting("HOME");
  if (const std::string named = setting("TENON_CACHE_DIR"); !named.empty()) {
    // Only a shell expands the tilde, and a service's environment file is not read by one.
    return named.starts_with("~/") && !home.empty() ? home + named.substr(1) : named;
  }
  if (const std::string base = setting("XDG_CACHE_HOME"); base.starts_with('/')) {
    return base + "/tenon";
  }
  return home.empty() ? "" : home + "/.cache/tenon";
}

uint64_t chosen_limit() {
  const std::string text(trimmed(setting("TENON_CACHE_MIB")));
  uint32_t limit = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), limit).ptr;
  if (limit != 0 && *end == '\0') return limit * kMiB;
  if (!text.empty()) log(TENON_LOG_WARNING, "TENON_CACHE_MIB is not a positive whole number");
  return kDefaultLimitMiB * kMiB;
}

uint64_t footprint(const std::string& key_bytes, const Entry& entry) {
  return sizeof entry + 2 * key_bytes.size() + entry.compiled.size();
}

// Of the fields that tell most problems apart, which are a fifth of their bytes.
uint64_t rough_hash(const tenon_problem& problem) {
  constexpr uint64_t kOdd = 0x9E3779B97F4A7C15;
  uint64_t hash = problem.op + (uint64_t{problem.variant} << 8) + problem.activation * kOdd;
  for (const tenon_layout& layout : std::span(problem.operands, TENON_C)) {
    const int64_t* shape = layout.shape;
    hash = hash * kOdd + layout.type + (uint64_t(shape[0]) << 4) + (uint64_t(shape[1]) << 16) +
           (uint64_t(shape[2]) << 28) + (uint64_t(shape[3]) << 40) + (uint64_t(shape[4]) << 52);
  }
  return hash;
}

tenon_cache_entry flatten(const Entry& entry) {
  tenon_cache_entry flat{.size = TENON_CACHE_ENTRY_SIZE,
                         .effort = entry.effort,
                         .workspace_bytes = entry.winner.workspace_bytes,
                         .winner_nanoseconds = entry.winner.nanoseconds,
                         .winner_flags = entry.winner.flags};
  write_text(flat.winner, entry.winner.id);
  if (entry.fallback) {
    flat.fallback_nanoseconds = entry.fallback->nanoseconds;
    flat.fallback_flags = entry.fallback->flags;
    write_text(flat.fallback, entry.fallback->id);
  }
  return flat;
}

}  // namespace

Cache::Cache(Runtime& runtime) : root_(chosen_root(runtime.settings())) {
  if (root_.empty()) return;
  std::error_code no_working_directory;
  root_ = std::filesystem::absolute(root_, no_working_directory);
  if (!root_.empty()) folder_.emplace(root_, chosen_limit());
}

std::shared_ptr<const Entry> Cache::find(const Key& key, tenon_effort effort) {
  const std::string bytes = key.bytes();
  uint64_t changes = 0;
  {
    const std::shared_lock lock(mutex_);
    const auto known = entries_.find(bytes);
    if (known != entries_.end() && satisfies(known->second->effort, effort)) return known->second;
    changes = changes_;
  }
  std::optional<Entry> read = folder_ ? folder_->read(bytes) : std::nullopt;
  if (!read || !satisfies(read->effort, effort)) return nullptr;
  auto entry = std::make_shared<const Entry>(std::move(*read));
  const std::lock_guard lock(mutex_);
  // Otherwise the file may be older than what another thread has inserted or reset since.
  if (changes == changes_) remember(entry);
  return entry;
}

bool Cache::find(Device& device, const tenon_problem& problem, tenon_cache_entry& out) {
  const uint64_t hash = rough_hash(problem);
  uint64_t changes = 0;
  {
    const std::shared_lock lock(mutex_);
    for (auto at = shortcuts_.find(hash); at != shortcuts_.end() && at->first == hash; ++at) {
      const Shortcut& shortcut = at->second;
      if (shortcut.device != &device ||
          std::memcmp(&shortcut.problem, &problem, TENON_PROBLEM_SIZE) != 0) {
        continue;
      }
      if (out.size == TENON_CACHE_ENTRY_SIZE) [[likely]] {
        std::memmove(&out, &shortcut.entry, out.size);
      } else {
        tenon_struct_copy(&out, &shortcut.entry);
      }
      return true;
    }
    changes = changes_;
  }
  const std::optional<Key> key = key_for(device, canonical(problem));
  const std::shared_ptr<const Entry> entry = key ? find(*key) : nullptr;
  if (!entry) return false;
  const tenon_cache_entry flat = flatten(*entry);
  const std::lock_guard lock(mutex_);
  if (shortcuts_.size() >= kMostShortcuts) shortcuts_.clear();
  if (changes == changes_) shortcuts_.emplace(hash, Shortcut{&device, problem, flat});
  tenon_struct_copy(&out, &flat);
  return true;
}

void Cache::insert(const Entry& entry) {
  validate(entry);
  auto kept = std::make_shared<const Entry>(entry);
  try {
    if (folder_) folder_->write({&entry, 1});
  } catch (const std::exception& error) {
    log(TENON_LOG_WARNING, "{}", error.what());
  }
  const std::lock_guard lock(mutex_);
  note_change();
  remember(std::move(kept));
}

bool Cache::holds_better_than(const Entry& entry) {
  if (entry.effort == TENON_EFFORT_THOROUGH) return false;
  const bool is_quick = entry.effort == TENON_EFFORT_QUICK;
  return find(entry.key, is_quick ? TENON_EFFORT_THOROUGH : TENON_EFFORT_QUICK) != nullptr;
}

std::vector<Entry> Cache::all() const {
  std::map<std::string, Entry> sorted;
  if (folder_) {
    for (Entry& entry : folder_->read_all()) {
      Entry& place = sorted[entry.key.bytes()];
      place = std::move(entry);
    }
  }
  {
    const std::shared_lock lock(mutex_);
    for (const auto& [bytes, entry] : entries_) {
      const auto [place, is_new] = sorted.try_emplace(bytes);
      if (!is_new && !satisfies(entry->effort, place->second.effort)) continue;
      place->second = {entry->key, entry->effort, entry->winner, entry->fallback,
                       entry->first_guess};
    }
  }
  std::vector<Entry> entries;
  for (auto& [bytes, entry] : sorted) entries.push_back(std::move(entry));
  return entries;
}

uint64_t Cache::count() const {
  std::unordered_set<uint64_t> known;
  {
    const std::shared_lock lock(mutex_);
    for (const auto& [bytes, entry] : entries_) known.insert(hash_of(bytes));
  }
  return known.size() + (folder_ ? folder_->count_except(known) : 0);
}

void Cache::import(std::vector<Entry> entries) {
  // Where a file repeats a key, the entry that took the most effort is written last.
  std::ranges::stable_sort(entries, [](const Entry& first, const Entry& second) {
    return !satisfies(first.effort, second.effort);
  });
  std::erase_if(entries, [&](const Entry& entry) { return holds_better_than(entry); });
  if (folder_) folder_->write(entries);
  const std::lock_guard lock(mutex_);
  note_change();
  for (Entry& entry : entries) {
    if (folder_ && !entries_.contains(entry.key.bytes())) continue;
    remember(std::make_shared<const Entry>(std::move(entry)));
  }
}

void Cache::reset() {
  if (folder_) folder_->clear();
  const std::lock_guard lock(mutex_);
  note_change();
  entries_.clear();
  bytes_ = 0;
}

void Cache::remember(std::shared_ptr<const Entry> entry) {
  std::string key_bytes = entry->key.bytes();
  const auto forget = [&](auto place) {
    bytes_ -= footprint(place->first, *place->second);
    entries_.erase(place);
  };
  if (const auto old = entries_.find(key_bytes); old != entries_.end()) {
    note_change();
    forget(old);
  }
  while (bytes_ > kMostBytesInMemory) forget(entries_.begin());
  const auto added = entries_.emplace(std::move(key_bytes), std::move(entry)).first;
  bytes_ += footprint(added->first, *added->second);
}

void Cache::note_change() {
  ++changes_;
  if (!shortcuts_.empty()) shortcuts_.clear();
}

}  // namespace tenon
