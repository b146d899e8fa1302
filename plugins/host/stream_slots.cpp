// Streams, events and graphs.
#include <algorithm>

#include "plugins/host/device.hpp"
#include "plugins/host/parallel.hpp"

namespace tenon::host {
namespace {

using Clock = std::chrono::steady_clock;

constexpr uint64_t kBriefBytes = 16 * kKiB;

struct Event {
  using Handle = tenon_plugin_event;

  bool is_complete() const { return !queue || queue->reached(ticket); }

  tenon_event_flags flags;
  std::shared_ptr<Queue> queue;  // null until it is recorded
  uint64_t ticket = 0;
  std::shared_ptr<Clock::time_point> time;
};

struct Graph {
  using Handle = tenon_plugin_graph;
  std::vector<Task> tasks;
};

void create(Device&, Stream** out_stream) { *out_stream = new Stream; }

template <class Object>
void destroy(Device&, Object& object) {
  delete &object;
}

void synchronize(Device&, Stream& stream) {
  Queue& queue = *stream.queue();
  queue.wait(queue.ticket());
}

void submit_moving(Stream& stream, uint64_t bytes, Task task) {
  if (bytes <= kBriefBytes) return stream.submit_brief(std::move(task));
  stream.submit(std::move(task));
}

void copy(Device&, Stream& stream, tenon_direction direction, tenon_address to, tenon_address from,
          uint64_t bytes) {
  check_direction(direction);
  submit_moving(stream, bytes, [=] { copy_bytes(pointer_at(to), pointer_at(from), bytes); });
}

void copy_ranges(Device&, Stream& stream, tenon_direction direction, const tenon_copy_range* given,
                 uint64_t count) {
  check_direction(direction);
  uint64_t bytes = 0;
  for (const tenon_copy_range& range : std::span(given, count)) bytes += range.bytes;
  submit_moving(stream, bytes, [bytes, ranges = std::vector(given, given + count)] {
    parallel_for(std::ssize(ranges), bytes / 16.0, [&](int64_t begin, int64_t end, int) {
      for (int64_t i = begin; i < end; ++i) {
        copy_bytes(pointer_at(ranges[i].to), pointer_at(ranges[i].from), ranges[i].bytes);
      }
    });
  });
}

void copy_box(Device&, Stream& stream, tenon_direction direction, const tenon_copy_box* given) {
  check_direction(direction);
  const uint64_t rows = given->rows * given->planes;
  const uint64_t bytes = rows * given->row_bytes;
  submit_moving(stream, bytes, [rows, bytes, box = *given] {
    parallel_for(rows, bytes / 16.0 + 4.0 * rows, [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin; row < end; ++row) {
        const auto in = [&](const tenon_pitched& side) {
          return pointer_at(side.address + row / box.rows * side.plane_pitch +
                            row % box.rows * side.row_pitch);
        };
        copy_bytes(in(box.to), in(box.from), box.row_bytes);
      }
    });
  });
}

void fill(Device&, Stream& stream, tenon_address to, uint64_t bytes, uint32_t pattern,
          uint32_t pattern_bytes) {
  require(pattern_bytes == 1 || pattern_bytes == 2 || pattern_bytes == 4,
          "a pattern has 1, 2 or 4 bytes, not {}", pattern_bytes);
  submit_moving(stream, bytes, [=] {
    std::array<uint32_t, 1024> block;
    block.fill(fill_word(pattern, pattern_bytes));
    parallel_for(
        divide_up(bytes, sizeof block), bytes / 32.0, [&](int64_t begin, int64_t end, int) {
          for (uint64_t at = begin * sizeof block; at < end * sizeof block; at += sizeof block) {
            copy_bytes(pointer_at(to + at), block.data(), std::min(sizeof block, bytes - at));
          }
        });
  });
}

void create_event(Device&, tenon_event_flags flags, Event** out_event) {
  if (flags & ~(TENON_EVENT_TIMING | TENON_EVENT_SLEEPING)) {
    fail(TENON_UNSUPPORTED, "unknown event flags {:#x}", flags);
  }
  *out_event = new Event{flags};
}

void record(Device&, Stream& stream, Event& event) {
  const std::shared_ptr<Queue>& queue = stream.queue();
  if (event.flags & TENON_EVENT_TIMING) {
    event.time = std::make_shared<Clock::time_point>();
    queue->push([time = event.time] { *time = Clock::now(); });
  }
  event.queue = queue;
  event.ticket = queue->ticket();
}

void follow(Device&, Stream& stream, Event& event) {
  const std::shared_ptr<Queue>& queue = stream.queue();
  if (event.queue == queue || event.is_complete()) return;
  queue->push([other = event.queue, ticket = event.ticket] { other->wait(ticket); });
}

void query(Device&, Event& event, uint32_t* out_complete) { *out_complete = event.is_complete(); }

void wait(Device&, Event& event) {
  if (event.queue) event.queue->wait(event.ticket, event.flags & TENON_EVENT_SLEEPING);
}

void elapsed(Device&, Event& start, Event& stop, uint64_t* out_nanoseconds) {
  require(start.time && stop.time, "both events must be timing events that were recorded");
  if (!start.is_complete() || !stop.is_complete()) {
    fail(TENON_FAILED_PRECONDITION, "both events must be complete");
  }
  *out_nanoseconds =
      std::max<int64_t>(std::chrono::nanoseconds(*stop.time - *start.time).count(), 0);
}

void begin(Device&, Stream& stream) { stream.begin_recording(); }

void end(Device&, Stream& stream, Graph** out_graph) {
  std::vector<Task> tasks = stream.end_recording();
  *out_graph = new Graph{std::move(tasks)};
}

void is_recording(Device&, Stream& stream, uint32_t* out_recording) {
  *out_recording = stream.is_recording();
}

void replay(Device&, Stream& stream, Graph& graph) {
  stream.queue()->push([&graph] {
    for (const Task& task : graph.tasks) task();
  });
}

}  // namespace

using plugin::silent_slot;
using plugin::slot;

const tenon_stream_slots kStreamSlots = {.size = TENON_STREAM_SLOTS_SIZE,
                                         .create = slot<create>,
                                         .destroy = silent_slot<destroy<Stream>>,
                                         .synchronize = slot<synchronize>,
                                         .copy = slot<copy>,
                                         .fill = slot<fill>,
                                         .create_event = slot<create_event>,
                                         .destroy_event = silent_slot<destroy<Event>>,
                                         .record = slot<record>,
                                         .follow = slot<follow>,
                                         .query = slot<query>,
                                         .wait = slot<wait>,
                                         .elapsed = slot<elapsed>,
                                         .copy_ranges = slot<copy_ranges>,
                                         .copy_box = slot<copy_box>};

const tenon_graph_slots kGraphSlots = {
    TENON_GRAPH_SLOTS_SIZE, slot<begin>,  slot<end>,
    slot<is_recording>,     slot<replay>, silent_slot<destroy<Graph>>};

}  // namespace tenon::host
