#include <array>
#include <utility>

#include "plugins/host/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugins/host/simd/product.cpp"
#include <hwy/foreach_target.h>

#include "plugins/host/simd/epilogue-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::host::HWY_NAMESPACE {
namespace {

// The sums, one row of the panel and one factor must fit in 32 or 16 registers.
constexpr int kPanelVectors = HWY_TARGET == HWY_AVX3 ? 4 : 2;
constexpr int kLineFloats = 16;

// The sums are whole numbers below 2^24, so they convert exactly.
HWY_NOINLINE void add_as_integers(const Tile& tile, const float* sums, int pitch) {
  for (int row = 0; row < tile.rows; ++row) {
    float* out = tile.target.out + row * tile.target.out_pitch;
    for (int column = 0; column < tile.columns; column += kLanes) {
      auto total = hn::ConvertTo(Integers(), load(sums + row * pitch + column));
      const int count = tile.columns - column;
      if (tile.resumes) total += hn::BitCast(Integers(), load(out + column, count));
      store(hn::BitCast(Floats(), total), out + column, count);
    }
  }
}

template <int kRows, int kVectors>
void multiply_tile(const Tile& tile) {
  constexpr int kWidth = kVectors * kLanes;
  const Target& target = tile.target;
  const int last = tile.columns - (kVectors - 1) * kLanes;
  Vector sums[kRows][kVectors];
  TENON_UNROLLED
  for (int row = 0; row < kRows; ++row) {
    TENON_UNROLLED
    for (int v = 0; v < kVectors; ++v) sums[row][v] = splat(0);
    TENON_UNROLLED
    for (int column = 0; column < kWidth; column += kLineFloats) {
      __builtin_prefetch(target.out + row * target.out_pitch + column, 1);
      if (target.side) __builtin_prefetch(target.side + row * target.side_pitch + column);
    }
  }

  const float* b = tile.b;
  uintptr_t prefetch = tile.prefetch;
  const int64_t prefetch_step = tile.prefetch_step;
  for (const Segment& segment : tile.segments) {
    const float* a[kRows];
    TENON_UNROLLED
    for (int row = 0; row < kRows; ++row) a[row] = tile.a[row] + segment.offset + segment.length;
    int64_t k = -segment.length;
    do {
      __builtin_prefetch(reinterpret_cast<void*>(prefetch), 0, 2);
      if constexpr (kWidth > 2 * kLineFloats) {
        __builtin_prefetch(reinterpret_cast<void*>(prefetch + prefetch_step / 2), 0, 2);
      }
      prefetch += prefetch_step;
      Vector weights[kVectors];
      TENON_UNROLLED
      for (int v = 0; v < kVectors; ++v) weights[v] = load(b + v * kLanes);
      b += kWidth;
      TENON_UNROLLED
      for (int row = 0; row < kRows; ++row) {
        const Vector factor = splat(a[row][k]);
        TENON_UNROLLED
        for (int v = 0; v < kVectors; ++v) {
          sums[row][v] = hn::MulAdd(factor, weights[v], sums[row][v]);
        }
      }
    } while (++k != 0);
  }

  if (HWY_UNLIKELY(tile.is_integer)) {
    float spilled[kRows * kWidth];
    finish(sums, nullptr, {spilled, kWidth}, kLanes);
    return add_as_integers(tile, spilled, kWidth);
  }
  if (tile.resumes) {
    TENON_UNROLLED
    for (int row = 0; row < kRows; ++row) {
      TENON_UNROLLED
      for (int v = 0; v < kVectors; ++v) {
        sums[row][v] += load(target.out + row * target.out_pitch + v * kLanes,
                             v + 1 == kVectors ? last : kLanes);
      }
    }
  }
  finish(sums, tile.epilogue, target, last);
}

template <int... kShape>
constexpr auto every_shape(std::integer_sequence<int, kShape...>) {
  return std::array{&multiply_tile<kShape / kPanelVectors + 1, kShape % kPanelVectors + 1>...};
}

void multiply(const Tile& tile) {
  static constexpr auto kShapes =
      every_shape(std::make_integer_sequence<int, kTileRows * kPanelVectors>());
  kShapes[(tile.rows - 1) * kPanelVectors + (tile.columns - 1) / kLanes](tile);
}

constexpr ProductKernels kKernels = {kLanes, kPanelVectors* kLanes, multiply};

}  // namespace
}  // namespace tenon::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
const tenon::host::ProductKernels& tenon::host::product_kernels() {
  return TENON_HOST_BEST(kKernels);
}
#endif
