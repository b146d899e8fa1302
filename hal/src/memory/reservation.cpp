#include "hal/src/memory/reservation.hpp"

#include <algorithm>

#include "hal/src/device/quietly.hpp"
#include "hal/src/memory/peers.hpp"

namespace tenon {
namespace {

template <class Pairs>
std::vector<tenon_plugin_mapping> for_plugin(const Pairs& mappings) {
  std::vector<tenon_plugin_mapping> converted;
  converted.reserve(mappings.size());
  for (const auto& [address, page] : mappings) {
    converted.push_back({address, page->bytes(), page->handle()});
  }
  return converted;
}

}  // namespace

Reservation::Reservation(Device& device, uint64_t bytes, std::span<Device* const> peers)
    : device_(device), peers_(device.service<Peers>()), users_{&device} {
  if (whole_granules(device, bytes, "a reservation") > device.info().largest_reservation) {
    fail(TENON_OUT_OF_ADDRESSES, "{}: {} bytes of address space are more than its largest, {}",
         device.name(), bytes, device.info().largest_reservation);
  }
  for (Device* peer : peers) allow(*peer);
  device.call("reserve address space", device.slots().virtual_memory.reserve, bytes, &range_.begin);
  range_.end = range_.begin + bytes;
  try {
    peers_.enter(*this);
  } catch (...) {
    device.release(device.slots().virtual_memory.unreserve, range_.begin, bytes);
    throw;
  }
}

Reservation::~Reservation() {
  peers_.forget(*this);
  // One by one needs no host memory, and leaves behind only what the driver refuses again.
  bool is_empty = true;
  if (!quietly("emptying a reservation", [&] { suspend(); })) {
    for (const auto& [address, page] : table_) {
      const tenon_plugin_mapping mapping{address, page->bytes(), page->handle()};
      is_empty &= quietly("unmapping a page", [&] { driver_unmap({&mapping, 1}); });
    }
  }
  if (is_empty) {
    device_.release(device_.slots().virtual_memory.unreserve, range_.begin, range_.bytes());
  }
  for (const auto& [address, page] : table_) --page->mappings_;
}

void Reservation::enter(const Mapping& mapping) {
  const auto& [address, page] = mapping;
  const std::string& name = device_.name();
  require(&page->device() == &device_, "{}: the page is of {}", name, page->device().name());
  require(range_.holds(address, page->bytes()),
          "{}: a page of {} bytes at {:#x} leaves the reservation", name, page->bytes(), address);
  require((address - range_.begin) % device_.info().granularity == 0,
          "{}: {:#x} does not start a granule", name, address);
  const auto next = table_.lower_bound(mapping.end());
  require(next == table_.begin() ||
              std::prev(next)->first + std::prev(next)->second->bytes() <= address,
          "{}: a page at {:#x} would overlap another", name, address);
  table_.emplace_hint(next, address, page);
  if (page->mappings_++ != 0 && !device_.has(TENON_FEATURE_PAGE_ALIASES)) {
    forget(address);
    fail(TENON_UNSUPPORTED, "{}: the page is mapped, and the device has no aliases", name);
  }
}

void Reservation::forget(tenon_address address) { --table_.extract(address).mapped()->mappings_; }

void Reservation::map(const Mappings& mappings) {
  const std::lock_guard lock(mutex_);
  size_t entered = 0;
  try {
    for (; entered < mappings.size(); ++entered) enter(mappings[entered]);
    if (!suspended_) driver_map(for_plugin(mappings));
  } catch (...) {
    while (entered > 0) forget(mappings[--entered].address);
    throw;
  }
}

void Reservation::unmap(const Mappings& mappings) {
  const std::lock_guard lock(mutex_);
  if (!suspended_) driver_unmap(for_plugin(mappings));
  for (const Mapping& mapping : mappings) forget(mapping.address);
}

void Reservation::unmap(tenon_address address, uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  require(range_.holds(address, bytes), "{}: {} bytes at {:#x} leave the reservation",
          device_.name(), bytes, address);
  const auto [first, last] = find_within({address, address + bytes});
  const PluginMappings mappings = for_plugin(Table(first, last));
  uint64_t covered = 0;
  for (const tenon_plugin_mapping& mapping : mappings) covered += mapping.bytes;
  require(covered == bytes, "{}: {} bytes at {:#x} split a page or cross a hole", device_.name(),
          bytes, address);
  if (!suspended_) driver_unmap(mappings);
  for (const tenon_plugin_mapping& mapping : mappings) forget(mapping.address);
}

std::pair<Reservation::Table::const_iterator, Reservation::Table::const_iterator>
Reservation::find_within(AddressRange range) const {
  const auto first = table_.lower_bound(range.begin);
  auto last = table_.lower_bound(range.end);
  if (last != first && std::prev(last)->first + std::prev(last)->second->bytes() > range.end)
    --last;
  return {first, last};
}

Mappings Reservation::within(AddressRange range) const {
  const std::lock_guard lock(mutex_);
  Mappings found;
  for (auto [at, last] = find_within(range); at != last; ++at) {
    found.push_back({at->first, at->second});
  }
  return found;
}

AddressRange Reservation::trimmed_to_pages(AddressRange range) const {
  const std::lock_guard lock(mutex_);
  const auto [first, last] = find_within(range);
  if (first == last) return {};
  return {first->first, std::prev(last)->first + std::prev(last)->second->bytes()};
}

void Reservation::allow(Device& peer) {
  const std::lock_guard lock(mutex_);
  if (std::ranges::find(users_, &peer) != users_.end()) return;
  peers_.require_reachable_by(peer);
  if (!suspended_) driver_allow(for_plugin(table_), peer);
  users_.push_back(&peer);
}

void Reservation::suspend() {
  const std::lock_guard lock(mutex_);
  if (!suspended_) driver_unmap(for_plugin(table_));
  suspended_ = true;
}

void Reservation::drop_pages() noexcept {
  const std::lock_guard lock(mutex_);
  for (const auto& [address, page] : table_) page->drop_memory();
}

void Reservation::resume() {
  const std::lock_guard lock(mutex_);
  if (suspended_) driver_map(for_plugin(table_));
  suspended_ = false;
}

void Reservation::driver_map(const PluginMappings& mappings) {
  if (mappings.empty()) return;
  device_.call("map", device_.slots().virtual_memory.map, mappings.data(), mappings.size());
  try {
    for (Device* user : users_) driver_allow(mappings, *user);
  } catch (...) {
    quietly("undoing a mapping", [&] { driver_unmap(mappings); });
    throw;
  }
}

void Reservation::driver_unmap(std::span<const tenon_plugin_mapping> mappings) {
  if (mappings.empty()) return;
  device_.call("unmap", device_.slots().virtual_memory.unmap, mappings.data(), mappings.size());
}

// One call for each run of equal pages, since some drivers refuse mixed sizes.
void Reservation::driver_allow(const PluginMappings& mappings, Device& user) {
  for (auto run = mappings.begin(); run != mappings.end();) {
    const tenon_plugin_mapping first = *run;
    tenon_address end = first.address;
    for (; run != mappings.end() && run->address == end && run->bytes == first.bytes; ++run) {
      end += run->bytes;
    }
    device_.call("set access", device_.slots().virtual_memory.set_access, first.address,
                 end - first.address, user.handle());
  }
}

}  // namespace tenon
