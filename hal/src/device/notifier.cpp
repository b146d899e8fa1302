#include "hal/src/device/notifier.hpp"

#include <condition_variable>
#include <list>
#include <utility>

#include "hal/src/device/stream.hpp"
#include "loader/log.hpp"
#include "support/thread.hpp"
#include "support/waiting.hpp"

namespace tenon {
namespace {

// Waking from a driver's sleep takes tens of microseconds, which matters only to short work.
constexpr std::chrono::microseconds kLongestPoll(2000);

struct Pending {
  Completion callback;
  std::unique_ptr<Event> event;
  std::exception_ptr failure;
};

void await(const Event& event) {
  // On a CPU, polling would take a core from the work itself.
  const Device& device = event.device();
  const bool shares_cores = device.is_cpu() || device.has(TENON_FEATURE_SOFTWARE);
  if (!spin_until(shares_cores ? kIdleSpin : kLongestPoll, [&] { return event.is_complete(); })) {
    event.wait();
  }
}

}  // namespace

struct Notifier::Queue {
  explicit Queue(std::shared_ptr<StreamLink> served) : stream(std::move(served)) {}

  const std::shared_ptr<StreamLink> stream;
  std::mutex mutex;
  std::condition_variable changed;
  std::list<Pending> waiting;
  std::list<Pending> spare;            // entries whose events can be recorded again
  std::atomic<bool> has_news = false;  // a callback waits, or the queue is finishing
  bool finishing = false;

  void serve() {
    do {
      spin_until(kIdleSpin, [&] { return has_news.load(std::memory_order_relaxed); });
      std::unique_lock lock(mutex);
      changed.wait(lock, [&] { return finishing || !waiting.empty(); });
    } while (fire_next());
  }

  // After the callback, nothing but this queue may be left.
  bool fire_next() {
    std::unique_lock lock(mutex);
    if (waiting.empty()) return false;
    Pending& next = waiting.front();
    lock.unlock();
    tenon_status status = TENON_OK;
    char message[1024];
    message[0] = '\0';
    try {
      if (next.failure) std::rethrow_exception(std::exchange(next.failure, nullptr));
      await(*next.event);
    } catch (...) {
      status = describe_current_exception(message);
      // Only the event may have failed, and the callback will free what the work uses.
      if (status != TENON_DEVICE_LOST) stream->drain();
    }
    const Completion callback = std::exchange(next.callback, nullptr);
    lock.lock();
    spare.splice(spare.begin(), waiting, waiting.begin());
    has_news = finishing || !waiting.empty();
    lock.unlock();
    try {
      callback(status, message);
    } catch (const std::exception& error) {
      log(TENON_LOG_ERROR, "a stream's callback threw: {}", error.what());
    }
    return true;
  }
};

Notifier::Notifier(Stream& stream)
    : stream_(stream),
      queue_(std::make_shared<Queue>(stream.link())),
      thread_(start_thread("tenon-notify", [queue = queue_] { queue->serve(); })) {}

void Notifier::add(Completion callback) {
  Queue& queue = *queue_;
  std::list<Pending> entry;
  {
    const std::lock_guard lock(queue.mutex);
    if (!queue.spare.empty()) entry.splice(entry.end(), queue.spare, queue.spare.begin());
  }
  Pending& pending = entry.empty() ? entry.emplace_back() : entry.front();
  pending.callback = std::move(callback);
  try {
    if (!pending.event) {
      pending.event = std::make_unique<Event>(stream_.device(), TENON_EVENT_SLEEPING);
    }
    stream_.record(*pending.event);
  } catch (...) {
    pending.failure = std::current_exception();
  }
  // The callback may destroy this notifier as soon as the lock is released.
  const std::shared_ptr<Queue> kept = queue_;
  {
    const std::lock_guard lock(queue.mutex);
    queue.waiting.splice(queue.waiting.end(), entry);
    queue.has_news = true;
  }
  queue.changed.notify_one();
}

void Notifier::finish() {
  {
    const std::lock_guard lock(queue_->mutex);
    queue_->finishing = queue_->has_news = true;
  }
  if (thread_.get_id() == std::this_thread::get_id()) {
    thread_.detach();
    while (queue_->fire_next()) {
    }
  } else {
    queue_->changed.notify_one();
    thread_.join();
  }
  queue_->spare.clear();
}

}  // namespace tenon
