// Elementwise operations, strided copies and gathers: one thread for each WIDTH elements.
#version 450
#extension GL_GOOGLE_include_directive : require
#include "problem.glsl"
#include "elements.glsl"
#include "arithmetic.glsl"
#include "runs.glsl"

CONSTANT(42, uint, WIDTH)     // more than 1 only if every operand holds floats
CONSTANT(43, uint, EXTENT)    // of OUT's fastest axis
CONSTANT(44, uint, A_EXTENT)  // less than that in a copy that pads with zeros

void work_on_run(Index at, uint column) {
  Run x = load_run(a(), offset_of(a(), at), WIDTH, A_EXTENT == EXTENT ? WIDTH : A_EXTENT - min(column, A_EXTENT));
  Run y = run_at(b(), at, WIDTH);
  [[unroll]] for (uint i = 0; i < WIDTH; ++i) {
    AT(x, i) = activate(COMBINE == TENON_COMBINE_NONE ? AT(x, i) : combine(COMBINE, AT(x, i), AT(y, i)));
  }
  put_run(at, x, WIDTH);
}

void put(Index at, float x) {
  if (is_float(result_type)) {
    put_real(at, activate(x));
  } else if (result_type == TENON_BOOL) {
    put_integer(at, activate(int64_t(floatBitsToUint(x) << 1 != 0)));
  } else {
    put_integer(at, saturate(x, result_type));
  }
}

void put(Index at, int64_t x) {
  if (is_float(result_type)) {
    put_real(at, float(x));
  } else {
    put_integer(at, activate(x));
  }
}

void copy(Index at, Operand x, Index from) {
  if (is_float(a_type)) {
    put(at, real_at(x, from));
  } else {
    put(at, integer_at(x, from));
  }
}

void gather(Index at) {
  int64_t count = int64_t(a_shape().tail.z);
  int64_t row = load_integer(b(), at.tail.z * b_stride().tail.w);
  // Mesa 22 miscompiles signed comparisons of a widened i32.
  row += row >> 63 & count;
  if (uint64_t(row) >= uint64_t(count)) {
    put(at, 0l);
  } else {
    copy(at, a(), Index(at.head, uvec4(at.tail.xy, uint(row), at.tail.w)));
  }
}

void main() {
  if (thread_number() >= ITEMS) return;
  Index at = index_of(thread_number() * WIDTH);
  if (WIDTH > 1) {
    work_on_run(at, thread_number() * WIDTH % EXTENT);
  } else if (OP == TENON_OP_GATHER) {
    gather(at);
  } else if (COMBINE == TENON_COMBINE_SELECT && integer_at(c(), at) == 0) {
    copy(at, b(), at);
  } else if (COMBINE == TENON_COMBINE_SELECT || COMBINE == TENON_COMBINE_NONE) {
    copy(at, a(), at);
  } else if (is_float(a_type)) {
    put(at, combine(COMBINE, real_at(a(), at), real_at(b(), at)));
  } else {
    put(at, combine(COMBINE, integer_at(a(), at), integer_at(b(), at)));
  }
}
