/* The runtime, its plugins and its devices. See tenon.h for the rules of every call. */
#ifndef TENON_RUNTIME_H
#define TENON_RUNTIME_H

#include "plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tenon_runtime tenon_runtime;

/* Borrowed from the runtime. It stays valid while the runtime, or any object made from it, does. */
typedef struct tenon_device tenon_device;

/* The library's release, as "0.1.0". */
TENON_EXPORT const char* tenon_version(void);

/* Why this thread's latest failed call failed; never null. Valid until another of its calls fails.
 * The wording may change between releases. */
TENON_EXPORT const char* tenon_last_error(void);

/* As "invalid argument"; never null, and valid for as long as the process. */
TENON_EXPORT const char* tenon_status_name(tenon_status status);

typedef uint32_t tenon_runtime_flags;
enum { TENON_RUNTIME_NO_DISCOVERY = 1 << 0 /* only the plugins that the program adds */ };

/* Zero or null in a field means its default. */
typedef struct tenon_runtime_options {
  uint32_t size;
  tenon_runtime_flags flags;
  const char* plugins;   /* an allow-list of plugin files, as "host,cuda"; default TENON_PLUGINS */
  const char* cache_dir; /* of the tuning cache, or "" for none; default TENON_CACHE_DIR */
  const char* job;       /* these three start each device's full name; default "localhost", 0, 0 */
  uint32_t replica;
  uint32_t task;
} tenon_runtime_options;
#define TENON_RUNTIME_OPTIONS_SIZE TENON_SIZE_THROUGH(tenon_runtime_options, task)

/* Loads the plugins on TENON_PLUGIN_PATH and those beside the library, and starts no driver. A file
 * that cannot be used is skipped, with a reason. `options` may be null. */
TENON_EXPORT tenon_status tenon_runtime_create(const tenon_runtime_options* options,
                                               tenon_runtime** out_runtime);
TENON_EXPORT void tenon_runtime_destroy(tenon_runtime* runtime);

/* Adds the plugin in a file. A name that is taken is TENON_ALREADY_EXISTS, and one that the
 * allow-list leaves out is TENON_UNAVAILABLE. The message starts with the path. */
TENON_EXPORT tenon_status tenon_runtime_load_plugin(tenon_runtime* runtime, const char* path);

/* Adds a plugin of the calling program. Its slots and context must outlive the runtime. */
TENON_EXPORT tenon_status tenon_runtime_add_plugin(tenon_runtime* runtime,
                                                   const tenon_plugin* plugin);

/* Starts every plugin's driver. Writes up to `capacity` devices, the best for running operations
 * first, and counts them all. `out_devices` may be null if `capacity` is 0. */
TENON_EXPORT tenon_status tenon_runtime_devices(tenon_runtime* runtime, tenon_device** out_devices,
                                                uint32_t capacity, uint32_t* out_count);

/* A file that gave no device, or fewer than it listed. The runtime owns the texts. */
typedef struct tenon_skipped_plugin {
  const char* path; /* the plugin's name, if it has no file */
  const char* reason;
} tenon_skipped_plugin;

/* Starts every plugin's driver, and lists as tenon_runtime_devices does. */
TENON_EXPORT tenon_status tenon_runtime_skipped(tenon_runtime* runtime,
                                                tenon_skipped_plugin* out_skipped,
                                                uint32_t capacity, uint32_t* out_count);

/* Calls `visit` with each file that discovery would load, and loads none: a tool can try each in a
 * process of its own first. `options` may be null. */
TENON_EXPORT tenon_status tenon_find_plugin_files(const tenon_runtime_options* options,
                                                  void (*visit)(void* user, const char* path),
                                                  void* user);

/* These texts live as long as the device, and are empty for a null one. */
TENON_EXPORT const char* tenon_device_name(const tenon_device* device);   /* as "cuda:0" */
TENON_EXPORT const char* tenon_device_plugin(const tenon_device* device); /* as "cuda" */
/* As "NVIDIA H200 sm_9.0 with 150109880320B RAM and 132 cores": alike for devices that are. */
TENON_EXPORT const char* tenon_device_identity(const tenon_device* device);

/* Fills no more than out_info->size bytes. */
TENON_EXPORT tenon_status tenon_device_describe(const tenon_device* device,
                                                tenon_device_info* out_info);

/* The name of one feature bit, as "virtual_memory"; null for any other value. */
TENON_EXPORT const char* tenon_feature_name(tenon_features feature);

/* The bytes that this runtime holds from the driver, and an estimate of what more there is. */
TENON_EXPORT tenon_status tenon_device_memory_usage(tenon_device* device, uint64_t* out_held,
                                                    uint64_t* out_available);

#ifdef __cplusplus
}
#endif

#endif
