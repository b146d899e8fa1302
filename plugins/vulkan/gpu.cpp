#include "plugins/vulkan/gpu.hpp"

#include <cstdlib>
#include <map>
#include <utility>

#include "plugins/vulkan/matrix_units.hpp"

namespace tenon::vulkan {
namespace {

VkDevice create_device(const Adapter& adapter) {
  // All that the device has is enabled, so that a runtime's own kernels may use it.
  VkPhysicalDeviceVulkan12Features features12{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceVulkan11Features features11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES,
                                              &features12};
  VkPhysicalDeviceFeatures2 features{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &features11};
  const auto ask = [&](auto& more) { more.pNext = std::exchange(features.pNext, &more); };
  VkPhysicalDeviceVulkan13Features features13{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES};
  if (adapter.version >= VK_API_VERSION_1_3) ask(features13);
  std::vector<const char*> extensions;
  if (adapter.is_portability_subset) extensions.push_back(kPortabilitySubset);
  vkGetPhysicalDeviceFeatures2(adapter.handle, &features);
  // These cost time, or change how addresses are given out.
  features.features.robustBufferAccess = features13.robustImageAccess = VK_FALSE;
  features12.bufferDeviceAddressCaptureReplay = features12.bufferDeviceAddressMultiDevice =
      VK_FALSE;
  MatrixFeatures matrices{.cooperativeMatrix = VK_TRUE};
  if (adapter.matrix_side != 0) {
    extensions.push_back(kMatrixExtension);
    ask(matrices);
  }

  const std::vector<float> priorities(adapter.queue_count, 1.0F);
  const VkDeviceQueueCreateInfo queues{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                       .queueFamilyIndex = adapter.queue_family,
                                       .queueCount = adapter.queue_count,
                                       .pQueuePriorities = priorities.data()};
  const VkDeviceCreateInfo request{
      .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
      .pNext = &features,
      .queueCreateInfoCount = 1,
      .pQueueCreateInfos = &queues,
      .enabledExtensionCount = static_cast<uint32_t>(extensions.size()),
      .ppEnabledExtensionNames = extensions.data()};
  VkDevice device = VK_NULL_HANDLE;
  VK_CALL(vkCreateDevice, adapter.handle, &request, nullptr, &device);
  // Handlers run in reverse, so this one comes before those of the driver and the layers.
  [[maybe_unused]] static const int watching = std::atexit([] { is_exiting = true; });
  return device;
}

}  // namespace

Gpu& Gpu::of(const Adapter& physical) {
  static std::mutex mutex;
  static auto& made = *new std::map<const Adapter*, Gpu*>;
  const std::lock_guard lock(mutex);
  Gpu*& gpu = made[&physical];
  if (!gpu) gpu = new Gpu(physical);
  return *gpu;
}

Gpu::Gpu(const Adapter& physical)
    : adapter(physical),
      allocations(adapter.limits.maxMemoryAllocationCount, TENON_OUT_OF_MEMORY, "allocations"),
      sparse_addresses(adapter.limits.sparseAddressSpaceSize, TENON_OUT_OF_ADDRESSES,
                       "bytes of sparse addresses"),
      device_(create_device(physical)),
      queues_(physical.queue_count) {
  for (uint32_t i = 0; i < queues_.size(); ++i)
    vkGetDeviceQueue(*this, adapter.queue_family, i, &queues_[i].handle);
  const VkPushConstantRange constants{VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                      adapter.limits.maxPushConstantsSize};
  const VkPipelineLayoutCreateInfo layout{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                          .pushConstantRangeCount = 1,
                                          .pPushConstantRanges = &constants};
  VK_CALL(vkCreatePipelineLayout, *this, &layout, nullptr, &layout_);
  if (!adapter.has(TENON_FEATURE_VIRTUAL_MEMORY)) return;
  // The types depend on a buffer's flags and usage alone.
  const VkBufferCreateInfo request = buffer_request(BufferKind::kSparse, adapter.info.granularity);
  Owned<VkBuffer, &vkDestroyBuffer> sample(*this);
  VK_CREATE(sample, vkCreateBuffer, *this, &request, nullptr);
  VkMemoryRequirements needs;
  vkGetBufferMemoryRequirements(*this, sample, &needs);
  page_types_ = needs.memoryTypeBits;
}

VkBufferCreateInfo Gpu::buffer_request(BufferKind kind, uint64_t bytes) const {
  VkBufferCreateInfo request{
      .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
      .size = bytes,
      .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  if (kind != BufferKind::kPinned)
    request.usage |= VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
  if (kind == BufferKind::kSparse) {
    request.flags = VK_BUFFER_CREATE_SPARSE_BINDING_BIT | VK_BUFFER_CREATE_SPARSE_RESIDENCY_BIT;
    if (adapter.has(TENON_FEATURE_PAGE_ALIASES))
      request.flags |= VK_BUFFER_CREATE_SPARSE_ALIASED_BIT;
  }
  return request;
}

Queue& Gpu::next_stream_queue() {
  return queues_.size() == 1 ? queues_[0] : queues_[1 + streams_made_++ % (queues_.size() - 1)];
}

}  // namespace tenon::vulkan
