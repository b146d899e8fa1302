#include "plugins/cuda/api.hpp"

#include "support/error.hpp"

namespace tenon::cuda {
namespace {

// A driver may be newer than the header, and the oldest header that we take has no names for these.
enum LaterResult {
  kCallRequiresNewerDriver = 36,
  kContained = 226,
  kTensorMemoryLeak = 721,
};

}  // namespace

tenon_status status_of(CUresult result) {
  switch (static_cast<int>(result)) {
    case CUDA_ERROR_OUT_OF_MEMORY:
      return TENON_OUT_OF_MEMORY;
    case CUDA_ERROR_INVALID_VALUE:
    case CUDA_ERROR_INVALID_HANDLE:
    case CUDA_ERROR_INVALID_IMAGE:
    case CUDA_ERROR_INVALID_PTX:
    case CUDA_ERROR_INVALID_SOURCE:
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
    case CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES:
    case CUDA_ERROR_INVALID_CLUSTER_SIZE:
      return TENON_INVALID_ARGUMENT;
    case CUDA_ERROR_NOT_FOUND:
      return TENON_NOT_FOUND;
    case CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED:
      return TENON_ALREADY_EXISTS;
    case CUDA_ERROR_NOT_SUPPORTED:
    case CUDA_ERROR_NOT_PERMITTED:
    case CUDA_ERROR_PEER_ACCESS_UNSUPPORTED:
    case CUDA_ERROR_TOO_MANY_PEERS:
      return TENON_UNSUPPORTED;
    case CUDA_ERROR_ILLEGAL_STATE:
    case CUDA_ERROR_NOT_READY:
    case CUDA_ERROR_CAPTURED_EVENT:
    case CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED:
    case CUDA_ERROR_STREAM_CAPTURE_INVALIDATED:
    case CUDA_ERROR_STREAM_CAPTURE_MERGE:
    case CUDA_ERROR_STREAM_CAPTURE_UNMATCHED:
    case CUDA_ERROR_STREAM_CAPTURE_UNJOINED:
    case CUDA_ERROR_STREAM_CAPTURE_ISOLATION:
    case CUDA_ERROR_STREAM_CAPTURE_IMPLICIT:
    case CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD:
      return TENON_FAILED_PRECONDITION;
    case CUDA_ERROR_NOT_INITIALIZED:
    case CUDA_ERROR_DEINITIALIZED:
    case CUDA_ERROR_STUB_LIBRARY:
    case CUDA_ERROR_DEVICE_UNAVAILABLE:
    case CUDA_ERROR_SYSTEM_NOT_READY:
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
    case CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
    case CUDA_ERROR_DEVICE_NOT_LICENSED:
    case CUDA_ERROR_JIT_COMPILER_NOT_FOUND:
    case CUDA_ERROR_JIT_COMPILATION_DISABLED:
    case CUDA_ERROR_MPS_CONNECTION_FAILED:
    case CUDA_ERROR_MPS_SERVER_NOT_READY:
    case CUDA_ERROR_MPS_MAX_CLIENTS_REACHED:
    case CUDA_ERROR_MPS_MAX_CONNECTIONS_REACHED:
    case kCallRequiresNewerDriver:
      return TENON_UNAVAILABLE;
    // After any of these, every later call in the context fails in the same way.
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_NVLINK_UNCORRECTABLE:
    case CUDA_ERROR_EXTERNAL_DEVICE:
    case CUDA_ERROR_CONTEXT_IS_DESTROYED:
    case CUDA_ERROR_MPS_RPC_FAILURE:
    case CUDA_ERROR_MPS_CLIENT_TERMINATED:
    case kContained:
    case kTensorMemoryLeak:
      return TENON_DEVICE_LOST;
    default:
      return TENON_INTERNAL;
  }
}

const plugin::VendorLibrary& driver_library() {
  // Never destroyed, since slots are called after `main` has returned.
  static const auto* library = new plugin::VendorLibrary("libcuda.so.1");
  return *library;
}

void throw_driver_error(CUresult result, const char* call) {
  const char* name = nullptr;
  const char* meaning = nullptr;
  TENON_CU_TRY(cuGetErrorName, result, &name);
  TENON_CU_TRY(cuGetErrorString, result, &meaning);
  fail(status_of(result), "{}: {} ({})", call, meaning ? meaning : "unknown error",
       name ? name : std::to_string(result));
}

}  // namespace tenon::cuda
