/* Tenon's C API, for runtimes. C99.
 *
 * Rules for every function, unless its comment says otherwise:
 * - It is thread-safe, except that callers serialise the calls that take one stream.
 * - It returns TENON_OK, or another status with a message in tenon_last_error(). A call that fails
 *   changes nothing. A null pointer is TENON_INVALID_ARGUMENT.
 * - Pointers are borrowed for the call. A struct that starts with `size` has it set by the caller,
 *   from its TENON_..._SIZE, also where the call fills the rest.
 * - What a `create` function gives, its `destroy` function takes back; destroying null does
 *   nothing. An object keeps alive what it depends on, so any order of destruction is safe.
 * - A callback borrows its pointers for the call, and returns: it neither throws nor jumps out.
 * - A forked child can use the CPU, through new streams and managers, and can destroy what it
 *   inherited. An accelerator that its parent had opened is TENON_FAILED_PRECONDITION.
 *
 * The plain data that runtimes and plugins share (statuses, device information, problems, the rules
 * for structs that grow) is in plugin.h.
 */
#ifndef TENON_TENON_H
#define TENON_TENON_H

#include "copy.h"
#include "kernel.h"
#include "manager.h"
#include "memory.h"
#include "module.h"
#include "operation.h"
#include "placement.h"
#include "runtime.h"
#include "stream.h"
#include "tuning.h"

#endif
