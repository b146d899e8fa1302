// HIP's entry points, opened at run time: TENON_HIP(hipMalloc, &pointer, bytes).
#pragma once

#include <hip/hip_runtime_api.h>
#include <hip/hip_version.h>

#include <string>

#include "plugins/gpu/driver.hpp"
#include "plugins/gpu/entry.hpp"

namespace tenon::rocm {

// Of the major version that the headers describe, since structs and enums differ between them.
// They throw TENON_UNAVAILABLE if it is not installed.
const plugin::VendorLibrary& runtime_library();
const plugin::VendorLibrary& compiler_library();

// As HIP_VERSION, of the library that is loaded.
int runtime_version();
inline bool is_older_than(int major, int minor) {
  return runtime_version() < major * 10'000'000 + minor * 100'000;
}
// As "6.3.42131".
std::string version_text(int version);
// The same, or "none".
std::string compiler_version();

// Handle 1 is hipStreamLegacy, which many calls before HIP 6.4 take for a pointer. Null is the same
// stream.
inline hipStream_t native(gpu::driver::Stream stream) {
  return reinterpret_cast<uintptr_t>(stream) == 1 ? nullptr : reinterpret_cast<hipStream_t>(stream);
}

// Whether HIP knows the byte as memory of this type, other than managed memory.
bool is_memory_of(hipMemoryType type, const void* pointer);

// HIP keeps a thread's last error, where the program's next hipGetLastError would find ours.
void forget_last_error();

inline hipError_t forgotten(hipError_t result) {
  if (result != hipSuccess && result != hipErrorNotReady) [[unlikely]] {
    forget_last_error();
  }
  return result;
}

[[noreturn]] void throw_runtime_error(hipError_t result, const char* call);

inline void check(hipError_t result, const char* call) {
  if (result != hipSuccess) [[unlikely]] {
    throw_runtime_error(result, call);
  }
}

}  // namespace tenon::rocm

#define TENON_HIP_ENTRY(name) TENON_VENDOR_ENTRY(::tenon::rocm::runtime_library(), name)

// Gives the call's hipError_t.
#define TENON_HIP_TRY(name, ...) ::tenon::rocm::forgotten(TENON_HIP_ENTRY(name)(__VA_ARGS__))

// Throws if the call fails.
#define TENON_HIP(name, ...) ::tenon::rocm::check(TENON_HIP_TRY(name, __VA_ARGS__), #name)

#define TENON_HIP_QUIETLY(name, ...) static_cast<void>(TENON_HIP_TRY(name, __VA_ARGS__))
