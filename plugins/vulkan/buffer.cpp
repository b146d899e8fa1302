#include "plugins/vulkan/buffer.hpp"

#include "support/bytes.hpp"

namespace tenon::vulkan {
namespace {

using enum BufferKind;

// Of two memory types with the wanted properties, Vulkan lists the plainer and faster one first.
uint32_t choose_memory_type(const Adapter& adapter, BufferKind kind, uint32_t allowed) {
  constexpr VkMemoryPropertyFlags kMapped =
      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  constexpr VkMemoryPropertyFlags kPinnedChoices[] = {kMapped | VK_MEMORY_PROPERTY_HOST_CACHED_BIT,
                                                      kMapped};
  constexpr VkMemoryPropertyFlags kDeviceChoices[] = {VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0};
  for (const VkMemoryPropertyFlags wanted : kind == kPinned ? kPinnedChoices : kDeviceChoices) {
    for (uint32_t type = 0; type < adapter.memory.memoryTypeCount; ++type) {
      if ((allowed >> type & 1) &&
          (adapter.memory.memoryTypes[type].propertyFlags & wanted) == wanted)
        return type;
    }
  }
  fail(TENON_UNSUPPORTED, "the device has no fitting type of memory");
}

void require_at_most(uint64_t bytes, uint64_t largest, tenon_status status) {
  if (bytes > largest)
    fail(status, "{} bytes is more than the {} that the driver gives at once", bytes, largest);
}

}  // namespace

Memory::Memory(Gpu& gpu, BufferKind kind, uint64_t bytes, uint32_t types)
    : share_(gpu.allocations, 1), memory_(gpu) {
  const VkPhysicalDeviceMemoryProperties& offered = gpu.adapter.memory;
  const uint32_t type = choose_memory_type(gpu.adapter, kind, types);
  require_at_most(bytes,
                  std::min(gpu.adapter.largest_memory,
                           offered.memoryHeaps[offered.memoryTypes[type].heapIndex].size),
                  TENON_OUT_OF_MEMORY);
  const VkMemoryAllocateFlagsInfo addressed{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                            .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  const VkMemoryAllocateInfo request{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                     kind == kPinned ? nullptr : &addressed, bytes, type};
  VK_CREATE(memory_, vkAllocateMemory, gpu, &request, nullptr);
}

Buffer::Buffer(Gpu& gpu, BufferKind kind, uint64_t bytes) : buffer_(gpu), bytes_(bytes) {
  const tenon_device_info& info = gpu.adapter.info;
  const bool is_sparse = kind == kSparse;
  require_at_most(bytes, is_sparse ? info.largest_reservation : info.largest_allocation,
                  is_sparse ? TENON_OUT_OF_ADDRESSES : TENON_OUT_OF_MEMORY);
  const uint64_t alignment = is_sparse ? info.granularity : info.alignment;
  const VkBufferCreateInfo request = gpu.buffer_request(kind, bytes + alignment);
  if (is_sparse) sparse_addresses_.emplace(gpu.sparse_addresses, request.size);
  buffer_.create([&](VkBuffer* out_buffer) {
    const VkResult result = vkCreateBuffer(gpu, &request, nullptr, out_buffer);
    if (is_sparse && result == VK_ERROR_OUT_OF_DEVICE_MEMORY)
      fail(TENON_OUT_OF_ADDRESSES, "the device has no range of {} sparse addresses left", bytes);
    check(result, "vkCreateBuffer");
  });
  VkMemoryRequirements needs;
  vkGetBufferMemoryRequirements(gpu, buffer_, &needs);
  if (!is_sparse) {
    memory_.emplace(gpu, kind, needs.size, needs.memoryTypeBits);
    VK_CALL(vkBindBufferMemory, gpu, buffer_, memory_->handle(), 0);
  }
  if (kind == kPinned) {
    void* mapped = nullptr;
    VK_CALL(vkMapMemory, gpu, memory_->handle(), 0, VK_WHOLE_SIZE, 0, &mapped);
    base_ = address_of(mapped);
  } else {
    const VkBufferDeviceAddressInfo which{VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, nullptr,
                                          buffer_};
    base_ = vkGetBufferDeviceAddress(gpu, &which);
  }
  address_ = round_up(base_, alignment);
  if (is_sparse && (base_ | alignment) % needs.alignment != 0) {
    fail(TENON_UNSUPPORTED, "sparse blocks of {} bytes do not line up with granules",
         needs.alignment);
  }
}

tenon_address AddressBook::add(std::unique_ptr<Buffer> buffer) {
  const tenon_address address = buffer->address();
  const std::unique_lock lock(mutex_);
  buffers_.emplace(address, std::move(buffer));
  return address;
}

void AddressBook::remove(tenon_address address) {
  std::unique_lock lock(mutex_);
  const auto removed = buffers_.extract(address);
  lock.unlock();
}

std::optional<Slice> AddressBook::look_up(tenon_address address, uint64_t bytes) const {
  const std::shared_lock lock(mutex_);
  const auto below = buffers_.lower_bound(address);
  if (below == buffers_.end()) return std::nullopt;
  const Buffer& buffer = *below->second;
  if (bytes > buffer.bytes() || address - buffer.address() > buffer.bytes() - bytes)
    return std::nullopt;
  return buffer.at(address);
}

Slice AddressBook::find(tenon_address address, uint64_t bytes) const {
  const std::optional<Slice> slice = look_up(address, bytes);
  require(slice.has_value(), "{} bytes at {:#x} are not within one of this device's buffers", bytes,
          address);
  return *slice;
}

}  // namespace tenon::vulkan
