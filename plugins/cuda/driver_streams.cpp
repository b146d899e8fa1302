// Streams, graphs and kernels of plugins/gpu/driver.hpp.
#include "plugins/cuda/api.hpp"
#include "plugins/gpu/driver.hpp"
#include "support/bytes.hpp"
#include "support/error.hpp"

namespace tenon::gpu::driver {
namespace {

CUstream native(Stream stream) { return reinterpret_cast<CUstream>(stream); }
CUevent native(Event event) { return reinterpret_cast<CUevent>(event); }
CUgraph native(Graph graph) { return reinterpret_cast<CUgraph>(graph); }
CUgraphExec native(Replayable graph) { return reinterpret_cast<CUgraphExec>(graph); }
CUmodule native(Module module) { return reinterpret_cast<CUmodule>(module); }
CUfunction native(Function function) { return reinterpret_cast<CUfunction>(function); }

}  // namespace

Stream create_stream() {
  CUstream stream = nullptr;
  TENON_CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  return reinterpret_cast<Stream>(stream);
}

void destroy_stream(Stream stream) { TENON_CU_TRY(cuStreamDestroy, native(stream)); }

bool is_implicit(Stream stream) { return !stream || native(stream) == CU_STREAM_LEGACY; }

bool belongs_to(Stream stream, Context context) {
  if (native(stream) == CU_STREAM_PER_THREAD) {
    fail(TENON_UNSUPPORTED, "the per-thread default stream is another stream on each thread");
  }
  CUcontext owner = nullptr;
  TENON_CU(cuStreamGetCtx, native(stream), &owner);
  return reinterpret_cast<Context>(owner) == context;
}

void synchronize(Stream stream) { TENON_CU(cuStreamSynchronize, native(stream)); }

void copy(Stream stream, tenon_direction direction, tenon_address to, tenon_address from,
          uint64_t bytes) {
  if (direction == TENON_TO_DEVICE) {
    TENON_CU(cuMemcpyHtoDAsync, to, pointer_at(from), bytes, native(stream));
  } else if (direction == TENON_TO_HOST) {
    TENON_CU(cuMemcpyDtoHAsync, pointer_at(to), from, bytes, native(stream));
  } else {
    TENON_CU(cuMemcpyDtoDAsync, to, from, bytes, native(stream));
  }
}

void copy_box(Stream stream, tenon_direction direction, const tenon_copy_box& box) {
  const CUDA_MEMCPY3D copy{
      .srcMemoryType = direction == TENON_TO_DEVICE ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE,
      .srcHost = pointer_at(box.from.address),
      .srcDevice = box.from.address,
      .srcPitch = box.from.row_pitch,
      .srcHeight = box.from.plane_pitch / box.from.row_pitch,
      .dstMemoryType = direction == TENON_TO_HOST ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE,
      .dstHost = pointer_at(box.to.address),
      .dstDevice = box.to.address,
      .dstPitch = box.to.row_pitch,
      .dstHeight = box.to.plane_pitch / box.to.row_pitch,
      .WidthInBytes = box.row_bytes,
      .Height = box.rows,
      .Depth = box.planes};
  TENON_CU(cuMemcpy3DAsync, &copy, native(stream));
}

void fill(Stream stream, tenon_address to, uint64_t count, uint32_t pattern,
          uint32_t pattern_bytes) {
  if (pattern_bytes == 1) {
    TENON_CU(cuMemsetD8Async, to, static_cast<uint8_t>(pattern), count, native(stream));
  } else if (pattern_bytes == 2) {
    TENON_CU(cuMemsetD16Async, to, static_cast<uint16_t>(pattern), count, native(stream));
  } else {
    TENON_CU(cuMemsetD32Async, to, pattern, count, native(stream));
  }
}

Event create_event(tenon_event_flags flags) {
  CUevent event = nullptr;
  TENON_CU(cuEventCreate, &event,
           (flags & TENON_EVENT_TIMING ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING) |
               (flags & TENON_EVENT_SLEEPING ? CU_EVENT_BLOCKING_SYNC : CU_EVENT_DEFAULT));
  return reinterpret_cast<Event>(event);
}

void destroy_event(Event event) { TENON_CU_TRY(cuEventDestroy, native(event)); }

void record(Stream stream, Event event) { TENON_CU(cuEventRecord, native(event), native(stream)); }

void follow(Stream stream, Event event) {
  TENON_CU(cuStreamWaitEvent, native(stream), native(event), CU_EVENT_WAIT_DEFAULT);
}

bool is_complete(Event event) {
  const CUresult result = TENON_CU_TRY(cuEventQuery, native(event));
  if (result == CUDA_ERROR_NOT_READY) return false;
  cuda::check(result, "cuEventQuery");
  return true;
}

void wait(Event event) { TENON_CU(cuEventSynchronize, native(event)); }

float elapsed_milliseconds(Event start, Event stop) {
  float milliseconds = 0;
  TENON_CU(cuEventElapsedTime, &milliseconds, native(start), native(stop));
  return milliseconds;
}

const int kRelaxedCapture = CU_STREAM_CAPTURE_MODE_RELAXED;

void begin_capture(Stream stream) {
  TENON_CU(cuStreamBeginCapture, native(stream), CU_STREAM_CAPTURE_MODE_RELAXED);
}

Graph end_capture(Stream stream) {
  CUgraph graph = nullptr;
  TENON_CU(cuStreamEndCapture, native(stream), &graph);
  return reinterpret_cast<Graph>(graph);
}

bool is_capturing(Stream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = TENON_CU_TRY(cuStreamIsCapturing, native(stream), &status);
  // The legacy stream answers so while a stream that is ordered with it records.
  if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) return false;
  cuda::check(result, "cuStreamIsCapturing");
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

void exchange_capture_mode(int& mode) {
  auto exchanged = static_cast<CUstreamCaptureMode>(mode);
  TENON_CU_TRY(cuThreadExchangeStreamCaptureMode, &exchanged);
  mode = exchanged;
}

Replayable instantiate(Graph graph) {
  CUgraphExec replayable = nullptr;
  TENON_CU(cuGraphInstantiateWithFlags, &replayable, native(graph), 0);
  return reinterpret_cast<Replayable>(replayable);
}

void destroy_graph(Graph graph) { TENON_CU_TRY(cuGraphDestroy, native(graph)); }

void replay(Stream stream, Replayable graph) {
  TENON_CU(cuGraphLaunch, native(graph), native(stream));
}

void destroy_replayable(Replayable graph) { TENON_CU_TRY(cuGraphExecDestroy, native(graph)); }

Module load_module(const void* image) {
  char log[TENON_TEXT_BYTES] = "";
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void* values[] = {log, reinterpret_cast<void*>(sizeof log - 1)};
  CUmodule module = nullptr;
  const CUresult result = TENON_CU_TRY(cuModuleLoadDataEx, &module, image, 2, options, values);
  cuda::check(result, fmt::format("cuModuleLoadDataEx{}{}", *log ? ": " : "", log).c_str());
  return reinterpret_cast<Module>(module);
}

void unload_module(Module module) { TENON_CU_TRY(cuModuleUnload, native(module)); }

Function find_function(Module module, const char* name) {
  CUfunction function = nullptr;
  cuda::check(TENON_CU_TRY(cuModuleGetFunction, &function, native(module), name),
              fmt::format("cuModuleGetFunction of \"{}\"", name).c_str());
  return reinterpret_cast<Function>(function);
}

void allow_shared_bytes(Function function, uint32_t block_limit) {
  int fixed = 0;
  TENON_CU(cuFuncGetAttribute, &fixed, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, native(function));
  TENON_CU(cuFuncSetAttribute, native(function), CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
           static_cast<int>(block_limit) - fixed);
}

uint32_t resident_blocks(Function function, uint32_t threads, uint32_t shared_bytes) {
  int blocks = 0;
  TENON_CU(cuOccupancyMaxActiveBlocksPerMultiprocessor, &blocks, native(function),
           static_cast<int>(threads), shared_bytes);
  return blocks;
}

std::optional<Parameters> parameters_of(Function function) {
  // Since CUDA 12.4.
  static const auto get_info = reinterpret_cast<CUresult (*)(CUfunction, size_t, size_t*, size_t*)>(
      cuda::driver_library().find("cuFuncGetParamInfo"));
  if (!get_info) return std::nullopt;
  Parameters parameters{};
  size_t start = 0;
  size_t offset = 0;
  size_t bytes = 0;
  for (size_t index = 0; get_info(native(function), index, &offset, &bytes) == CUDA_SUCCESS;
       ++index) {
    // A first parameter that is aligned as a tensor map is does not start the driver's buffer.
    if (index == 0) start = offset;
    parameters.offsets.push_back(offset - start);
    parameters.bytes = offset - start + bytes;
  }
  return parameters;
}

void launch(Stream stream, Function function, const Launch& launch, const void** each,
            std::span<const std::byte> packed) {
  const auto& [blocks, threads, shared_bytes, cluster, overlaps_previous] = launch;
  CUlaunchAttribute attributes[2];
  unsigned count = 0;
  if (cluster[0] * cluster[1] * cluster[2] != 1) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    attributes[count++].value.clusterDim = {cluster[0], cluster[1], cluster[2]};
  }
  if (overlaps_previous) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attributes[count++].value.programmaticStreamSerializationAllowed = 1;
  }
  const CUlaunchConfig config{blocks[0],  blocks[1],    blocks[2],      threads[0], threads[1],
                              threads[2], shared_bytes, native(stream), attributes, count};
  size_t packed_bytes = packed.size();
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, const_cast<std::byte*>(packed.data()),
                   CU_LAUNCH_PARAM_BUFFER_SIZE, &packed_bytes, CU_LAUNCH_PARAM_END};
  TENON_CU(cuLaunchKernelEx, &config, native(function), const_cast<void**>(each),
           each || packed.empty() ? nullptr : extra);
}

}  // namespace tenon::gpu::driver
