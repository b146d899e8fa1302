#include <algorithm>
#include <atomic>
#include <cctype>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>
#include <vector>

#include "support/error.hpp"
#include "tests/rocm/hip_on_cuda/forward.hpp"

namespace hip_on_cuda {
namespace {

thread_local int device_of_thread = 0;
thread_local hipError_t last_error = hipSuccess;
std::atomic<bool> faulted = false;

std::vector<CUcontext> retain_contexts() try {
  TENON_CU(cuInit, 0);
  int count = 0;
  TENON_CU(cuDeviceGetCount, &count);
  std::vector<CUcontext> retained(count);
  for (int device = 0; device < count; ++device) {
    TENON_CU(cuDevicePrimaryCtxRetain, &retained[device], device);
  }
  return retained;
} catch (const tenon::Error&) {
  return {};
}

const std::vector<CUcontext>& contexts() {
  static const auto& retained = *new std::vector(retain_contexts());
  return retained;
}

bool is_device(int device) { return device >= 0 && device < std::ssize(contexts()); }

}  // namespace

int release() {
  static const int chosen = [] {
    const char* text = std::getenv("HIP_ON_CUDA_RELEASE");
    char* dot = nullptr;
    const auto major = static_cast<int>(std::strtol(text ? text : "6.4", &dot, 10));
    if (*dot != '.') crash("HIP_ON_CUDA_RELEASE is not like 6.4");
    return release(major, static_cast<int>(std::strtol(dot + 1, nullptr, 10)));
  }();
  return chosen;
}

void crash(const char* cause) {
  std::fprintf(stderr, "HIP would not survive this: %s\n", cause);
  std::abort();
}

int current_device() { return device_of_thread; }

int attribute(CUdevice_attribute which, int device) {
  int value = 0;
  TENON_CU_TRY(cuDeviceGetAttribute, &value, which, device);
  return value;
}

Entered::Entered()
    : result_(contexts().empty() ? CUDA_ERROR_NO_DEVICE
                                 : TENON_CU_TRY(cuCtxPushCurrent, contexts()[device_of_thread])) {}

Entered::~Entered() {
  CUcontext left = nullptr;
  if (result_ == CUDA_SUCCESS) TENON_CU_TRY(cuCtxPopCurrent, &left);
}

hipError_t refuse(hipError_t error) { return last_error = error; }

// HIP took its codes from CUDA, but has only one for the faults of a kernel's instructions.
hipError_t answer(CUresult result) {
  if (result == CUDA_SUCCESS || result == CUDA_ERROR_NOT_READY) {
    return static_cast<hipError_t>(result);
  }
  // In HIP 7 the call that meets a fault succeeds, and all later ones fail with a vague code.
  if (result == CUDA_ERROR_ILLEGAL_ADDRESS && release() >= release(7, 0)) {
    return faulted.exchange(true) ? refuse(hipErrorUnknown) : hipSuccess;
  }
  const bool fault = result >= CUDA_ERROR_HARDWARE_STACK_ERROR && result < CUDA_ERROR_LAUNCH_FAILED;
  return refuse(fault ? hipErrorLaunchFailure : static_cast<hipError_t>(result));
}

}  // namespace hip_on_cuda

using namespace hip_on_cuda;

hipError_t hipGetLastError() { return std::exchange(last_error, hipSuccess); }

const char* hipGetErrorName(hipError_t hip_error) {
  const char* name = nullptr;
  TENON_CU_TRY(cuGetErrorName, static_cast<CUresult>(hip_error), &name);
  return name ? name : "hipErrorUnknown";
}

const char* hipGetErrorString(hipError_t hipError) { return hipGetErrorName(hipError); }

hipError_t hipRuntimeGetVersion(int* runtimeVersion) {
  *runtimeVersion = release();
  return hipSuccess;
}

hipError_t hipGetDeviceCount(int* count) {
  *count = static_cast<int>(contexts().size());
  return *count == 0 ? refuse(hipErrorNoDevice) : hipSuccess;
}

hipError_t hipGetDevice(int* deviceId) {
  if (faulted) return refuse(hipErrorUnknown);
  *deviceId = device_of_thread;
  return contexts().empty() ? refuse(hipErrorNoDevice) : hipSuccess;
}

hipError_t hipSetDevice(int deviceId) {
  if (!is_device(deviceId)) return refuse(hipErrorInvalidDevice);
  device_of_thread = deviceId;
  return hipSuccess;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t* prop, int deviceId) {
  if (!is_device(deviceId)) return refuse(hipErrorInvalidDevice);
  *prop = {};
  char card[128] = "";
  TENON_CU_TRY(cuDeviceGetName, card, sizeof card, deviceId);
  tenon::write_text(prop->name, fmt::format("HIP on {}", card));
  tenon::write_text(prop->gcnArchName, fmt::format("{}:xnack-", kArchitecture));
  prop->multiProcessorCount = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, deviceId);
  prop->warpSize = attribute(CU_DEVICE_ATTRIBUTE_WARP_SIZE, deviceId);
  prop->maxThreadsPerMultiProcessor =
      attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, deviceId);
  prop->l2CacheSize = attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, deviceId);
  prop->pciDomainID = attribute(CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID, deviceId);
  prop->pciBusID = attribute(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, deviceId);
  prop->pciDeviceID = attribute(CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID, deviceId);
  prop->sharedMemPerBlock = kSharedBytes;
  prop->memPitch = kPitchLimit;
  return FORWARD(cuDeviceTotalMem, &prop->totalGlobalMem, deviceId);
}

#if HIP_VERSION_MAJOR >= 6
hipError_t hipDeviceGetAttribute(int* pi, hipDeviceAttribute_t attr, int deviceId) {
  if (attr != hipDeviceAttributeVirtualMemoryManagementSupported) return refuse();
  return FORWARD(cuDeviceGetAttribute, pi, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED,
                 deviceId);
}
#endif

hipError_t hipDeviceGetPCIBusId(char* pciBusId, int len, int device) {
  const hipError_t result = FORWARD(cuDeviceGetPCIBusId, pciBusId, len, device);
  std::transform(pciBusId, pciBusId + strnlen(pciBusId, len), pciBusId,
                 [](unsigned char letter) { return std::tolower(letter); });
  return result;
}

hipError_t hipDeviceCanAccessPeer(int* canAccessPeer, int deviceId, int peerDeviceId) {
  return FORWARD(cuDeviceCanAccessPeer, canAccessPeer, deviceId, peerDeviceId);
}

hipError_t hipDeviceEnablePeerAccess(int peerDeviceId, unsigned flags) {
  if (!is_device(peerDeviceId)) return refuse(hipErrorInvalidDevice);
  return FORWARD(cuCtxEnablePeerAccess, contexts()[peerDeviceId], flags);
}

int hipGetStreamDeviceId(hipStream_t stream) {
  CUcontext owner = nullptr;
  if (FORWARD(cuStreamGetCtx, cu(stream), &owner) != hipSuccess) return -1;
  return static_cast<int>(std::ranges::find(contexts(), owner) - contexts().begin());
}
