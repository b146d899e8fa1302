#include "plugins/vulkan/device.hpp"
#include "support/bytes.hpp"

namespace tenon::vulkan {
namespace {

using plugin::silent_slot;
using plugin::slot;

void allocate(Device& device, uint64_t bytes, tenon_address* out_address) {
  device.hold(bytes, [&] {
    *out_address =
        device.memory.add(std::make_unique<Buffer>(device.gpu, BufferKind::kDevice, bytes));
  });
}

void free_memory(Device& device, tenon_address address, uint64_t bytes) {
  device.memory.remove(address);
  device.held -= bytes;
}

void copy_and_wait(Device& device, Slice to, Slice from, uint64_t bytes) {
  const VkBufferCopy region{from.offset, to.offset, bytes};
  device.staging_stream
      .run([&](VkCommandBuffer commands) {
        vkCmdCopyBuffer(commands, from.buffer, to.buffer, 1, &region);
      })
      .wait(device.gpu);
}

void copy(Device& device, tenon_direction direction, tenon_address to, tenon_address from,
          uint64_t bytes) {
  const bool crosses = direction == TENON_TO_DEVICE || direction == TENON_TO_HOST;
  if (!crosses || device.pinned.look_up(direction == TENON_TO_DEVICE ? from : to, bytes)) {
    const tenon_copy_range range{to, from, bytes};
    queue_copy(device, device.staging_stream, direction, {&range, 1});
    return device.staging_stream.end_of_work().wait(device.gpu);
  }
  const Slice whole = device.memory.find(direction == TENON_TO_DEVICE ? to : from, bytes);
  const Slice staging = device.staging.at(device.staging.address());
  std::byte* staged = pointer_at(device.staging.address());
  for (uint64_t done = 0; done < bytes; done += device.staging.bytes()) {
    const uint64_t step = std::min(bytes - done, device.staging.bytes());
    const Slice part{whole.buffer, whole.offset + done};
    const std::lock_guard lock(device.staging_mutex);
    if (direction == TENON_TO_DEVICE) {
      memcpy(staged, pointer_at(from + done), step);
      copy_and_wait(device, part, staging, step);
    } else {
      copy_and_wait(device, staging, part, step);
      memcpy(pointer_at(to + done), staged, step);
    }
  }
}

void usage(Device& device, uint64_t* out_held, uint64_t* out_available) {
  const Adapter& adapter = device.gpu.adapter;
  *out_held = std::min(device.held.load(), adapter.info.memory_bytes);
  *out_available = adapter.info.memory_bytes - *out_held;
  if (!adapter.has_memory_budget) return;
  VkPhysicalDeviceMemoryBudgetPropertiesEXT budget{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
  VkPhysicalDeviceMemoryProperties2 memory{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2,
                                           &budget};
  vkGetPhysicalDeviceMemoryProperties2(adapter.handle, &memory);
  for (uint32_t heap = 0; heap < adapter.memory.memoryHeapCount; ++heap) {
    const VkMemoryHeap& one = adapter.memory.memoryHeaps[heap];
    if (!(one.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) || one.size != adapter.info.memory_bytes)
      continue;
    const uint64_t allowed = budget.heapBudget[heap];
    *out_available = std::min(*out_available, allowed - std::min(allowed, budget.heapUsage[heap]));
  }
}

void allocate_pinned(Device& device, uint64_t bytes, void** out_pointer) {
  *out_pointer = pointer_at(
      device.pinned.add(std::make_unique<Buffer>(device.gpu, BufferKind::kPinned, bytes)));
}

void free_pinned(Device& device, void* pointer, uint64_t) {
  device.pinned.remove(address_of(pointer));
}

}  // namespace

const tenon_memory_slots kMemorySlots{TENON_MEMORY_SLOTS_SIZE, slot<allocate>,
                                      silent_slot<free_memory>, slot<copy>, slot<usage>};
const tenon_pinned_memory_slots kPinnedMemorySlots{TENON_PINNED_MEMORY_SLOTS_SIZE,
                                                   slot<allocate_pinned>, silent_slot<free_pinned>};

}  // namespace tenon::vulkan
