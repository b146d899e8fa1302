#include "plugins/vulkan/shapes.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace tenon::vulkan {

bool is_reachable(const tenon_layout& layout) {
  return std::max(span_elements(layout), element_count(layout)) <= INT32_MAX;
}

std::optional<tenon_problem> with_eight_axes(const tenon_problem& given) {
  const bool has_window = given.op == TENON_OP_CONVOLUTION || given.op == TENON_OP_POOL;
  tenon_problem problem = given;
  for (tenon_layout& layout : problem.operands) {
    if (!is_present(layout)) layout = {};
    if (!is_reachable(layout)) return std::nullopt;
    const tenon_layout narrow = layout;
    layout.rank = TENON_MAX_RANK;
    std::ranges::fill(layout.shape, 1);
    std::ranges::fill(layout.strides, 0);
    for (uint32_t axis = 0; axis < narrow.rank; ++axis) {
      const uint32_t place = has_window && axis < 2 ? axis : axis + TENON_MAX_RANK - narrow.rank;
      layout.shape[place] = narrow.shape[axis];
      layout.strides[place] = narrow.shape[axis] == 1 ? 0 : narrow.strides[axis];
    }
  }
  if (given.op != TENON_OP_ELEMENTWISE) problem.combine = TENON_COMBINE_NONE;
  const uint32_t spatial = has_window ? given.operands[TENON_OUT].rank - 2 : 0;
  const auto to_the_end = [&](int32_t(&values)[TENON_MAX_SPATIAL_RANK], int32_t neutral) {
    std::fill(values, std::shift_right(values, std::end(values), TENON_MAX_SPATIAL_RANK - spatial),
              neutral);
  };
  for (auto* values : {&problem.window, &problem.stride, &problem.dilation}) to_the_end(*values, 1);
  for (auto* values : {&problem.pad_before, &problem.pad_after}) to_the_end(*values, 0);
  if (given.op == TENON_OP_CONVOLUTION) {
    std::copy_n(std::end(problem.operands[TENON_B].shape) - TENON_MAX_SPATIAL_RANK,
                TENON_MAX_SPATIAL_RANK, problem.window);
  }
  return problem;
}

std::array<uint32_t, TENON_MAX_RANK> axes_by_stride(const tenon_layout& layout) {
  std::array<uint32_t, TENON_MAX_RANK> axes{};
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::stable_sort(axes, {}, [&](uint32_t axis) {
    return std::pair(layout.shape[axis] == 1, layout.strides[axis]);
  });
  return axes;
}

Access access_along(const tenon_layout& layout, uint32_t axis, int64_t width) {
  constexpr uint32_t kWidestBytes = 16;
  const auto step = static_cast<uint32_t>(layout.strides[axis]);
  if (step != 1 || !is_float(layout.type)) return {1, step};
  for (const uint32_t run : {8, 4}) {
    bool fits = width % run == 0 && layout.shape[axis] % run == 0 &&
                run * element_bytes(layout.type) <= std::min(layout.alignment, kWidestBytes);
    for (uint32_t other = 0; other <= kLastAxis; ++other)
      fits &= other == axis || layout.strides[other] % run == 0;
    if (fits) return {run, step};
  }
  return {1, step};
}

tenon_layout laid_out_along(tenon_layout layout, uint32_t fastest, int64_t extent) {
  layout.alignment = TENON_MIN_ALIGNMENT;
  layout.shape[fastest] = extent;
  layout.strides[fastest] = 1;
  int64_t stride = extent;
  for (uint32_t axis = TENON_MAX_RANK; axis-- > 0;) {
    if (axis != fastest && layout.strides[axis] != 0)
      layout.strides[axis] = std::exchange(stride, stride * layout.shape[axis]);
  }
  return layout;
}

}  // namespace tenon::vulkan
