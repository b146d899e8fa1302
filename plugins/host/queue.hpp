#pragma once

#include <deque>
#include <mutex>
#include <string>

#include "plugins/host/threads.hpp"

namespace tenon::host {

using Task = std::function<void()>;

// Tasks that run one at a time, in order: on the thread in `serve`, or on one that waits for them.
// A ticket stands for all the tasks pushed before it was taken.
class Queue {
 public:
  void push(Task task);
  // The same, but an idle queue runs the task on this thread.
  void push_brief(Task task);
  uint64_t ticket() const { return pushed_; }
  bool is_idle() const { return finished_ == pushed_; }

  // Both throw TENON_DEVICE_LOST once a task has failed.
  bool reached(uint64_t ticket) const;
  // A thread that `sleeps` neither spins nor runs tasks.
  void wait(uint64_t ticket, bool sleeps = false);

  // Returns after `close`, once every task has run.
  void serve();
  void close();

  bool is_inherited() const { return made_at_.inherited(); }
  void refuse_if_inherited() const;

 private:
  bool has_unclaimed_work() const { return !claimed_ && !is_idle(); }
  uint64_t append(Task task);
  // Returns false if another thread is running tasks.
  bool try_run_until(uint64_t ticket);
  void run(const Task& task);

  ForkMark made_at_;
  std::mutex mutex_;  // guards tasks_
  std::deque<Task> tasks_;
  std::atomic<uint64_t> pushed_ = 0;
  std::atomic<uint64_t> finished_ = 0;
  std::atomic<bool> claimed_ = false;
  std::atomic<bool> closed_ = false;
  std::atomic<bool> failed_ = false;
  std::string failure_;  // written once, before failed_
  Bell server_;
  Bell waiters_;
  std::atomic<uint64_t> earliest_awaited_ = UINT64_MAX;
};

}  // namespace tenon::host
