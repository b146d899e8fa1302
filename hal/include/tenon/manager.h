/* The device manager: it loads functions on a device, accounts for their memory, and runs many
 * requests at once. See tenon.h for the rules of every call.
 *
 * Requests. A call that takes a callback queues a request. If the call returns TENON_OK, the
 * callback fires exactly once, on a thread of the manager or in a stop; otherwise it never fires.
 * With a null callback the calling thread does the work and gets the request's own status. A full
 * queue is TENON_QUEUE_FULL, and a manager that is not started TENON_FAILED_PRECONDITION. Requests
 * are ordered neither with each other nor with the caller's streams: wait for a load, an upload or
 * a kernel before the run that needs it. A callback may queue requests; a blocking form, a start
 * or a stop of its own manager there is TENON_FAILED_PRECONDITION. */
#ifndef TENON_MANAGER_H
#define TENON_MANAGER_H

#include "module.h"
#include "tuning.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Tensors and bindings -------------------------------------------------------------------- */

/* Elements that know where they live: on the host, or resident on a device. */
typedef struct tenon_tensor tenon_tensor;

/* A tensor on the host. With null `data` it owns zeroed memory, and `bytes` is 0. Otherwise it
 * borrows `bytes` of the caller's, which must outlive its use. They may be fewer than the shape
 * needs: the rest reads as zero, and such a tensor cannot be an output. */
TENON_EXPORT tenon_status tenon_tensor_create(const tenon_shape* shape, void* data, uint64_t bytes,
                                              tenon_tensor** out_tensor);
/* A tensor that is resident in the caller's memory, which holds its elements and must outlive its
 * use. It has none on the host, so uploading or downloading it is TENON_FAILED_PRECONDITION. */
TENON_EXPORT tenon_status tenon_tensor_create_resident(tenon_device* device,
                                                       const tenon_shape* shape,
                                                       tenon_address address,
                                                       tenon_tensor** out_tensor);
/* Bindings and requests that use the tensor keep it alive. */
TENON_EXPORT void tenon_tensor_destroy(tenon_tensor* tensor);

typedef struct tenon_tensor_info {
  uint32_t size;
  uint32_t is_on_host; /* 1 if the host's memory is up to date */
  tenon_shape shape;
  void* data; /* the host's memory, which never moves */
  uint64_t bytes;
  tenon_device* device; /* where it is resident, or null. Runs read and write that copy. */
  tenon_address address;
} tenon_tensor_info;
#define TENON_TENSOR_INFO_SIZE TENON_SIZE_THROUGH(tenon_tensor_info, address)

/* Fills no more than out_info->size bytes. */
TENON_EXPORT tenon_status tenon_tensor_describe(const tenon_tensor* tensor,
                                                tenon_tensor_info* out_info);

/* Tensors by the names of inputs and outputs. Names that a function lacks are ignored. */
typedef struct tenon_bindings tenon_bindings;

TENON_EXPORT tenon_status tenon_bindings_create(tenon_bindings** out_bindings);
TENON_EXPORT void tenon_bindings_destroy(tenon_bindings* bindings);

/* Replaces what the name had. Runs already queued keep the tensors that they were given. */
TENON_EXPORT tenon_status tenon_bindings_set(tenon_bindings* bindings, const char* name,
                                             tenon_tensor* tensor);

/* Another handle to the bound tensor, which the caller destroys; or TENON_NOT_FOUND. */
TENON_EXPORT tenon_status tenon_bindings_get(const tenon_bindings* bindings, const char* name,
                                             tenon_tensor** out_tensor);

typedef uint32_t tenon_download_flags;
enum { TENON_DOWNLOAD_KEEP = 1 << 0 /* the tensor stays resident too */ };

/* Downloads every resident tensor that has host memory, from whichever device, and blocks. */
TENON_EXPORT tenon_status tenon_bindings_to_host(tenon_bindings* bindings,
                                                 tenon_download_flags flags);

/* ---- The manager ----------------------------------------------------------------------------- */

typedef struct tenon_manager tenon_manager;

typedef uint32_t tenon_manager_flags;
enum {
  TENON_MANAGER_INLINE = 1 << 0 /* no queue: the calling thread works, and fires callbacks */
};

#define TENON_MAX_MANAGER_STREAMS 64

/* Zero in a field means its default. */
typedef struct tenon_manager_options {
  uint32_t size;
  tenon_manager_flags flags;
  uint64_t max_memory;     /* for what is loaded; default the device's own memory */
  uint32_t streams;        /* runs in flight; default 4, or 1 on a CPU or without streams */
  uint32_t queue_capacity; /* requests that wait; default 1024 */
} tenon_manager_options;
#define TENON_MANAGER_OPTIONS_SIZE TENON_SIZE_THROUGH(tenon_manager_options, queue_capacity)

/* `device_name` is as in placement.h, and "" is the best device. `options` may be null. */
TENON_EXPORT tenon_status tenon_manager_create(tenon_runtime* runtime, const char* device_name,
                                               const tenon_manager_options* options,
                                               tenon_manager** out_manager);
/* Stops it first. Not from one of its callbacks. */
TENON_EXPORT void tenon_manager_destroy(tenon_manager* manager);

/* Null for a null manager. */
TENON_EXPORT tenon_device* tenon_manager_device(const tenon_manager* manager);

/* Both may be repeated. Stopping fires the callbacks of queued requests with TENON_CANCELLED and
 * waits for those in progress. Loaded functions stay, for the next start. */
TENON_EXPORT tenon_status tenon_manager_start(tenon_manager* manager);
TENON_EXPORT tenon_status tenon_manager_stop(tenon_manager* manager);

/* The maximum memory, and what is left of it after the cost of everything loaded. */
TENON_EXPORT tenon_status tenon_manager_memory(const tenon_manager* manager, uint64_t* out_maximum,
                                               uint64_t* out_available);

/* `message` is empty on success, and valid during the call. */
typedef void (*tenon_done)(void* user, tenon_status status, const char* message);

/* ---- Loading --------------------------------------------------------------------------------- */

/* How f32 values are computed. Inputs and outputs keep their declared types. With F16 and BF16, a
 * finite constant beyond the type's range becomes its largest finite value. */
typedef uint32_t tenon_precision;
enum {
  TENON_PRECISION_F32 = 0,
  TENON_PRECISION_TF32 = 1,
  TENON_PRECISION_F16 = 2,
  TENON_PRECISION_BF16 = 3
};

typedef uint32_t tenon_load_flags;
enum { TENON_LOAD_DETERMINISTIC = 1 << 0 /* the same inputs give the same bits in any process */ };

/* Zero or null in a field means its default. */
typedef struct tenon_load_options {
  uint32_t size;
  tenon_load_flags flags;
  tenon_precision precision;
  tenon_effort effort;
  const char* const* functions; /* default all of the module's */
  uint64_t function_count;
  uint64_t workspace_cap; /* for each stream; by default it follows from the largest operation */
  tenon_tuning_progress progress; /* called on the thread that loads, before the load's callback */
  void* progress_user;
} tenon_load_options;
#define TENON_LOAD_OPTIONS_SIZE TENON_SIZE_THROUGH(tenon_load_options, progress_user)

/* What this load would now take from the available memory: the constants that are not there yet,
 * room to pack them, and working memory and the workspace cap for each stream. It needs no start
 * and tunes nothing. A load takes more only if a step has no candidate within the default cap, or
 * if packing grows constants past their room; then it may still be TENON_OUT_OF_MEMORY. `options`
 * may be null, here and in tenon_manager_load. */
TENON_EXPORT tenon_status tenon_manager_load_cost(tenon_manager* manager,
                                                  const tenon_module* module,
                                                  const tenon_load_options* options,
                                                  uint64_t* out_bytes);

/* Optimises, tunes and uploads all of the functions, or none. Operations that the device lacks run
 * on the host. A name that is loaded is TENON_ALREADY_EXISTS, and a cost above what is available
 * TENON_OUT_OF_MEMORY. The module may be destroyed as soon as the call returns. */
TENON_EXPORT tenon_status tenon_manager_load(tenon_manager* manager, const tenon_module* module,
                                             const tenon_load_options* options, tenon_done done,
                                             void* user);

/* Waits for the function's runs, queued ones too. An unknown name is TENON_NOT_FOUND, here and
 * wherever a function is named. */
TENON_EXPORT tenon_status tenon_manager_evict(tenon_manager* manager, const char* function,
                                              tenon_done done, void* user);

/* ---- Transfers ------------------------------------------------------------------------------- */

/* Copies the host's memory to the manager's device, where the tensor becomes resident: at `into`,
 * which the caller owns and keeps while it is; or, with 0, where it already is or in new memory.
 * A tensor that a run left newer on a device is moved from there, unless it is overwritten in
 * place. Resident tensors do not count against the maximum memory. */
TENON_EXPORT tenon_status tenon_manager_upload(tenon_manager* manager, tenon_tensor* tensor,
                                               tenon_address into, tenon_done done, void* user);

/* Brings a tensor to the host, and gives up the device's copy. One that is not resident stays. */
TENON_EXPORT tenon_status tenon_manager_download(tenon_manager* manager, tenon_tensor* tensor,
                                                 tenon_download_flags flags, tenon_done done,
                                                 void* user);

/* Copies the tensor into a static input of a loaded function, and so of every function of its
 * module. Runs that have started keep the value that they found. */
TENON_EXPORT tenon_status tenon_manager_upload_static(tenon_manager* manager, const char* function,
                                                      const char* input, tenon_tensor* tensor,
                                                      tenon_done done, void* user);

/* ---- Running --------------------------------------------------------------------------------- */

/* `bindings` is the pointer that the run was given. The run keeps their tensors alive, but not the
 * bindings themselves. */
typedef void (*tenon_run_done)(void* user, uint64_t run_id, tenon_status status,
                               const char* message, tenon_bindings* bindings);

/* Every input but the static ones is bound to a tensor of its shape, on the host or any device. An
 * output that is not bound gets a new tensor on the host, in `bindings`, which their next run
 * overwrites. Until the run ends, the caller neither writes nor transfers its tensors. Those
 * resident on the manager's device are used in place. `out_run_id` may be null; it is written
 * before the callback can fire. */
TENON_EXPORT tenon_status tenon_manager_run(tenon_manager* manager, const char* function,
                                            tenon_bindings* bindings, tenon_run_done done,
                                            void* user, uint64_t* out_run_id);

/* ---- Reports --------------------------------------------------------------------------------- */

/* What a loaded function became. It owns the texts in its steps. */
typedef struct tenon_report tenon_report;

/* With `measure_with` not null, it also runs the function a few times on those bindings, on this
 * thread, to time each step. */
TENON_EXPORT tenon_status tenon_report_create(tenon_manager* manager, const char* function,
                                              tenon_bindings* measure_with,
                                              tenon_report** out_report);
TENON_EXPORT void tenon_report_destroy(tenon_report* report);

typedef struct tenon_report_summary {
  uint32_t size;
  uint32_t steps;
  uint64_t tuned;        /* distinct problems that the function's load timed */
  uint64_t cache_hits;   /* and those that it found in the tuning cache */
  uint64_t fallback_ops; /* steps on another device, or with a last-resort candidate */
  uint64_t constant_bytes;
  uint64_t working_bytes; /* for each stream, as the next is */
  uint64_t workspace_bytes;
} tenon_report_summary;
#define TENON_REPORT_SUMMARY_SIZE TENON_SIZE_THROUGH(tenon_report_summary, workspace_bytes)

/* Fills no more than out_summary->size bytes. */
TENON_EXPORT tenon_status tenon_report_summarize(const tenon_report* report,
                                                 tenon_report_summary* out_summary);

/* One operation, or one transfer between devices. A time of 0 is unknown. */
typedef struct tenon_step {
  uint32_t size;
  uint32_t is_fallback;
  const char* description; /* as "convolution+bias+relu f16[1x3x224x224] ..." */
  const char* device;
  const char* winner;      /* the candidate's id; empty for a transfer */
  const char* first_guess; /* the id of the candidate that the plugin listed first */
  uint64_t winner_nanoseconds;
  uint64_t first_guess_nanoseconds;
  uint64_t measured_nanoseconds;
  uint64_t operations; /* a multiply and add is two */
  uint64_t bytes;      /* read and written */
} tenon_step;
#define TENON_STEP_SIZE TENON_SIZE_THROUGH(tenon_step, bytes)

/* Steps are numbered from 0, in running order. Fills no more than out_step->size bytes. */
TENON_EXPORT tenon_status tenon_report_step(const tenon_report* report, uint32_t index,
                                            tenon_step* out_step);

#ifdef __cplusplus
}
#endif

#endif
