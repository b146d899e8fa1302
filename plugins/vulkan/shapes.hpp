// Layouts in the form that shaders/problem.glsl describes.
#pragma once

#include <array>
#include <optional>

#include "support/layout.hpp"

namespace tenon::vulkan {

inline constexpr uint32_t kLastAxis = TENON_MAX_RANK - 1;

// How a thread reaches its neighbouring elements of an operand.
struct Access {
  uint32_t run = 1;  // elements in one aligned load or store: 1, 4 or 8
  uint32_t step = 0;
};

// Whether the shaders' 32-bit offsets reach every element.
bool is_reachable(const tenon_layout& layout);

// Gives every operand eight axes, with stride 0 where the extent is 1. Empty if one is not
// reachable.
std::optional<tenon_problem> with_eight_axes(const tenon_problem& problem);

// Fastest first, and those of extent 1 last.
std::array<uint32_t, TENON_MAX_RANK> axes_by_stride(const tenon_layout& layout);
inline uint32_t fastest_axis(const tenon_layout& layout) { return axes_by_stride(layout)[0]; }

// For threads that start at multiples of `width` along the axis.
Access access_along(const tenon_layout& layout, uint32_t axis, int64_t width);

// Dense in an allocation of its own, with that axis the fastest and `extent` long.
tenon_layout laid_out_along(tenon_layout layout, uint32_t fastest, int64_t extent);

}  // namespace tenon::vulkan
