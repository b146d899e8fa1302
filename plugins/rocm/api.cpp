#include "plugins/rocm/api.hpp"

#include "support/error.hpp"

namespace tenon::rocm {
namespace {

tenon_status status_of(hipError_t result) {
  switch (result) {
    case hipErrorOutOfMemory:
      return TENON_OUT_OF_MEMORY;
    case hipErrorInvalidValue:
    case hipErrorInvalidConfiguration:
    case hipErrorInvalidPitchValue:
    case hipErrorInvalidDevicePointer:
    case hipErrorInvalidHandle:
    case hipErrorContextIsDestroyed:  // HIP's word for a stream that it does not know
    case hipErrorInvalidImage:
    case hipErrorInvalidKernelFile:
    case hipErrorNoBinaryForGpu:
    case hipErrorSharedObjectInitFailed:
    case hipErrorLaunchOutOfResources:
      return TENON_INVALID_ARGUMENT;
    case hipErrorNotFound:
      return TENON_NOT_FOUND;
    case hipErrorHostMemoryAlreadyRegistered:
      return TENON_ALREADY_EXISTS;
    case hipErrorNotSupported:
    case hipErrorPeerAccessUnsupported:
      return TENON_UNSUPPORTED;
    case hipErrorIllegalState:
    case hipErrorNotReady:
      return TENON_FAILED_PRECONDITION;
    case hipErrorNotInitialized:
    case hipErrorDeinitialized:
    case hipErrorInsufficientDriver:
    case hipErrorNoDevice:
      return TENON_UNAVAILABLE;
    case hipErrorIllegalAddress:
    case hipErrorLaunchTimeOut:
    case hipErrorAssert:
    case hipErrorLaunchFailure:
    case hipErrorECCNotCorrectable:
      return TENON_DEVICE_LOST;
    default:
      const bool about_capture =
          result >= hipErrorStreamCaptureUnsupported && result <= hipErrorStreamCaptureWrongThread;
      return about_capture ? TENON_FAILED_PRECONDITION : TENON_INTERNAL;
  }
}

// After a fault HIP 7 fails every call, with a code that may as well stand for a bad argument.
bool fails_every_call() {
  int device = 0;
  const hipError_t result = TENON_HIP_TRY(hipGetDevice, &device);
  return result != hipSuccess && result != hipErrorNoDevice && result != hipErrorInvalidDevice;
}

// Never destroyed, since slots are called after `main` has returned.
const plugin::VendorLibrary& open_library(const char* name) {
  return *new plugin::VendorLibrary(fmt::format("lib{}.so.{}", name, HIP_VERSION_MAJOR),
                                    TENON_ROCM_LIBRARY_DIR);
}

}  // namespace

const plugin::VendorLibrary& runtime_library() {
  static const auto& library = open_library("amdhip64");
  return library;
}

const plugin::VendorLibrary& compiler_library() {
  // hipRTC is part of the runtime in HIP 5.2, and only a library of its own in HIP 7.
  static const auto& library = HIP_VERSION_MAJOR < 6 ? runtime_library() : open_library("hiprtc");
  return library;
}

int runtime_version() {
  static const int loaded = [] {
    int version = 0;
    TENON_HIP(hipRuntimeGetVersion, &version);
    return version;
  }();
  return loaded;
}

std::string version_text(int version) {
  return fmt::format("{}.{}.{}", version / 10'000'000, version / 100'000 % 100, version % 100'000);
}

bool is_memory_of(hipMemoryType type, const void* pointer) {
  hipPointerAttribute_t attributes{};
  // HIP 5 refuses a pointer that it does not know.
  if (TENON_HIP_TRY(hipPointerGetAttributes, &attributes, pointer) != hipSuccess) return false;
#if HIP_VERSION_MAJOR >= 6
  return attributes.type == type;
#else
  return attributes.memoryType == type && !attributes.isManaged;
#endif
}

void forget_last_error() { static_cast<void>(TENON_HIP_ENTRY(hipGetLastError)()); }

void throw_runtime_error(hipError_t result, const char* call) {
  const std::string_view name = TENON_HIP_ENTRY(hipGetErrorName)(result);
  const std::string_view meaning = TENON_HIP_ENTRY(hipGetErrorString)(result);
  const tenon_status status =
      fails_every_call() ? tenon_status{TENON_DEVICE_LOST} : status_of(result);
  if (meaning == name) fail(status, "{}: {}", call, name);
  fail(status, "{}: {} ({})", call, meaning, name);
}

}  // namespace tenon::rocm
