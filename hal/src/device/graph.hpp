#pragma once

#include <functional>

#include "hal/src/device/device.hpp"

namespace tenon {

class Event;
class Stream;

// Recorded work: the plugin's own graph, or else the calls themselves. Its owner keeps it until its
// last replay has ended. While it is recorded, any thread may add to what it keeps and follows.
class Graph {
 public:
  explicit Graph(Device& device) : device_(device) {}
  ~Graph();
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  Device& device() const { return device_; }

  // Keeps something that the recorded work uses for as long as the graph lives.
  void retain(std::shared_ptr<const void> resource);

  // Holds the first replay back until the fence, since the owner orders the later ones after it.
  void start_after(std::shared_ptr<const Event> fence);

  // For memory that the recording takes from under another stream's work. The graph may never be
  // replayed, so the recording stream's later work and the destructor wait for the fence as well.
  void borrow_after(const std::shared_ptr<const Event>& fence);

  void replay(Stream& stream) const;

 private:
  friend class Stream;

  Device& device_;
  tenon_plugin_graph* handle_ = nullptr;
  std::mutex mutex_;
  std::vector<std::shared_ptr<const void>> resources_;
  std::vector<std::shared_ptr<const Event>> lenders_;
  mutable std::vector<std::shared_ptr<const Event>> fences_;
  std::vector<std::function<void(Stream&)>> calls_;
};

}  // namespace tenon
