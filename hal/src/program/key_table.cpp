#include "hal/src/program/key_table.hpp"

#include <algorithm>
#include <utility>

namespace tenon::program {
namespace {

constexpr size_t kFewestSlots = 64;

uint32_t short_hash_of(std::string_view key) { return std::hash<std::string_view>()(key); }

}  // namespace

tenon_value KeyTable::find(std::string_view key) const {
  if (slots_.empty()) return 0;
  const uint32_t hash = short_hash_of(key);
  for (size_t at = hash;; ++at) {
    const Slot& slot = slots_[at & (slots_.size() - 1)];
    if (slot.value == 0) return 0;
    if (slot.hash == hash && keys_.compare(slot.start, slot.length, key) == 0) return slot.value;
  }
}

void KeyTable::insert(std::string_view key, tenon_value value) {
  if (2 * size_ >= slots_.size()) {
    std::vector<Slot> larger(std::max(kFewestSlots, 2 * slots_.size()));
    for (const Slot& slot : std::exchange(slots_, std::move(larger))) {
      if (slot.value != 0) place(slot);
    }
  }
  keys_ += key;
  place({short_hash_of(key), value, keys_.size() - key.size(), key.size()});
  ++size_;
}

void KeyTable::place(const Slot& slot) {
  size_t at = slot.hash;
  while (slots_[at & (slots_.size() - 1)].value != 0) ++at;
  slots_[at & (slots_.size() - 1)] = slot;
}

}  // namespace tenon::program
