#include "plugins/vulkan/stream.hpp"

#include <chrono>
#include <thread>

namespace tenon::vulkan {
namespace {

constexpr std::chrono::milliseconds kLongestSpin{50};
constexpr VkPipelineStageFlags kStages =
    VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkAccessFlags kWrites = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;

void show_writes_to(VkCommandBuffer commands, VkPipelineStageFlags stages, VkAccessFlags access) {
  const VkMemoryBarrier barrier{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, kWrites, access};
  vkCmdPipelineBarrier(commands, kStages, stages, 0, 1, &barrier, 0, nullptr, 0, nullptr);
}

void create_pool(Gpu& gpu, VkCommandPoolCreateFlags flags, CommandPool& out_pool) {
  const VkCommandPoolCreateInfo request{VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, nullptr, flags,
                                        gpu.adapter.queue_family};
  VK_CREATE(out_pool, vkCreateCommandPool, gpu, &request, nullptr);
}

VkCommandBuffer allocate_commands(Gpu& gpu, VkCommandPool pool) {
  const VkCommandBufferAllocateInfo request{VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, nullptr,
                                            pool, VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
  VkCommandBuffer commands = VK_NULL_HANDLE;
  VK_CALL(vkAllocateCommandBuffers, gpu, &request, &commands);
  return commands;
}

void begin(VkCommandBuffer commands, VkCommandBufferUsageFlags usage) {
  const VkCommandBufferBeginInfo request{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, nullptr,
                                         usage};
  VK_CALL(vkBeginCommandBuffer, commands, &request);
}

void end(VkCommandBuffer commands) {
  show_writes_to(commands, VK_PIPELINE_STAGE_HOST_BIT,
                 VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT);
  VK_CALL(vkEndCommandBuffer, commands);
}

uint64_t progress_of(Gpu& gpu, const Timeline& timeline) {
  uint64_t value = 0;
  VK_CALL(vkGetSemaphoreCounterValue, gpu, timeline, &value);
  return value;
}

// Orders all later commands after all earlier ones.
void separate(VkCommandBuffer commands) {
  show_writes_to(commands, kStages,
                 kWrites | VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT);
}

}  // namespace

bool Point::is_reached(Gpu& gpu) const { return !timeline || progress_of(gpu, *timeline) >= value; }

void Point::wait(Gpu& gpu, bool spins) const {
  if (!timeline) return;
  // Waking from the driver's own wait can take a millisecond.
  if (spins && !gpu.adapter.has(TENON_FEATURE_SOFTWARE)) {
    const auto deadline = std::chrono::steady_clock::now() + kLongestSpin;
    do {
      if (is_reached(gpu)) return;
      std::this_thread::yield();
    } while (std::chrono::steady_clock::now() < deadline);
  }
  const VkSemaphoreWaitInfo request{
      VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO, nullptr, 0, 1, timeline->address(), &value};
  VK_WAIT(vkWaitSemaphores, gpu, &request);
}

Graph::Graph(Gpu& gpu) : pool(gpu) {
  create_pool(gpu, 0, pool);
  commands = allocate_commands(gpu, pool);
}

Stream::Stream(Gpu& gpu, Queue& queue)
    : gpu_(gpu), queue_(queue), end_{std::make_shared<Timeline>(gpu)}, pool_(gpu) {
  const VkSemaphoreTypeCreateInfo type{VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO, nullptr,
                                       VK_SEMAPHORE_TYPE_TIMELINE};
  const VkSemaphoreCreateInfo request{VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &type};
  VK_CREATE(*end_.timeline, vkCreateSemaphore, gpu, &request, nullptr);
  create_pool(
      gpu, VK_COMMAND_POOL_CREATE_TRANSIENT_BIT | VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
      pool_);
}

Point Stream::run(const Commands& commands, std::shared_ptr<const void> kept) {
  const std::lock_guard lock(mutex_);
  if (recording_) {
    separate(recording_->commands);
    commands(recording_->commands);
    return end_;
  }
  if (idle_.empty()) retire();
  if (idle_.empty()) idle_.push_back(allocate_commands(gpu_, pool_));
  VkCommandBuffer buffer = idle_.back();
  begin(buffer, VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT);
  separate(buffer);
  commands(buffer);
  end(buffer);
  submit(buffer, {}, {.own_commands = buffer, .kept = std::move(kept)});
  idle_.pop_back();
  return end_;
}

void Stream::follow(const Point& point) {
  if (!point.timeline || point.timeline == end_.timeline) return;
  const std::lock_guard lock(mutex_);
  retire();
  submit(VK_NULL_HANDLE, point, {.kept = point.timeline});
}

void Stream::replay(const Graph& graph) {
  const std::lock_guard lock(mutex_);
  submit(graph.commands, {}, {});
}

Point Stream::end_of_work() {
  const std::lock_guard lock(mutex_);
  return end_;
}

void Stream::retire() {
  const uint64_t done = progress_of(gpu_, *end_.timeline);
  for (; !in_flight_.empty() && in_flight_.front().value <= done; in_flight_.pop_front()) {
    if (in_flight_.front().own_commands) idle_.push_back(in_flight_.front().own_commands);
  }
}

void Stream::submit(VkCommandBuffer commands, const Point& after, Submission submission) {
  submission.value = end_.value + 1;
  const uint32_t waits = after.timeline ? 1 : 0;
  const VkPipelineStageFlags all_stages = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
  const VkTimelineSemaphoreSubmitInfo values{VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                             nullptr,
                                             waits,
                                             &after.value,
                                             1,
                                             &submission.value};
  const VkSubmitInfo request{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                             .pNext = &values,
                             .waitSemaphoreCount = waits,
                             .pWaitSemaphores = waits ? after.timeline->address() : nullptr,
                             .pWaitDstStageMask = &all_stages,
                             .commandBufferCount = commands ? 1U : 0U,
                             .pCommandBuffers = &commands,
                             .signalSemaphoreCount = 1,
                             .pSignalSemaphores = end_.timeline->address()};
  // Nothing may fail once the queue has the commands.
  const bool is_listed = submission.own_commands || submission.kept;
  if (is_listed) in_flight_.push_back(submission);
  try {
    const std::lock_guard lock(queue_.mutex);
    VK_CALL(vkQueueSubmit, queue_.handle, 1, &request, VK_NULL_HANDLE);
  } catch (...) {
    if (is_listed) in_flight_.pop_back();
    throw;
  }
  end_.value = submission.value;
}

void Stream::begin_recording() {
  const std::lock_guard lock(mutex_);
  if (recording_) fail(TENON_FAILED_PRECONDITION, "the stream already records");
  auto graph = std::make_unique<Graph>(gpu_);
  begin(graph->commands, VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT);
  recording_ = std::move(graph);
}

std::unique_ptr<Graph> Stream::end_recording() {
  const std::lock_guard lock(mutex_);
  if (!recording_) fail(TENON_FAILED_PRECONDITION, "the stream does not record");
  std::unique_ptr<Graph> graph = std::move(recording_);
  end(graph->commands);
  return graph;
}

bool Stream::is_recording() {
  const std::lock_guard lock(mutex_);
  return recording_ != nullptr;
}

}  // namespace tenon::vulkan
