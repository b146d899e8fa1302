#define VOLK_IMPLEMENTATION
#include "plugins/vulkan/api.hpp"

namespace tenon::vulkan {

std::atomic<bool> is_exiting = false;

void throw_result(VkResult result, const char* call) {
  if (is_exiting) fail(TENON_UNAVAILABLE, "{}: the process is exiting", call);
  switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY:
      fail(TENON_OUT_OF_MEMORY, "{}: out of host memory", call);
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
      fail(TENON_OUT_OF_MEMORY, "{}: out of device memory", call);
    case VK_ERROR_MEMORY_MAP_FAILED:
      fail(TENON_OUT_OF_MEMORY, "{}: the memory could not be mapped", call);
    case VK_ERROR_TOO_MANY_OBJECTS:
      fail(TENON_OUT_OF_MEMORY, "{}: too many objects", call);
    case VK_ERROR_DEVICE_LOST:
      fail(TENON_DEVICE_LOST, "{}: the device was lost", call);
    case VK_ERROR_INCOMPATIBLE_DRIVER:
      fail(TENON_UNAVAILABLE, "{}: no Vulkan driver is installed", call);
    case VK_ERROR_INITIALIZATION_FAILED:
      fail(TENON_UNAVAILABLE, "{}: the driver could not start, or found no device", call);
    case VK_ERROR_LAYER_NOT_PRESENT:
      fail(TENON_UNAVAILABLE, "{}: a requested layer is missing", call);
    case VK_ERROR_EXTENSION_NOT_PRESENT:
    case VK_ERROR_FEATURE_NOT_PRESENT:
      fail(TENON_UNAVAILABLE, "{}: the driver refused a feature that it lists", call);
    case VK_ERROR_INVALID_SHADER_NV:
      fail(TENON_INVALID_ARGUMENT, "{}: the driver could not compile the shader", call);
    default:
      fail(TENON_INTERNAL, "{}: VkResult {}", call, static_cast<int>(result));
  }
}

}  // namespace tenon::vulkan
