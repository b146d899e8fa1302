// One thread for each query and run of WIDTH outputs. Neighbours read the same keys and values.
#version 450
#extension GL_GOOGLE_include_directive : require
#include "problem.glsl"
#include "elements.glsl"
#include "arithmetic.glsl"
#include "runs.glsl"

CONSTANT(42, uint, WIDTH)
CONSTANT(43, uint, KEY_RUN)    // divides the depth
CONSTANT(44, uint, VALUE_RUN)  // divides WIDTH and the length of a value
const uint DEPTH = a_shape_t3;

Index in_head(Index at, uint token, uint column) { return Index(at.head, uvec4(at.tail.xy, token, column)); }

void main() {
  if (thread_number() >= ITEMS) return;
  uvec4 shape = result_shape().tail;
  uint queries = shape.x * shape.y * shape.z;
  Index at = index_in(Index(uvec4(1), uvec4(shape.xyz, 1)), thread_number() % queries);
  uint first = thread_number() / queries * WIDTH;
  float query[DEPTH];
  [[unroll]] for (uint d = 0; d < DEPTH; d += KEY_RUN) {
    Run run = run_at(a(), in_head(at, at.tail.z, d), KEY_RUN);
    [[unroll]] for (uint i = 0; i < KEY_RUN; ++i) query[d + i] = AT(run, i);
  }
  float sums[WIDTH];
  [[unroll]] for (uint e = 0; e < WIDTH; ++e) sums[e] = 0;
  float largest = -INFINITY;
  float total = 0;
  uint keys = (FLAGS & TENON_PROBLEM_CAUSAL) != 0 ? min(b_shape().tail.z, at.tail.z + 1) : b_shape().tail.z;
  for (uint key = 0; key < keys; ++key) {
    float product = 0;
    [[unroll]] for (uint d = 0; d < DEPTH; d += KEY_RUN) {
      Run run = run_at(b(), in_head(at, key, d), KEY_RUN);
      [[unroll]] for (uint i = 0; i < KEY_RUN; ++i) product += query[d + i] * AT(run, i);
    }
    precise float score = SCALE * product + real_or(bias(), in_head(at, at.tail.z, key), 0);
    if (is_minus_infinity(score)) continue;
    float fading = is_minus_infinity(largest) ? 0 : exp(min(largest - score, 0));
    largest = max(largest, score);
    float weight = is_nan(score) ? score : exp(score - largest);
    total = total * fading + weight;
    [[unroll]] for (uint e = 0; e < WIDTH; e += VALUE_RUN) {
      Run run = run_at(c(), in_head(at, key, min(first + e, shape.w - VALUE_RUN)), VALUE_RUN);
      [[unroll]] for (uint i = 0; i < VALUE_RUN; ++i) sums[e + i] = sums[e + i] * fading + weight * AT(run, i);
    }
  }
  [[unroll]] for (uint e = 0; e < WIDTH; e += VALUE_RUN) {
    Run run = run_of(0);
    [[unroll]] for (uint i = 0; i < VALUE_RUN; ++i) AT(run, i) = total == 0 ? 0 : sums[e + i] / total;
    if (first + e < shape.w) put_run(in_head(at, at.tail.z, first + e), run, VALUE_RUN);
  }
}
