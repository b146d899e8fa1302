#include <cmath>

#include "plugins/vulkan/device.hpp"
#include "support/bytes.hpp"

namespace tenon::vulkan {

namespace {

using plugin::silent_slot;
using plugin::slot;
using Timestamp = Owned<VkQueryPool, &vkDestroyQueryPool>;

struct Event {
  using Handle = tenon_plugin_event;
  tenon_event_flags flags;
  Point point;
  std::shared_ptr<Timestamp> timestamp;
};

void create(Device& device, Stream** out_stream) {
  *out_stream = new Stream(device.gpu, device.gpu.next_stream_queue());
}

void synchronize(Device& device, Stream& stream) { stream.end_of_work().wait(device.gpu); }

template <class Object>
void destroy(Device&, Object& object) {
  delete &object;
}

void copy_ranges(Device& device, Stream& stream, tenon_direction direction,
                 const tenon_copy_range* ranges, uint64_t count) {
  queue_copy(device, stream, direction, {ranges, count});
}

void copy(Device& device, Stream& stream, tenon_direction direction, tenon_address to,
          tenon_address from, uint64_t bytes) {
  const tenon_copy_range range{to, from, bytes};
  queue_copy(device, stream, direction, {&range, 1});
}

void fill(Device& device, Stream& stream, tenon_address to, uint64_t bytes, uint32_t pattern,
          uint32_t pattern_bytes) {
  const uint32_t word = fill_word(pattern, pattern_bytes);
  const Slice target = device.memory.find(to, bytes);
  const uint64_t end = target.offset + bytes;
  const uint64_t words_start = std::min(round_up(target.offset, 4), end);
  const uint64_t words_end = std::max(end / 4 * 4, words_start);
  const Slice values = device.byte_values.at(device.byte_values.address());
  std::vector<VkBufferCopy> edges;
  for (const auto& [first, last] :
       {std::pair(target.offset, words_start), std::pair(words_end, end)}) {
    for (uint64_t offset = first; offset < last; ++offset)
      edges.push_back({values.offset + (word >> offset % 4 * 8 & 0xFF), offset, 1});
  }
  stream.run([&](VkCommandBuffer commands) {
    if (words_end > words_start)
      vkCmdFillBuffer(commands, target.buffer, words_start, words_end - words_start, word);
    if (!edges.empty())
      vkCmdCopyBuffer(commands, values.buffer, target.buffer, edges.size(), edges.data());
  });
}

void create_event(Device&, tenon_event_flags flags, Event** out_event) {
  require_known_flags(flags, TENON_EVENT_TIMING | TENON_EVENT_SLEEPING, "event");
  *out_event = new Event{flags};
}

void record(Device& device, Stream& stream, Event& event) {
  if (!(event.flags & TENON_EVENT_TIMING)) {
    event.point = stream.end_of_work();
    return;
  }
  // The last recording may still be in flight on another stream, and would write the same query.
  if (!event.timestamp || !event.point.is_reached(device.gpu)) {
    auto timestamp = std::make_shared<Timestamp>(device.gpu);
    const VkQueryPoolCreateInfo request{VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO, nullptr, 0,
                                        VK_QUERY_TYPE_TIMESTAMP, 1};
    VK_CREATE(*timestamp, vkCreateQueryPool, device.gpu, &request, nullptr);
    event.timestamp = std::move(timestamp);
  }
  event.point = stream.run(
      [&](VkCommandBuffer commands) {
        vkCmdResetQueryPool(commands, *event.timestamp, 0, 1);
        vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, *event.timestamp, 0);
      },
      event.timestamp);
}

void follow(Device&, Stream& stream, Event& event) { stream.follow(event.point); }

void query(Device& device, Event& event, uint32_t* out_complete) {
  *out_complete = event.point.is_reached(device.gpu);
}

void wait(Device& device, Event& event) {
  event.point.wait(device.gpu, !(event.flags & TENON_EVENT_SLEEPING));
}

void elapsed(Device& device, Event& start, Event& stop, uint64_t* out_nanoseconds) {
  const auto ticks_of = [&](const Event& event) {
    require(event.timestamp && event.point.is_reached(device.gpu),
            "the event is not a complete timing event");
    uint64_t ticks = 0;
    VK_CALL(vkGetQueryPoolResults, device.gpu, *event.timestamp, 0, 1, sizeof ticks, &ticks,
            sizeof ticks, VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
    return ticks;
  };
  const Adapter& adapter = device.gpu.adapter;
  const uint64_t ticks =
      (ticks_of(stop) - ticks_of(start)) & (UINT64_MAX >> (64 - adapter.timestamp_bits));
  *out_nanoseconds = std::llround(static_cast<double>(ticks) * adapter.limits.timestampPeriod);
}

void begin_recording(Device&, Stream& stream) { stream.begin_recording(); }

void end_recording(Device&, Stream& stream, Graph** out_graph) {
  *out_graph = stream.end_recording().release();
}

void is_recording(Device&, Stream& stream, uint32_t* out_recording) {
  *out_recording = stream.is_recording();
}

void replay(Device&, Stream& stream, Graph& graph) { stream.replay(graph); }

}  // namespace

const tenon_stream_slots kStreamSlots{TENON_STREAM_SLOTS_SIZE,
                                      slot<create>,
                                      silent_slot<destroy<Stream>>,
                                      slot<synchronize>,
                                      slot<copy>,
                                      slot<fill>,
                                      slot<create_event>,
                                      silent_slot<destroy<Event>>,
                                      slot<record>,
                                      slot<follow>,
                                      slot<query>,
                                      slot<wait>,
                                      slot<elapsed>,
                                      slot<copy_ranges>};
const tenon_graph_slots kGraphSlots{TENON_GRAPH_SLOTS_SIZE, slot<begin_recording>,
                                    slot<end_recording>,    slot<is_recording>,
                                    slot<replay>,           silent_slot<destroy<Graph>>};

}  // namespace tenon::vulkan
