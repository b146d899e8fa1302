// Depthwise convolution for the usual windows, where each input is loaded once for all its taps.
#include "plugins/host/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugins/host/simd/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "plugins/host/simd/epilogue-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::host::HWY_NAMESPACE {
namespace {

// The sums and a row of the widest window's weights must fit in 32 or 16 registers.
constexpr int kPixels = 7;
constexpr int kMostVectors = HWY_TARGET == HWY_AVX3 ? 2 : 1;

// GCC would otherwise keep every address of a block in a variable of its own, on the stack.
HWY_INLINE void advance(uintptr_t& address, int64_t floats) {
  address += floats * sizeof(float);
  asm("" : "+r"(address));
}

HWY_INLINE Vector load_at(uintptr_t address, int vector, int64_t count) {
  Vector loaded = load(reinterpret_cast<const float*>(address) + vector * kLanes, count);
#if TENON_HOST_IS_AVX
  asm("" : "+v"(loaded.raw));  // or GCC loads it again for each use
#endif
  return loaded;
}

// Input `i` is at `offset` plus i pixels, and is padding unless bit `i` of `inside` is set.
template <int kWindow, int kStride, int kVectors>
HWY_NOINLINE void convolve_block(const Slide& slide, std::span<const WindowRow> rows,
                                 int64_t offset, uint32_t inside, const Target& target,
                                 int64_t channel) {
  const int64_t last = kVectors > 1 ? kLanes : slide.channels - channel;
  const int64_t pitch = slide.in_pitch;
  Vector sums[kPixels][kVectors];
  TENON_UNROLLED
  for (int i = 0; i < kPixels * kVectors; ++i) sums[i / kVectors][i % kVectors] = splat(0);
  for (const WindowRow& row : rows) {
    Vector weights[kWindow][kVectors];
    auto at = reinterpret_cast<uintptr_t>(row.weights + channel);
    TENON_UNROLLED
    for (int tap = 0; tap < kWindow; ++tap, advance(at, slide.channels)) {
      TENON_UNROLLED
      for (int v = 0; v < kVectors; ++v) weights[tap][v] = load_at(at, v, last);
    }
    at = reinterpret_cast<uintptr_t>(row.in);
    advance(at, offset + channel);
    asm volatile("" : "+r"(inside));
    TENON_UNROLLED
    for (int input = 0; input < (kPixels - 1) * kStride + kWindow; ++input, advance(at, pitch)) {
      if (HWY_UNLIKELY(!(inside & 1U << input))) continue;
      TENON_UNROLLED
      for (int v = 0; v < kVectors; ++v) {
        const Vector x = load_at(at, v, last);
        TENON_UNROLLED
        for (int pixel = 0; pixel < kPixels; ++pixel) {
          const int tap = input - pixel * kStride;
          if (tap < 0 || tap >= kWindow) continue;
          sums[pixel][v] = hn::MulAdd(x, weights[tap][v], sums[pixel][v]);
        }
      }
    }
  }
  finish(sums, &slide.epilogue, target.at(0, channel), last);
}

template <int kWindow, int kStride>
void convolve_row(const Slide& slide, std::span<const WindowRow> rows, int64_t,
                  const Target& target) {
  for (int64_t next = 0; next < slide.out_width; next += kPixels) {
    // The last block does some pixels again.
    const int64_t x = std::min(next, slide.out_width - kPixels);
    const int64_t start = x * kStride - slide.pad_before;
    const auto inputs_before = [&](int64_t position) {
      return (1U << std::clamp<int64_t>(position - start, 0, 31)) - 1;
    };
    const uint32_t inside = inputs_before(slide.in_width) & ~inputs_before(0);
    const int64_t offset = start * slide.in_pitch;
    const Target block = target.at(x, 0);
    int64_t channel = 0;
    for (; channel + kMostVectors * kLanes <= slide.channels; channel += kMostVectors * kLanes) {
      convolve_block<kWindow, kStride, kMostVectors>(slide, rows, offset, inside, block, channel);
    }
    for (; channel < slide.channels; channel += kLanes) {
      convolve_block<kWindow, kStride, 1>(slide, rows, offset, inside, block, channel);
    }
  }
}

SlideKernel kernel_for(const Slide& slide) {
  static constexpr SlideKernel kKernels[][2] = {{convolve_row<3, 1>, convolve_row<3, 2>},
                                                {convolve_row<5, 1>, convolve_row<5, 2>},
                                                {convolve_row<7, 1>, nullptr}};
  const bool is_usual = slide.reduction == TENON_REDUCTION_NONE && slide.dilation == 1 &&
                        slide.stride <= 2 && slide.out_width >= kPixels &&
                        (slide.window == 3 || slide.window == 5 || slide.window == 7);
  return is_usual ? kKernels[slide.window / 2 - 1][slide.stride - 1] : nullptr;
}

}  // namespace
}  // namespace tenon::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
tenon::host::SlideKernel tenon::host::depthwise_kernel(const Slide& slide) {
  return TENON_HOST_BEST(kernel_for)(slide);
}
#endif
