// A Vulkan 1.2 driver that passes its work to the lavapipe library named by TENON_TEST_LAVAPIPE.
// With TENON_TEST_LEAST set, it gives no more than the specification demands, and the validation
// layers hold callers to those limits.
#include <dlfcn.h>
#include <vulkan/vk_icd.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "tests/vulkan/least_driver.hpp"

namespace {

const bool kGivesLeast = getenv("TENON_TEST_LEAST") != nullptr;

template <class Function>
Function from_lavapipe(const char* name) {
  static void* const library = dlopen(getenv("TENON_TEST_LAVAPIPE"), RTLD_NOW);
  return reinterpret_cast<Function>(dlsym(library, name));
}

template <auto* Ours>
decltype(Ours) real = nullptr;

void lower(VkPhysicalDeviceProperties& properties) {
  properties.apiVersion = VK_API_VERSION_1_2;
  if (!kGivesLeast) return;
  VkPhysicalDeviceLimits& limits = properties.limits;
  limits.maxMemoryAllocationCount = tenon::testing::kLeastAllocations;
  limits.maxPushConstantsSize = 128;
  limits.maxComputeSharedMemorySize = 16384;
  limits.maxComputeWorkGroupInvocations = 128;
  std::ranges::copy(std::initializer_list{128, 128, 64}, limits.maxComputeWorkGroupSize);
  std::ranges::fill(limits.maxComputeWorkGroupCount, 65535);
  limits.sparseAddressSpaceSize = std::min(limits.sparseAddressSpaceSize, VkDeviceSize{1} << 31);
}

void get_properties(VkPhysicalDevice device, VkPhysicalDeviceProperties* out) {
  real<get_properties>(device, out);
  lower(*out);
}

void get_properties_2(VkPhysicalDevice device, VkPhysicalDeviceProperties2* out) {
  real<get_properties_2>(device, out);
  lower(out->properties);
}

// As a discrete card: its own memory, and a smaller heap that the host sees.
void get_memory(VkPhysicalDevice, VkPhysicalDeviceMemoryProperties* out) {
  *out = {
      .memoryTypeCount = 2,
      .memoryTypes = {{VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0},
                      {VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
                       1}},
      .memoryHeapCount = 2,
      .memoryHeaps = {{tenon::testing::kDeviceHeapBytes, VK_MEMORY_HEAP_DEVICE_LOCAL_BIT},
                      {tenon::testing::kHostHeapBytes, 0}}};
}

void get_needs(VkDevice device, VkBuffer buffer, VkMemoryRequirements* out) {
  real<get_needs>(device, buffer, out);
  out->memoryTypeBits = 3;
}

VkResult allocate(VkDevice device, const VkMemoryAllocateInfo* request,
                  const VkAllocationCallbacks* callbacks, VkDeviceMemory* out) {
  if (request->allocationSize >= tenon::testing::kRefusedBytes) {
    *out = reinterpret_cast<VkDeviceMemory>(out);
    return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  }
  VkMemoryAllocateInfo only_type = *request;
  only_type.memoryTypeIndex = 0;
  return real<allocate>(device, &only_type, callbacks, out);
}

VkResult wait(VkDevice device, const VkSemaphoreWaitInfo* request, uint64_t limit) {
  thread_local bool gave_up = false;
  gave_up = !gave_up;
  return real<wait>(device, request, gave_up ? 0 : limit);
}

PFN_vkVoidFunction find_for_device(VkDevice device, const char* name);

template <auto* Ours>
void replace(std::string_view name, std::string_view wanted, PFN_vkVoidFunction& function) {
  if (name != wanted || !function) return;
  real<Ours> = reinterpret_cast<decltype(Ours)>(function);
  function = reinterpret_cast<PFN_vkVoidFunction>(Ours);
}

PFN_vkVoidFunction wrapped(std::string_view name, PFN_vkVoidFunction function) {
  replace<get_properties>(name, "vkGetPhysicalDeviceProperties", function);
  replace<get_properties_2>(name, "vkGetPhysicalDeviceProperties2", function);
  if (!kGivesLeast) return function;
  replace<get_memory>(name, "vkGetPhysicalDeviceMemoryProperties", function);
  replace<get_needs>(name, "vkGetBufferMemoryRequirements", function);
  replace<allocate>(name, "vkAllocateMemory", function);
  replace<wait>(name, "vkWaitSemaphores", function);
  replace<find_for_device>(name, "vkGetDeviceProcAddr", function);
  return function;
}

PFN_vkVoidFunction find_for_device(VkDevice device, const char* name) {
  return wrapped(name, real<find_for_device>(device, name));
}

}  // namespace

extern "C" {

VkResult vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t* version) {
  return from_lavapipe<PFN_vk_icdNegotiateLoaderICDInterfaceVersion>(__func__)(version);
}

PFN_vkVoidFunction vk_icdGetInstanceProcAddr(VkInstance instance, const char* name) {
  return wrapped(name, from_lavapipe<PFN_vkGetInstanceProcAddr>(__func__)(instance, name));
}
}
