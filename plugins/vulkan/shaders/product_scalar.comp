// Tiled products on plain arithmetic. The threads form a square, and each sums a grid of outputs.
#version 450
#extension GL_GOOGLE_include_directive : require
#include "problem.glsl"
#include "elements.glsl"
#include "arithmetic.glsl"
#include "runs.glsl"
#include "product.glsl"

CONSTANT(48, uint, SIDE)
const uint ROWS = TILE_M / SIDE;
const uint COLUMNS = TILE_N / SIDE;
const uint RUNS = TILE_K / 4;
const uint PITCH = RUNS + 1;  // against bank conflicts

shared vec4 tiles[(TILE_M + TILE_N) * PITCH];

vec4 fetch(bool of_a, Operand x, Part row, uint k) {
  vec4 run = vec4(0);
  uint offset;
  if (x.run > 1) {
    if (find(of_a, row, k, offset)) run = load_four(x, offset);
    return run;
  }
  [[unroll]] for (uint i = 0; i < 4; ++i) {
    bool is_held = find(of_a, row, k + i, offset);
    run[i] = mix(0.0, load_real(x, is_held ? offset : 0), is_held);
  }
  return run;
}

void load_tile(bool of_a, Operand x, uint rows, uint k) {
  [[unroll]] for (uint turn = 0; turn < rows * RUNS / THREADS; ++turn) {
    uint item = turn * THREADS + gl_LocalInvocationID.x;
    tiles[((of_a ? 0 : TILE_M) + item / RUNS) * PITCH + item % RUNS] = fetch(of_a, x, part_of_row(of_a, item / RUNS), k + item % RUNS * 4);
  }
}

void main() {
  if (group_number() >= ITEMS) return;
  uint row = gl_LocalInvocationID.x / SIDE;
  uint column = gl_LocalInvocationID.x % SIDE;
  float sums[ROWS * COLUMNS];
  [[unroll]] for (uint i = 0; i < ROWS * COLUMNS; ++i) sums[i] = 0;
  for (uint k = 0; k < K; k += TILE_K) {
    load_tile(true, a(), TILE_M, k);
    load_tile(false, b(), TILE_N, k);
    barrier();
    for (uint run = 0; run < RUNS; ++run) {
      [[unroll]] for (uint i = 0; i < ROWS; ++i) {
        vec4 x = tiles[(row + i * SIDE) * PITCH + run];
        [[unroll]] for (uint j = 0; j < COLUMNS; ++j) {
          vec4 y = tiles[(TILE_M + column + j * SIDE) * PITCH + run];
          sums[i * COLUMNS + j] = fma(x.w, y.w, fma(x.z, y.z, fma(x.y, y.y, fma(x.x, y.x, sums[i * COLUMNS + j]))));
        }
      }
    }
    barrier();
  }
  [[unroll]] for (uint i = 0; i < ROWS * COLUMNS; ++i) {
    uint m = first_m + row + i / COLUMNS * SIDE;
    uint n = first_n + column + i % COLUMNS * SIDE;
    if (m < M && n < N) put_with_epilogue(output_index(m, n), sums[i]);
  }
}
