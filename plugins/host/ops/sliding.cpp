#include <algorithm>

#include "plugins/host/machine.hpp"
#include "plugins/host/ops/convolution.hpp"
#include "plugins/host/ops/product.hpp"
#include "plugins/host/ops/staging.hpp"
#include "plugins/host/parallel.hpp"

namespace tenon::host {
namespace {

// One spatial axis of a window. The default stands for an axis that the problem lacks.
struct WindowAxis {
  // The first tap at or after `position`, for the window of output `out`.
  int64_t tap_at(int64_t out, int64_t position) const {
    const int64_t distance = std::max<int64_t>(position - (out * stride - pad_before), 0);
    return std::min(divide_up(distance, dilation), window);
  }
  int64_t offset(int64_t out, int64_t tap) const {
    return (out * stride - pad_before + tap * dilation) * in_pitch;
  }

  int64_t in = 1, out = 1, in_pitch = 0;
  int64_t window = 1, stride = 1, dilation = 1, pad_before = 0, pad_after = 0;
};

class Sliding {
 public:
  explicit Sliding(const tenon_problem& problem) : images_(axes_of(problem, 0, 1)[0]) {
    const tenon_layout& in = problem.operands[TENON_A];
    const bool pools = problem.op == TENON_OP_POOL;
    WindowAxis width;
    for (uint32_t axis = 2, i = 0; axis < in.rank; ++axis, ++i) {
      depth_ = height_;
      height_ = width;
      width = {
          in.shape[axis],        problem.operands[TENON_OUT].shape[axis],
          in.strides[axis],      pools ? problem.window[i] : problem.operands[TENON_B].shape[axis],
          problem.stride[i],     problem.dilation[i],
          problem.pad_before[i], problem.pad_after[i]};
    }
    slide_ = {pools ? problem.reduction : tenon_reduction{TENON_REDUCTION_NONE},
              in.shape[1],
              width.in,
              width.out,
              width.in_pitch,
              width.window,
              width.stride,
              width.dilation,
              width.pad_before,
              width.pad_after,
              epilogue_of(problem)};
    const SlideKernel specialised = depthwise_kernel(slide_);
    kernel_ = specialised ? specialised : window_kernels().slide;
    Axes pixels = pixels_of(problem);
    pixels_ = take_last(pixels);
    most_rows_ = std::min(depth_.window, depth_.in) * std::min(height_.window, height_.in);
  }

  uint64_t workspace_bytes() const {
    return most_rows_ <= kRowsOnStack ? 0 : machine().threads * most_rows_ * sizeof(WindowRow);
  }

  void operator()(const Buffers& buffers) const {
    const int64_t rows = images_.extent * depth_.out * height_.out;
    const double per_row =
        0.04 * slide_.out_width * slide_.channels * (most_rows_ * slide_.window + 4);
    parallel_for(rows, rows * per_row, [&](int64_t begin, int64_t end, int thread) {
      WindowRow on_stack[kRowsOnStack];
      WindowRow* covered =
          most_rows_ <= kRowsOnStack
              ? on_stack
              : reinterpret_cast<WindowRow*>(buffers.workspace) + thread * most_rows_;
      for (int64_t row = begin; row < end; ++row) make_row(buffers, row, covered);
    });
  }

 private:
  static constexpr int64_t kRowsOnStack = 64;

  void make_row(const Buffers& buffers, int64_t row, WindowRow* covered) const {
    const int64_t y = row % height_.out;
    const int64_t z = row / height_.out % depth_.out;
    const float* image =
        buffers.get(TENON_A, row / height_.out / depth_.out * images_.strides[TENON_A]);
    size_t count = 0;
    for (int64_t i = depth_.tap_at(z, 0), planes = depth_.tap_at(z, depth_.in); i < planes; ++i) {
      for (int64_t j = height_.tap_at(y, 0), lines = height_.tap_at(y, height_.in); j < lines;
           ++j) {
        covered[count++] = {
            image + depth_.offset(z, i) + height_.offset(y, j),
            buffers.get(TENON_B, (i * height_.window + j) * slide_.window * slide_.channels)};
      }
    }
    const int64_t padded_rows = depth_.tap_at(z, depth_.in + depth_.pad_after) *
                                height_.tap_at(y, height_.in + height_.pad_after);
    const Target target = target_of(buffers, Cursor({}, 0), pixels_).at(row * slide_.out_width, 0);
    kernel_(slide_, {covered, count}, padded_rows, target);
    activate_rows(slide_.epilogue, target, slide_.out_width, slide_.channels);
  }

  Axis images_;
  Axis pixels_;
  WindowAxis depth_;
  WindowAxis height_;
  Slide slide_;
  SlideKernel kernel_;
  int64_t most_rows_;
};

}  // namespace

Plan plan_sliding(const tenon_problem& problem) {
  const Sliding sliding(problem);
  Plan plan{"sliding", sliding, sliding.workspace_bytes()};
  if (const tenon_layout& filter = problem.operands[TENON_B]; is_present(filter)) {
    const tenon_layout packed = compacted(filter, TENON_F32, 0, false);
    plan.packed_bytes = span_bytes(packed);
    plan.pack = Copy(packed, filter);
  }
  return plan;
}

}  // namespace tenon::host
