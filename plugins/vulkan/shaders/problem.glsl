// The problem, as specialisation constants in the order of specialise() in plan.cpp. Shapes have eight
// axes and end at the last; only a window's batch and channels stay at the first two.
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require

#include "enums.glsl"

layout(local_size_x_id = 0) in;
layout(push_constant) uniform Arguments { uint64_t addresses[6]; };

#define CONSTANT(id, type, name) layout(constant_id = id) const type name = type(1);
// Constant expressions of vectors are avoided: the validation layers fold them wrongly.
#define FOUR(id, name) \
  CONSTANT(id, uint, name##0) CONSTANT(id + 1, uint, name##1) \
  CONSTANT(id + 2, uint, name##2) CONSTANT(id + 3, uint, name##3)
#define VECTOR(name) uvec4(name##0, name##1, name##2, name##3)
#define SPATIAL(id, name) FOUR(id, name##_) \
  ivec3 name() { uvec4 values = VECTOR(name##_); return ivec3(values.yzw); }

struct Index {
  uvec4 head;
  uvec4 tail;
};

struct Operand {
  uint64_t address;
  uint type;
  uint run;   // how many neighbours one aligned access may take: 1, 4 or 8
  uint step;  // between the elements that one thread works on
  Index shape;
  Index stride;
};

#define INDEX(id, name) FOUR(id, name##_h) FOUR(id + 4, name##_t) \
  Index name() { return Index(VECTOR(name##_h), VECTOR(name##_t)); }
#define OPERAND(number, name) \
  CONSTANT(54 + 19 * number, uint, name##_type) CONSTANT(55 + 19 * number, uint, name##_run) \
  CONSTANT(56 + 19 * number, uint, name##_step) \
  INDEX(57 + 19 * number, name##_shape) INDEX(65 + 19 * number, name##_stride) \
  Operand name() { return Operand(addresses[number], name##_type, name##_run, name##_step, name##_shape(), name##_stride()); }

CONSTANT(1, uint, THREADS)
CONSTANT(2, uint, ITEMS)
CONSTANT(3, uint, OP)
CONSTANT(4, uint, FLAGS)
CONSTANT(5, uint, COMBINE)
CONSTANT(6, uint, REDUCTION)
CONSTANT(7, uint, ACTIVATION)
CONSTANT(8, float, ALPHA)
CONSTANT(9, float, BETA)
CONSTANT(10, float, SCALE)
CONSTANT(11, float, SIDE_SCALE)
CONSTANT(12, float, EPSILON)
CONSTANT(13, uint, GROUPS)
SPATIAL(14, window)
SPATIAL(18, window_stride)
SPATIAL(22, dilation)
SPATIAL(26, pad_before)
SPATIAL(30, pad_after)
// An item's index is item / place_values() % OUT's shape, so that items follow OUT through memory.
INDEX(34, place_values)
// 42 to 53 are each shader's own.
OPERAND(0, result)
OPERAND(1, a)
OPERAND(2, b)
OPERAND(3, c)
OPERAND(4, bias)
OPERAND(5, side)

// A row of groups may be too short for them all.
uint group_number() { return gl_WorkGroupID.x + gl_WorkGroupID.y * gl_NumWorkGroups.x; }
uint thread_number() { return group_number() * THREADS + gl_LocalInvocationID.x; }

// Integer vectors are never divided whole: spirv-opt leaves a divisor's unused parts undefined, and
// NVIDIA's compiler then drops all of the result.
uvec4 quotient(uvec4 x, uvec4 y) { return uvec4(x.x / y.x, x.y / y.y, x.z / y.z, x.w / y.w); }

uvec4 digits(uint number, uvec4 places, uvec4 bases) {
  uvec4 x = quotient(uvec4(number), places);
  return uvec4(x.x % bases.x, x.y % bases.y, x.z % bases.z, x.w % bases.w);
}

Index index_in(Index shape, Index places, uint item) {
  return Index(digits(item, places.head, shape.head), digits(item, places.tail, shape.tail));
}

Index index_of(uint item) { return index_in(result_shape(), place_values(), item); }

// In row-major order.
Index index_in(Index shape, uint item) {
  uvec4 tail = uvec4(shape.tail.y * shape.tail.z * shape.tail.w, shape.tail.z * shape.tail.w, shape.tail.w, 1);
  uvec4 head = uvec4(shape.head.y * shape.head.z * shape.head.w, shape.head.z * shape.head.w, shape.head.w, 1);
  return index_in(shape, Index(head * tail.x * shape.tail.x, tail), item);
}

uint offset_of(Operand x, Index index) {
  uvec4 terms = index.head * x.stride.head + index.tail * x.stride.tail;
  return terms.x + terms.y + terms.z + terms.w;
}

Index window_index(uint first, uint second, ivec3 position) {
  return Index(uvec4(first, second, 0, 0), uvec4(0, position));
}

ivec3 window_origin(Index at) { return ivec3(at.tail.yzw) * window_stride() - pad_before(); }

ivec3 tap_at(uint tap) { return ivec3(tap / (window_2 * window_3) % window_1, tap / window_3 % window_2, tap % window_3); }

bool is_in_input(ivec3 position) { return all(lessThan(uvec3(position), a_shape().tail.yzw)); }
