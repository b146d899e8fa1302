#include "plugins/host/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugins/host/simd/window.cpp"
#include <hwy/foreach_target.h>

#include "plugins/host/simd/epilogue-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::host::HWY_NAMESPACE {
namespace {

// Pixels whose windows all have the same taps inside the input.
struct Stretch {
  int64_t start;  // where the first pixel's window begins
  int64_t first_tap;
  int64_t end_tap;
  Epilogue epilogue;
};

template <tenon_reduction kHow, int kPixels, int kVectors>
HWY_INLINE void slide_block(const Slide& slide, std::span<const WindowRow> rows,
                            const Stretch& stretch, const Target& target, int64_t channel,
                            int64_t last) {
  Vector sums[kPixels][kVectors];
  TENON_UNROLLED
  for (int i = 0; i < kPixels * kVectors; ++i) {
    sums[i / kVectors][i % kVectors] = splat(kHow == TENON_REDUCTION_MAX ? -kInfinity : 0);
  }
  const int64_t step = slide.stride * slide.in_pitch;
  if (kPixels > 1 && !rows.empty()) {
    // The hardware's prefetcher does not follow this order. The other rows were read before.
    const float* newest = rows.back().in + stretch.start * slide.in_pitch + channel;
    TENON_UNROLLED
    for (int i = 0; i < kPixels * kVectors; ++i) {
      const int pixel = 2 * kPixels + i / kVectors;
      const int lane = i % kVectors * kLanes;
      __builtin_prefetch(newest + pixel * step + lane);
      __builtin_prefetch(target.out + pixel * target.out_pitch + channel + lane, 1);
    }
  }
  for (const WindowRow& row : rows) {
    for (int64_t tap = stretch.first_tap; tap < stretch.end_tap; ++tap) {
      const float* in = row.in + (stretch.start + tap * slide.dilation) * slide.in_pitch + channel;
      TENON_UNROLLED
      for (int v = 0; v < kVectors; ++v) {
        Vector weight = splat(1);
        if constexpr (kHow == TENON_REDUCTION_NONE) {
          weight = load(row.weights + tap * slide.channels + channel + v * kLanes, last);
        }
        TENON_UNROLLED
        for (int pixel = 0; pixel < kPixels; ++pixel) {
          const Vector x = load(in + pixel * step + v * kLanes, last);
          Vector& sum = sums[pixel][v];
          sum = kHow == TENON_REDUCTION_MAX ? larger(sum, x) : hn::MulAdd(x, weight, sum);
        }
      }
    }
  }
  finish(sums, &stretch.epilogue, target.at(0, channel), last);
}

template <tenon_reduction kHow, int kPixels, int kVectors>
HWY_NOINLINE void slide_pixels(const Slide& slide, std::span<const WindowRow> rows,
                               const Stretch& stretch, const Target& target) {
  int64_t channel = 0;
  for (; channel + kVectors * kLanes <= slide.channels; channel += kVectors * kLanes) {
    slide_block<kHow, kPixels, kVectors>(slide, rows, stretch, target, channel, kLanes);
  }
  for (; channel < slide.channels; channel += kLanes) {
    slide_block<kHow, kPixels, 1>(slide, rows, stretch, target, channel, slide.channels - channel);
  }
}

// How many taps of a window that begins at `start` lie before `position`.
int64_t taps_before(const Slide& slide, int64_t start, int64_t position) {
  if (position <= start) return 0;
  if (position > start + (slide.window - 1) * slide.dilation) return slide.window;
  if (slide.dilation == 1) return position - start;
  return (position - start + slide.dilation - 1) / slide.dilation;
}

template <tenon_reduction kHow>
void slide_row(const Slide& slide, std::span<const WindowRow> rows, int64_t padded_rows,
               const Target& target) {
  constexpr int kPixels = 4;
  const int64_t reach = (slide.window - 1) * slide.dilation + (kPixels - 1) * slide.stride;
  const auto is_whole_block = [&](int64_t x) {
    const int64_t start = x * slide.stride - slide.pad_before;
    return start >= 0 && start + reach < slide.in_width && x + kPixels <= slide.out_width;
  };
  Stretch stretch{.epilogue = slide.epilogue};
  for (int64_t x = 0; x < slide.out_width;) {
    // Doing a pixel again is quicker than doing three alone.
    if (!is_whole_block(x) && is_whole_block(x - 1)) --x;
    const int64_t start = x * slide.stride - slide.pad_before;
    stretch.start = start;
    stretch.first_tap = taps_before(slide, start, 0);
    stretch.end_tap = taps_before(slide, start, slide.in_width);
    if constexpr (kHow == TENON_REDUCTION_MEAN) {
      const int64_t count =
          slide.reduction == TENON_REDUCTION_MEAN
              ? std::ssize(rows) * (stretch.end_tap - stretch.first_tap)
              : padded_rows * taps_before(slide, start, slide.in_width + slide.pad_after);
      stretch.epilogue.scale = 1 / static_cast<float>(count);
    }
    if (is_whole_block(x)) {
      slide_pixels<kHow, kPixels, 2>(slide, rows, stretch, target.at(x, 0));
      x += kPixels;
    } else {
      slide_pixels<kHow, 1, 6>(slide, rows, stretch, target.at(x, 0));
      ++x;
    }
  }
}

void slide(const Slide& slide, std::span<const WindowRow> rows, int64_t padded_rows,
           const Target& target) {
  const auto kernel = slide.reduction == TENON_REDUCTION_NONE  ? slide_row<TENON_REDUCTION_NONE>
                      : slide.reduction == TENON_REDUCTION_MAX ? slide_row<TENON_REDUCTION_MAX>
                                                               : slide_row<TENON_REDUCTION_MEAN>;
  kernel(slide, rows, padded_rows, target);
}

// Winograd's transforms along one axis, for the points 0, 1, -1, (2, -2,) and infinity.
HWY_INLINE void to_points(const Vector (&d)[4], Vector (&p)[4]) {
  p[0] = d[0] - d[2];
  p[1] = d[1] + d[2];
  p[2] = d[2] - d[1];
  p[3] = d[1] - d[3];
}

HWY_INLINE void to_points(const Vector (&d)[6], Vector (&p)[6]) {
  const Vector even = hn::NegMulAdd(splat(4), d[2], d[4]);
  const Vector odd = hn::NegMulAdd(splat(4), d[1], d[3]);
  p[0] = hn::MulAdd(splat(4), d[0] - d[2], d[4] - d[2]);
  p[1] = even + odd;
  p[2] = even - odd;
  p[3] = hn::MulAdd(splat(2), d[3] - d[1], d[4] - d[2]);
  p[4] = hn::NegMulAdd(splat(2), d[3] - d[1], d[4] - d[2]);
  p[5] = hn::NegMulAdd(splat(4), d[3] - d[1], d[5] - d[3]);
}

HWY_INLINE void from_points(const Vector (&p)[4], Vector (&y)[2]) {
  y[0] = p[0] + p[1] + p[2];
  y[1] = p[1] - p[2] - p[3];
}

HWY_INLINE void from_points(const Vector (&p)[6], Vector (&y)[4]) {
  y[0] = p[0] + (p[1] + p[2]) + (p[3] + p[4]);
  y[1] = hn::MulAdd(splat(2), p[3] - p[4], p[1] - p[2]);
  y[2] = hn::MulAdd(splat(4), p[3] + p[4], p[1] + p[2]);
  y[3] = hn::MulAdd(splat(8), p[3] - p[4], p[1] - p[2]) + p[5];
}

template <int kSide>
void transform_input(float* points, int64_t pitch, const float* const* pixels, int64_t channels) {
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    Vector across[kSide][kSide];
    Vector line[kSide];
    TENON_UNROLLED
    for (int y = 0; y < kSide; ++y) {
      TENON_UNROLLED
      for (int x = 0; x < kSide; ++x) line[x] = load(pixels[y * kSide + x] + channel);
      to_points(line, across[y]);
    }
    TENON_UNROLLED
    for (int x = 0; x < kSide; ++x) {
      Vector down[kSide];
      TENON_UNROLLED
      for (int y = 0; y < kSide; ++y) line[y] = across[y][x];
      to_points(line, down);
      TENON_UNROLLED
      for (int y = 0; y < kSide; ++y) store(down[y], points + (y * kSide + x) * pitch + channel);
    }
  }
}

template <int kOut>
void transform_output(const Target& given, int64_t image_width, int height, int width,
                      const float* points, int64_t pitch, int64_t channels,
                      const Epilogue& given_epilogue) {
  constexpr int kSide = kOut + 2;
  const Target target = given;
  const Epilogue epilogue = given_epilogue;
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    Vector down[kSide][kOut];
    Vector line[kSide];
    TENON_UNROLLED
    for (int x = 0; x < kSide; ++x) {
      TENON_UNROLLED
      for (int y = 0; y < kSide; ++y) line[y] = load(points + (y * kSide + x) * pitch + channel);
      from_points(line, down[x]);
    }
    for (int y = 0; y < height; ++y) {
      Vector across[kOut];
      TENON_UNROLLED
      for (int x = 0; x < kSide; ++x) line[x] = down[x][y];
      from_points(line, across);
      if (width == kOut) {
        Vector row[kOut][1];
        TENON_UNROLLED
        for (int x = 0; x < kOut; ++x) row[x][0] = across[x];
        finish(row, &epilogue, target.at(y * image_width, channel), kLanes);
        continue;
      }
      TENON_UNROLLED
      for (int x = 0; x < kOut - 1; ++x) {
        Vector pixel[1][1] = {{across[x]}};
        if (x < width) finish(pixel, &epilogue, target.at(y * image_width + x, channel), kLanes);
      }
    }
  }
}

constexpr WindowKernels kKernels = {
    slide, {transform_input<4>, transform_output<2>}, {transform_input<6>, transform_output<4>}};

}  // namespace
}  // namespace tenon::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
const tenon::host::WindowKernels& tenon::host::window_kernels() {
  return TENON_HOST_BEST(kKernels);
}
#endif
