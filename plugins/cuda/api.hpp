// The CUDA driver's entry points, opened at run time: TENON_CU(cuMemAlloc, &address, bytes).
#pragma once

#include <cuda.h>
#include <tenon/plugin.h>

#include "plugins/common/vendor_library.hpp"
#include "plugins/gpu/entry.hpp"

namespace tenon::cuda {

// Throws TENON_UNAVAILABLE if there is no driver.
const plugin::VendorLibrary& driver_library();

tenon_status status_of(CUresult result);
[[noreturn]] void throw_driver_error(CUresult result, const char* call);

inline void check(CUresult result, const char* call) {
  if (result != CUDA_SUCCESS) [[unlikely]] {
    throw_driver_error(result, call);
  }
}

}  // namespace tenon::cuda

// Gives the call's CUresult.
#define TENON_CU_TRY(name, ...) \
  TENON_VENDOR_ENTRY(::tenon::cuda::driver_library(), name)(__VA_ARGS__)

// Throws if the call fails.
#define TENON_CU(name, ...) ::tenon::cuda::check(TENON_CU_TRY(name, __VA_ARGS__), #name)
