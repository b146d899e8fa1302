#include "plugins/vulkan/adapter.hpp"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "plugins/vulkan/matrix_units.hpp"
#include "support/bytes.hpp"
#include "support/fork.hpp"

namespace tenon::vulkan {
namespace {

constexpr uint64_t kGranularity = 2 * kMiB;
constexpr uint32_t kMostQueues = 5;

// What the driver says of one physical device.
struct Facts {
  explicit Facts(VkPhysicalDevice device) {
    for (const auto& extension : enumerate(VkExtensionProperties{},
                                           vkEnumerateDeviceExtensionProperties, device, nullptr)) {
      extensions.insert(extension.extensionName);
    }
    vkGetPhysicalDeviceProperties(device, &properties.properties);
    if (properties.properties.apiVersion < VK_API_VERSION_1_2) return;
    const auto ask = [&](auto& more, const char* extension, bool is_core = false) {
      if (is_core || extensions.contains(extension))
        more.pNext = std::exchange(properties.pNext, &more);
    };
    ask(pci, VK_EXT_PCI_BUS_INFO_EXTENSION_NAME);
    ask(buffers, VK_KHR_MAINTENANCE_4_EXTENSION_NAME,
        properties.properties.apiVersion >= VK_API_VERSION_1_3);
    ask(nvidia, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME);
    ask(amd, VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME);
    vkGetPhysicalDeviceProperties2(device, &properties);
    vkGetPhysicalDeviceFeatures2(device, &features);
  }

  const char* missing_need() const {
    return properties.properties.apiVersion < VK_API_VERSION_1_2 ? "Vulkan 1.2"
           : !features12.bufferDeviceAddress                     ? "buffer device addresses"
           : !features12.timelineSemaphore                       ? "timeline semaphores"
                                                                 : nullptr;
  }

  std::set<std::string> extensions;
  VkPhysicalDevicePCIBusInfoPropertiesEXT pci{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT};
  VkPhysicalDeviceMaintenance4Properties buffers{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES, nullptr, UINT64_MAX};
  VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
  VkPhysicalDeviceShaderCoreProperties2AMD amd{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD};
  VkPhysicalDeviceVulkan12Properties properties12{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
  VkPhysicalDeviceVulkan11Properties properties11{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES, &properties12};
  VkPhysicalDeviceProperties2 properties{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                         &properties11};
  VkPhysicalDeviceVulkan12Features features12{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceVulkan11Features features11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES,
                                              &features12};
  VkPhysicalDeviceFeatures2 features{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &features11};
};

// The shader counts on full subgroups, which Vulkan 1.3 can require.
bool can_use_matrices(const Facts& facts) {
  return facts.properties.properties.apiVersion >= VK_API_VERSION_1_3 &&
         facts.extensions.contains(kMatrixExtension) && facts.features12.shaderFloat16 &&
         facts.features12.vulkanMemoryModel && facts.properties12.shaderRoundingModeRTEFloat16;
}

tenon_features features_of(const Facts& facts, VkQueueFlags queue) {
  const VkPhysicalDeviceFeatures& core = facts.features.features;
  tenon_features features = TENON_FEATURE_PORTABLE_API | TENON_FEATURE_STREAMS |
                            TENON_FEATURE_PINNED_MEMORY | TENON_FEATURE_KERNELS |
                            TENON_FEATURE_GRAPHS;
  if (facts.properties.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU)
    features |= TENON_FEATURE_SOFTWARE;
  if (core.shaderInt64 && facts.features11.storageBuffer16BitAccess &&
      facts.features12.storageBuffer8BitAccess) {
    features |= TENON_FEATURE_OPERATIONS;
  }
  if (core.sparseBinding && core.sparseResidencyBuffer && (queue & VK_QUEUE_SPARSE_BINDING_BIT)) {
    features |= TENON_FEATURE_VIRTUAL_MEMORY |
                (core.sparseResidencyAliased ? TENON_FEATURE_PAGE_ALIASES : 0);
  }
  return features;
}

tenon_device_info describe(const Facts& facts, const VkPhysicalDeviceMemoryProperties& memory,
                           VkQueueFlags queue) {
  const VkPhysicalDeviceProperties& core = facts.properties.properties;
  tenon_device_info info{
      .size = TENON_DEVICE_INFO_SIZE,
      .cores = std::max({facts.nvidia.shaderSMCount, facts.amd.activeComputeUnitCount, 1U}),
      .features = features_of(facts, queue),
      .alignment = TENON_MIN_ALIGNMENT,
      .kernel_format = TENON_KERNEL_FORMAT_SPIRV};
  for (const VkMemoryHeap& heap : std::span(memory.memoryHeaps, memory.memoryHeapCount)) {
    if (heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT)
      info.memory_bytes = std::max(info.memory_bytes, heap.size);
  }
  // Buffers are made larger than asked, so that their addresses can be aligned.
  const auto with_room = [](uint64_t limit) { return (limit / kGranularity - 1) * kGranularity; };
  info.largest_allocation = with_room(std::min({facts.properties11.maxMemoryAllocationSize,
                                                facts.buffers.maxBufferSize, info.memory_bytes}));
  if (info.features & TENON_FEATURE_VIRTUAL_MEMORY) {
    info.granularity = kGranularity;
    info.largest_reservation =
        with_room(std::min(core.limits.sparseAddressSpaceSize, facts.buffers.maxBufferSize));
  }
  std::ranges::copy(facts.properties11.deviceUUID, info.uuid);
  // "gpu" must never name a software device.
  write_text(info.type, info.features & TENON_FEATURE_SOFTWARE ? "SoftGPU" : "GPU");
  write_text(info.name, core.deviceName);
  write_text(info.architecture, fmt::format("vulkan_{:04x}.{:04x}", core.vendorID, core.deviceID));
  write_text(info.driver_version,
             fmt::format("{} {}", facts.properties12.driverName, facts.properties12.driverInfo));
  if (facts.extensions.contains(VK_EXT_PCI_BUS_INFO_EXTENSION_NAME)) {
    write_text(info.pci_address,
               fmt::format("{:04x}:{:02x}:{:02x}.{:x}", facts.pci.pciDomain, facts.pci.pciBus,
                           facts.pci.pciDevice, facts.pci.pciFunction));
  }
  return info;
}

// Throws the reason why a device cannot be used.
Adapter examine(VkPhysicalDevice device) {
  const Facts facts(device);
  const auto families =
      enumerate(VkQueueFamilyProperties{}, vkGetPhysicalDeviceQueueFamilyProperties, device);
  const auto family =
      std::ranges::max_element(families, {}, [](const VkQueueFamilyProperties& one) {
        return std::tuple(one.queueFlags & VK_QUEUE_COMPUTE_BIT, one.timestampValidBits != 0,
                          one.queueFlags & VK_QUEUE_SPARSE_BINDING_BIT,
                          !(one.queueFlags & VK_QUEUE_GRAPHICS_BIT), one.queueCount);
      });
  const bool computes = family != families.end() && (family->queueFlags & VK_QUEUE_COMPUTE_BIT) &&
                        family->timestampValidBits;
  if (const char* need = computes ? facts.missing_need() : "a compute queue with timestamps")
    fail(TENON_UNSUPPORTED, "{} lacks {}", facts.properties.properties.deviceName, need);
  Adapter adapter{
      .handle = device,
      .version = facts.properties.properties.apiVersion,
      .limits = facts.properties.properties.limits,
      .largest_memory = facts.properties11.maxMemoryAllocationSize,
      .queue_family = static_cast<uint32_t>(family - families.begin()),
      .queue_count = std::min(family->queueCount, kMostQueues),
      .timestamp_bits = family->timestampValidBits,
      .subgroup_size = facts.properties11.subgroupSize,
      .has_memory_budget = facts.extensions.contains(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME),
      .is_portability_subset = facts.extensions.contains(kPortabilitySubset),
      .float_controls = float_controls_of(facts.properties12),
      .matrix_side = can_use_matrices(facts) ? find_matrix_side(device) : 0};
  vkGetPhysicalDeviceMemoryProperties(device, &adapter.memory);
  adapter.info = describe(facts, adapter.memory, family->queueFlags);
  return adapter;
}

// The instance lasts as long as the process.
Adapters find_adapters() try {
  if (volkInitialize() != VK_SUCCESS)
    fail(TENON_UNAVAILABLE, "the Vulkan loader, libvulkan.so.1, is not installed");
  if (volkGetInstanceVersion() < VK_API_VERSION_1_2)
    fail(TENON_UNAVAILABLE, "the Vulkan loader is older than Vulkan 1.2");
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                      .pEngineName = "Tenon",
                                      .apiVersion = VK_API_VERSION_1_3};
  const VkInstanceCreateInfo request{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                     .pApplicationInfo = &application};
  VkInstance instance = VK_NULL_HANDLE;
  VK_CALL(vkCreateInstance, &request, nullptr, &instance);
  volkLoadInstance(instance);
  Adapters found;
  for (VkPhysicalDevice device :
       enumerate(VkPhysicalDevice{}, vkEnumeratePhysicalDevices, instance)) {
    try {
      found.usable.push_back(examine(device));
    } catch (const Error& error) {
      found.reason += fmt::format("{}{}", found.reason.empty() ? "" : "; ", error.what());
    }
  }
  if (found.reason.empty()) found.reason = "no Vulkan driver found a device";
  std::ranges::stable_partition(
      found.usable, [](const Adapter& one) { return !one.has(TENON_FEATURE_SOFTWARE); });
  return found;
} catch (const Error& error) {
  return {.reason = error.what()};
}

}  // namespace

const Adapters& adapters() {
  static const ForkMark start;
  if (start.inherited()) {
    fail(TENON_FAILED_PRECONDITION,
         "Vulkan was started before this process was forked, and cannot be used in the child");
  }
  static const Adapters* const found = new Adapters(find_adapters());
  return *found;
}

const Adapter& adapter(uint32_t ordinal) {
  const std::vector<Adapter>& usable = adapters().usable;
  if (ordinal >= usable.size()) fail(TENON_NOT_FOUND, "there is no device {}", ordinal);
  return usable[ordinal];
}

}  // namespace tenon::vulkan
