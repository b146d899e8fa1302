#include "plugins/host/simd/targets.hpp"
#include "support/element.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugins/host/simd/row.cpp"
#include <hwy/foreach_target.h>

#include "plugins/host/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::host::HWY_NAMESPACE {
namespace {

#define TENON_OF(...) [&](__VA_ARGS__) HWY_ATTR __attribute__((always_inline))

// Calls step(offset, elements) for whole vectors, and then for the rest.
template <class Step>
HWY_INLINE void in_vectors(int64_t count, const Step& step) {
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) step(at, kLanes);
  if (at < count) step(at, count - at);
}

void widen(tenon_type type, float* out, const uint16_t* in, int64_t count) {
  int64_t at = 0;
  for (; type == TENON_BF16 && at + kLanes <= count; at += kLanes) {
    const auto bits = hn::PromoteTo(Integers(), hn::LoadU(hn::Rebind<uint16_t, Floats>(), in + at));
    store(hn::BitCast(Floats(), hn::ShiftLeft<16>(bits)), out + at);
  }
#if TENON_HOST_IS_AVX
  const auto* halves = reinterpret_cast<const hwy::float16_t*>(in);
  for (; at + kLanes <= count; at += kLanes) {
    store(hn::PromoteTo(Floats(), hn::LoadU(hn::Rebind<hwy::float16_t, Floats>(), halves + at)),
          out + at);
  }
#endif
  for (; at < count; ++at) out[at] = static_cast<float>(load_real(type, in, at));
}

void narrow(tenon_type type, uint16_t* out, const float* in, int64_t count) {
  int64_t at = 0;
#if TENON_HOST_IS_AVX
  // Highway's conversion to bf16 truncates.
  const hn::RebindToUnsigned<Floats> words;
  const hn::Rebind<uint16_t, Floats> shorts;
  for (; type == TENON_BF16 && at + kLanes <= count; at += kLanes) {
    const Vector x = load(in + at);
    const auto bits = hn::BitCast(words, hn::IfThenElse(x == x, x, splat(NAN)));
    const auto odd = hn::ShiftRight<16>(bits) & hn::Set(words, 1);
    const auto rounded = hn::ShiftRight<16>(bits + odd + hn::Set(words, 0x7FFF));
    hn::StoreU(hn::DemoteTo(shorts, hn::BitCast(Integers(), rounded)), shorts, out + at);
  }
  const hn::Rebind<hwy::float16_t, Floats> halves;
  for (; at + kLanes <= count; at += kLanes) {
    hn::StoreU(hn::DemoteTo(halves, load(in + at)), halves,
               reinterpret_cast<hwy::float16_t*>(out + at));
  }
#endif
  for (; at < count; ++at) store_real(type, out, at, in[at]);
}

void activate(const Activation& activation, float* out, const float* in, int64_t count) {
  const auto apply = TENON_OF(const auto& function) {
    in_vectors(
        count, TENON_OF(int64_t at, int64_t n) { store(function(load(in + at, n)), out + at, n); });
  };
  const float alpha = activation.alpha;
  const float beta = activation.beta;
#define TENON_CASE(name, value) \
  case TENON_ACTIVATION_##name: \
    return apply(TENON_OF(Vector x) { return value; })
  switch (activation.kind) {
    TENON_CASE(NONE, x);
    TENON_CASE(RELU, at_least(x, splat(0)));
    TENON_CASE(LEAKY_RELU, hn::IfThenElse(x < splat(0), x * splat(alpha), x));
    TENON_CASE(CLIP, clamp(x, alpha, beta));
    TENON_CASE(SIGMOID, sigmoid(x));
    TENON_CASE(TANH, hyperbolic_tangent(x));
    TENON_CASE(GELU, gelu(x));
    TENON_CASE(GELU_TANH, gelu_tanh(x));
    TENON_CASE(SILU, silu(x));
    TENON_CASE(HARD_SIGMOID, clamp(polynomial(x, beta, alpha), 0, 1));
    TENON_CASE(HARD_SWISH, hard_swish(x));
    TENON_CASE(NEGATE, hn::Neg(x));
    TENON_CASE(ABS, hn::Abs(x));
    TENON_CASE(EXP, exponential_to_the_limit(x));
    TENON_CASE(SQRT, hn::Sqrt(x));
    TENON_CASE(RECIPROCAL, splat(1) / x);
    TENON_CASE(ERF, error_function(x));
    TENON_CASE(FLOOR, hn::Floor(x));
    TENON_CASE(CEIL, hn::Ceil(x));
    TENON_CASE(NOT, hn::IfThenElseZero(x == splat(0), splat(1)));
    default:
      for (int64_t at = 0; at < count; ++at) out[at] = std::log(in[at]);
  }
#undef TENON_CASE
}

HWY_INLINE Vector power(Vector a, Vector b) {
  if (hn::AllTrue(Floats(), b == splat(2))) return a * a;
  float bases[kLanes];
  float exponents[kLanes];
  store(a, bases);
  store(b, exponents);
  for (int lane = 0; lane < kLanes; ++lane) bases[lane] = std::pow(bases[lane], exponents[lane]);
  return load(bases);
}

#define TENON_CASE(name, value) \
  case TENON_COMBINE_##name:    \
    return apply(TENON_OF(Vector a, Vector b) { return value; })

void combine(tenon_combine how, float* out, const float* left, const float* right, int64_t count) {
  const auto apply = TENON_OF(const auto& function) {
    in_vectors(
        count, TENON_OF(int64_t at, int64_t n) {
          store(function(load(left + at, n), load(right + at, n)), out + at, n);
        });
  };
  switch (how) {
    TENON_CASE(ADD, a + b);
    TENON_CASE(SUBTRACT, a - b);
    TENON_CASE(MULTIPLY, a * b);
    TENON_CASE(DIVIDE, a / b);
    TENON_CASE(POWER, power(a, b));
    TENON_CASE(MAX, larger(a, b));
    TENON_CASE(MIN, smaller(a, b));
    TENON_CASE(EQUAL, hn::IfThenElseZero(a == b, splat(1)));
    TENON_CASE(LESS, hn::IfThenElseZero(a < b, splat(1)));
    default:
      TENON_CASE(LESS_EQUAL, hn::IfThenElseZero(a <= b, splat(1)));
  }
}

// Lanes past `count` become `filler`.
HWY_INLINE Vector first(Vector x, int64_t count, Vector filler) {
  return count >= kLanes ? x : hn::IfThenElse(hn::FirstN(Floats(), count), x, filler);
}

HWY_INLINE float sum_of_lanes(Vector x) { return hn::GetLane(hn::SumOfLanes(Floats(), x)); }

float fold(tenon_combine how, const float* in, int64_t count) {
  const Vector neutral = splat(how == TENON_COMBINE_MAX   ? -kInfinity
                               : how == TENON_COMBINE_MIN ? kInfinity
                                                          : how == TENON_COMBINE_MULTIPLY);
  const auto apply = TENON_OF(const auto& function) {
    Vector total = neutral;
    in_vectors(
        count, TENON_OF(int64_t at, int64_t n) {
          total = function(total, first(load(in + at, n), n, neutral));
        });
    float lanes[2 * kLanes] = {};
    for (int half = kLanes / 2; half > 0; half /= 2) {
      store(total, lanes);
      total = function(total, load(lanes + half));
    }
    return hn::GetLane(total);
  };
  switch (how) {
    TENON_CASE(MULTIPLY, a * b);
    TENON_CASE(MAX, larger(a, b));
    TENON_CASE(MIN, smaller(a, b));
    default:
      TENON_CASE(ADD, a + b);
  }
}

#undef TENON_CASE

void softmax(float* out, const float* in, int64_t count, bool logarithm, float masked) {
  // A NaN may be missed here, but it then spoils the total.
  Vector tops = splat(-kInfinity);
  in_vectors(
      count,
      TENON_OF(int64_t at, int64_t n) { tops = hn::Max(tops, first(load(in + at, n), n, tops)); });
  const Vector top = hn::MaxOfLanes(Floats(), tops);
  if (hn::GetLane(top) == -kInfinity && fold(TENON_COMBINE_MAX, in, count) == -kInfinity) {
    std::fill_n(out, count, masked);
    return;
  }
  Vector totals = splat(0);
  in_vectors(
      count, TENON_OF(int64_t at, int64_t n) {
        const Vector below = load(in + at, n) - top;
        const Vector weight = exponential(below);
        totals += first(weight, n, splat(0));
        store(logarithm ? below : weight, out + at, n);
      });
  const float total = sum_of_lanes(totals);
  const Vector factor = splat(logarithm ? 1 : 1 / total);
  const Vector shift = splat(logarithm ? -std::log(total) : 0);
  in_vectors(
      count, TENON_OF(int64_t at, int64_t n) {
        store(hn::MulAdd(load(out + at, n), factor, shift), out + at, n);
      });
}

void normalize(float* out, const float* in, const float* side, const float* gain, const float* bias,
               int64_t count, float epsilon) {
  Vector sums = splat(0);
  in_vectors(
      count, TENON_OF(int64_t at, int64_t n) {
        const Vector x = side ? load(in + at, n) + load(side + at, n) : load(in + at, n);
        sums += x;
        store(x, out + at, n);
      });
  const Vector mean = splat(sum_of_lanes(sums) / static_cast<float>(count));
  Vector squares = splat(0);
  in_vectors(
      count, TENON_OF(int64_t at, int64_t n) {
        const Vector deviation = first(load(out + at, n) - mean, n, splat(0));
        squares = hn::MulAdd(deviation, deviation, squares);
      });
  const Vector factor =
      splat(1 / std::sqrt(sum_of_lanes(squares) / static_cast<float>(count) + epsilon));
  in_vectors(
      count, TENON_OF(int64_t at, int64_t n) {
        Vector y = (load(out + at, n) - mean) * factor;
        if (gain) y *= load(gain + at, n);
        if (bias) y += load(bias + at, n);
        store(y, out + at, n);
      });
}

#undef TENON_OF

constexpr RowKernels kKernels = {widen, narrow, activate, combine, fold, softmax, normalize};

}  // namespace
}  // namespace tenon::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
const tenon::host::RowKernels& tenon::host::row_kernels() { return TENON_HOST_BEST(kKernels); }
#endif
