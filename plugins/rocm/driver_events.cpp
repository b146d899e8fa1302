// Events of plugins/gpu/driver.hpp.
//
// From HIP 5.7 on, hipEventSynchronize and then hipEventQuery look at the stream that the event was
// last recorded on. They read it after it was destroyed. If it has since begun to record a graph,
// they fail and ruin the recording. The time from an event to itself has neither fault, and is "not
// ready" until the event is complete, so every event is a timing event, and a wait polls.
#include <algorithm>
#include <chrono>
#include <memory>
#include <thread>

#include "plugins/gpu/driver.hpp"
#include "plugins/rocm/api.hpp"

namespace tenon::gpu::driver {

struct OpaqueEvent {
  hipEvent_t native = nullptr;
  bool sleeps = false;
  bool recorded = false;
};

namespace {

using Clock = std::chrono::steady_clock;

// A sleeping wait ends late by at most this share of its length, or by the longest nap.
constexpr int kNapsPerWait = 16;
constexpr Clock::duration kShortestNap = std::chrono::microseconds(10);
constexpr Clock::duration kLongestNap = std::chrono::milliseconds(1);

}  // namespace

Event create_event(tenon_event_flags flags) {
  auto event = std::make_unique<OpaqueEvent>();
  event->sleeps = flags & TENON_EVENT_SLEEPING;
  TENON_HIP(hipEventCreateWithFlags, &event->native, hipEventDefault);
  return event.release();
}

void destroy_event(Event event) {
  const std::unique_ptr<OpaqueEvent> owner(event);
  TENON_HIP_QUIETLY(hipEventDestroy, event->native);
}

void record(Stream stream, Event event) {
  TENON_HIP(hipEventRecord, event->native, rocm::native(stream));
  event->recorded = true;
}

void follow(Stream stream, Event event) {
  // This covers an event whose stream is gone, since destroying a stream waits for it.
  if (is_complete(event)) return;
  const hipError_t result =
      TENON_HIP_TRY(hipStreamWaitEvent, rocm::native(stream), event->native, 0);
  // The event's stream has begun to record, so only the host can wait.
  if (result == hipErrorStreamCaptureIsolation) return wait(event);
  rocm::check(result, "hipStreamWaitEvent");
}

bool is_complete(Event event) {
  if (!event->recorded) return true;
  float milliseconds = 0;
  const hipError_t result =
      TENON_HIP_TRY(hipEventElapsedTime, &milliseconds, event->native, event->native);
  if (result != hipErrorNotReady) rocm::check(result, "hipEventElapsedTime");
  return result == hipSuccess;
}

void wait(Event event) {
  const Clock::time_point start = Clock::now();
  while (!is_complete(event)) {
    if (event->sleeps) {
      std::this_thread::sleep_for(
          std::clamp((Clock::now() - start) / kNapsPerWait, kShortestNap, kLongestNap));
    } else {
      std::this_thread::yield();
    }
  }
}

float elapsed_milliseconds(Event start, Event stop) {
  float milliseconds = 0;
  TENON_HIP(hipEventElapsedTime, &milliseconds, start->native, stop->native);
  return milliseconds;
}

}  // namespace tenon::gpu::driver
