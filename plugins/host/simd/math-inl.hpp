// Highway's own functions leave infinities and NaN undefined, and it has no erf.
#if defined(TENON_HOST_MATH_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_HOST_MATH_INL
#undef TENON_HOST_MATH_INL
#else
#define TENON_HOST_MATH_INL
#endif

#include "plugins/host/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::host::HWY_NAMESPACE {

// The constant term comes first.
template <class... Rest>
HWY_INLINE Vector polynomial([[maybe_unused]] Vector x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(first);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(first));
  }
}

// Adding this leaves the nearest integer in the low bits, with the bias of an exponent.
inline constexpr float kRounder = 0x1.8p23F + 127;

HWY_INLINE Vector power_of_two(Vector with_rounder) {
  return hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::BitCast(Integers(), with_rounder)));
}

// It reaches 0 below -87.7, and infinity a little early, above 88.3.
HWY_INLINE Vector exponential(Vector x) {
  const Vector bounded = clamp(x, -88, 89);
  const Vector shifted = hn::MulAdd(bounded, splat(1.44269504F), splat(kRounder));
  const Vector n = shifted - splat(kRounder);
  const Vector r =
      hn::MulAdd(n, splat(2.12194440e-4F), hn::NegMulAdd(n, splat(0.693359375F), bounded));
  return polynomial(r, 1.F, 1.F, 1.F / 2, 1.F / 6, 1.F / 24, 1.F / 120, 1.F / 720) *
         power_of_two(shifted);
}

HWY_INLINE Vector exponential_to_the_limit(Vector x) {
  const auto is_large = x > splat(88);
  const Vector y = exponential(hn::IfThenElse(is_large, x - splat(1), x));
  return hn::IfThenElse(is_large, y * splat(2.71828183F), y);
}

// 1 + e^-x. Working in base 2 saves steps, and costs as much as one rounding of x would. The
// polynomial is the minimax fit of 2^r on [-1/2, 1/2], within 1e-7.
HWY_INLINE Vector one_plus_decay(Vector x) {
  const Vector exponent = clamp(x * splat(-1.44269504F), -127, 128);
  const Vector shifted = exponent + splat(kRounder);
  const Vector r = exponent - (shifted - splat(kRounder));
  const Vector fraction =
      polynomial(r, 1.F, 0.693146978F, 0.240222421F, 0.0555073374F, 0.00967151265F, 0.00132647276F);
  return hn::MulAdd(fraction, power_of_two(shifted), splat(1));
}

HWY_INLINE Vector sigmoid(Vector x) { return splat(1) / one_plus_decay(x); }
HWY_INLINE Vector silu(Vector x) { return x / one_plus_decay(x); }
HWY_INLINE Vector hard_swish(Vector x) { return x * clamp(polynomial(x, 0.5F, 1.F / 6), 0, 1); }

HWY_INLINE Vector hyperbolic_tangent(Vector x) {
  const Vector size = hn::Abs(x);
  const Vector decay = exponential(splat(-2) * size);
  const Vector series = x * polynomial(x * x, 1.F, -1.F / 3, 2.F / 15, -17.F / 315, 62.F / 2835);
  return hn::IfThenElse(size < splat(0.25F), series,
                        hn::CopySign((splat(1) - decay) / (splat(1) + decay), x));
}

// erfc for x >= 0, within 1.5e-7: Abramowitz and Stegun, 7.1.26.
HWY_INLINE Vector error_complement(Vector x) {
  const Vector t = splat(1) / hn::MulAdd(x, splat(0.3275911F), splat(1));
  return t * polynomial(t, 0.254829592F, -0.284496736F, 1.421413741F, -1.453152027F, 1.061405429F) *
         exponential(hn::Neg(x * x));
}

HWY_INLINE Vector error_function(Vector x) {
  const Vector size = hn::Abs(x);
  const Vector series =
      splat(1.12837917F) * x *
      polynomial(x * x, 1.F, -1.F / 3, 1.F / 10, -1.F / 42, 1.F / 216, -1.F / 1320);
  return hn::IfThenElse(size < splat(0.5F), series,
                        hn::CopySign(splat(1) - error_complement(size), x));
}

HWY_INLINE Vector gelu(Vector x) {
  const Vector tail = splat(0.5F) * error_complement(hn::Abs(x) * splat(0.70710678F));
  return x * hn::IfThenElse(x < splat(0), tail, splat(1) - tail);
}

HWY_INLINE Vector gelu_tanh(Vector x) {
  return x * sigmoid(x * polynomial(x * x, 1.59576912F, 1.59576912F * 0.044715F));
}

}  // namespace tenon::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
