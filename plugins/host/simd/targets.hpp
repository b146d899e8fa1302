// Include before Highway. The choice among its targets is made here and not by libhwy, so that the
// plugin needs only Highway's headers and loads on a machine without the library.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>

#include "plugins/host/simd/kernels.hpp"

#if defined(__x86_64__)
#define HWY_COMPILE_ALL_ATTAINABLE
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_EMU128 | HWY_SCALAR))
#define TENON_HOST_BEST(name)                                  \
  (instruction_set() == InstructionSet::kAvx512 ? N_AVX3::name \
   : instruction_set() == InstructionSet::kAvx2 ? N_AVX2::name \
                                                : HWY_STATIC_DISPATCH(name))
#else
#define HWY_COMPILE_ONLY_STATIC
#define TENON_HOST_BEST(name) HWY_STATIC_DISPATCH(name)
#endif

// For loops over arrays of vectors, which must end up in registers.
#define TENON_UNROLLED _Pragma("GCC unroll 24")
