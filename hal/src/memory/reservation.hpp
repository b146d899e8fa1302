#pragma once

#include <map>

#include "hal/src/memory/page.hpp"

namespace tenon {

class Peers;

struct AddressRange {
  tenon_address begin = 0;
  tenon_address end = 0;

  uint64_t bytes() const { return end - begin; }
  bool holds(tenon_address address, uint64_t count) const {
    return address >= begin && address <= end && count <= end - address;
  }
};

struct Mapping {
  tenon_address address;
  std::shared_ptr<Page> page;

  tenon_address end() const { return address + page->bytes(); }
};

using Mappings = std::vector<Mapping>;

// Addresses, and the pages mapped at them. Nothing here waits for queued work. Thread-safe.
class Reservation {
 public:
  Reservation(Device& device, uint64_t bytes, std::span<Device* const> peers = {});
  ~Reservation();
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;

  Device& device() const { return device_; }
  const AddressRange& range() const { return range_; }

  // Maps all of them, for the device and its peers, or none.
  void map(const Mappings& mappings);
  // Takes what `within` gave.
  void unmap(const Mappings& mappings);
  // Unmaps a run of whole, adjacent mappings, and refuses any other range.
  void unmap(tenon_address address, uint64_t bytes);

  // The mappings that lie wholly in the range, by address.
  Mappings within(AddressRange range) const;
  // From the first of those to the last; empty if there is none.
  AddressRange trimmed_to_pages(AddressRange range) const;

  // Lets a peer use what is mapped, now and later.
  void allow(Device& peer);

  // Takes every mapping away from the driver, and puts each back. Both may be repeated. In between,
  // mapping and unmapping only change what will be put back.
  void suspend();
  void resume();
  // Gives the memory of a suspended reservation's pages back to the driver.
  void drop_pages() noexcept;

 private:
  using Table = std::map<tenon_address, std::shared_ptr<Page>>;
  using PluginMappings = std::vector<tenon_plugin_mapping>;

  std::pair<Table::const_iterator, Table::const_iterator> find_within(AddressRange range) const;
  void enter(const Mapping& mapping);
  void forget(tenon_address address);
  void driver_map(const PluginMappings& mappings);
  void driver_unmap(std::span<const tenon_plugin_mapping> mappings);
  void driver_allow(const PluginMappings& mappings, Device& user);

  Device& device_;
  Peers& peers_;
  AddressRange range_;
  mutable std::mutex mutex_;
  std::vector<Device*> users_;
  Table table_;
  bool suspended_ = false;
};

}  // namespace tenon
