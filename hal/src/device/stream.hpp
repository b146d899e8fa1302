#pragma once

#include "hal/src/device/event.hpp"
#include "hal/src/device/graph.hpp"
#include "hal/src/device/notifier.hpp"

namespace tenon {

// Refers to a stream that may be destroyed meanwhile, from any thread.
class StreamLink {
 public:
  // As Stream::fence. It is null once the stream is gone, and its work with it.
  std::shared_ptr<const Event> fence();

  // In a forked child, the parent's streams count as gone.
  bool is_inherited() const { return made_at_.inherited(); }

  // Whether the owner of an adopted stream records it. A fence would become part of that recording.
  bool is_recording_natively();

  // Whether the stream records through Tenon.
  bool is_recording() const { return is_recording_.load(std::memory_order_relaxed); }

  // Calls use(graph) if it does. The recording cannot end meanwhile.
  template <class Use>
  void with_recording(const Use& use) {
    const std::lock_guard lock(mutex_);
    if (const auto graph = recording_.lock()) use(graph);
  }

  // Waits for the stream's work so far. A lost device has none.
  void drain() noexcept;

 private:
  friend class Stream;

  void point_to(Stream* stream);
  void set_recording(const std::shared_ptr<Graph>& graph);

  std::mutex mutex_;
  Stream* stream_ = nullptr;
  std::atomic<bool> is_recording_ = false;
  std::weak_ptr<Graph> recording_;
  ForkMark made_at_;
};

// An ordered queue of work. On a device without streams its handle is null and work runs at once.
// Callers serialise everything but `fence` and `service`.
class Stream {
 public:
  explicit Stream(Device& device);
  Stream(Device& device, uint64_t adopted_native);
  // Waits for the callbacks and the work, then destroys the stream's services.
  ~Stream();
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  Device& device() const { return device_; }
  tenon_plugin_stream* handle() const { return handle_; }

  // Calls work(Stream&) now, or keeps a copy for a graph that is replayed call by call. Everything
  // that can be recorded goes through here, capturing by value.
  template <class Work>
  [[gnu::always_inline]] void submit(const Work& work) {
    if (records_calls_) [[unlikely]] {
      keep(work);
    } else {
      work(*this);
    }
  }

  void synchronize();
  void record(Event& event);
  // Later work starts after the event. One of another device is waited for on this thread.
  void follow(const Event& event);

  // Calls `callback` exactly once, on the stream's own thread and in order, when the work queued so
  // far has ended or failed; unless this throws. The callback may destroy anything, even the
  // stream.
  void when_complete(Completion callback);

  const std::shared_ptr<StreamLink>& link() const { return link_; }

  // An event for the work queued so far, from any thread. While the stream records, it stands for
  // the work before the recording.
  std::shared_ptr<const Event> fence();

  // With `call_by_call`, the core keeps the calls even if the plugin has graphs: for work that the
  // plugin cannot record.
  void begin_recording(bool call_by_call = false);
  std::shared_ptr<Graph> end_recording();
  // The graph being recorded through this object, or null.
  const std::shared_ptr<Graph>& recording() const { return recording_; }
  // Also sees a recording that the owner of an adopted stream began, by asking the driver.
  bool is_recording() const { return recording_ || (adopted_ && driver_records()); }
  void refuse_while_recording(const char* action) const {
    if (recording_) [[unlikely]]
      refuse(action);
  }

  template <class Service>
  Service& service() {
    return services_.get<Service>(*this, keeper_);
  }

 private:
  friend class StreamLink;

  // By value and out of line, so that the usual path keeps the work in registers.
  template <class Work>
  [[gnu::noinline]] void keep(Work work) {
    recording_->calls_.emplace_back(std::move(work));
  }

  [[noreturn]] void refuse(const char* action) const;
  bool driver_records() const;
  std::shared_ptr<const Event> new_fence();
  Notifier* live_notifier();

  Device& device_;
  tenon_plugin_stream* handle_ = nullptr;
  bool adopted_ = false;
  bool records_calls_ = false;
  std::shared_ptr<Graph> recording_;
  std::mutex fence_mutex_;
  std::shared_ptr<const Event> before_recording_;
  const std::shared_ptr<StreamLink> link_ = std::make_shared<StreamLink>();
  std::unique_ptr<Notifier> notifier_;
  Services<Stream> services_;
  ServiceKeeper keeper_;
};

}  // namespace tenon
