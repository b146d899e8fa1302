#include "plugins/vulkan/matrix_units.hpp"

#include <algorithm>

namespace tenon::vulkan {
namespace {

// VkCooperativeMatrixPropertiesKHR, whose enumerators have the values of NVIDIA's.
struct MatrixShape {
  uint32_t sType = 1000506001;
  void* pNext = nullptr;
  uint32_t m, n, k;
  VkComponentTypeNV a, b, c, result;
  VkBool32 saturates;
  VkScopeNV scope;
};

}  // namespace

uint32_t find_matrix_side(VkPhysicalDevice device) {
  MatrixFeatures matrices;
  VkPhysicalDeviceFeatures2 features{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &matrices};
  vkGetPhysicalDeviceFeatures2(device, &features);
  const auto list_shapes =
      reinterpret_cast<VkResult (*)(VkPhysicalDevice, uint32_t*, MatrixShape*)>(
          vkGetInstanceProcAddr(volkGetLoadedInstance(),
                                "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
  if (!matrices.cooperativeMatrix || !list_shapes) return 0;
  uint32_t side = 0;
  for (const MatrixShape& shape : enumerate(MatrixShape{}, list_shapes, device)) {
    if ((shape.m == 8 || shape.m == 16) && shape.n == shape.m && shape.k == shape.m &&
        shape.a == VK_COMPONENT_TYPE_FLOAT16_NV && shape.b == shape.a &&
        shape.c == VK_COMPONENT_TYPE_FLOAT32_NV && shape.result == shape.c && !shape.saturates &&
        shape.scope == VK_SCOPE_SUBGROUP_NV)
      side = std::max(side, shape.m);
  }
  return side;
}

}  // namespace tenon::vulkan
