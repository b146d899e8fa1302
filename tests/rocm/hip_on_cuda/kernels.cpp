// hipRTC and modules. A code object is a cubin.
#include <elf.h>
#include <hip/hiprtc.h>

#include <algorithm>
#include <cstring>

#include "plugins/gpu/driver.hpp"
#include "support/error.hpp"
#include "tests/rocm/hip_on_cuda/forward.hpp"

using namespace hip_on_cuda;
namespace cuda_driver = tenon::gpu::driver;

namespace {

// Makes a kernel take the branches that it takes on AMD's compiler, and takes away what HIP lacks.
constexpr char kPrelude[] = R"(
struct HipHalf {
  HipHalf() = default;
  __device__ HipHalf(float wide) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(wide)); }
  __device__ operator float() const {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(bits));
    return wide;
  }
  unsigned short bits;
};
template <class To, class From>
__device__ To hip_bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}
template <class Value>
__device__ Value hip_shfl_xor(Value value, int mask) { return __shfl_xor_sync(~0U, value, mask); }
#define _Float16 HipHalf
#define __builtin_bit_cast(To, from) hip_bit_cast<To>(from)
#define __shfl_xor hip_shfl_xor
#define __shfl_xor_sync not_in_hip
#define __syncwarp not_in_hip
#define asm not_in_hip
#undef __CUDA_ARCH__
#define __HIPCC_RTC__ 1
#define __HIP_DEVICE_COMPILE__ 1
#line 1
)";

struct Program {
  std::string source;
  std::string log;
  tenon::gpu::Image code;
};

Program& program_of(hiprtcProgram program) { return *as<Program*>(program); }

cuda_driver::Function function_of(hipFunction_t function) {
  return as<cuda_driver::Function>(function);
}

int function_attribute(hipFunction_t function, CUfunction_attribute which) {
  int value = 0;
  TENON_CU_TRY(cuFuncGetAttribute, &value, which, as<CUfunction>(function));
  return value;
}

}  // namespace

const char* hiprtcGetErrorString(hiprtcResult result) {
  return result == HIPRTC_ERROR_COMPILATION ? "HIPRTC_ERROR_COMPILATION"
                                            : "HIPRTC_ERROR_INVALID_OPTION";
}

#if HIP_VERSION_MAJOR >= 7
using Texts = const char* const*;
#else
using Texts = const char**;
#endif

hiprtcResult hiprtcCreateProgram(hiprtcProgram* prog, const char* src, const char*, int, Texts,
                                 Texts) {
  *prog = as<hiprtcProgram>(new Program{std::string(kPrelude) + src});
  return HIPRTC_SUCCESS;
}

hiprtcResult hiprtcDestroyProgram(hiprtcProgram* prog) {
  delete &program_of(*prog);
  return HIPRTC_SUCCESS;
}

hiprtcResult hiprtcCompileProgram(hiprtcProgram prog, int numOptions, Texts options) {
  Program& program = program_of(prog);
  const std::vector<std::string> given(options, options + numOptions);
  std::vector<std::string> passed{"-std=c++14"};
  for (const std::string& option : given) {
    if (option.starts_with("-std=")) {
      passed.front() = option;
    } else if (option.starts_with("-D")) {
      passed.push_back(option);
    } else if (option != fmt::format("--gpu-architecture={}", kArchitecture)) {
      program.log = option;
      return HIPRTC_ERROR_INVALID_OPTION;
    }
  }
  try {
    const std::string card =
        fmt::format("sm_{}{}", attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
                    attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
    program.code = cuda_driver::compile(program.source, card, passed);
    return HIPRTC_SUCCESS;
  } catch (const tenon::Error& error) {
    program.log = error.what();
    return HIPRTC_ERROR_COMPILATION;
  }
}

hiprtcResult hiprtcGetProgramLogSize(hiprtcProgram prog, size_t* logSizeRet) {
  *logSizeRet = program_of(prog).log.size();
  return HIPRTC_SUCCESS;
}

hiprtcResult hiprtcGetProgramLog(hiprtcProgram prog, char* log) {
  std::ranges::copy(program_of(prog).log, log);
  return HIPRTC_SUCCESS;
}

hiprtcResult hiprtcGetCodeSize(hiprtcProgram prog, size_t* codeSizeRet) {
  *codeSizeRet = program_of(prog).code.size();
  return HIPRTC_SUCCESS;
}

hiprtcResult hiprtcGetCode(hiprtcProgram prog, char* code) {
  std::ranges::copy(program_of(prog).code, as<std::byte*>(code));
  return HIPRTC_SUCCESS;
}

hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
  if (std::memcmp(image, ELFMAG, SELFMAG) != 0) crash("an image of another format or target");
  return FORWARD(cuModuleLoadData, as<CUmodule*>(module), image);
}

hipError_t hipModuleUnload(hipModule_t module) {
  return FORWARD(cuModuleUnload, as<CUmodule>(module));
}

hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* kname) {
  const hipError_t found =
      FORWARD(cuModuleGetFunction, as<CUfunction*>(function), as<CUmodule>(module), kname);
  if (found != hipSuccess) return found;
  return FORWARD(cuFuncSetAttribute, as<CUfunction>(*function),
                 CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                 kSharedBytes - function_attribute(*function, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES));
}

hipError_t hipFuncGetAttribute(int* value, hipFunction_attribute attrib, hipFunction_t hfunc) {
  return FORWARD(cuFuncGetAttribute, value, static_cast<CUfunction_attribute>(attrib),
                 as<CUfunction>(hfunc));
}

hipError_t hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int* numBlocks, hipFunction_t f,
                                                              int blockSize,
                                                              size_t dynSharedMemPerBlk) {
  return FORWARD(cuOccupancyMaxActiveBlocksPerMultiprocessor, numBlocks, as<CUfunction>(f),
                 blockSize, dynSharedMemPerBlk);
}

hipError_t hipModuleLaunchKernel(hipFunction_t f, unsigned gridDimX, unsigned gridDimY,
                                 unsigned gridDimZ, unsigned blockDimX, unsigned blockDimY,
                                 unsigned blockDimZ, unsigned sharedMemBytes, hipStream_t stream,
                                 void** kernelParams, void** extra) {
  const Entered in_context;
  if (in_context.result() != CUDA_SUCCESS) return answer(in_context.result());
  const unsigned threads = blockDimX * blockDimY * blockDimZ;
  if (threads != 1.0 * blockDimX * blockDimY * blockDimZ) crash("the size of a block wraps");
  if (release() < release(5, 3) && records(stream)) crash("a launch is not recorded");
  // HIP 5.2 documents kernelParams as not implemented.
  if (kernelParams || threads > kThreadsPerBlock || sharedMemBytes > kSharedBytes) return refuse();
  if (uint64_t{gridDimX} * blockDimX > UINT32_MAX) return refuse(hipErrorInvalidConfiguration);
  if (static_cast<int>(threads) > function_attribute(f, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)) {
    return refuse(hipErrorLaunchFailure);
  }
  if (sharedMemBytes + function_attribute(f, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES) > kSharedBytes) {
    return hipSuccess;  // it is dropped on its way to the device
  }
  if (extra && (extra[0] != HIP_LAUNCH_PARAM_BUFFER_POINTER ||
                extra[2] != HIP_LAUNCH_PARAM_BUFFER_SIZE || extra[4] != HIP_LAUNCH_PARAM_END)) {
    return refuse();
  }
  const auto parameters = cuda_driver::parameters_of(function_of(f));
  if (!parameters) return refuse(hipErrorInsufficientDriver);
  // HIP would read on. The plugin cannot know, since a cubin lacks AMD's metadata.
  if (parameters->bytes > (extra ? *static_cast<size_t*>(extra[3]) : 0)) return refuse();
  std::vector<void*> each;
  for (const size_t offset : parameters->offsets) {
    each.push_back(static_cast<char*>(extra[1]) + offset);
  }
  return FORWARD(cuLaunchKernel, as<CUfunction>(f), gridDimX, gridDimY, gridDimZ, blockDimX,
                 blockDimY, blockDimZ, sharedMemBytes, cu(stream), each.data(), nullptr);
}
