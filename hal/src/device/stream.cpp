#include "hal/src/device/stream.hpp"

#include <utility>

#include "hal/src/device/open_streams.hpp"
#include "hal/src/device/quietly.hpp"

namespace tenon {

std::shared_ptr<const Event> StreamLink::fence() {
  if (is_inherited()) return nullptr;
  const std::lock_guard lock(mutex_);
  return stream_ ? stream_->fence() : nullptr;
}

bool StreamLink::is_recording_natively() {
  if (is_inherited()) return false;
  const std::lock_guard lock(mutex_);
  if (!stream_ || !stream_->adopted_) return false;
  const std::lock_guard fence_lock(stream_->fence_mutex_);
  return !stream_->before_recording_ && stream_->driver_records();
}

void StreamLink::set_recording(const std::shared_ptr<Graph>& graph) {
  const std::lock_guard lock(mutex_);
  recording_ = graph;
  is_recording_ = graph != nullptr;
}

void StreamLink::drain() noexcept {
  std::shared_ptr<const Event> event;
  const bool has_fence = quietly("fencing a stream", [&] {
    if (!is_recording_natively()) event = fence();
  });
  quietly("waiting for a stream", [&] {
    if (event) event->wait();
    if (has_fence) return;
    // The caller is about to free what the work uses, and this way needs no memory and no event.
    const std::lock_guard lock(mutex_);
    if (!stream_) return;
    const std::lock_guard fence_lock(stream_->fence_mutex_);
    if (stream_->before_recording_) return stream_->before_recording_->wait();
    Device& device = stream_->device_;
    if (stream_->handle_) {
      device.call("synchronize", device.slots().streams.synchronize, stream_->handle_);
    }
  });
}

void StreamLink::point_to(Stream* stream) {
  const std::lock_guard lock(mutex_);
  stream_ = stream;
}

Stream::Stream(Device& device) : device_(device) {
  device.service<OpenStreams>().add(link_);
  if (device.has(TENON_FEATURE_STREAMS)) {
    device.call("create stream", device.slots().streams.create, &handle_);
  }
  link_->point_to(this);
}

Stream::Stream(Device& device, uint64_t adopted_native) : device_(device), adopted_(true) {
  device.service<OpenStreams>().add(link_);
  device.call("adopt stream", device.slots().sharing.adopt_stream, adopted_native, &handle_);
  link_->point_to(this);
}

Stream::~Stream() {
  if (Notifier* notifier = live_notifier()) notifier->finish();
  quietly("ending the recording of a stream", [&] {
    if (recording_) end_recording();
  });
  if (!quietly("destroying a stream", [&] { synchronize(); }) && adopted_) link_->drain();
  keeper_.clear();
  link_->point_to(nullptr);
  if (handle_) device_.release(device_.slots().streams.destroy, handle_);
}

void Stream::synchronize() {
  if (is_recording()) refuse("synchronize");
  if (handle_) device_.call("synchronize", device_.slots().streams.synchronize, handle_);
}

void Stream::record(Event& event) {
  require(&event.device() == &device_, "an event of {} cannot be recorded on {}",
          event.device().name(), device_.name());
  refuse_while_recording("record an event");
  if (handle_) {
    device_.call("record event", device_.slots().streams.record, handle_, event.handle_);
  } else {
    event.recorded_at_ = std::chrono::steady_clock::now();
  }
}

void Stream::follow(const Event& event) {
  refuse_while_recording("wait for an event");
  if (&event.device() != &device_) return event.wait();
  if (handle_) device_.call("follow event", device_.slots().streams.follow, handle_, event.handle_);
}

void Stream::when_complete(Completion callback) {
  if (is_recording()) refuse("add a callback");
  if (!live_notifier()) notifier_ = std::make_unique<Notifier>(*this);
  notifier_->add(std::move(callback));
}

// A forked child leaves the parent's notifier, and the callbacks in it, untouched.
Notifier* Stream::live_notifier() {
  if (notifier_ && notifier_->is_inherited()) static_cast<void>(notifier_.release());
  return notifier_.get();
}

std::shared_ptr<const Event> Stream::fence() {
  const std::lock_guard lock(fence_mutex_);
  return before_recording_ ? before_recording_ : new_fence();
}

std::shared_ptr<const Event> Stream::new_fence() {
  auto event = std::make_shared<Event>(device_);
  if (handle_)
    device_.call("record event", device_.slots().streams.record, handle_, event->handle_);
  return event;
}

void Stream::begin_recording(bool call_by_call) {
  if (is_recording()) refuse("begin another recording");
  auto graph = std::make_shared<Graph>(device_);
  const bool by_plugin = !call_by_call && device_.has(TENON_FEATURE_GRAPHS);
  std::unique_lock lock(fence_mutex_);
  auto before = new_fence();
  if (by_plugin) device_.call("begin recording", device_.slots().graphs.begin, handle_);
  before_recording_ = std::move(before);
  recording_ = std::move(graph);
  records_calls_ = !by_plugin;
  lock.unlock();
  link_->set_recording(recording_);
}

std::shared_ptr<Graph> Stream::end_recording() {
  if (!recording_)
    fail(TENON_FAILED_PRECONDITION, "{}: the stream is not recording", device_.name());
  std::shared_ptr<Graph> graph = std::exchange(recording_, nullptr);
  link_->set_recording(nullptr);
  const std::lock_guard lock(fence_mutex_);
  before_recording_.reset();
  if (!std::exchange(records_calls_, false)) {
    device_.call("end recording", device_.slots().graphs.end, handle_, &graph->handle_);
  }
  for (const auto& fence : graph->lenders_) follow(*fence);
  return graph;
}

bool Stream::driver_records() const {
  uint32_t recording = 0;
  if (device_.has(TENON_FEATURE_GRAPHS)) {
    device_.call("ask whether recording", device_.slots().graphs.is_recording, handle_, &recording);
  }
  return recording != 0;
}

void Stream::refuse(const char* action) const {
  fail(TENON_FAILED_PRECONDITION, "{}: cannot {} while the stream records", device_.name(), action);
}

}  // namespace tenon
