// The little that the plugin reads and changes in SPIR-V.
#pragma once

#include <span>
#include <string>

#include "plugins/vulkan/api.hpp"

namespace tenon::vulkan {

// Drivers trust what they are given. This throws unless the instructions fill the image exactly, a
// device of this Vulkan version takes it, and it needs no descriptors.
std::vector<std::string> compute_entry_points(std::span<const uint32_t> code, uint32_t version);

// A promise about floats of one width, without which a driver may ignore NaN and infinity, flush
// subnormal numbers, and round towards zero.
struct FloatControl {
  uint32_t capability;
  uint32_t mode;
  uint32_t bits;
};

std::vector<FloatControl> float_controls_of(const VkPhysicalDeviceVulkan12Properties& device);

// A module may name only those that its device has, so they cannot be compiled in.
std::vector<uint32_t> with_float_controls(std::span<const uint32_t> code,
                                          std::span<const FloatControl> controls);

// From SPV_NV_cooperative_matrix to SPV_KHR_cooperative_matrix, which Debian 12's glslang cannot
// write. More vendors take it, and it says which factor a matrix is, so that NVIDIA's driver need
// not transpose the right one at each use. Only the left factor's type may have the sums' rows.
std::vector<uint32_t> with_portable_matrices(std::span<const uint32_t> code);

}  // namespace tenon::vulkan
