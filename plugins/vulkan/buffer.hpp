#pragma once

#include <map>
#include <shared_mutex>

#include "plugins/vulkan/gpu.hpp"

namespace tenon::vulkan {

struct Slice {
  VkBuffer buffer;
  VkDeviceSize offset;
};

// One of the driver's allocations, of a type that is among the bits of `types`.
class Memory {
 public:
  Memory(Gpu& gpu, BufferKind kind, uint64_t bytes, uint32_t types);

  VkDeviceMemory handle() const { return memory_; }

 private:
  Quota::Share share_;
  Owned<VkDeviceMemory, &vkFreeMemory> memory_;
};

// A buffer, known to callers by a device address or, if it is pinned, by a host pointer.
class Buffer {
 public:
  Buffer(Gpu& gpu, BufferKind kind, uint64_t bytes);

  tenon_address address() const { return address_; }
  uint64_t bytes() const { return bytes_; }
  Slice at(tenon_address address) const { return {buffer_, address - base_}; }

 private:
  std::optional<Memory> memory_;
  std::optional<Quota::Share> sparse_addresses_;
  Owned<VkBuffer, &vkDestroyBuffer> buffer_;
  tenon_address base_ = 0;  // of the buffer's first byte, which may be less aligned
  tenon_address address_ = 0;
  uint64_t bytes_;
};

// Finds the buffer behind an address, since Vulkan's copies take buffers.
class AddressBook {
 public:
  tenon_address add(std::unique_ptr<Buffer> buffer);
  void remove(tenon_address address);
  std::optional<Slice> look_up(tenon_address address, uint64_t bytes) const;
  // Throws for a range that is not within one buffer.
  Slice find(tenon_address address, uint64_t bytes) const;

 private:
  mutable std::shared_mutex mutex_;
  std::map<tenon_address, std::unique_ptr<Buffer>, std::greater<>> buffers_;
};

}  // namespace tenon::vulkan
