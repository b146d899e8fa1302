#include "hal/src/tuning/workers.hpp"

#include <algorithm>

#include "support/thread.hpp"

namespace tenon {

void Workers::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  posted_.notify_all();
  for (std::thread& thread : threads_) thread.join();
  threads_.clear();
}

void Workers::post(Task task) {
  // More than the cores, so that a few compilations too many do not make a second, idle wave.
  static const size_t most_threads = std::clamp(2 * std::thread::hardware_concurrency(), 2U, 32U);
  const std::lock_guard lock(mutex_);
  if (stopping_) return;
  tasks_.push_back(std::move(task));
  const size_t wanted = std::min(tasks_.size() + running_, most_threads);
  threads_.reserve(most_threads);
  while (wanted > 1 && threads_.size() < wanted) {
    threads_.push_back(start_thread("tenon-tuning", [this] { serve(); }));
  }
  posted_.notify_one();
}

void Workers::hand_back(Task task) {
  const std::lock_guard lock(mutex_);
  handed_back_.push_back(std::move(task));
  owner_needed_.notify_one();
}

void Workers::finish(bool exclusive) {
  std::unique_lock lock(mutex_);
  for (;;) {
    if (failure_) std::rethrow_exception(failure_);
    const bool idle = tasks_.empty() && running_ == 0;
    if (threads_.empty() && !tasks_.empty()) {
      run_next(tasks_, lock);
    } else if (!handed_back_.empty() && (idle || !exclusive)) {
      run_next(handed_back_, lock);
    } else if (idle) {
      return;
    } else {
      owner_needed_.wait(lock);
    }
  }
}

void Workers::serve() {
  std::unique_lock lock(mutex_);
  for (;;) {
    posted_.wait(lock, [&] { return stopping_ || !tasks_.empty(); });
    if (stopping_) return;
    run_next(tasks_, lock);
    owner_needed_.notify_one();
  }
}

void Workers::run_next(std::deque<Task>& queue, std::unique_lock<std::mutex>& lock) {
  Task task = std::move(queue.front());
  queue.pop_front();
  ++running_;
  lock.unlock();
  std::exception_ptr failure;
  try {
    task();
  } catch (...) {
    failure = std::current_exception();
  }
  task = nullptr;
  lock.lock();
  --running_;
  if (!failure_) failure_ = failure;
}

}  // namespace tenon
