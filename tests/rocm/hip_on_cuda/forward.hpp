// The part of HIP that the rocm plugin calls, over the CUDA driver and NVRTC, for tests only. Where
// HIP allows less than CUDA, it fails as HIP does: with HIP's code, silently, or by a crash.
#pragma once

#include <hip/hip_runtime_api.h>
#include <hip/hip_version.h>

#include "plugins/cuda/api.hpp"

namespace hip_on_cuda {

// Those of the device that it claims to be, whose wavefronts are as wide as NVIDIA's warps.
inline constexpr char kArchitecture[] = "gfx1100";
inline constexpr unsigned kSharedBytes = 64 << 10;
inline constexpr unsigned kThreadsPerBlock = 1024;
inline constexpr size_t kPitchLimit = INT32_MAX;

// As HIP_VERSION, of the release whose behaviour it takes: HIP_ON_CUDA_RELEASE, or else 6.4.
int release();
constexpr int release(int major, int minor) { return major * 10'000'000 + minor * 100'000; }

// Where HIP crashes, hangs or computes something else.
[[noreturn]] void crash(const char* cause);

// It crashes on hipStreamLegacy, as HIP 6.3 does.
CUstream cu(hipStream_t stream);
bool records(hipStream_t stream);

int current_device();
int attribute(CUdevice_attribute which, int device = current_device());

// Keeps the context of the thread's device current. HIP itself leaves CUDA's context alone.
class Entered {
 public:
  Entered();
  Entered(const Entered&) = delete;
  ~Entered();

  CUresult result() const { return result_; }

 private:
  CUresult result_;
};

// Whether the range starts in a mapped page and ends beyond it.
bool leaves_its_page(const void* start, size_t bytes);

// Both keep the result as the thread's last error.
hipError_t refuse(hipError_t error = hipErrorInvalidValue);
hipError_t answer(CUresult result);

inline CUdeviceptr address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

// Handles are CUDA's own, and so are the values of the implicit streams.
template <class To, class From>
To as(From handle) {
  return reinterpret_cast<To>(handle);
}

}  // namespace hip_on_cuda

#define FORWARD(name, ...)                                                                        \
  ::hip_on_cuda::answer([&] {                                                                     \
    const ::hip_on_cuda::Entered entered;                                                         \
    return entered.result() == CUDA_SUCCESS ? TENON_CU_TRY(name, __VA_ARGS__) : entered.result(); \
  }())
