#pragma once

#include <optional>
#include <string>

#include "plugins/vulkan/api.hpp"
#include "plugins/vulkan/spirv.hpp"

namespace tenon::vulkan {

// Its name stands in the beta header only.
inline constexpr const char* kPortabilitySubset = "VK_KHR_portability_subset";

// A physical device that has what the plugin needs.
struct Adapter {
  VkPhysicalDevice handle;
  uint32_t version;
  tenon_device_info info;
  VkPhysicalDeviceLimits limits;
  VkPhysicalDeviceMemoryProperties memory;
  uint64_t largest_memory;
  uint32_t queue_family;
  uint32_t queue_count;
  uint32_t timestamp_bits;
  uint32_t subgroup_size;
  bool has_memory_budget;
  bool is_portability_subset;
  std::vector<FloatControl> float_controls;
  uint32_t matrix_side;  // 0 without cooperative matrices

  bool has(tenon_features feature) const { return info.features & feature; }
};

struct Adapters {
  std::vector<Adapter> usable;
  std::string reason;  // for the others, or for there being none
};

// Starts the loader on first use. In a child that was forked after that, it throws.
const Adapters& adapters();

// Throws TENON_NOT_FOUND past the last.
const Adapter& adapter(uint32_t ordinal);

}  // namespace tenon::vulkan
