// Pooling, and convolution with few filters in a group: one thread for each WIDTH channels of OUT.
#version 450
#extension GL_GOOGLE_include_directive : require
#include "problem.glsl"
#include "elements.glsl"
#include "arithmetic.glsl"
#include "runs.glsl"

CONSTANT(42, uint, WIDTH)

const uint TAPS = window_1 * window_2 * window_3;
const uint TAPS_AT_ONCE = TAPS <= 9 ? TAPS : window_3 <= 9 ? window_3 : 1;

// Loading from somewhere and dropping the values lets loads overlap; a branch round each would not.
Run input_or(uint image, uint channel, ivec3 position, float outside) {
  bool is_inside = is_in_input(position);
  Run run = load_run(a(), mix(0u, offset_of(a(), window_index(image, channel, position)), is_inside), WIDTH, WIDTH);
  return Run(mix(vec4(outside), run[0], bvec4(is_inside)), mix(vec4(outside), run[1], bvec4(is_inside)));
}

void convolve(Index at) {
  uint channels = b_shape().head.y;
  uint first_channel = at.head.y / (b_shape().head.x / GROUPS) * channels;
  Run sides = run_at(side(), at, WIDTH);
  Run biases = run_at(bias(), at, WIDTH);
  Run sums = run_of(0);
  for (uint first = 0; first < channels * TAPS; first += TAPS_AT_ONCE) {
    [[unroll]] for (uint i = 0; i < TAPS_AT_ONCE; ++i) {
      ivec3 tap = tap_at(TAPS == TAPS_AT_ONCE ? i : first % TAPS + i);
      Run x = input_or(at.head.x, first_channel + first / TAPS, window_origin(at) + tap * dilation(), 0);
      Run weights = run_at(b(), window_index(at.head.y, first / TAPS, tap), WIDTH);
      [[unroll]] for (uint j = 0; j < WIDTH; ++j) AT(sums, j) += AT(x, j) * AT(weights, j);
    }
  }
  [[unroll]] for (uint j = 0; j < WIDTH; ++j) AT(sums, j) = epilogue(AT(sums, j), AT(sides, j), AT(biases, j));
  put_run(at, sums, WIDTH);
}

void pool(Index at) {
  bool takes_largest = REDUCTION == TENON_REDUCTION_MAX;
  float neutral = takes_largest ? -INFINITY : 0;
  Run totals = run_of(neutral);
  uint largest_sizes[8] = uint[](0, 0, 0, 0, 0, 0, 0, 0);  // NaN has the largest, and max() may drop it
  uint counted = 0;
  for (uint first = 0; first < TAPS; first += TAPS_AT_ONCE) {
    [[unroll]] for (uint i = 0; i < TAPS_AT_ONCE; ++i) {
      ivec3 position = window_origin(at) + tap_at(TAPS == TAPS_AT_ONCE ? i : first + i) * dilation();
      bool is_within_padding = all(lessThan(position, ivec3(a_shape().tail.yzw) + pad_after()));
      counted += uint(REDUCTION == TENON_REDUCTION_PADDED_MEAN ? is_within_padding : is_in_input(position));
      Run x = input_or(at.head.x, at.head.y, position, neutral);
      [[unroll]] for (uint j = 0; j < WIDTH; ++j) {
        AT(totals, j) = takes_largest ? max(AT(totals, j), AT(x, j)) : AT(totals, j) + AT(x, j);
        largest_sizes[j] = max(largest_sizes[j], floatBitsToUint(AT(x, j)) << 1);
      }
    }
  }
  [[unroll]] for (uint j = 0; j < WIDTH; ++j) {
    AT(totals, j) = takes_largest ? mix(AT(totals, j), NOT_A_NUMBER, largest_sizes[j] > 0xFF000000u) : AT(totals, j) / counted;
  }
  put_run(at, totals, WIDTH);
}

void main() {
  if (thread_number() >= ITEMS) return;
  if (OP == TENON_OP_POOL) {
    pool(index_of(thread_number() * WIDTH));
  } else {
    convolve(index_of(thread_number() * WIDTH));
  }
}
