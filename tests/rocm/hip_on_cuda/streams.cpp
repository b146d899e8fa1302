#include <map>
#include <mutex>
#include <optional>
#include <set>

#include "tests/rocm/hip_on_cuda/forward.hpp"

using namespace hip_on_cuda;

namespace {

struct Known {
  std::mutex mutex;
  // Where each event was last recorded; nothing once that stream is destroyed.
  std::map<hipEvent_t, std::optional<hipStream_t>> recorded_on;
  // HIP does not reset a stream when a ruined recording ends.
  std::set<hipStream_t> ruined;
};
Known& known = *new Known;

CUevent cu(hipEvent_t event) { return as<CUevent>(event); }

bool refuses_fill(const void* start, size_t bytes) {
  return release() < release(6, 3) && leaves_its_page(start, bytes);
}

}  // namespace

CUstream hip_on_cuda::cu(hipStream_t stream) {
  if (as<CUstream>(stream) == CU_STREAM_LEGACY) crash("hipStreamLegacy is taken for a pointer");
  return as<CUstream>(stream);
}

bool hip_on_cuda::records(hipStream_t stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return stream && FORWARD(cuStreamIsCapturing, cu(stream), &status) == hipSuccess &&
         status == CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned flags) {
  return FORWARD(cuStreamCreate, as<CUstream*>(stream), flags);
}

hipError_t hipStreamDestroy(hipStream_t stream) {
  if (!records(stream)) static_cast<void>(hipStreamSynchronize(stream));
  const std::lock_guard lock(known.mutex);
  for (auto& [event, on] : known.recorded_on) {
    if (on == stream) on.reset();
  }
  known.ruined.erase(stream);
  return FORWARD(cuStreamDestroy, cu(stream));
}

hipError_t hipStreamSynchronize(hipStream_t stream) {
  return FORWARD(cuStreamSynchronize, cu(stream));
}

hipError_t hipMemcpyAsync(void* dst, const void* src, size_t sizeBytes, hipMemcpyKind kind,
                          hipStream_t stream) {
  switch (kind) {
    case hipMemcpyHostToDevice:
      return FORWARD(cuMemcpyHtoDAsync, address(dst), src, sizeBytes, cu(stream));
    case hipMemcpyDeviceToHost:
      return FORWARD(cuMemcpyDtoHAsync, dst, address(src), sizeBytes, cu(stream));
    case hipMemcpyDeviceToDevice:
      return FORWARD(cuMemcpyDtoDAsync, address(dst), address(src), sizeBytes, cu(stream));
    default:
      return refuse(hipErrorInvalidMemcpyDirection);
  }
}

hipError_t hipMemcpy3DAsync(const hipMemcpy3DParms* p, hipStream_t stream) {
  for (const hipPitchedPtr& side : {p->srcPtr, p->dstPtr}) {
    if (side.pitch < p->extent.width) return refuse(hipErrorInvalidPitchValue);
    if (side.pitch >= kPitchLimit || side.ysize < p->extent.height) return refuse();
    const size_t last_row = (p->extent.depth - 1) * side.ysize + p->extent.height - 1;
    if (!leaves_its_page(side.ptr, last_row * side.pitch + p->extent.width)) continue;
    if (records(stream)) crash("a recorded box spans mappings");
    return refuse();
  }
  const auto place = [&](hipMemcpyKind kind_on_host) {
    return p->kind == kind_on_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
  };
  const CUDA_MEMCPY3D copy{.srcMemoryType = place(hipMemcpyHostToDevice),
                           .srcHost = p->srcPtr.ptr,
                           .srcDevice = address(p->srcPtr.ptr),
                           .srcPitch = p->srcPtr.pitch,
                           .srcHeight = p->srcPtr.ysize,
                           .dstMemoryType = place(hipMemcpyDeviceToHost),
                           .dstHost = p->dstPtr.ptr,
                           .dstDevice = address(p->dstPtr.ptr),
                           .dstPitch = p->dstPtr.pitch,
                           .dstHeight = p->dstPtr.ysize,
                           .WidthInBytes = p->extent.width,
                           .Height = p->extent.height,
                           .Depth = p->extent.depth};
  return FORWARD(cuMemcpy3DAsync, &copy, cu(stream));
}

hipError_t hipMemsetD8Async(hipDeviceptr_t dest, unsigned char value, size_t count,
                            hipStream_t stream) {
  if (refuses_fill(dest, count)) return refuse();
  return FORWARD(cuMemsetD8Async, address(dest), value, count, cu(stream));
}

hipError_t hipMemsetD16Async(hipDeviceptr_t dest, unsigned short value, size_t count,
                             hipStream_t stream) {
  if (refuses_fill(dest, count * sizeof value)) return refuse();
  return FORWARD(cuMemsetD16Async, address(dest), value, count, cu(stream));
}

hipError_t hipMemsetD32Async(hipDeviceptr_t dst, int value, size_t count, hipStream_t stream) {
  if (refuses_fill(dst, count * sizeof value)) return refuse();
  return FORWARD(cuMemsetD32Async, address(dst), value, count, cu(stream));
}

hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned flags) {
  return FORWARD(cuEventCreate, as<CUevent*>(event), flags);
}

hipError_t hipEventDestroy(hipEvent_t event) {
  const std::lock_guard lock(known.mutex);
  known.recorded_on.erase(event);
  return FORWARD(cuEventDestroy, cu(event));
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
  const hipError_t result = FORWARD(cuEventRecord, cu(event), cu(stream));
  const std::lock_guard lock(known.mutex);
  known.recorded_on[event] = stream;
  return result;
}

hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags) {
  std::unique_lock lock(known.mutex);
  if (const auto found = known.recorded_on.find(event); found != known.recorded_on.end()) {
    const std::optional<hipStream_t> on = found->second;
    if (!on) crash("the event's stream was destroyed");
    if (records(*on)) return refuse(hipErrorStreamCaptureIsolation);
  }
  lock.unlock();
  return flags != 0 ? refuse() : FORWARD(cuStreamWaitEvent, cu(stream), cu(event), 0);
}

// hipEventQuery and hipEventSynchronize are left out: plugins/rocm/driver_events.cpp says why.
hipError_t hipEventElapsedTime(float* ms, hipEvent_t start, hipEvent_t stop) {
  return FORWARD(cuEventElapsedTime, ms, cu(start), cu(stop));
}

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode) {
  const std::lock_guard lock(known.mutex);
  known.ruined.erase(stream);
  return FORWARD(cuStreamBeginCapture, cu(stream), static_cast<CUstreamCaptureMode>(mode));
}

hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t* pGraph) {
  const hipError_t result = FORWARD(cuStreamEndCapture, cu(stream), as<CUgraph*>(pGraph));
  const std::lock_guard lock(known.mutex);
  if (result == hipErrorStreamCaptureInvalidated) known.ruined.insert(stream);
  return result;
}

hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus* pCaptureStatus) {
  const hipError_t result =
      FORWARD(cuStreamIsCapturing, cu(stream), as<CUstreamCaptureStatus*>(pCaptureStatus));
  const std::lock_guard lock(known.mutex);
  if (known.ruined.contains(stream)) *pCaptureStatus = hipStreamCaptureStatusInvalidated;
  return result;
}

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode* mode) {
  return FORWARD(cuThreadExchangeStreamCaptureMode, as<CUstreamCaptureMode*>(mode));
}

hipError_t hipGraphInstantiate(hipGraphExec_t* pGraphExec, hipGraph_t graph, hipGraphNode_t*, char*,
                               size_t) {
  return FORWARD(cuGraphInstantiateWithFlags, as<CUgraphExec*>(pGraphExec), as<CUgraph>(graph), 0);
}

hipError_t hipGraphDestroy(hipGraph_t graph) { return FORWARD(cuGraphDestroy, as<CUgraph>(graph)); }

hipError_t hipGraphLaunch(hipGraphExec_t graphExec, hipStream_t stream) {
  return FORWARD(cuGraphLaunch, as<CUgraphExec>(graphExec), cu(stream));
}

hipError_t hipGraphExecDestroy(hipGraphExec_t graphExec) {
  return FORWARD(cuGraphExecDestroy, as<CUgraphExec>(graphExec));
}
