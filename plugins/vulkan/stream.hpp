#pragma once

#include <functional>

#include "plugins/vulkan/gpu.hpp"

namespace tenon::vulkan {

using CommandPool = Owned<VkCommandPool, &vkDestroyCommandPool>;

// A timeline semaphore that counts a stream's submissions. Events keep it after the stream is gone.
using Timeline = Owned<VkSemaphore, &vkDestroySemaphore>;

struct Point {
  bool is_reached(Gpu& gpu) const;
  void wait(Gpu& gpu, bool spins = true) const;

  std::shared_ptr<Timeline> timeline;  // null is always reached
  uint64_t value = 0;
};

struct Graph {
  using Handle = tenon_plugin_graph;
  explicit Graph(Gpu& gpu);

  CommandPool pool;
  VkCommandBuffer commands;
};

// Each call is a submission of its own, since work must start without any further call.
class Stream {
 public:
  using Handle = tenon_plugin_stream;
  using Commands = std::function<void(VkCommandBuffer)>;

  Stream(Gpu& gpu, Queue& queue);

  // Submits or records the commands, to run after all earlier ones. They must not throw. `kept`
  // lives until they have run. Returns their end.
  Point run(const Commands& commands, std::shared_ptr<const void> kept = nullptr);
  void follow(const Point& point);
  void replay(const Graph& graph);
  Point end_of_work();

  void begin_recording();
  std::unique_ptr<Graph> end_recording();
  bool is_recording();

 private:
  struct Submission {
    uint64_t value;
    VkCommandBuffer own_commands;
    std::shared_ptr<const void> kept;
  };

  void retire();
  void submit(VkCommandBuffer commands, const Point& after, Submission submission);

  Gpu& gpu_;
  Queue& queue_;
  std::mutex mutex_;
  Point end_;
  CommandPool pool_;
  std::vector<VkCommandBuffer> idle_;
  std::deque<Submission> in_flight_;
  std::unique_ptr<Graph> recording_;
};

}  // namespace tenon::vulkan
