/* How a problem's candidate is chosen, and the cache that keeps the choice. See tenon.h for the
 * rules of every call. */
#ifndef TENON_TUNING_H
#define TENON_TUNING_H

#include "runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* At every effort, a candidate is checked against the reference before it is used or stored. */
typedef uint32_t tenon_effort;
enum {
  TENON_EFFORT_QUICK = 0,   /* the cache, else a short race among the likely candidates */
  TENON_EFFORT_NONE = 1,    /* the cache, else the first guess that passes the check */
  TENON_EFFORT_THOROUGH = 2 /* races every candidate, and supersedes a quick entry */
};

/* `done` of `total` distinct problems are settled. It is called on the thread that asked for
 * tuning, and must not tune. Any result but TENON_OK ends the call with TENON_CANCELLED, once the
 * compiling in progress has ended; what is settled stays in the cache. */
typedef tenon_status (*tenon_tuning_progress)(void* user, uint32_t done, uint32_t total);

/* Zero or null in a field means its default. */
typedef struct tenon_tuning_options {
  uint32_t size;
  tenon_effort effort;
  uint64_t workspace_limit; /* in bytes; by default there is none, and 1 rules out workspace */
  tenon_tuning_progress progress;
  void* progress_user;
} tenon_tuning_options;
#define TENON_TUNING_OPTIONS_SIZE TENON_SIZE_THROUGH(tenon_tuning_options, progress_user)

typedef uint32_t tenon_choice_source;
enum {
  TENON_CHOICE_CACHED = 1, /* found in the cache, or settled by another thread */
  TENON_CHOICE_RACED = 2,  /* timed by this call */
  TENON_CHOICE_CHECKED = 3 /* the first that passed the check; nothing was timed */
};

/* How a problem's candidate was chosen. The object that gave the report owns its texts. */
typedef struct tenon_tuning_report {
  uint32_t size;
  tenon_choice_source source;
  const char* problem; /* in words, as "convolution f16[1x64x56x56] * f16[64x64x3x3] ..." */
  const char* winner;
  const char* first_guess;
  uint64_t winner_nanoseconds; /* a time is 0 if it was never measured */
  uint64_t first_guess_nanoseconds;
  uint64_t workspace_bytes;
  tenon_candidate_flags flags;
  uint32_t candidates_tried; /* by this call */
  const char* rejections;    /* a line "id: reason" for each candidate that this call refused */
} tenon_tuning_report;
#define TENON_TUNING_REPORT_SIZE TENON_SIZE_THROUGH(tenon_tuning_report, rejections)

/* ---- The cache ------------------------------------------------------------------------------- */

/* A runtime has one cache, in memory over a folder that any number of processes may share. Tuning
 * fills and reads it by itself. Results for a device whose identity is unknown are never kept. */

typedef struct tenon_cache_entry {
  uint32_t size;
  tenon_effort effort;
  uint64_t workspace_bytes; /* the winner's */
  uint64_t winner_nanoseconds;
  uint64_t fallback_nanoseconds;
  tenon_candidate_flags winner_flags;
  tenon_candidate_flags fallback_flags;
  char winner[TENON_TEXT_BYTES];
  char fallback[TENON_TEXT_BYTES]; /* the best candidate that needs no workspace, or empty */
} tenon_cache_entry;
#define TENON_CACHE_ENTRY_SIZE TENON_SIZE_THROUGH(tenon_cache_entry, fallback)

/* Receives a result in one or more pieces, on the calling thread. */
typedef void (*tenon_bytes_sink)(void* user, const void* data, uint64_t bytes);

/* The folder, which the runtime owns; empty if nothing is kept on disk. */
TENON_EXPORT tenon_status tenon_cache_folder(tenon_runtime* runtime, const char** out_path);

/* The bytes of a problem's key and their hash, both alike on every machine. A device whose results
 * are not kept is TENON_FAILED_PRECONDITION, here and in tenon_cache_insert. */
TENON_EXPORT tenon_status tenon_cache_key(tenon_device* device, const tenon_problem* problem,
                                          tenon_bytes_sink sink, void* user, uint64_t* out_hash);

/* Fills no more than out_entry->size bytes. A miss is TENON_NOT_FOUND. */
TENON_EXPORT tenon_status tenon_cache_find(tenon_device* device, const tenon_problem* problem,
                                           tenon_cache_entry* out_entry);

/* Replaces any entry for the problem. The caller vouches for it: its candidates will be used
 * without a check, if the plugin knows them. */
TENON_EXPORT tenon_status tenon_cache_insert(tenon_device* device, const tenon_problem* problem,
                                             const tenon_cache_entry* entry);

/* These three cover every device, in memory and on disk. A folder that cannot be listed or changed
 * is TENON_UNAVAILABLE. An export is JSON, holds no code, and depends only on the entries. */
TENON_EXPORT tenon_status tenon_cache_count(tenon_runtime* runtime, uint64_t* out_count);
TENON_EXPORT tenon_status tenon_cache_reset(tenon_runtime* runtime);
TENON_EXPORT tenon_status tenon_cache_export(tenon_runtime* runtime, tenon_bytes_sink sink,
                                             void* user);

#define TENON_MAX_IMPORT_BYTES (512 << 20)

/* Adds all of an export's entries or none; an entry that took more effort than its replacement
 * stays. It counts the export's entries, and those of them that are for devices that are not
 * present, which are kept too; for that it starts every plugin's driver. A version that this build
 * cannot read is TENON_ABORTED, and bytes that do not parse are TENON_INVALID_ARGUMENT. */
TENON_EXPORT tenon_status tenon_cache_import(tenon_runtime* runtime, const void* data,
                                             uint64_t bytes, uint64_t* out_entries,
                                             uint64_t* out_for_absent_devices);

#ifdef __cplusplus
}
#endif

#endif
