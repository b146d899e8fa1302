#include "hal/src/device/graph.hpp"

#include "hal/src/device/quietly.hpp"
#include "hal/src/device/stream.hpp"

namespace tenon {

Graph::~Graph() {
  for (const auto& fence : lenders_) quietly("waiting for borrowed memory", [&] { fence->wait(); });
  if (handle_) device_.release(device_.slots().graphs.destroy, handle_);
}

void Graph::retain(std::shared_ptr<const void> resource) {
  const std::lock_guard lock(mutex_);
  resources_.push_back(std::move(resource));
}

void Graph::start_after(std::shared_ptr<const Event> fence) {
  const std::lock_guard lock(mutex_);
  fences_.push_back(std::move(fence));
}

void Graph::borrow_after(const std::shared_ptr<const Event>& fence) {
  start_after(fence);
  const std::lock_guard lock(mutex_);
  lenders_.push_back(fence);
}

void Graph::replay(Stream& stream) const {
  require(&stream.device() == &device_, "a graph of {} cannot be replayed on {}", device_.name(),
          stream.device().name());
  stream.refuse_while_recording("replay a graph");
  for (; !fences_.empty(); fences_.pop_back()) stream.follow(*fences_.back());
  if (handle_) device_.call("replay", device_.slots().graphs.replay, stream.handle(), handle_);
  for (const auto& call : calls_) call(stream);
}

}  // namespace tenon
