// What every kernel needs. Highway includes it once for each target.
#if defined(TENON_HOST_VECTOR_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_HOST_VECTOR_INL
#undef TENON_HOST_VECTOR_INL
#else
#define TENON_HOST_VECTOR_INL
#endif

#include <hwy/highway.h>

#undef TENON_HOST_IS_AVX
#define TENON_HOST_IS_AVX (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2)

HWY_BEFORE_NAMESPACE();
namespace tenon::host::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Integers = hn::RebindToSigned<Floats>;
using Vector = hn::Vec<Floats>;
inline constexpr int kLanes = hn::MaxLanes(Floats());

HWY_INLINE Vector splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE Vector load(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE void store(Vector value, float* to) { hn::StoreU(value, Floats(), to); }

// Both touch no more than `count` elements.
HWY_INLINE Vector load(const float* from, int64_t count) {
  if (HWY_LIKELY(count >= kLanes)) return load(from);
#if TENON_HOST_IS_AVX
  return hn::MaskedLoad(hn::FirstN(Floats(), count), Floats(), from);
#else
  float lanes[kLanes] = {};
  std::copy_n(from, count, lanes);
  return load(lanes);
#endif
}

HWY_INLINE void store(Vector value, float* to, int64_t count) {
  if (HWY_LIKELY(count >= kLanes)) return store(value, to);
#if TENON_HOST_IS_AVX
  hn::BlendedStore(value, hn::FirstN(Floats(), count), Floats(), to);
#else
  float lanes[kLanes];
  store(value, lanes);
  std::copy_n(lanes, count, to);
#endif
}

// A NaN in x passes through each of these. On x86, Min and Max then give their second operand.
#if TENON_HOST_IS_AVX
HWY_INLINE Vector at_least(Vector x, Vector low) { return hn::Max(low, x); }
HWY_INLINE Vector at_most(Vector x, Vector high) { return hn::Min(high, x); }
#else
HWY_INLINE Vector at_least(Vector x, Vector low) { return hn::IfThenElse(x < low, low, x); }
HWY_INLINE Vector at_most(Vector x, Vector high) { return hn::IfThenElse(x > high, high, x); }
#endif
HWY_INLINE Vector clamp(Vector x, float low, float high) {
  return at_most(at_least(x, splat(low)), splat(high));
}

HWY_INLINE Vector larger(Vector a, Vector b) { return hn::IfThenElse(a == a, at_least(b, a), a); }
HWY_INLINE Vector smaller(Vector a, Vector b) { return hn::IfThenElse(a == a, at_most(b, a), a); }

}  // namespace tenon::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
