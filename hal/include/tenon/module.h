/* Modules: constants, named inputs and outputs, and functions, which are graphs of operations.
 * A module belongs to no device; manager.h loads and runs it. See tenon.h for the rules of every
 * call, and plugin.h for what each operation computes.
 *
 * Each call below adds one value and infers its type and shape. One whose operands do not fit is
 * TENON_INVALID_ARGUMENT and adds nothing. A negative axis counts from the end. "Broadcast" is by
 * NumPy's rules. Spell a computation out freely: loading folds and fuses it. */
#ifndef TENON_MODULE_H
#define TENON_MODULE_H

#include "runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TENON_MAX_VALUES (1 << 20)            /* in one module */
#define TENON_MAX_ELEMENTS (INT64_C(1) << 40) /* in one value */

typedef struct tenon_module tenon_module;

/* Valid in the module that gave it. 0 stands for an optional operand that is absent. */
typedef uint32_t tenon_value;

/* Extents are at least 1, and rank 0 is one element. Elements are in row-major order. */
typedef struct tenon_shape {
  tenon_type type;
  uint32_t rank;
  int64_t extents[TENON_MAX_RANK];
} tenon_shape;

TENON_EXPORT tenon_status tenon_module_create(tenon_module** out_module);
TENON_EXPORT void tenon_module_destroy(tenon_module* module);

TENON_EXPORT tenon_status tenon_module_shape(const tenon_module* module, tenon_value value,
                                             tenon_shape* out_shape);

/* The elements of a value that depends on constants alone; `bytes` is the size of its shape. Any
 * other is TENON_FAILED_PRECONDITION, as is one whose work is left to a device: a step of over 2^22
 * operations, one that expands to over 2^22 elements, or one of over 64 operations after the module
 * has spent its budget for folding, which is 2^24 and 16 more for each element of its constants. */
TENON_EXPORT tenon_status tenon_module_evaluate(tenon_module* module, tenon_value value,
                                                void* out_data, uint64_t bytes);

/* ---- Constants, inputs and functions --------------------------------------------------------- */

/* Copies `bytes`, which is the size of the shape. */
TENON_EXPORT tenon_status tenon_module_constant(tenon_module* module, const tenon_shape* shape,
                                                const void* data, uint64_t bytes,
                                                tenon_value* out_value);

typedef uint32_t tenon_input_flags;
enum { TENON_INPUT_STATIC = 1 << 0 /* uploaded once after loading, and left out of each run */ };

/* A name that another input has is TENON_ALREADY_EXISTS. */
TENON_EXPORT tenon_status tenon_module_input(tenon_module* module, const char* name,
                                             const tenon_shape* shape, tenon_input_flags flags,
                                             tenon_value* out_value);

typedef struct tenon_output {
  const char* name;
  tenon_value value; /* any: also an input, a constant, or that of another output */
} tenon_output;

/* Defines a function by its outputs; it takes the inputs that they depend on. An output may have
 * an input's name only if it is that input. A name that another function of the module has is
 * TENON_ALREADY_EXISTS. */
TENON_EXPORT tenon_status tenon_module_function(tenon_module* module, const char* name,
                                                const tenon_output* outputs, uint32_t count);

/* ---- Operations ------------------------------------------------------------------------------ */

/* Zero in `stride`, `dilation` or `groups` means 1. */
typedef struct tenon_window {
  uint32_t size;
  int32_t groups;                          /* convolution */
  int32_t extents[TENON_MAX_SPATIAL_RANK]; /* pooling; a convolution's are its filter's */
  int32_t stride[TENON_MAX_SPATIAL_RANK];
  int32_t dilation[TENON_MAX_SPATIAL_RANK];
  int32_t pad_before[TENON_MAX_SPATIAL_RANK];
  int32_t pad_after[TENON_MAX_SPATIAL_RANK];
  /* Pooling: not 0 keeps a last, partial window if it starts in the input or in `pad_before`. */
  uint32_t round_up;
} tenon_window;
#define TENON_WINDOW_SIZE TENON_SIZE_THROUGH(tenon_window, round_up)

/* x [N, C, in...], filter [K, C / groups, window...], optional bias [K]. */
TENON_EXPORT tenon_status tenon_module_convolution(tenon_module* module, tenon_value x,
                                                   tenon_value filter, tenon_value bias,
                                                   const tenon_window* window,
                                                   tenon_value* out_value);

/* The transposed convolution: y [N, K, out...] and filter [K, C / groups, window...] give
 * [N, C, in...], where `extents` lists `in...`, which the stride leaves open. */
TENON_EXPORT tenon_status tenon_module_convolution_data_gradient(tenon_module* module,
                                                                 tenon_value y, tenon_value filter,
                                                                 const tenon_window* window,
                                                                 const int64_t* extents,
                                                                 tenon_value* out_value);

/* As numpy.matmul: batch axes broadcast, and either operand may be a vector. */
TENON_EXPORT tenon_status tenon_module_matmul(tenon_module* module, tenon_value a, tenon_value b,
                                              tenon_value* out_value);

/* (x - mean) / sqrt(variance + epsilon) * scale + bias, for x [N, C, ...] and the rest [C]. */
TENON_EXPORT tenon_status tenon_module_batch_norm(tenon_module* module, tenon_value x,
                                                  tenon_value scale, tenon_value bias,
                                                  tenon_value mean, tenon_value variance,
                                                  float epsilon, tenon_value* out_value);

TENON_EXPORT tenon_status tenon_module_pool(tenon_module* module, tenon_value x,
                                            tenon_reduction reduction, const tenon_window* window,
                                            tenon_value* out_value);

TENON_EXPORT tenon_status tenon_module_unary(tenon_module* module, tenon_activation activation,
                                             tenon_value x, float alpha, float beta,
                                             tenon_value* out_value);

/* Any `combine` but NONE and SELECT. The operands have one type, and broadcast. */
TENON_EXPORT tenon_status tenon_module_binary(tenon_module* module, tenon_combine combine,
                                              tenon_value a, tenon_value b, tenon_value* out_value);

/* condition ? a : b. All three broadcast. */
TENON_EXPORT tenon_status tenon_module_select(tenon_module* module, tenon_value condition,
                                              tenon_value a, tenon_value b, tenon_value* out_value);

/* With `keep_axes` not 0, reduced axes stay, with extent 1. No axes reduces nothing. */
TENON_EXPORT tenon_status tenon_module_reduce(tenon_module* module, tenon_reduction reduction,
                                              tenon_value x, const int64_t* axes, uint32_t count,
                                              uint32_t keep_axes, tenon_value* out_value);

/* `flags` is 0 or TENON_PROBLEM_LOGARITHM. */
TENON_EXPORT tenon_status tenon_module_softmax(tenon_module* module, tenon_value x, int64_t axis,
                                               tenon_problem_flags flags, tenon_value* out_value);

/* Over all the axes from `first_axis` on. `scale` and `bias` are optional, and broadcast to x. */
TENON_EXPORT tenon_status tenon_module_layer_norm(tenon_module* module, tenon_value x,
                                                  tenon_value scale, tenon_value bias,
                                                  int64_t first_axis, float epsilon,
                                                  tenon_value* out_value);

/* query [N, H, Q, D], key [N, H, S, D], value [N, H, S, E]. The optional `bias` is added to the
 * scores, and broadcasts to [N, H, Q, S]. `flags` is 0 or TENON_PROBLEM_CAUSAL. */
TENON_EXPORT tenon_status tenon_module_attention(tenon_module* module, tenon_value query,
                                                 tenon_value key, tenon_value value,
                                                 tenon_value bias, float scale,
                                                 tenon_problem_flags flags, tenon_value* out_value);

/* As numpy.take, with i32 or i64 indices of any shape. An index out of range is refused if it is a
 * constant, or comes from an input on the host; one computed on the device gives 0. */
TENON_EXPORT tenon_status tenon_module_gather(tenon_module* module, tenon_value x,
                                              tenon_value indices, int64_t axis,
                                              tenon_value* out_value);

TENON_EXPORT tenon_status tenon_module_convert(tenon_module* module, tenon_value x, tenon_type type,
                                               tenon_value* out_value);

/* ---- Rearranging: these become strides where they can, and copies otherwise ------------------ */

TENON_EXPORT tenon_status tenon_module_reshape(tenon_module* module, tenon_value x,
                                               const int64_t* extents, uint32_t rank,
                                               tenon_value* out_value);

/* Axis i of the result is axis order[i] of x. `rank` is that of x. */
TENON_EXPORT tenon_status tenon_module_transpose(tenon_module* module, tenon_value x,
                                                 const int64_t* order, uint32_t rank,
                                                 tenon_value* out_value);

/* `count` positions of one axis: start, start + step... All lie in x, and `step` is positive. */
TENON_EXPORT tenon_status tenon_module_slice(tenon_module* module, tenon_value x, int64_t axis,
                                             int64_t start, int64_t count, int64_t step,
                                             tenon_value* out_value);

/* As numpy.broadcast_to. */
TENON_EXPORT tenon_status tenon_module_broadcast(tenon_module* module, tenon_value x,
                                                 const int64_t* extents, uint32_t rank,
                                                 tenon_value* out_value);

TENON_EXPORT tenon_status tenon_module_concat(tenon_module* module, const tenon_value* parts,
                                              uint32_t count, int64_t axis, tenon_value* out_value);

/* `before` and `after` have `rank` entries, as x does, and none is negative. `fill` is one element
 * of the type of x, or absent for zero. */
TENON_EXPORT tenon_status tenon_module_pad(tenon_module* module, tenon_value x,
                                           const int64_t* before, const int64_t* after,
                                           uint32_t rank, tenon_value fill, tenon_value* out_value);

#ifdef __cplusplus
}
#endif

#endif
