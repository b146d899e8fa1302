/* Naming devices, and choosing the one for an operation. See tenon.h for the rules of every call.
 *
 * A short name is a plugin or a type with an optional number, in any letter case: "cuda:0", "gpu".
 * A full name joins any of /job:W, /replica:N, /task:N and /device:TYPE[:N], in any order; `*`
 * leaves a field open, and /cpu:N and /gpu:N also work. The empty name and "/" match every device.
 * Anything else is TENON_INVALID_ARGUMENT. Devices of one type are numbered best first, and a card
 * that two plugins show has one number.
 */
#ifndef TENON_PLACEMENT_H
#define TENON_PLACEMENT_H

#include "runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The best device that matches. None is TENON_NOT_FOUND, listing those that there are. The name of
 * a plugin starts no other plugin's driver. */
TENON_EXPORT tenon_status tenon_runtime_find_device(tenon_runtime* runtime, const char* name,
                                                    tenon_device** out_device);

/* Every device that matches, listed as tenon_runtime_devices does. */
TENON_EXPORT tenon_status tenon_runtime_match_devices(tenon_runtime* runtime, const char* name,
                                                      tenon_device** out_devices, uint32_t capacity,
                                                      uint32_t* out_count);

/* As "/job:localhost/replica:0/task:0/device:GPU:1". It starts every plugin's driver. */
TENON_EXPORT tenon_status tenon_device_full_name(tenon_device* device,
                                                 char out_name[TENON_TEXT_BYTES]);

/* The number of cards of a type, such as "GPU", each counted once. */
TENON_EXPORT tenon_status tenon_runtime_count_type(tenon_runtime* runtime, const char* type,
                                                   uint32_t* out_count);

/* A program's own operations, and the types of device that have a kernel for each. */
typedef struct tenon_placer tenon_placer;

typedef uint32_t tenon_placer_flags;
enum {
  /* A request that cannot be met lands on the nearest device that has a kernel. */
  TENON_PLACER_SOFT = 1 << 0,
  /* An operation goes to the CPU if it has a CPU kernel, is not stateful, and has inputs, each an
   * i32 or i64 on the host with at most 64 elements. */
  TENON_PLACER_PIN_SMALL = 1 << 1
};

TENON_EXPORT tenon_status tenon_placer_create(tenon_runtime* runtime, tenon_placer_flags flags,
                                              tenon_placer** out_placer);
TENON_EXPORT void tenon_placer_destroy(tenon_placer* placer);

typedef uint32_t tenon_placed_operation_flags;
enum { TENON_PLACED_OPERATION_STATEFUL = 1 << 0 };

/* A name that is taken is TENON_ALREADY_EXISTS. */
TENON_EXPORT tenon_status tenon_placer_add_operation(tenon_placer* placer, const char* operation,
                                                     tenon_placed_operation_flags flags);

/* A higher priority wins. An operation that was not added is TENON_NOT_FOUND, and a second kernel
 * for one type is TENON_ALREADY_EXISTS. */
TENON_EXPORT tenon_status tenon_placer_add_kernel(tenon_placer* placer, const char* operation,
                                                  const char* device_type, int32_t priority);

typedef uint32_t tenon_placement_input_flags;
enum { TENON_PLACEMENT_INPUT_RESOURCE = 1 << 0 /* state that cannot move */ };

typedef struct tenon_placement_input {
  tenon_device* device; /* where it lives; null is the host */
  uint64_t elements;
  tenon_type type;
  tenon_placement_input_flags flags;
} tenon_placement_input;

typedef struct tenon_placement {
  uint32_t size;
  tenon_device* device; /* null if the choice is left open */
  char reason[TENON_TEXT_BYTES];
} tenon_placement;
#define TENON_PLACEMENT_SIZE TENON_SIZE_THROUGH(tenon_placement, reason)

/* The first step. A resource forces its device, and resources on two are TENON_INVALID_ARGUMENT;
 * then small operations are pinned; otherwise the choice is left open. `inputs` may be null if
 * there are none. Like the next two, it fills no more than out_placement->size bytes. */
TENON_EXPORT tenon_status tenon_place_by_inputs(tenon_placer* placer, const char* operation,
                                                const tenon_placement_input* inputs,
                                                uint32_t input_count,
                                                tenon_placement* out_placement);

/* The second step: among the devices that match `request` and have a kernel, the one with the
 * highest priority, then the best type, then the lowest number. None is TENON_NOT_FOUND. */
TENON_EXPORT tenon_status tenon_place_by_request(tenon_placer* placer, const char* operation,
                                                 const char* request,
                                                 tenon_placement* out_placement);

/* The first step, and the second if the first leaves the choice open. */
TENON_EXPORT tenon_status tenon_place(tenon_placer* placer, const char* operation,
                                      const tenon_placement_input* inputs, uint32_t input_count,
                                      const char* request, tenon_placement* out_placement);

#ifdef __cplusplus
}
#endif

#endif
