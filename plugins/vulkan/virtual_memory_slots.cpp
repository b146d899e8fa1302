// A reservation is a sparse buffer, and a page is memory bound into it.
#include "plugins/vulkan/device.hpp"

namespace tenon::vulkan {
namespace {

using plugin::silent_slot;
using plugin::slot;

struct Page {
  using Handle = tenon_plugin_page;
  Page(Gpu& gpu, uint64_t size)
      : memory(gpu, BufferKind::kSparse, size, gpu.page_types()), bytes(size) {}

  Memory memory;
  uint64_t bytes;
};

void reserve(Device& device, uint64_t bytes, tenon_address* out_address) {
  *out_address =
      device.memory.add(std::make_unique<Buffer>(device.gpu, BufferKind::kSparse, bytes));
}

void unreserve(Device& device, tenon_address address, uint64_t) { device.memory.remove(address); }

void create(Device& device, uint64_t bytes, tenon_page_flags flags, Page** out_page) {
  if (flags != 0) fail(TENON_UNSUPPORTED, "page flags {:#x} are not offered", flags);
  device.hold(bytes, [&] { *out_page = new Page(device.gpu, bytes); });
}

void release(Device& device, Page& page) {
  device.held -= page.bytes;
  delete &page;
}

// Binds are ordered with no command buffer, so only a fence shows that they have taken effect.
template <bool Maps>
void bind(Device& device, const tenon_plugin_mapping* mappings, uint64_t count) {
  std::vector<VkSparseMemoryBind> binds(count);
  std::vector<VkSparseBufferMemoryBindInfo> buffers;
  for (uint64_t i = 0; i < count; ++i) {
    const Slice place = device.memory.find(mappings[i].address, mappings[i].bytes);
    binds[i] = {place.offset, mappings[i].bytes};
    if (Maps) binds[i].memory = reinterpret_cast<Page*>(mappings[i].page)->memory.handle();
    if (buffers.empty() || buffers.back().buffer != place.buffer)
      buffers.push_back({place.buffer, 0, &binds[i]});
    ++buffers.back().bindCount;
  }
  Owned<VkFence, &vkDestroyFence> fence(device.gpu);
  const VkFenceCreateInfo unsignalled{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
  VK_CREATE(fence, vkCreateFence, device.gpu, &unsignalled, nullptr);
  const VkBindSparseInfo request{.sType = VK_STRUCTURE_TYPE_BIND_SPARSE_INFO,
                                 .bufferBindCount = static_cast<uint32_t>(buffers.size()),
                                 .pBufferBinds = buffers.data()};
  {
    Queue& queue = device.gpu.service_queue();
    const std::lock_guard lock(queue.mutex);
    VK_CALL(vkQueueBindSparse, queue.handle, 1, &request, fence);
  }
  VK_WAIT(vkWaitForFences, device.gpu, 1, fence.address(), VK_TRUE);
}

// Bound memory is accessible, and there are no peers.
void set_access(Device&, tenon_address, uint64_t, Device&) {}

}  // namespace

const tenon_virtual_memory_slots kVirtualMemorySlots{TENON_VIRTUAL_MEMORY_SLOTS_SIZE,
                                                     slot<reserve>,
                                                     silent_slot<unreserve>,
                                                     slot<create>,
                                                     silent_slot<release>,
                                                     slot<bind<true>>,
                                                     slot<set_access>,
                                                     slot<bind<false>>};

}  // namespace tenon::vulkan
