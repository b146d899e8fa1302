#include "hal/src/device/validator.hpp"

#include <cinttypes>
#include <cstdarg>
#include <cstdio>
#include <mutex>

#include "support/fork.hpp"

namespace tenon {
namespace {

// A misplaced address is looked up on every device, so one mutex guards them all.
struct Validators {
  std::mutex mutex;
  std::set<const Validator*> all;
};

Validators& validators() {
  static Validators& kept = *new Validators;
  return kept;
}

auto lock_all() { return std::lock_guard(validators().mutex); }

auto holder(auto& extents, tenon_address address) {
  const auto after = extents.upper_bound(address);
  if (after == extents.begin()) return extents.end();
  const auto found = std::prev(after);
  return address - found->first < found->second.bytes ? found : extents.end();
}

void require_within(const auto& extent, const char* kind, tenon_address address, uint64_t bytes) {
  const uint64_t offset = address - extent.first;
  require(bytes <= extent.second.bytes - offset,
          "out of bounds: {} bytes at offset {} of the {} of {} bytes at {:#x}", bytes, offset,
          kind, extent.second.bytes, extent.first);
}

// Allocates nothing. So would fmt::format_to_n, but Clang cannot link that to GCC's build of fmt 9.
[[gnu::format(printf, 2, 3)]] void report(const std::string& device, const char* format, ...) {
  char message[256];
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  report_misuse(device.c_str(), message);
}

}  // namespace

void report_misuse(const char* subject, const char* message) noexcept {
  std::fprintf(stderr, "tenon validation: %s: %s\n", subject, message);
}

Validator::Validator(std::string device_name, tenon_features features)
    : name_(std::move(device_name)), features_(features) {
  const auto lock = lock_all();
  validators().all.insert(this);
}

Validator::~Validator() {
  const auto lock = lock_all();
  validators().all.erase(this);
  // A forked child leaves its parent's objects alone.
  if (fork_depth != 0) return;
  for (const auto& [kind, handle] : objects_) {
    report(name_, "leak: a %.*s at %p", static_cast<int>(kind.size()), kind.data(), handle);
  }
  for (const auto& [address, extent] : extents_) {
    report(name_, "leak: %" PRIu64 " bytes of %s at %#" PRIx64, extent.bytes,
           extent.is_reservation ? "addresses" : "memory", address);
  }
}

void Validator::note_block(tenon_address address, uint64_t bytes) noexcept {
  const auto lock = lock_all();
  const auto extent = holder(extents_, address);
  if (extent == extents_.end()) return;
  try {
    blocks_[address] = {bytes};
    extent->second.is_pooled = true;
  } catch (const std::bad_alloc&) {
    report(name_, "out of host memory: a live block will be taken for a freed one");
  }
}

void Validator::note_free(tenon_address address) noexcept {
  const auto lock = lock_all();
  blocks_.erase(address);
}

void Validator::note_object(const char* kind, const void* handle) {
  const auto lock = lock_all();
  objects_.emplace(kind, handle);
}

void Validator::check_object(const char* kind, const void* handle) const {
  const auto lock = lock_all();
  require(objects_.contains({kind, handle}), "the {} at {} is stale, or of another device", kind,
          handle);
}

void Validator::forget_object(const char* kind, const void* handle) {
  const auto lock = lock_all();
  objects_.extract({kind, handle});
}

void Validator::note_extent(tenon_address address, uint64_t bytes, bool is_reservation) {
  const auto lock = lock_all();
  extents_[address] = {bytes, is_reservation};
}

void Validator::forget_extent(tenon_address address, uint64_t bytes) {
  const auto lock = lock_all();
  const auto extent = extents_.find(address);
  require(extent != extents_.end() && extent->second.bytes == bytes,
          "{} bytes at {:#x} are not one live allocation or reservation", bytes, address);
  extents_.erase(extent);
  const auto first = blocks_.lower_bound(address);
  const auto last = blocks_.lower_bound(address + bytes);
  if (first == last) return;
  const auto others = std::distance(first, last) - 1;
  report(name_, "leak: a pool's block of %" PRIu64 " bytes at %#" PRIx64 " was never freed%s",
         first->second.bytes, first->first,
         others ? fmt::format(", nor were {} more", others).c_str() : "");
  blocks_.erase(first, last);
}

void Validator::note_mapping(const tenon_plugin_mapping& mapping) {
  const auto lock = lock_all();
  mappings_[mapping.address] = {mapping.bytes};
}

void Validator::forget_mapping(const tenon_plugin_mapping& mapping) {
  const auto lock = lock_all();
  mappings_.erase(mapping.address);
}

void Validator::note_peer(const Validator& peer) {
  const auto lock = lock_all();
  peers_.insert(peer.name_);
}

const Validator* Validator::owner_of(tenon_address address) const {
  if (holder(extents_, address) != extents_.end()) return this;
  for (const Validator* other : validators().all) {
    if (holder(other->extents_, address) != other->extents_.end()) return other;
  }
  return nullptr;
}

void Validator::check_range(tenon_address address, uint64_t bytes, bool as_block) const {
  const auto lock = lock_all();
  const Validator* owner = owner_of(address);
  if (!owner) {
    // Such devices also take memory that Tenon never saw.
    return require(features_ & (TENON_FEATURE_HOST_ADDRESSABLE | TENON_FEATURE_NATIVE_HANDLES),
                   "{:#x} is not live memory of {}: it was freed, or never allocated", address,
                   name_);
  }
  require(owner->name_ == name_ || peers_.contains(owner->name_) ||
              (features_ & owner->features_ & TENON_FEATURE_HOST_ADDRESSABLE),
          "wrong device: {:#x} is memory of {}, not of {}", address, owner->name_, name_);
  owner->check_own_range(address, bytes, as_block);
}

void Validator::check_own_range(tenon_address address, uint64_t bytes, bool as_block) const {
  const auto& extent = *holder(extents_, address);
  if (as_block && extent.second.is_pooled) {
    const auto block = holder(blocks_, address);
    require(block != blocks_.end(),
            "{:#x} is in no live block of its pool: it was freed, or is out of bounds", address);
    require_within(*block, "block", address, bytes);
  }
  if (!extent.second.is_reservation) return require_within(extent, "allocation", address, bytes);
  require_within(extent, "reservation", address, bytes);
  for (tenon_address next = address; next < address + bytes;) {
    const auto mapping = holder(mappings_, next);
    require(mapping != mappings_.end(), "out of bounds: {:#x} is reserved, and has no memory",
            next);
    next = mapping->first + mapping->second.bytes;
  }
}

void Validator::check_host_address(tenon_address address) const {
  const auto lock = lock_all();
  const Validator* owner = owner_of(address);
  if (owner && !(owner->features_ & TENON_FEATURE_HOST_ADDRESSABLE)) {
    fail(TENON_INVALID_ARGUMENT, "wrong direction: {:#x} is memory of {}, not of the host", address,
         owner->name_);
  }
}

void Validator::check_copy(tenon_direction direction, tenon_address to, uint64_t to_bytes,
                           tenon_address from, uint64_t from_bytes, bool as_block) const {
  if (direction != TENON_ON_DEVICE) check_host_address(direction == TENON_TO_HOST ? to : from);
  if (direction != TENON_TO_HOST) check_range(to, to_bytes, as_block);
  if (direction != TENON_TO_DEVICE) check_range(from, from_bytes, as_block);
}

}  // namespace tenon
