// VK_KHR_cooperative_matrix, which is newer than Debian 12's headers.
#pragma once

#include "plugins/vulkan/api.hpp"

namespace tenon::vulkan {

inline constexpr const char* kMatrixExtension = "VK_KHR_cooperative_matrix";

// VkPhysicalDeviceCooperativeMatrixFeaturesKHR
struct MatrixFeatures {
  uint32_t sType = 1000506000;
  void* pNext = nullptr;
  VkBool32 cooperativeMatrix = VK_FALSE;
  VkBool32 cooperativeMatrixRobustBufferAccess = VK_FALSE;
};

// M, N and K alike, of a subgroup's product of f16 that sums in f32. 0 if the device has none.
uint32_t find_matrix_side(VkPhysicalDevice device);

}  // namespace tenon::vulkan
