// Reductions, softmax and layer norm: LANES threads share each row of LENGTH elements.
#version 450
#extension GL_GOOGLE_include_directive : require
#include "problem.glsl"
#include "elements.glsl"
#include "arithmetic.glsl"

CONSTANT(42, uint, LANES)  // a power of two, and at most LENGTH
CONSTANT(43, uint, LENGTH)

shared float shared_real[THREADS];
shared int64_t shared_integer[THREADS];

// Spare threads repeat the last row, since all must reach the barriers.
uint lane = thread_number() % LANES;
bool writes = thread_number() / LANES < ITEMS;
Index row = index_of(min(thread_number() / LANES, ITEMS - 1));

#define ACROSS_LANES(type, values) \
  type across_lanes(uint how, type own) { \
    if (LANES == 1) return own; \
    uint self = gl_LocalInvocationID.x; \
    barrier(); \
    values[self] = own; \
    for (uint distance = LANES / 2; distance > 0; distance /= 2) { \
      barrier(); \
      if (lane < distance) values[self] = combine(how, values[self], values[self + distance]); \
    } \
    barrier(); \
    return values[self - lane]; \
  }
ACROSS_LANES(float, shared_real)
ACROSS_LANES(int64_t, shared_integer)

#define FOLD(total, how, expression) { \
    uint i = lane; \
    total = expression; \
    for (i += LANES; i < LENGTH; i += LANES) total = combine(how, total, expression); \
    total = across_lanes(how, total); \
  }

Index reduced(uint i) {
  Index within = index_in(Index(quotient(a_shape().head, result_shape().head), quotient(a_shape().tail, result_shape().tail)), i);
  return Index(row.head + within.head, row.tail + within.tail);
}

Index along(uint i) { return Index(row.head, uvec4(row.tail.xyz, i)); }

void reduce() {
  uint how = REDUCTION == TENON_REDUCTION_MAX ? TENON_COMBINE_MAX
           : REDUCTION == TENON_REDUCTION_MIN ? TENON_COMBINE_MIN
           : REDUCTION == TENON_REDUCTION_PRODUCT ? TENON_COMBINE_MULTIPLY : TENON_COMBINE_ADD;
  if (is_float(a_type)) {
    float total;
    FOLD(total, how, real_at(a(), reduced(i)))
    if (writes && lane == 0) put_real(row, REDUCTION == TENON_REDUCTION_MEAN ? total / LENGTH : total);
  } else {
    int64_t total;
    FOLD(total, how, integer_at(a(), reduced(i)))
    if (writes && lane == 0) put_integer(row, total);
  }
}

void softmax() {
  float largest, total;
  FOLD(largest, TENON_COMBINE_MAX, real_at(a(), along(i)))
  FOLD(total, TENON_COMBINE_ADD, exp(real_at(a(), along(i)) - largest))
  for (uint i = lane; writes && i < LENGTH; i += LANES) {
    precise float x = real_at(a(), along(i)) - largest;
    precise float y = (FLAGS & TENON_PROBLEM_LOGARITHM) != 0 ? x - log(total) : exp(x) / total;
    put_real(along(i), is_nan(largest) || is_minus_infinity(largest) ? NOT_A_NUMBER : y);
  }
}

float with_side(uint i) { return real_at(a(), along(i)) + real_or(side(), along(i), 0); }
float square(float x) { return x * x; }

void layer_norm() {
  float total, squares;
  FOLD(total, TENON_COMBINE_ADD, with_side(i))
  float mean = total / LENGTH;
  FOLD(squares, TENON_COMBINE_ADD, square(with_side(i) - mean))
  float gain = inversesqrt(squares / LENGTH + EPSILON);
  for (uint i = lane; writes && i < LENGTH; i += LANES) {
    put_real(along(i), (with_side(i) - mean) * gain * real_or(b(), along(i), 1) + real_or(bias(), along(i), 0));
  }
}

void main() {
  if (OP == TENON_OP_REDUCE) {
    reduce();
  } else if (OP == TENON_OP_SOFTMAX) {
    softmax();
  } else {
    layer_norm();
  }
}
