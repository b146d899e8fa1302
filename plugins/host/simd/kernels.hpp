// The inner loops, all on f32. Each is compiled for several instruction sets, and one is chosen at
// run time.
#pragma once

#include <tenon/plugin.h>

#include <cstdint>
#include <limits>
#include <span>

namespace tenon::host {

enum class InstructionSet { kBaseline, kAvx2, kAvx512 };

// The best that the processor has, unless ONEDNN_MAX_CPU_ISA asks for less.
InstructionSet instruction_set();

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

struct Activation {
  tenon_activation kind = TENON_ACTIVATION_NONE;
  float alpha = 0;
  float beta = 0;
};

// Each takes `count` adjacent elements, and `out` may be an input.
struct RowKernels {
  void (*widen)(tenon_type type, float* out, const uint16_t* in, int64_t count);
  void (*narrow)(tenon_type type, uint16_t* out, const float* in, int64_t count);
  void (*activate)(const Activation& activation, float* out, const float* in, int64_t count);
  // A comparison gives 1 or 0.
  void (*combine)(tenon_combine how, float* out, const float* a, const float* b, int64_t count);
  float (*fold)(tenon_combine how, const float* in, int64_t count);
  // `masked` is what a row of minus infinities gives.
  void (*softmax)(float* out, const float* in, int64_t count, bool logarithm, float masked);
  // `side`, `gain` and `bias` may be null.
  void (*normalize)(float* out, const float* in, const float* side, const float* gain,
                    const float* bias, int64_t count, float epsilon);
};
const RowKernels& row_kernels();

// The part of a problem's epilogue that is done in registers, and the activation that is left.
struct Epilogue {
  float scale = 1;
  float side_scale = 1;
  Activation in_registers;  // NONE, CLIP, SILU or HARD_SWISH
  Activation afterwards;
};

// Where a matrix of results goes. Columns are adjacent, and `bias` and `side` may be null.
struct Target {
  Target at(int64_t row, int64_t column) const {
    return {out + row * out_pitch + column,
            out_pitch,
            bias ? bias + row * bias_pitch + column : nullptr,
            bias_pitch,
            side ? side + row * side_pitch + column : nullptr,
            side_pitch};
  }

  float* out;
  int64_t out_pitch;
  const float* bias = nullptr;
  int64_t bias_pitch = 0;
  const float* side = nullptr;
  int64_t side_pitch = 0;
};

// Adjacent factors, at an offset from the start of a row of A.
struct Segment {
  int64_t offset;
  int64_t length;
};

inline constexpr int kTileRows = 6;

// A few rows of A times a panel of B, whose rows are padded to whole vectors.
struct Tile {
  const float* a[kTileRows];
  int rows;
  int columns;
  std::span<const Segment> segments;
  const float* b;
  Target target;
  const Epilogue* epilogue;  // null while the sums are partial
  bool resumes;              // the target holds partial sums
  bool is_integer;           // the target is i32, and takes no epilogue
  uintptr_t prefetch;        // moves on by prefetch_step bytes with each row of the panel
  int64_t prefetch_step;
};

struct ProductKernels {
  int lanes;
  int panel_columns;
  void (*multiply)(const Tile& tile);
};
const ProductKernels& product_kernels();

// The last spatial axis of a window, over pixels of adjacent channels.
struct Slide {
  tenon_reduction reduction;  // NONE for a depthwise convolution
  int64_t channels;
  int64_t in_width;
  int64_t out_width;
  int64_t in_pitch;
  int64_t window;
  int64_t stride;
  int64_t dilation;
  int64_t pad_before;
  int64_t pad_after;
  Epilogue epilogue;
};

// A row of the input that a window covers, with its weights as [window][channels].
struct WindowRow {
  const float* in;
  const float* weights;
};

// Makes one row of pixels. `padded_rows` also counts the window's rows that are padding.
using SlideKernel = void (*)(const Slide& slide, std::span<const WindowRow> rows,
                             int64_t padded_rows, const Target& target);

// Null unless there is one made for this window.
SlideKernel depthwise_kernel(const Slide& slide);

// F(m x m, 3 x 3), for whole vectors of channels. The (m + 2)^2 points lie `pitch` apart.
struct WinogradKernels {
  void (*transform_input)(float* points, int64_t pitch, const float* const* pixels,
                          int64_t channels);
  // Writes `height` rows of `width` pixels. A row of the image is `image_width` target rows.
  void (*transform_output)(const Target& target, int64_t image_width, int height, int width,
                           const float* points, int64_t pitch, int64_t channels,
                           const Epilogue& epilogue);
};

struct WindowKernels {
  SlideKernel slide;
  WinogradKernels winograd2;
  WinogradKernels winograd4;
};
const WindowKernels& window_kernels();

}  // namespace tenon::host
