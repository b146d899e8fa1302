/* The contract between Tenon and a vendor's plugin. Self-contained C99.
 *
 * A plugin exports one function, tenon_plugin_open, which returns a table of slots in groups. The
 * device and memory groups are required; every other group may be null.
 *
 * Rules for every slot, unless its comment says otherwise:
 * - It is thread-safe, and leaves the calling thread's driver context as it found it.
 * - It returns TENON_OK, or another status with the cause written to `error`. A call that fails
 *   changes nothing. It never throws, aborts, exits or prints.
 * - Pointers are not null and are borrowed for the call. Handles are live and belong to `device`.
 *   Byte counts are not zero. A range lies within one allocation or one reservation.
 * - A slot that returns nothing cannot fail, and is safe after the device is lost and after `main`
 *   has returned. The caller first waits for queued work that uses the object.
 */
#ifndef TENON_PLUGIN_H
#define TENON_PLUGIN_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Versions and structs that grow ---------------------------------------------------------- */

/* Another major version is refused. Any minor version works with any other. */
#define TENON_ABI_MAJOR 1
#define TENON_ABI_MINOR 0

#define TENON_EXPORT __attribute__((visibility("default")))

/* A struct that starts with `size` grows only at its end, and zero in a new field means the old
 * behaviour. Its size is measured to the end of its last field: use its TENON_..._SIZE. Other
 * structs, and the lengths of arrays, never change.
 *
 * A later version may add statuses, flags and enum values. In a request, one that the reader does
 * not know is TENON_UNSUPPORTED. In an answer, an unknown flag can be ignored, and an unknown
 * status is a failure. */
#define TENON_SIZE_THROUGH(type, field) \
  ((uint32_t)(offsetof(type, field) + sizeof(((type*)0)->field)))

/* Copies the struct `from`, of any version, over another struct `to`, whose size is already set and
 * stays. Fields that `from` lacks become zero. Returns 0 if `from` sets a field that `to` lacks:
 * a request that does so is TENON_UNSUPPORTED, while an answer may be cut short. */
static inline int tenon_struct_copy(void* to, const void* from) {
  uint32_t to_size = 0;
  uint32_t from_size = 0;
  memcpy(&to_size, to, sizeof to_size);
  memcpy(&from_size, from, sizeof from_size);
  memset(to, 0, to_size);
  memcpy(to, from, from_size < to_size ? from_size : to_size);
  memcpy(to, &to_size, sizeof to_size);
  for (uint32_t i = to_size; i < from_size; ++i) {
    /* Through a volatile pointer, or GCC warns of an overrun that the sizes rule out. */
    const unsigned char* volatile source = (const unsigned char*)from;
    if (source[i] != 0) return 0;
  }
  return 1;
}

/* ---- Errors ---------------------------------------------------------------------------------- */

typedef int32_t tenon_status;
enum {
  TENON_OK = 0,
  TENON_INVALID_ARGUMENT = 1,
  TENON_NOT_FOUND = 2,
  TENON_ALREADY_EXISTS = 3,
  TENON_UNSUPPORTED = 4,
  TENON_OUT_OF_MEMORY = 5,
  TENON_OUT_OF_ADDRESSES = 6,
  TENON_FAILED_PRECONDITION = 7, /* the object is in the wrong state for the call */
  TENON_QUEUE_FULL = 8,
  TENON_CANCELLED = 9,    /* a stop ended the request or the call early */
  TENON_ABORTED = 10,     /* stored data is of a version that cannot be read */
  TENON_UNAVAILABLE = 11, /* a driver, library or file cannot be used */
  TENON_DEVICE_LOST = 12, /* queued work has failed; what was made can still be released */
  TENON_INTERNAL = 13
};

/* Every `char[]` in this header holds UTF-8 that ends with a zero byte. */
#define TENON_TEXT_BYTES 256

/* The cause of a failure. The caller adds the names of the device and the call. */
typedef struct tenon_error {
  char message[2 * TENON_TEXT_BYTES];
} tenon_error;

/* ---- Devices (required) ---------------------------------------------------------------------- */

typedef struct tenon_plugin_device tenon_plugin_device;

/* A group is used on a device only if the device claims its feature. */
typedef uint64_t tenon_features;
enum {
  TENON_FEATURE_HOST_ADDRESSABLE = 1 << 0, /* device addresses and host pointers are the same */
  TENON_FEATURE_SOFTWARE = 1 << 1,         /* imitates an accelerator on the CPU */
  TENON_FEATURE_PORTABLE_API = 1 << 2,     /* a plugin native to the same card ranks higher */
  TENON_FEATURE_STREAMS = 1 << 3,
  TENON_FEATURE_QUEUED_PAGEABLE = 1 << 4, /* see tenon_stream_slots.copy */
  TENON_FEATURE_VIRTUAL_MEMORY = 1 << 5,
  TENON_FEATURE_PAGE_ALIASES = 1 << 6, /* see tenon_virtual_memory_slots.map */
  TENON_FEATURE_PINNED_MEMORY = 1 << 7,
  TENON_FEATURE_OPERATIONS = 1 << 8,
  TENON_FEATURE_KERNELS = 1 << 9,
  TENON_FEATURE_GRAPHS = 1 << 10,
  TENON_FEATURE_EXPORT = 1 << 11,        /* export_page and import_page */
  TENON_FEATURE_PEER_ACCESS = 1 << 12,   /* enable_peer */
  TENON_FEATURE_NATIVE_HANDLES = 1 << 13 /* native_device, native_stream and adopt_stream */
};

typedef uint32_t tenon_kernel_format;
enum {
  TENON_KERNEL_FORMAT_NONE = 0,
  TENON_KERNEL_FORMAT_HOST_LIBRARY = 1, /* a shared library of tenon_host_kernel functions */
  TENON_KERNEL_FORMAT_CUDA = 2,         /* cubin, fatbin or PTX */
  TENON_KERNEL_FORMAT_HSACO = 3,
  TENON_KERNEL_FORMAT_SPIRV = 4
};

#define TENON_MIN_ALIGNMENT 256

typedef struct tenon_device_info {
  uint32_t size;
  uint32_t cores; /* multiprocessors; on a CPU, the threads that operations use */
  tenon_features features;
  uint64_t memory_bytes;
  uint64_t largest_allocation;
  uint64_t alignment;           /* of allocations: a power of two, TENON_MIN_ALIGNMENT or more */
  uint64_t granularity;         /* of virtual memory: a power of two, or 0 without it */
  uint64_t largest_reservation; /* 0 without virtual memory */
  uint8_t uuid[16];             /* the same for one card through any plugin; zeros if unknown */
  char type[32];                /* "CPU", "GPU", or a letter followed by letters, digits and _ */
  char pci_address[32];         /* as "0000:3b:00.0"; empty if there is none */
  char name[TENON_TEXT_BYTES];  /* empty if the driver does not say */
  char architecture[64];        /* as "sm_9.0" or "gfx90a" */
  char driver_version[64];
  tenon_kernel_format kernel_format;
} tenon_device_info;
#define TENON_DEVICE_INFO_SIZE TENON_SIZE_THROUGH(tenon_device_info, kernel_format)

typedef struct tenon_device_slots {
  uint32_t size;
  /* Starts the driver and counts its devices; the count never changes. Zero devices is TENON_OK,
   * with the reason written to `error`. */
  tenon_status (*list)(void* context, uint32_t* out_count, tenon_error* error);
  /* Fills no more than out_info->size bytes (see tenon_struct_copy), the same on every call.
   * An ordinal past the count is TENON_NOT_FOUND, here and in `open`. */
  tenon_status (*describe)(void* context, uint32_t ordinal, tenon_device_info* out_info,
                           tenon_error* error);
  /* A device may be open several times at once. Opening one touches no other. */
  tenon_status (*open)(void* context, uint32_t ordinal, tenon_plugin_device** out_device,
                       tenon_error* error);
  /* The caller has released everything that it made on the device. */
  void (*close)(tenon_plugin_device* device);
} tenon_device_slots;
#define TENON_DEVICE_SLOTS_SIZE TENON_SIZE_THROUGH(tenon_device_slots, close)

/* ---- Memory (required) ----------------------------------------------------------------------- */

/* A byte of device memory, or a host pointer converted through uintptr_t. Never 0. */
typedef uint64_t tenon_address;

typedef uint32_t tenon_direction;
enum { TENON_TO_DEVICE = 1, TENON_TO_HOST = 2, TENON_ON_DEVICE = 3 };

typedef struct tenon_memory_slots {
  uint32_t size;
  /* The contents are undefined. Any size that does not fit is TENON_OUT_OF_MEMORY, after which
   * the device still works. */
  tenon_status (*allocate)(tenon_plugin_device* device, uint64_t bytes, tenon_address* out_address,
                           tenon_error* error);
  /* `address` and `bytes` are those of one allocation. */
  void (*free)(tenon_plugin_device* device, tenon_address address, uint64_t bytes);
  /* Copies any number of bytes, at any alignment, between ranges that do not overlap. Host memory
   * may be pageable. On return every stream sees the result. It is ordered with no stream. An
   * unknown direction is TENON_UNSUPPORTED. */
  tenon_status (*copy)(tenon_plugin_device* device, tenon_direction direction, tenon_address to,
                       tenon_address from, uint64_t bytes, tenon_error* error);
  /* `held` covers the allocations and pages made through this handle, and returns to 0 when they
   * are released. `available` estimates what more the device could give. */
  tenon_status (*usage)(tenon_plugin_device* device, uint64_t* out_held, uint64_t* out_available,
                        tenon_error* error);
} tenon_memory_slots;
#define TENON_MEMORY_SLOTS_SIZE TENON_SIZE_THROUGH(tenon_memory_slots, usage)

/* ---- Streams --------------------------------------------------------------------------------- */

/* Work on a stream runs in the order queued, and starts without any further call. Streams are
 * ordered with each other only by events. Callers serialise their calls on one stream, except that
 * `record`, `synchronize` and `is_recording` may come from any thread at any time. On a device
 * without streams, every slot gets a null stream and finishes before it returns. */
typedef struct tenon_plugin_stream tenon_plugin_stream;
typedef struct tenon_plugin_event tenon_plugin_event;

typedef uint32_t tenon_event_flags;
enum {
  TENON_EVENT_TIMING = 1 << 0,  /* can be given to `elapsed` */
  TENON_EVENT_SLEEPING = 1 << 1 /* a thread that waits for it sleeps rather than spins */
};

typedef struct tenon_copy_range {
  tenon_address to;
  tenon_address from;
  uint64_t bytes;
} tenon_copy_range;

/* Row r of plane p starts at address + p * plane_pitch + r * row_pitch. Pitches are in bytes. */
typedef struct tenon_pitched {
  tenon_address address;
  uint64_t row_pitch;   /* at least row_bytes */
  uint64_t plane_pitch; /* at least rows * row_pitch */
} tenon_pitched;

typedef struct tenon_copy_box {
  tenon_pitched to;
  tenon_pitched from;
  uint64_t row_bytes;
  uint64_t rows;
  uint64_t planes;
} tenon_copy_box;

typedef struct tenon_stream_slots {
  uint32_t size;
  tenon_status (*create)(tenon_plugin_device* device, tenon_plugin_stream** out_stream,
                         tenon_error* error);
  void (*destroy)(tenon_plugin_device* device, tenon_plugin_stream* stream);
  /* Waits for the work queued so far. After a fault it returns TENON_DEVICE_LOST, as `query` and
   * `wait` do, and never hangs. */
  tenon_status (*synchronize)(tenon_plugin_device* device, tenon_plugin_stream* stream,
                              tenon_error* error);
  /* Queues a copy as in tenon_memory_slots.copy. Host memory is read or written when the stream
   * gets there, and is pinned if the device offers pinned memory and is not host-addressable.
   * With TENON_FEATURE_QUEUED_PAGEABLE it may be pageable too, outside a recording: the call may
   * then block, and has read a pageable source by the time it returns. */
  tenon_status (*copy)(tenon_plugin_device* device, tenon_plugin_stream* stream,
                       tenon_direction direction, tenon_address to, tenon_address from,
                       uint64_t bytes, tenon_error* error);
  /* Queues a fill with the low `pattern_bytes` (1, 2 or 4) of `pattern`. `to` and `bytes` are
   * multiples of `pattern_bytes`. */
  tenon_status (*fill)(tenon_plugin_device* device, tenon_plugin_stream* stream, tenon_address to,
                       uint64_t bytes, uint32_t pattern, uint32_t pattern_bytes,
                       tenon_error* error);

  /* An event that was never recorded is complete. An unknown flag is TENON_UNSUPPORTED. */
  tenon_status (*create_event)(tenon_plugin_device* device, tenon_event_flags flags,
                               tenon_plugin_event** out_event, tenon_error* error);
  /* The event need not be complete, and streams that wait for it go on waiting. */
  void (*destroy_event)(tenon_plugin_device* device, tenon_plugin_event* event);
  /* From now on the event stands for the work queued on the stream so far, and may outlive the
   * stream. Callers serialise this with other uses of the event. */
  tenon_status (*record)(tenon_plugin_device* device, tenon_plugin_stream* stream,
                         tenon_plugin_event* event, tenon_error* error);
  /* Later work on the stream starts after what the event stands for now. It does not block. */
  tenon_status (*follow)(tenon_plugin_device* device, tenon_plugin_stream* stream,
                         tenon_plugin_event* event, tenon_error* error);
  /* Sets 1 if the event is complete, else 0, without blocking. */
  tenon_status (*query)(tenon_plugin_device* device, tenon_plugin_event* event,
                        uint32_t* out_complete, tenon_error* error);
  /* Blocks until the event is complete. */
  tenon_status (*wait)(tenon_plugin_device* device, tenon_plugin_event* event, tenon_error* error);
  /* The device's time between two complete timing events, recorded in this order on one stream. */
  tenon_status (*elapsed)(tenon_plugin_device* device, tenon_plugin_event* start,
                          tenon_plugin_event* stop, uint64_t* out_nanoseconds, tenon_error* error);

  /* Optional: `copy` for each range, in any order among themselves, as one submission. Host memory
   * is never pageable where `copy` alone could take it. */
  tenon_status (*copy_ranges)(tenon_plugin_device* device, tenon_plugin_stream* stream,
                              tenon_direction direction, const tenon_copy_range* ranges,
                              uint64_t count, tenon_error* error);
  /* Optional: `copy_ranges` for each row of the box. */
  tenon_status (*copy_box)(tenon_plugin_device* device, tenon_plugin_stream* stream,
                           tenon_direction direction, const tenon_copy_box* box,
                           tenon_error* error);
} tenon_stream_slots;
#define TENON_STREAM_SLOTS_SIZE TENON_SIZE_THROUGH(tenon_stream_slots, copy_box)

/* ---- Virtual memory -------------------------------------------------------------------------- */

/* A page is physical memory of one or more granules. Every address and size in this group is a
 * multiple of the granularity. No slot waits for queued work, except on a software device. Each has
 * taken effect on return, and all may be called while a stream records. */
typedef struct tenon_plugin_page tenon_plugin_page;

typedef uint32_t tenon_page_flags;
enum { TENON_PAGE_EXPORTABLE = 1 << 0 };

/* A page is mapped and unmapped only whole: `bytes` is the size that it was made with. */
typedef struct tenon_plugin_mapping {
  tenon_address address;
  uint64_t bytes;
  tenon_plugin_page* page;
} tenon_plugin_mapping;

typedef struct tenon_virtual_memory_slots {
  uint32_t size;
  /* Takes addresses and no memory. Too many is TENON_OUT_OF_ADDRESSES. */
  tenon_status (*reserve)(tenon_plugin_device* device, uint64_t bytes, tenon_address* out_address,
                          tenon_error* error);
  /* Gives back one whole reservation, in which nothing is mapped. */
  void (*unreserve)(tenon_plugin_device* device, tenon_address address, uint64_t bytes);
  /* Too much is TENON_OUT_OF_MEMORY. A flag that is unknown or not offered is TENON_UNSUPPORTED.
   * Unless it is exportable, a forked child's writes to a page never reach its parent. */
  tenon_status (*create)(tenon_plugin_device* device, uint64_t bytes, tenon_page_flags flags,
                         tenon_plugin_page** out_page, tenon_error* error);
  /* The page is not mapped. */
  void (*release)(tenon_plugin_device* device, tenon_plugin_page* page);
  /* Maps all of the pages at free reserved addresses, or none. A page keeps its contents from one
   * mapping to the next. With TENON_FEATURE_PAGE_ALIASES it may be mapped at several addresses,
   * of which work uses one at a time. */
  tenon_status (*map)(tenon_plugin_device* device, const tenon_plugin_mapping* mappings,
                      uint64_t count, tenon_error* error);
  /* Lets `user` read and write a run of whole, adjacent mappings. Every new mapping needs this.
   * `user` is `device`, or a device for which enable_peer(user, device) succeeded. */
  tenon_status (*set_access)(tenon_plugin_device* device, tenon_address address, uint64_t bytes,
                             tenon_plugin_device* user, tenon_error* error);
  /* The addresses stay reserved. */
  tenon_status (*unmap)(tenon_plugin_device* device, const tenon_plugin_mapping* mappings,
                        uint64_t count, tenon_error* error);
} tenon_virtual_memory_slots;
#define TENON_VIRTUAL_MEMORY_SLOTS_SIZE TENON_SIZE_THROUGH(tenon_virtual_memory_slots, unmap)

/* ---- Pinned memory --------------------------------------------------------------------------- */

typedef struct tenon_pinned_memory_slots {
  uint32_t size;
  /* Host memory for this device's queued copies, aligned to 256 bytes and cached for the CPU.
   * Too much is TENON_OUT_OF_MEMORY. */
  tenon_status (*allocate)(tenon_plugin_device* device, uint64_t bytes, void** out_pointer,
                           tenon_error* error);
  void (*free)(tenon_plugin_device* device, void* pointer, uint64_t bytes);
  /* Optional, as a pair: pins the caller's whole 4 KiB pages, which keep their contents. A device
   * that cannot answers TENON_UNSUPPORTED. */
  tenon_status (*pin)(tenon_plugin_device* device, void* pointer, uint64_t bytes,
                      tenon_error* error);
  void (*unpin)(tenon_plugin_device* device, void* pointer, uint64_t bytes);
  /* Optional: 1 if the driver knows the byte as pinned, also by another library's doing. */
  uint32_t (*is_pinned)(tenon_plugin_device* device, const void* pointer);
} tenon_pinned_memory_slots;
#define TENON_PINNED_MEMORY_SLOTS_SIZE TENON_SIZE_THROUGH(tenon_pinned_memory_slots, is_pinned)

/* ---- Problems: what an operation is asked to compute ----------------------------------------- */

#define TENON_MAX_RANK 8
#define TENON_MAX_SPATIAL_RANK 3

/* A bool is one byte, 0 or 1. Conversion to a float rounds to nearest even. Conversion to bool
 * tests for non-zero. A float becomes an integer by truncating and saturating, and NaN becomes 0.
 * Integer arithmetic and narrowing wrap. */
typedef uint32_t tenon_type;
enum {
  TENON_TYPE_NONE = 0, /* the operand is absent */
  TENON_F32 = 1,
  TENON_F16 = 2,
  TENON_BF16 = 3,
  TENON_I8 = 4,
  TENON_I32 = 5,
  TENON_I64 = 6,
  TENON_BOOL = 7
};

typedef uint32_t tenon_layout_flags;
enum { TENON_LAYOUT_CONSTANT = 1 << 0 /* the same on every run, so a candidate may pack it */ };

/* Extents are at least 1. Strides count elements and are not negative; 0 broadcasts an input.
 * Entries past `rank` are 0. */
typedef struct tenon_layout {
  tenon_type type;
  uint32_t rank;
  tenon_layout_flags flags;
  uint32_t alignment; /* the address is a multiple of this power of two, in bytes */
  int64_t shape[TENON_MAX_RANK];
  int64_t strides[TENON_MAX_RANK];
} tenon_layout;

/* No element of OUT is one of an input, though an input may lie in the gaps between them. Only the
 * elements are written. */
typedef uint32_t tenon_operand;
enum {
  TENON_OUT = 0,
  TENON_A = 1,
  TENON_B = 2,
  TENON_C = 3,
  TENON_BIAS = 4,
  TENON_SIDE = 5,
  TENON_OPERAND_COUNT = 6
};

/* Shapes are in logical order, and strides alone give the layout. Operands share one type unless
 * stated. "Epilogue" is OUT = activation(scale * result + side_scale * SIDE + BIAS), where SIDE and
 * BIAS are optional and have OUT's shape and type: a bias per channel has stride 0 elsewhere.
 * Sums of floats are kept in f32 or better. In convolution and matmul, i8 inputs give an i32 OUT,
 * with both scales 1 and no activation but RELU. */
typedef uint32_t tenon_op;
enum {
  /* A [N, C, in...], B [K, C / groups, window...], OUT [N, K, out...]: a cross-correlation with
   * stride, dilation, padding and groups over 1 to 3 axes. Epilogue. */
  TENON_OP_CONVOLUTION = 1,
  /* A is the gradient of that convolution's OUT, B its filter, OUT the gradient of its A. */
  TENON_OP_CONVOLUTION_DATA_GRADIENT = 2,
  /* A is that convolution's A, B the gradient of its OUT, OUT the gradient of its filter. */
  TENON_OP_CONVOLUTION_FILTER_GRADIENT = 3,
  /* A [batch..., M, K], B [batch..., K, N], OUT [batch..., M, N]. Epilogue. */
  TENON_OP_MATMUL = 4,
  /* A [N, C, in...], OUT [N, C, out...]: `reduction` (MAX, MEAN or PADDED_MEAN) over each window.
   * The last window may pass the padding; what lies beyond is never counted. Every window holds
   * an element of A. */
  TENON_OP_POOL = 5,
  /* OUT = activation(combine(A, B, C)), all of one shape. */
  TENON_OP_ELEMENTWISE = 6,
  /* `reduction` over the axes where OUT, of A's rank, has extent 1. */
  TENON_OP_REDUCE = 7,
  /* Along the last axis. With TENON_PROBLEM_LOGARITHM, its logarithm. */
  TENON_OP_SOFTMAX = 8,
  /* With x = A + SIDE, along the last axis: (x - mean) / sqrt(variance + epsilon) * B + BIAS.
   * B, BIAS and SIDE are optional and have OUT's shape. */
  TENON_OP_LAYER_NORM = 9,
  /* A [N, H, Q, D], B [N, H, S, D], C [N, H, S, E], optional BIAS [N, H, Q, S], OUT [N, H, Q, E]:
   * softmax(scale * A * transpose(B) + BIAS) * C. With TENON_PROBLEM_CAUSAL, query q sees the keys
   * up to q. A query whose every score is minus infinity gives zeros. */
  TENON_OP_ATTENTION = 10,
  /* A [outer, count, inner], B [n] of i32 or i64: OUT [o, j, i] = A [o, B [j], i]. A negative index
   * counts from the end. An index out of range reads nothing and gives 0. */
  TENON_OP_GATHER = 11,
  /* OUT = A, of one shape, between any strides and types. */
  TENON_OP_COPY = 12
};

/* NaN passes through each of these. Integers take NONE, RELU, CLIP, NEGATE and ABS; bool takes
 * NONE and NOT. */
typedef uint32_t tenon_activation;
enum {
  TENON_ACTIVATION_NONE = 0,
  TENON_ACTIVATION_RELU = 1,
  TENON_ACTIVATION_LEAKY_RELU = 2, /* x < 0 ? alpha * x : x */
  TENON_ACTIVATION_CLIP = 3,       /* min(max(x, alpha), beta) */
  TENON_ACTIVATION_SIGMOID = 4,
  TENON_ACTIVATION_TANH = 5,
  TENON_ACTIVATION_GELU = 6,
  TENON_ACTIVATION_GELU_TANH = 7,
  TENON_ACTIVATION_SILU = 8,
  TENON_ACTIVATION_HARD_SIGMOID = 9, /* min(max(alpha * x + beta, 0), 1) */
  TENON_ACTIVATION_HARD_SWISH = 10,  /* x * min(max(x / 6 + 0.5, 0), 1) */
  /* The rest serve TENON_OP_ELEMENTWISE alone. */
  TENON_ACTIVATION_NEGATE = 11,
  TENON_ACTIVATION_ABS = 12,
  TENON_ACTIVATION_EXP = 13,
  TENON_ACTIVATION_LOG = 14,
  TENON_ACTIVATION_SQRT = 15,
  TENON_ACTIVATION_RECIPROCAL = 16,
  TENON_ACTIVATION_ERF = 17,
  TENON_ACTIVATION_FLOOR = 18,
  TENON_ACTIVATION_CEIL = 19,
  TENON_ACTIVATION_NOT = 20
};

typedef uint32_t tenon_combine;
enum {
  TENON_COMBINE_NONE = 0, /* A alone */
  TENON_COMBINE_ADD = 1,
  TENON_COMBINE_SUBTRACT = 2,
  TENON_COMBINE_MULTIPLY = 3,
  TENON_COMBINE_DIVIDE = 4, /* integers truncate, and give 0 for a divisor of 0 */
  TENON_COMBINE_POWER = 5,  /* floats only */
  TENON_COMBINE_MAX = 6,    /* NaN wins, as in MIN; on bool it is "or" */
  TENON_COMBINE_MIN = 7,    /* on bool it is "and" */
  TENON_COMBINE_EQUAL = 8,  /* OUT is bool, as in the next two */
  TENON_COMBINE_LESS = 9,
  TENON_COMBINE_LESS_EQUAL = 10,
  TENON_COMBINE_SELECT = 11 /* C ? A : B, where C is bool */
};

typedef uint32_t tenon_reduction;
enum {
  TENON_REDUCTION_NONE = 0,
  TENON_REDUCTION_SUM = 1,
  TENON_REDUCTION_MEAN = 2, /* floats only */
  TENON_REDUCTION_MAX = 3,  /* NaN wins, as in MIN */
  TENON_REDUCTION_MIN = 4,
  TENON_REDUCTION_PRODUCT = 5,
  TENON_REDUCTION_PADDED_MEAN = 6 /* pooling that counts padding as zeros */
};

typedef uint32_t tenon_math;
enum {
  TENON_MATH_EXACT = 0, /* inputs keep every bit of their type */
  TENON_MATH_TF32 = 1   /* f32 factors may be rounded to 10 bits of mantissa */
};

typedef uint32_t tenon_problem_flags;
enum {
  TENON_PROBLEM_DETERMINISTIC = 1 << 0, /* only candidates that are deterministic */
  TENON_PROBLEM_CAUSAL = 1 << 1,
  TENON_PROBLEM_LOGARITHM = 1 << 2
};

/* Plain data with no padding within its size. Attributes that the operation does not use keep the
 * values that tenon_problem_init gives them. */
typedef struct tenon_problem {
  uint32_t size;
  tenon_op op;
  tenon_math math;
  tenon_problem_flags flags;
  tenon_layout operands[TENON_OPERAND_COUNT];
  int32_t window[TENON_MAX_SPATIAL_RANK]; /* pooling; a convolution's is its filter's shape */
  int32_t stride[TENON_MAX_SPATIAL_RANK];
  int32_t dilation[TENON_MAX_SPATIAL_RANK];
  int32_t pad_before[TENON_MAX_SPATIAL_RANK];
  int32_t pad_after[TENON_MAX_SPATIAL_RANK];
  int32_t groups;
  tenon_combine combine;
  tenon_reduction reduction;
  tenon_activation activation;
  float alpha;
  float beta;
  float scale;
  float side_scale;
  float epsilon;
  uint32_t variant; /* the caller's label: it is tuned apart, and plugins ignore it */
} tenon_problem;
#define TENON_PROBLEM_SIZE TENON_SIZE_THROUGH(tenon_problem, variant)

static inline void tenon_problem_init(tenon_problem* problem, tenon_op op) {
  memset(problem, 0, sizeof *problem);
  problem->size = TENON_PROBLEM_SIZE;
  problem->op = op;
  for (int axis = 0; axis < TENON_MAX_SPATIAL_RANK; ++axis) {
    problem->window[axis] = problem->stride[axis] = problem->dilation[axis] = 1;
  }
  problem->groups = 1;
  problem->scale = problem->side_scale = 1.0F;
}

/* ---- Operations ------------------------------------------------------------------------------ */

typedef struct tenon_plugin_operation tenon_plugin_operation;

typedef uint32_t tenon_candidate_flags;
enum {
  TENON_CANDIDATE_DETERMINISTIC = 1 << 0, /* the same inputs give the same bits */
  TENON_CANDIDATE_MATRIX_UNITS = 1 << 1,
  TENON_CANDIDATE_TRANSFORMED = 1 << 2, /* Winograd or FFT, which round more */
  TENON_CANDIDATE_RECORDABLE = 1 << 3,  /* may run while its stream records */
  TENON_CANDIDATE_THOROUGH = 1 << 4,    /* slow to prepare or a long shot: quick tuning skips it */
  TENON_CANDIDATE_LAST_RESORT = 1 << 5  /* far slower than the rest; counts as a fallback */
};

typedef struct tenon_candidate {
  uint32_t size;
  tenon_candidate_flags flags;
  uint64_t workspace_bytes;
  char id[TENON_TEXT_BYTES]; /* printable ASCII: unique for the problem, alike in every process */
} tenon_candidate;
#define TENON_CANDIDATE_SIZE TENON_SIZE_THROUGH(tenon_candidate, id)

/* The candidate is borrowed for the call. Returns 0 to end the listing. */
typedef uint32_t (*tenon_candidate_sink)(void* user, const tenon_candidate* candidate);

typedef struct tenon_operation_info {
  uint32_t size;
  tenon_candidate_flags flags;                /* as listed */
  uint64_t workspace_bytes;                   /* no more than listed */
  uint64_t packed_bytes[TENON_OPERAND_COUNT]; /* not 0 for each constant that must be packed */
  const void* compiled; /* what would speed up the next `prepare`, or null; the operation owns it */
  uint64_t compiled_bytes;
} tenon_operation_info;
#define TENON_OPERATION_INFO_SIZE TENON_SIZE_THROUGH(tenon_operation_info, compiled_bytes)

/* Problems are well formed. One that sets a field, flag or value that the plugin does not know has
 * no candidates, and is TENON_UNSUPPORTED in `prepare`. */
typedef struct tenon_operation_slots {
  uint32_t size;
  /* Names the libraries behind the candidates, with their versions. Tuning results are kept under
   * this text. It stands apart from `describe` so that listing devices loads no library. */
  tenon_status (*libraries)(void* context, uint32_t ordinal, char out_text[TENON_TEXT_BYTES],
                            tenon_error* error);
  /* Calls `sink` on this thread for each candidate, best guess first, in the same order every
   * time. No candidates is TENON_OK. */
  tenon_status (*list)(tenon_plugin_device* device, const tenon_problem* problem,
                       tenon_candidate_sink sink, void* user, tenon_error* error);
  /* Does all compiling, needs no `list` before it, and may run on many threads at once. `compiled`
   * is null, or what an earlier `prepare` gave for this problem, id, device and libraries. Fills no
   * more than out_info->size bytes. An id that is not one of the problem's is TENON_NOT_FOUND; a
   * listed one that the vendor's library refuses after all is TENON_UNSUPPORTED. */
  tenon_status (*prepare)(tenon_plugin_device* device, const tenon_problem* problem, const char* id,
                          const void* compiled, uint64_t compiled_bytes,
                          tenon_plugin_operation** out_operation, tenon_operation_info* out_info,
                          tenon_error* error);
  /* Queues the run; it allocates no device memory and never waits. `operands` holds 0 for an
   * absent operand and the packed address for a packed one. The workspace is aligned as an
   * allocation is, with undefined contents, and is 0 if none is needed. One operation may run on
   * several streams at once, each with its own workspace. Inputs are left unchanged. */
  tenon_status (*run)(tenon_plugin_device* device, tenon_plugin_stream* stream,
                      tenon_plugin_operation* operation,
                      const tenon_address operands[TENON_OPERAND_COUNT], tenon_address workspace,
                      tenon_error* error);
  /* Graphs that recorded the operation are destroyed first. */
  void (*release)(tenon_plugin_device* device, tenon_plugin_operation* operation);
  /* Optional if no candidate packs. Queues the rewriting of one constant operand into
   * packed_bytes[operand] of the caller's memory, aligned as an allocation is. */
  tenon_status (*pack)(tenon_plugin_device* device, tenon_plugin_stream* stream,
                       tenon_plugin_operation* operation, tenon_operand operand, tenon_address to,
                       tenon_address from, tenon_error* error);
} tenon_operation_slots;
#define TENON_OPERATION_SLOTS_SIZE TENON_SIZE_THROUGH(tenon_operation_slots, pack)

/* ---- A runtime's own kernels ----------------------------------------------------------------- */

typedef struct tenon_plugin_library tenon_plugin_library;
typedef struct tenon_plugin_kernel tenon_plugin_kernel;

typedef struct tenon_launch {
  uint32_t size;
  uint32_t groups[3];     /* each at least 1 */
  uint32_t group_size[3]; /* each at least 1; SPIR-V gets them as specialisation constants 0 to 2 */
  uint32_t shared_bytes;  /* dynamic shared memory */
  const void* arguments;  /* laid out as a C struct of the parameters; push constants in SPIR-V */
  uint64_t argument_bytes;
} tenon_launch;
#define TENON_LAUNCH_SIZE TENON_SIZE_THROUGH(tenon_launch, argument_bytes)

/* A kernel in a host library. It is called once for each group, on any threads. */
typedef void (*tenon_host_kernel)(const tenon_launch* launch, const uint32_t group[3]);

typedef struct tenon_kernel_slots {
  uint32_t size;
  /* Copies what it needs of `image`. Bytes of another format are TENON_INVALID_ARGUMENT. */
  tenon_status (*load)(tenon_plugin_device* device, const void* image, uint64_t bytes,
                       tenon_plugin_library** out_library, tenon_error* error);
  void (*unload)(tenon_plugin_device* device, tenon_plugin_library* library);
  /* The library owns the kernel. An unknown name is TENON_NOT_FOUND. */
  tenon_status (*find)(tenon_plugin_device* device, tenon_plugin_library* library, const char* name,
                       tenon_plugin_kernel** out_kernel, tenon_error* error);
  /* Queues the kernel, with a copy of its arguments. A launch past the device's limits is
   * TENON_INVALID_ARGUMENT. */
  tenon_status (*launch)(tenon_plugin_device* device, tenon_plugin_stream* stream,
                         tenon_plugin_kernel* kernel, const tenon_launch* launch,
                         tenon_error* error);
} tenon_kernel_slots;
#define TENON_KERNEL_SLOTS_SIZE TENON_SIZE_THROUGH(tenon_kernel_slots, launch)

/* ---- Graphs (they need streams) -------------------------------------------------------------- */

typedef struct tenon_plugin_graph tenon_plugin_graph;

typedef struct tenon_graph_slots {
  uint32_t size;
  /* Until `end`, which may come from another thread, the stream takes only copies, fills, launches
   * and recordable runs, and keeps them instead of running them. Other streams and slots work as
   * usual. A stream that already records is TENON_FAILED_PRECONDITION. */
  tenon_status (*begin)(tenon_plugin_device* device, tenon_plugin_stream* stream,
                        tenon_error* error);
  /* The stream stops recording even if this fails. The graph may be empty, and may outlive the
   * stream. A stream that does not record is TENON_FAILED_PRECONDITION. */
  tenon_status (*end)(tenon_plugin_device* device, tenon_plugin_stream* stream,
                      tenon_plugin_graph** out_graph, tenon_error* error);
  /* Sets 1 or 0. It also sees a recording that was begun through the native stream. */
  tenon_status (*is_recording)(tenon_plugin_device* device, tenon_plugin_stream* stream,
                               uint32_t* out_recording, tenon_error* error);
  /* Queues the recorded work, on any stream of the device. It uses the recorded addresses and what
   * they hold when it runs. The caller orders the replays of one graph. */
  tenon_status (*replay)(tenon_plugin_device* device, tenon_plugin_stream* stream,
                         tenon_plugin_graph* graph, tenon_error* error);
  void (*destroy)(tenon_plugin_device* device, tenon_plugin_graph* graph);
} tenon_graph_slots;
#define TENON_GRAPH_SLOTS_SIZE TENON_SIZE_THROUGH(tenon_graph_slots, destroy)

/* ---- Sharing: each slot is needed only with its feature -------------------------------------- */

typedef struct tenon_sharing_slots {
  uint32_t size;
  /* A new file descriptor, which the caller closes. The memory lives while any page or descriptor
   * refers to it. A page that is not exportable is TENON_INVALID_ARGUMENT. */
  tenon_status (*export_page)(tenon_plugin_device* device, tenon_plugin_page* page, int32_t* out_fd,
                              tenon_error* error);
  /* A page over the same memory, in any process. The caller keeps `fd`. One that was not exported
   * is TENON_INVALID_ARGUMENT. */
  tenon_status (*import_page)(tenon_plugin_device* device, int32_t fd, uint64_t bytes,
                              tenon_plugin_page** out_page, tenon_error* error);
  /* Lets work on `device`, TENON_ON_DEVICE copies included, use the allocations of `peer`, another
   * device of this plugin. It may be repeated. A pair that cannot is TENON_UNSUPPORTED. */
  tenon_status (*enable_peer)(tenon_plugin_device* device, tenon_plugin_device* peer,
                              tenon_error* error);
  /* The driver's own handles, such as a CUcontext and a CUstream. They stay the plugin's. With this
   * feature, a pointer that the driver gave to anyone is also a valid address. */
  uint64_t (*native_device)(tenon_plugin_device* device);
  uint64_t (*native_stream)(tenon_plugin_device* device, tenon_plugin_stream* stream);
  /* A stream over the caller's native one, which `destroy` leaves alive. */
  tenon_status (*adopt_stream)(tenon_plugin_device* device, uint64_t native,
                               tenon_plugin_stream** out_stream, tenon_error* error);
} tenon_sharing_slots;
#define TENON_SHARING_SLOTS_SIZE TENON_SIZE_THROUGH(tenon_sharing_slots, adopt_stream)

/* ---- The table and the entry point ----------------------------------------------------------- */

/* A slot that is null, or beyond its group's size, is absent. A group that is present has every
 * slot that is not marked optional. The first three fields keep their place in every version. */
typedef struct tenon_plugin {
  uint32_t size;
  uint16_t abi_major;
  uint16_t abi_minor;
  const char* name;    /* a lower-case letter followed by lower-case letters, digits and _ */
  const char* version; /* the vendor's own; change it whenever candidates change */
  void* context;       /* passed back to the slots that take one */
  const tenon_device_slots* device;
  const tenon_memory_slots* memory;
  const tenon_stream_slots* streams;
  const tenon_virtual_memory_slots* virtual_memory;
  const tenon_pinned_memory_slots* pinned_memory;
  const tenon_operation_slots* operations;
  const tenon_kernel_slots* kernels;
  const tenon_graph_slots* graphs;
  const tenon_sharing_slots* sharing;
} tenon_plugin;
#define TENON_PLUGIN_SIZE TENON_SIZE_THROUGH(tenon_plugin, sharing)

typedef uint32_t tenon_log_level;
enum { TENON_LOG_ERROR = 1, TENON_LOG_WARNING = 2, TENON_LOG_INFO = 3, TENON_LOG_DEBUG = 4 };

/* What the loading program offers; it lasts as long as the process. The first three fields keep
 * their place in every version. Read the others only if abi_major is your own. */
typedef struct tenon_services {
  uint32_t size;
  uint16_t abi_major;
  uint16_t abi_minor;
  void (*log)(tenon_log_level level, const char* message); /* from any thread */
} tenon_services;
#define TENON_SERVICES_SIZE TENON_SIZE_THROUGH(tenon_services, log)

/* The one symbol that a plugin exports. It touches no driver, may be called many times, and returns
 * a table that lasts as long as the process. A plugin that does not speak the services' major
 * version returns its own table all the same, so that the refusal can name both. */
TENON_EXPORT const tenon_plugin* tenon_plugin_open(const tenon_services* services);

#ifdef __cplusplus
}
#endif

#endif
