// Streams, copies and graphs of plugins/gpu/driver.hpp.
#include <algorithm>

#include "plugins/gpu/driver.hpp"
#include "plugins/rocm/api.hpp"
#include "plugins/rocm/paging.hpp"
#include "support/bytes.hpp"

namespace tenon::gpu::driver {
namespace {

using rocm::native;
hipGraph_t native(Graph graph) { return reinterpret_cast<hipGraph_t>(graph); }
hipGraphExec_t native(Replayable graph) { return reinterpret_cast<hipGraphExec_t>(graph); }

hipMemcpyKind kind_of(tenon_direction direction) {
  if (direction == TENON_TO_DEVICE) return hipMemcpyHostToDevice;
  return direction == TENON_TO_HOST ? hipMemcpyDeviceToHost : hipMemcpyDeviceToDevice;
}

// Given a width, HIP wants the allocation to hold whole planes, the gaps after the last row
// included.
hipPitchedPtr pitched(const tenon_pitched& side) {
  return {pointer_at(side.address), side.row_pitch, 0, side.plane_pitch / side.row_pitch};
}

bool leaves_its_mapping(const tenon_pitched& side, const tenon_copy_box& box) {
  return (box.planes - 1) * side.plane_pitch + (box.rows - 1) * side.row_pitch + box.row_bytes >
         rocm::bytes_left_in_mapping(side.address);
}

// Says whether HIP took it. Not hipDrvMemcpy3DAsync, which in HIP 6 runs at once on a stream that
// records.
bool copy_whole_box(Stream stream, tenon_direction direction, const tenon_copy_box& box) {
  // A stream that records takes such a box without a word, and its replay then fails.
  if (leaves_its_mapping(box.to, box) || leaves_its_mapping(box.from, box)) return false;
  const hipMemcpy3DParms whole{.srcPtr = pitched(box.from),
                               .dstPtr = pitched(box.to),
                               .extent = {box.row_bytes, box.rows, box.planes},
                               .kind = kind_of(direction)};
  const hipError_t result = TENON_HIP_TRY(hipMemcpy3DAsync, &whole, native(stream));
  if (result == hipErrorInvalidValue) return false;  // as for another library's pages
  rocm::check(result, "hipMemcpy3DAsync");
  return true;
}

void fill_at_once(hipStream_t stream, void* to, uint64_t count, uint32_t pattern,
                  uint32_t pattern_bytes) {
  switch (pattern_bytes) {
    case 1:
      return TENON_HIP(hipMemsetD8Async, to, pattern & 0xFF, count, stream);
    case 2:
      return TENON_HIP(hipMemsetD16Async, to, pattern & 0xFFFF, count, stream);
    default:
      return TENON_HIP(hipMemsetD32Async, to, static_cast<int>(pattern), count, stream);
  }
}

}  // namespace

Stream create_stream() {
  hipStream_t stream = nullptr;
  TENON_HIP(hipStreamCreateWithFlags, &stream, hipStreamNonBlocking);
  return reinterpret_cast<Stream>(stream);
}

void destroy_stream(Stream stream) { TENON_HIP_QUIETLY(hipStreamDestroy, native(stream)); }

bool is_implicit(Stream stream) { return native(stream) == nullptr; }

void synchronize(Stream stream) {
  TENON_HIP(hipStreamSynchronize, native(stream));
  // In HIP 7 a fault ends the wait with success, and only the next call tells.
  int device = 0;
  TENON_HIP(hipGetDevice, &device);
}

void copy(Stream stream, tenon_direction direction, tenon_address to, tenon_address from,
          uint64_t bytes) {
  TENON_HIP(hipMemcpyAsync, pointer_at(to), pointer_at(from), bytes, kind_of(direction),
            native(stream));
  // With HSA_XNACK=1, early releases read a pageable source only when the stream gets there.
  if (direction == TENON_TO_DEVICE && rocm::is_older_than(5, 7) && !is_pinned(pointer_at(from))) {
    synchronize(stream);
  }
}

// HIP refuses a box that spans several mappings, but takes a plain copy that does.
void copy_box(Stream stream, tenon_direction direction, const tenon_copy_box& box) {
  if (box.planes * box.rows == 1) {
    return copy(stream, direction, box.to.address, box.from.address, box.row_bytes);
  }
  if (copy_whole_box(stream, direction, box)) return;
  const auto extent = box.planes > 1 ? &tenon_copy_box::planes : &tenon_copy_box::rows;
  const auto pitch = box.planes > 1 ? &tenon_pitched::plane_pitch : &tenon_pitched::row_pitch;
  tenon_copy_box first = box;
  tenon_copy_box second = box;
  first.*extent /= 2;
  second.*extent -= first.*extent;
  second.to.address += first.*extent * box.to.*pitch;
  second.from.address += first.*extent * box.from.*pitch;
  copy_box(stream, direction, first);
  copy_box(stream, direction, second);
}

void fill(Stream stream, tenon_address to, uint64_t count, uint32_t pattern,
          uint32_t pattern_bytes) {
  const bool one_mapping_at_a_time = rocm::is_older_than(6, 3);
  while (count > 0) {
    const uint64_t part = one_mapping_at_a_time
                              ? std::min(count, rocm::bytes_left_in_mapping(to) / pattern_bytes)
                              : count;
    fill_at_once(native(stream), pointer_at(to), part, pattern, pattern_bytes);
    to += part * pattern_bytes;
    count -= part;
  }
}

const int kRelaxedCapture = hipStreamCaptureModeRelaxed;

void begin_capture(Stream stream) {
  TENON_HIP(hipStreamBeginCapture, native(stream), hipStreamCaptureModeRelaxed);
}

Graph end_capture(Stream stream) {
  hipGraph_t graph = nullptr;
  const hipError_t result = TENON_HIP_TRY(hipStreamEndCapture, native(stream), &graph);
  // Before HIP 7.14 such a stream refuses all work, until another recording has ended well.
  if (result == hipErrorStreamCaptureInvalidated) {
    begin_capture(stream);
    TENON_HIP(hipStreamEndCapture, native(stream), &graph);
    TENON_HIP_QUIETLY(hipGraphDestroy, graph);
  }
  rocm::check(result, "hipStreamEndCapture");
  return reinterpret_cast<Graph>(graph);
}

bool is_capturing(Stream stream) {
  // The null stream never records, and asking it is an error while a blocking stream does.
  if (is_implicit(stream)) return false;
  hipStreamCaptureStatus status = hipStreamCaptureStatusNone;
  TENON_HIP(hipStreamIsCapturing, native(stream), &status);
  return status != hipStreamCaptureStatusNone;
}

void exchange_capture_mode(int& mode) {
  auto exchanged = static_cast<hipStreamCaptureMode>(mode);
  TENON_HIP_QUIETLY(hipThreadExchangeStreamCaptureMode, &exchanged);
  mode = exchanged;
}

Replayable instantiate(Graph graph) {
  hipGraphExec_t replayable = nullptr;
  TENON_HIP(hipGraphInstantiate, &replayable, native(graph), nullptr, nullptr, 0);
  return reinterpret_cast<Replayable>(replayable);
}

void destroy_graph(Graph graph) { TENON_HIP_QUIETLY(hipGraphDestroy, native(graph)); }

void replay(Stream stream, Replayable graph) {
  TENON_HIP(hipGraphLaunch, native(graph), native(stream));
}

void destroy_replayable(Replayable graph) { TENON_HIP_QUIETLY(hipGraphExecDestroy, native(graph)); }

}  // namespace tenon::gpu::driver
