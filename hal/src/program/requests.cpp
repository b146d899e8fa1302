#include "hal/src/program/requests.hpp"

#include <algorithm>
#include <utility>

#include "support/thread.hpp"
#include "support/waiting.hpp"

namespace tenon::program {
namespace {

// Marks this thread as one that the requests wait for, so that it cannot wait for them.
class Inside {
 public:
  explicit Inside(const Requests* requests)
      : requests_(requests), outer_(std::exchange(innermost, this)) {}
  ~Inside() { innermost = outer_; }
  Inside(const Inside&) = delete;

  static bool of(const Requests* requests) {
    const Inside* mark = innermost;
    while (mark && mark->requests_ != requests) mark = mark->outer_;
    return mark != nullptr;
  }

 private:
  static inline thread_local const Inside* innermost = nullptr;
  const Requests* requests_;
  const Inside* outer_;
};

template <class Work>
void work_then_fire(const Work& work, const Done& done) {
  char message[4096];
  message[0] = '\0';
  tenon_status status = TENON_OK;
  try {
    work();
  } catch (...) {
    status = describe_current_exception(message);
  }
  done(status, message);
}

// The lock is held only briefly, and sleeping on it would cost a short run several times its own.
std::unique_lock<std::mutex> lock_soon(std::mutex& mutex) {
  std::unique_lock lock(mutex, std::defer_lock);
  if (!spin_until(std::chrono::microseconds(2), [&] { return lock.try_lock(); })) lock.lock();
  return lock;
}

}  // namespace

void Requests::refuse_if_inherited() const {
  if (is_inherited()) fail(TENON_FAILED_PRECONDITION, "the manager was made before a fork");
}

void Requests::refuse_reentry(const char* action) const {
  refuse_if_inherited();
  if (action && Inside::of(this)) {
    fail(TENON_FAILED_PRECONDITION, "a callback cannot {} its own manager", action);
  }
}

void Requests::require_started() const {
  if (!is_started_) fail(TENON_FAILED_PRECONDITION, "the manager is not started");
}

void Requests::start() {
  refuse_reentry("start");
  const std::lock_guard lifecycle(lifecycle_);
  try {
    const std::lock_guard lock(mutex_);
    threads_.reserve(run_threads_ + 1);
    is_started_ = true;
    while (run_threads_ > 0 && threads_.size() <= run_threads_) {
      Queue& queue = queues_[threads_.empty() ? kControl : kRuns];
      threads_.push_back(start_thread("tenon-manager", [this, &queue] { serve(queue); }));
    }
  } catch (...) {
    halt();
    throw;
  }
}

void Requests::stop() {
  refuse_reentry("stop");
  const std::lock_guard lifecycle(lifecycle_);
  halt();
}

// It allocates nothing, since a manager that cannot stop cannot be destroyed.
void Requests::halt() {
  const Inside inside(this);
  std::unique_lock lock(mutex_);
  is_started_ = false;
  // First, since an eviction in progress waits for the runs among them.
  for (Queue& queue : queues_) {
    queue.size = 0;
    queue.filled.notify_all();
    for (; !queue.waiting.empty(); lock.lock()) {
      const Request request = std::move(queue.waiting.front());
      queue.waiting.pop_front();
      lock.unlock();
      request.done(TENON_CANCELLED, "the manager was stopped");
    }
  }
  lock.unlock();
  for (std::thread& thread : std::exchange(threads_, {})) thread.join();
  lock.lock();
  callers_left_.wait(lock, [&] { return working_callers_ == 0; });
}

void Requests::submit(Line line, std::function<void()> work, Done done) {
  const bool queues = done && run_threads_ > 0;
  refuse_reentry(queues ? nullptr : "wait for");
  std::unique_lock lock = lock_soon(mutex_);
  require_started();
  if (!queues) {
    ++working_callers_;
    lock.unlock();
    // What the work holds is let go before the callback, which may then evict or stop.
    const auto all_of_it = [&] { work_here(std::exchange(work, nullptr)); };
    return done ? work_then_fire(all_of_it, done) : all_of_it();
  }
  if (queues_[kControl].size + queues_[kRuns].size >= capacity_) {
    fail(TENON_QUEUE_FULL, "the manager's queue is full, with {} requests", capacity_);
  }
  Queue& queue = queues_[line];
  queue.waiting.push_back({std::move(work), std::move(done)});
  if (++queue.size > queue.spinning) queue.filled.notify_one();
}

void Requests::work_here(const std::function<void()>& work) {
  const auto leave = [](Requests* requests) {
    const std::lock_guard lock(requests->mutex_);
    if (--requests->working_callers_ == 0) requests->callers_left_.notify_all();
  };
  const std::unique_ptr<Requests, decltype(leave)> leaving(this);
  const Inside inside(this);
  work();
}

void Requests::serve(Queue& queue) {
  const Inside inside(this);
  std::unique_lock lock(mutex_);
  for (;;) {
    queue.filled.wait(lock, [&] { return !is_started_ || !queue.waiting.empty(); });
    if (!is_started_) return;
    Request request = std::move(queue.waiting.front());
    queue.waiting.pop_front();
    --queue.size;
    lock.unlock();
    work_then_fire(request.work, request.done);
    request = {};

    // One thread stays awake a moment, since waking another takes longer than a small run.
    lock = lock_soon(mutex_);
    if (!queue.waiting.empty() || queue.spinning > 0) continue;
    ++queue.spinning;
    lock.unlock();
    spin_until(kIdleSpin, [&] { return queue.size > 0; });
    lock = lock_soon(mutex_);
    --queue.spinning;
  }
}

}  // namespace tenon::program
