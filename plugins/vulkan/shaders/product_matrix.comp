// Tiled f16 products on cooperative matrices. The next tiles are fetched while these are multiplied.
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
// Every glslang knows this form. with_portable_matrices() in spirv.cpp turns it into KHR's.
#extension GL_NV_cooperative_matrix : require
#include "problem.glsl"
#include "elements.glsl"
#include "arithmetic.glsl"
#include "product.glsl"

// A cooperative matrix's sides. They are equal, but show spirv.cpp what each type is for.
CONSTANT(48, uint, SIDE_M)
CONSTANT(49, uint, SIDE_N)
CONSTANT(50, uint, SIDE_K)
CONSTANT(51, uint, PART_M)  // of the tile, for each subgroup
CONSTANT(52, uint, PART_N)
CONSTANT(53, uint, SHARED_RUNS)

#define Left fcoopmatNV<16, gl_ScopeSubgroup, SIDE_M, SIDE_K>
#define Right fcoopmatNV<16, gl_ScopeSubgroup, SIDE_K, SIDE_N>
#define Sums fcoopmatNV<32, gl_ScopeSubgroup, SIDE_M, SIDE_N>
#define BY_ROWS false
#define BY_COLUMNS true

const uint ROWS = PART_M / SIDE_M;
const uint COLUMNS = PART_N / SIDE_N;
const uint LANES = THREADS / (TILE_M / PART_M * (TILE_N / PART_N));
const uint STEPS = (K + TILE_K - 1) / TILE_K;
const uint RUNS = TILE_K / 8;
const uint PITCH = RUNS + 1;  // against bank conflicts
const uint ROWS_A_TURN = THREADS / RUNS;
const uint TURNS_A = TILE_M / ROWS_A_TURN;
const uint TURNS = (TILE_M + TILE_N) / ROWS_A_TURN;
const uint STRIP_PITCH = PART_N / 4 + 1;
const uint OUT_ROWS_A_TURN = LANES / (PART_N / 8);
const uint OUT_TURNS = PART_M / OUT_ROWS_A_TURN;
const uint STRIP_TURNS = SIDE_M / OUT_ROWS_A_TURN;
const bool BIAS_IS_A_ROW = (IS_MATMUL ? bias_stride_t2 : bias_step) == 0;

// The two tiles; afterwards, a strip of sums for each subgroup.
shared uvec4 runs[SHARED_RUNS];

uvec4 fetch(bool of_a, Operand x, Part row, uint k) {
  uvec4 run = uvec4(0);
  uint offset;
  if (x.run == 8) {
    if (find(of_a, row, k, offset)) run = In16(address_of(x, offset)).value;
  } else if (x.run == 4) {
    if (find(of_a, row, k, offset)) run.xy = In8(address_of(x, offset)).value;
    if (find(of_a, row, k + 4, offset)) run.zw = In8(address_of(x, offset)).value;
  } else {
    [[unroll]] for (uint i = 0; i < 8; ++i) {
      bool is_held = find(of_a, row, k + i, offset);
      uint bits = uint(In2(address_of(x, is_held ? offset : 0)).value);
      run[i / 2] |= (is_held ? bits : 0) << i % 2 * 16;
    }
  }
  return run;
}

// Each thread moves the same run of every ROWS_A_TURN-th row.
uint own_row = gl_LocalInvocationID.x / RUNS;
uint own_run = gl_LocalInvocationID.x % RUNS;
Part rows[TURNS];
uvec4 fetched[TURNS];

void fetch_tiles(uint step) {
  uint k = step * TILE_K + own_run * 8;
  [[unroll]] for (uint turn = 0; turn < TURNS; ++turn) {
    fetched[turn] = turn < TURNS_A ? fetch(true, a(), rows[turn], k) : fetch(false, b(), rows[turn], k);
  }
}

void share_tiles() {
  [[unroll]] for (uint turn = 0; turn < TURNS; ++turn) {
    runs[turn * ROWS_A_TURN * PITCH + (own_row * PITCH + own_run)] = fetched[turn];
  }
}

uint part_m = gl_SubgroupID / (TILE_N / PART_N) * PART_M;
uint part_n = gl_SubgroupID % (TILE_N / PART_N) * PART_N;

// Each thread writes the same eight columns of every OUT_ROWS_A_TURN-th row of its subgroup's part.
uint out_row = gl_SubgroupInvocationID / (PART_N / 8);
uint out_column = gl_SubgroupInvocationID % (PART_N / 8) * 8;
uint m_at(uint turn) { return first_m + part_m + out_row + turn * OUT_ROWS_A_TURN; }
uint own_n() { return first_n + part_n + out_column; }

uvec4 addends(Operand x, uint turn) {
  if (x.type == TENON_TYPE_NONE || result_run != 8) return uvec4(0);
  return In16(address_of(x, offset_in_output(x, min(m_at(turn), M - 1), min(own_n(), N - 8)))).value;
}

// Loaded together and early: a load between two stores would wait out the memory's whole latency.
uvec4 sides[OUT_TURNS];
uvec4 bias_row;

void fetch_addends() {
  [[unroll]] for (uint turn = 0; turn < OUT_TURNS; ++turn) sides[turn] = addends(side(), turn);
  bias_row = addends(bias(), 0);
}

void put_run(uint turn, vec4 low, vec4 high) {
  uint m = m_at(turn);
  if (any(bvec2(M % TILE_M != 0 && m >= M, N % TILE_N != 0 && own_n() >= N))) return;
  if (result_run != 8) {
    [[unroll]] for (uint i = 0; i < 8; ++i) {
      if (own_n() + i < N) put_with_epilogue(output_index(m, own_n() + i), i < 4 ? low[i % 4] : high[i % 4]);
    }
    return;
  }
  uvec4 biases = BIAS_IS_A_ROW ? bias_row : addends(bias(), turn);
  uvec4 run;
  [[unroll]] for (uint i = 0; i < 4; ++i) {
    vec2 sums = i == 0 ? low.xy : i == 1 ? low.zw : i == 2 ? high.xy : high.zw;
    vec2 x = vec2(unpackFloat2x16(sides[turn][i]));
    vec2 y = vec2(unpackFloat2x16(biases[i]));
    run[i] = packFloat2x16(f16vec2(epilogue(sums.x, x.x, y.x), epilogue(sums.y, x.y, y.y)));
  }
  Out16(address_of(result(), offset_in_output(result(), m, own_n()))).value = run;
}

// subgroupBarrier() would also order the stores to OUT.
void strip_barrier() {
  controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared, gl_SemanticsAcquireRelease);
}

void main() {
  if (group_number() >= ITEMS) return;
  [[unroll]] for (uint turn = 0; turn < TURNS; ++turn) {
    rows[turn] = part_of_row(turn < TURNS_A, own_row + (turn < TURNS_A ? turn : turn - TURNS_A) * ROWS_A_TURN);
  }
  fetch_tiles(0);
  // In a longer loop, the registers are worth more.
  if (STEPS == 1) fetch_addends();
  Sums sums[ROWS * COLUMNS];
  [[unroll]] for (uint i = 0; i < ROWS * COLUMNS; ++i) sums[i] = Sums(0.0);
  [[dont_unroll]] for (uint step = 0; step < STEPS; ++step) {
    share_tiles();
    barrier();
    if (step + 1 < STEPS) fetch_tiles(step + 1);
    [[unroll]] for (uint run = 0; run < RUNS; run += SIDE_K / 8) {
      Left left[ROWS];
      [[unroll]] for (uint i = 0; i < ROWS; ++i) coopMatLoadNV(left[i], runs, (part_m + i * SIDE_M) * PITCH + run, PITCH, BY_ROWS);
      [[unroll]] for (uint j = 0; j < COLUMNS; ++j) {
        Right right;
        coopMatLoadNV(right, runs, (TILE_M + part_n + j * SIDE_N) * PITCH + run, PITCH, BY_COLUMNS);
        [[unroll]] for (uint i = 0; i < ROWS; ++i) sums[i * COLUMNS + j] = coopMatMulAddNV(left[i], right, sums[i * COLUMNS + j]);
      }
    }
    barrier();
  }
  if (STEPS > 1) fetch_addends();
  uint strip = gl_SubgroupID * SIDE_M * STRIP_PITCH;
  [[unroll]] for (uint i = 0; i < ROWS; ++i) {
    if (i > 0) strip_barrier();
    [[unroll]] for (uint j = 0; j < COLUMNS; ++j) coopMatStoreNV(sums[i * COLUMNS + j], runs, strip + j * SIDE_N / 4, STRIP_PITCH, BY_ROWS);
    strip_barrier();
    [[unroll]] for (uint turn = 0; turn < STRIP_TURNS; ++turn) {
      uint from = strip + (turn * OUT_ROWS_A_TURN + out_row) * STRIP_PITCH + out_column / 4;
      put_run(i * STRIP_TURNS + turn, uintBitsToFloat(runs[from]), uintBitsToFloat(runs[from + 1]));
    }
  }
}
