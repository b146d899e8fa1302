#include <optional>

#include "tests/support/fake_state.hpp"

namespace tenon::testing {
namespace {

using plugin::silent_slot;
using plugin::slot;
using State = FakePlugin::State;

// Streams and events outlive each other, so they share this. The state's mutex guards it.
struct Progress {
  uint64_t queued = 0;
  uint64_t done = 0;
  uint64_t clock = 0;
};

struct Point {
  std::shared_ptr<Progress> progress = std::make_shared<Progress>();
  uint64_t position = 0;
  std::shared_ptr<uint64_t> clock;
  bool reached() const { return progress->done >= position; }
};

struct Event {
  using Handle = tenon_plugin_event;
  tenon_event_flags flags;
  Point point;
};

struct Graph {
  using Handle = tenon_plugin_graph;
  std::vector<FakeWork> work;
};

struct Stream {
  using Handle = tenon_plugin_stream;
  struct Item {
    FakeWork work;
    Point after;
    bool stalls = false;
  };

  explicit Stream(State& shared) : state(shared), worker([this] { serve(); }) {}

  void serve() {
    std::unique_lock lock(state.mutex);
    for (;;) {
      state.changed.wait(lock, [&] {
        if (queue.empty()) return closing;
        return state.lost ||
               (queue.front().after.reached() && !(queue.front().stalls && state.stalled));
      });
      if (queue.empty()) return;
      const Item item = std::move(queue.front());
      queue.pop_front();
      if (item.work && !state.lost) {
        lock.unlock();
        item.work(progress->clock);
        lock.lock();
      }
      ++progress->done;
      state.changed.notify_all();
    }
  }

  // The caller holds the state's mutex.
  void push(Item item) {
    queue.push_back(std::move(item));
    ++progress->queued;
    state.changed.notify_all();
  }

  State& state;
  std::shared_ptr<Progress> progress = std::make_shared<Progress>();
  std::deque<Item> queue;
  std::optional<Graph> recording;
  bool closing = false;
  std::atomic<int> adopters = 0;
  std::thread worker;
};

void wait_for(State& state, std::unique_lock<std::mutex>& lock, const Point point) {
  state.changed.wait(lock, [&] { return point.reached(); });
  if (state.lost) fail(TENON_DEVICE_LOST, "the test lost the device");
}

// A driver reports a fault once the work is over, never instead of waiting for it.
void enter_and_wait(State& state, const char* slot, const std::function<Point()>& point) {
  const auto wait = [&] {
    std::unique_lock lock(state.mutex);
    wait_for(state, lock, point());
  };
  try {
    state.enter(slot);
  } catch (const Error&) {
    if (!state.stalled) wait();
    throw;
  }
  wait();
}

void create_stream(FakeDevice& device, Stream** out_stream) {
  device.state.enter("streams.create");
  *out_stream = new Stream(device.state);
  ++device.state.live_objects;
}

void destroy_stream(FakeDevice& device, Stream& stream) {
  device.state.enter("streams.destroy", false);
  if (stream.adopters-- != 0) return;
  {
    const std::lock_guard lock(device.state.mutex);
    stream.closing = true;
    device.state.changed.notify_all();
  }
  stream.worker.join();
  --device.state.live_objects;
  delete &stream;
}

void synchronize(FakeDevice& device, Stream& stream) {
  enter_and_wait(device.state, "streams.synchronize", [&] {
    State::expect(!stream.recording, "nothing waits for a stream that records");
    return Point{stream.progress, stream.progress->queued};
  });
}

void queue_copy(FakeDevice& device, tenon_plugin_stream* stream, tenon_direction direction,
                tenon_address to, tenon_address from, uint64_t bytes) {
  State& state = device.state;
  state.enter("streams.copy");
  const tenon_address host = direction == TENON_TO_DEVICE ? from : to;
  const bool has_pinning =
      state.tag() != 0 && (state.options.features & TENON_FEATURE_PINNED_MEMORY);
  const bool takes_pageable = state.options.features & TENON_FEATURE_QUEUED_PAGEABLE;
  if (direction != TENON_ON_DEVICE && takes_pageable && !state.is_pinned(host, bytes)) {
    synchronize(device, *reinterpret_cast<Stream*>(stream));
    return state.copy(device, direction, to, from, bytes);
  }
  fake_submit(device, stream, [=, &device, &state](uint64_t&) {
    if (direction == TENON_ON_DEVICE || !has_pinning ||
        State::expect(state.is_pinned(host, bytes), "a queued copy's host memory is pinned")) {
      state.copy(device, direction, to, from, bytes);
    }
  });
}

void fill(FakeDevice& device, tenon_plugin_stream* stream, tenon_address to, uint64_t bytes,
          uint32_t pattern, uint32_t pattern_bytes) {
  device.state.enter("streams.fill");
  State::expect(bytes != 0 && (to | bytes) % pattern_bytes == 0, "a fill is whole patterns");
  fake_submit(device, stream, [=, &device](uint64_t&) {
    auto* target = static_cast<char*>(device.state.resolve(device, to, bytes));
    if (!target) return;
    memcpy(target, &pattern, pattern_bytes);
    for (uint64_t done = pattern_bytes; done < bytes; done *= 2) {
      memcpy(target + done, target, std::min(done, bytes - done));
    }
  });
}

void create_event(FakeDevice& device, tenon_event_flags flags, Event** out_event) {
  device.state.enter("streams.create_event");
  *out_event = new Event{flags};
  ++device.state.live_objects;
}

void destroy_event(FakeDevice& device, Event& event) {
  device.state.enter("streams.destroy_event", false);
  --device.state.live_objects;
  delete &event;
}

void record(FakeDevice& device, Stream& stream, Event& event) {
  device.state.enter("streams.record");
  const auto stamp = std::make_shared<uint64_t>();
  const std::lock_guard lock(device.state.mutex);
  State::expect(!stream.recording, "no event is recorded on a stream that records");
  if (event.flags & TENON_EVENT_TIMING) stream.push({[stamp](uint64_t& clock) { *stamp = clock; }});
  event.point = {stream.progress, stream.progress->queued, stamp};
}

void follow(FakeDevice& device, Stream& stream, Event& event) {
  device.state.enter("streams.follow");
  const std::lock_guard lock(device.state.mutex);
  State::expect(!stream.recording, "a stream that records follows no event");
  stream.push({.after = event.point});
}

void query(FakeDevice& device, Event& event, uint32_t* out_complete) {
  device.state.enter("streams.query");
  std::unique_lock lock(device.state.mutex);
  if (device.state.lost) wait_for(device.state, lock, event.point);
  *out_complete = event.point.reached();
}

void wait(FakeDevice& device, Event& event) {
  enter_and_wait(device.state, "streams.wait", [&] { return event.point; });
}

void elapsed(FakeDevice& device, Event& start, Event& stop, uint64_t* out_nanoseconds) {
  device.state.enter("streams.elapsed");
  const std::lock_guard lock(device.state.mutex);
  require((start.flags & stop.flags & TENON_EVENT_TIMING) && start.point.clock &&
              stop.point.clock && stop.point.reached(),
          "the events are not complete timing events");
  *out_nanoseconds = *stop.point.clock - *start.point.clock;
}

void begin_recording(FakeDevice& device, Stream& stream) {
  device.state.enter("graphs.begin");
  const std::lock_guard lock(device.state.mutex);
  if (stream.recording) fail(TENON_FAILED_PRECONDITION, "the stream already records");
  stream.recording.emplace();
}

void end_recording(FakeDevice& device, Stream& stream, Graph** out_graph) {
  std::optional<Graph> recorded;
  {
    const std::lock_guard lock(device.state.mutex);
    recorded.swap(stream.recording);
  }
  device.state.enter("graphs.end");
  if (!recorded) fail(TENON_FAILED_PRECONDITION, "the stream does not record");
  *out_graph = new Graph(std::move(*recorded));
  ++device.state.live_objects;
}

void is_recording(FakeDevice& device, tenon_plugin_stream* stream, uint32_t* out_recording) {
  device.state.enter("graphs.is_recording");
  *out_recording = fake_is_recording(stream);
}

void replay(FakeDevice& device, tenon_plugin_stream* stream, Graph& graph) {
  device.state.enter("graphs.replay");
  fake_submit(device, stream, [&graph](uint64_t& clock) {
    for (const FakeWork& work : graph.work) work(clock);
  });
}

void destroy_graph(FakeDevice& device, Graph& graph) {
  device.state.enter("graphs.destroy", false);
  --device.state.live_objects;
  delete &graph;
}

}  // namespace

void fake_submit(FakeDevice& device, tenon_plugin_stream* handle, FakeWork work) {
  if (!handle) {
    uint64_t clock = 0;
    work(clock);
    // With no events to read the simulated clock, the time has to pass.
    return std::this_thread::sleep_for(std::chrono::nanoseconds(clock));
  }
  auto& stream = *reinterpret_cast<Stream*>(handle);
  const std::lock_guard lock(device.state.mutex);
  if (stream.recording) {
    stream.recording->work.push_back(std::move(work));
  } else {
    stream.push({.work = std::move(work), .stalls = device.state.stalled});
  }
}

void fake_adopt_stream(FakeDevice& device, uint64_t native, tenon_plugin_stream** out_stream) {
  device.state.enter("sharing.adopt_stream");
  *out_stream = reinterpret_cast<tenon_plugin_stream*>(native);
  ++reinterpret_cast<Stream*>(native)->adopters;
}

bool fake_is_recording(tenon_plugin_stream* handle) {
  if (!handle) return false;
  auto& stream = *reinterpret_cast<Stream*>(handle);
  const std::lock_guard lock(stream.state.mutex);
  return stream.recording.has_value();
}

const tenon_stream_slots kFakeStreams{TENON_STREAM_SLOTS_SIZE,
                                      slot<create_stream>,
                                      silent_slot<destroy_stream>,
                                      slot<synchronize>,
                                      slot<queue_copy>,
                                      slot<fill>,
                                      slot<create_event>,
                                      silent_slot<destroy_event>,
                                      slot<record>,
                                      slot<follow>,
                                      slot<query>,
                                      slot<wait>,
                                      slot<elapsed>};
const tenon_graph_slots kFakeGraphs{TENON_GRAPH_SLOTS_SIZE, slot<begin_recording>,
                                    slot<end_recording>,    slot<is_recording>,
                                    slot<replay>,           silent_slot<destroy_graph>};

}  // namespace tenon::testing
