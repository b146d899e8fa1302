#if defined(TENON_HOST_EPILOGUE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_HOST_EPILOGUE_INL
#undef TENON_HOST_EPILOGUE_INL
#else
#define TENON_HOST_EPILOGUE_INL
#endif

#include "plugins/host/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::host::HWY_NAMESPACE {

// Applies the epilogue to rows of sums and stores them. The last vector of a row holds `last`
// columns. Stores may alias anything, so the arguments are taken by value.
template <int kRows, int kVectors>
HWY_INLINE void finish(Vector (&sums)[kRows][kVectors], const Epilogue* epilogue,
                       const Target target, int64_t last) {
  const auto each = [&](const auto& step) HWY_ATTR __attribute__((always_inline)) {
    TENON_UNROLLED
    for (int row = 0; row < kRows; ++row) {
      TENON_UNROLLED
      for (int v = 0; v < kVectors; ++v) {
        step(sums[row][v], row, v * kLanes, v + 1 == kVectors ? last : kLanes);
      }
    }
  };
#define TENON_STEP                                                         \
  [&](Vector & sum, [[maybe_unused]] int row, [[maybe_unused]] int column, \
      [[maybe_unused]] int64_t count) HWY_ATTR __attribute__((always_inline))
  if (epilogue) {
    if (epilogue->scale != 1) each(TENON_STEP { sum *= splat(epilogue->scale); });
    if (target.side) {
      each(TENON_STEP {
        const Vector side = load(target.side + row * target.side_pitch + column, count);
        sum = hn::MulAdd(side, splat(epilogue->side_scale), sum);
      });
    }
    if (target.bias && target.bias_pitch == 0) {
      each(TENON_STEP { sum += load(target.bias + column, count); });
    } else if (target.bias) {
      each(TENON_STEP { sum += load(target.bias + row * target.bias_pitch + column, count); });
    }
    const Activation& activation = epilogue->in_registers;
    if (activation.kind == TENON_ACTIVATION_CLIP) {
      each(TENON_STEP { sum = clamp(sum, activation.alpha, activation.beta); });
    } else if (activation.kind == TENON_ACTIVATION_SILU) {
      each(TENON_STEP { sum = silu(sum); });
    } else if (activation.kind == TENON_ACTIVATION_HARD_SWISH) {
      each(TENON_STEP { sum = hard_swish(sum); });
    }
  }
  each(TENON_STEP { store(sum, target.out + row * target.out_pitch + column, count); });
#undef TENON_STEP
}

}  // namespace tenon::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
