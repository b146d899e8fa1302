#include "plugins/host/queue.hpp"

#include "support/error.hpp"

namespace tenon::host {

void Queue::refuse_if_inherited() const {
  if (is_inherited()) {
    fail(TENON_FAILED_PRECONDITION,
         "the stream belongs to the process that forked this one; make a new stream");
  }
}

uint64_t Queue::append(Task task) {
  const std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  return ++pushed_;
}

// Here and below, a thread that has claimed the queue rings the server when it leaves.
void Queue::push(Task task) {
  append(std::move(task));
  if (!claimed_) server_.ring();
}

void Queue::push_brief(Task task) {
  if (!is_idle()) return push(std::move(task));
  try_run_until(append(std::move(task)));
}

bool Queue::reached(uint64_t ticket) const {
  refuse_if_inherited();
  const bool finished = finished_ >= ticket;
  if (failed_) fail(TENON_DEVICE_LOST, "queued work failed: {}", failure_);
  return finished;
}

void Queue::wait(uint64_t ticket, bool sleeps) {
  while (!reached(ticket)) {
    if (!sleeps && try_run_until(ticket)) continue;
    const auto can_go_on = [&] { return finished_ >= ticket || (!sleeps && !claimed_); };
    if (!sleeps && spin_until(kIdleSpin, can_go_on)) continue;
    waiters_.sleep_until([&] {
      // Says when to ring, so that the tasks before the ticket do not each wake this thread.
      uint64_t earliest = earliest_awaited_;
      while (ticket < earliest && !earliest_awaited_.compare_exchange_weak(earliest, ticket)) {
      }
      return can_go_on();
    });
  }
}

void Queue::run(const Task& task) {
  if (failed_) return;
  try {
    task();
  } catch (...) {
    tenon_error error;
    describe_current_exception(error.message);
    failure_ = error.message;
    failed_ = true;
  }
}

bool Queue::try_run_until(uint64_t ticket) {
  if (claimed_.exchange(true)) return false;
  while (finished_ < ticket && !is_idle()) {
    {
      std::unique_lock lock(mutex_);
      const Task task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      run(task);
    }
    if (++finished_ >= earliest_awaited_) {
      earliest_awaited_ = UINT64_MAX;
      waiters_.ring();
    }
  }
  claimed_ = false;
  waiters_.ring();
  if (!is_idle() || closed_) server_.ring();
  return true;
}

void Queue::serve() {
  const auto is_needed = [&] { return has_unclaimed_work() || (closed_ && is_idle()); };
  while (!(closed_ && is_idle())) {
    if (has_unclaimed_work()) try_run_until(UINT64_MAX);
    server_.wait_until(is_needed);
  }
}

void Queue::close() {
  closed_ = true;
  server_.ring();
}

}  // namespace tenon::host
