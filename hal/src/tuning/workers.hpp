#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace tenon {

// Threads for one call's preparing. They start as tasks pile up; a lone task runs on the thread
// that owns them. A task may post others.
class Workers {
 public:
  using Task = std::function<void()>;

  ~Workers() { stop(); }

  // Waits for the tasks that have started, and drops the rest.
  void stop();

  void post(Task task);

  // Posts a task that only the owner runs, in `finish`.
  void hand_back(Task task);

  // Returns when every task has ended, or throws the first failure. With `exclusive`, a task that
  // was handed back runs only while no other does.
  void finish(bool exclusive = false);

 private:
  void serve();
  void run_next(std::deque<Task>& queue, std::unique_lock<std::mutex>& lock);

  std::mutex mutex_;
  std::condition_variable posted_;
  std::condition_variable owner_needed_;
  std::deque<Task> tasks_;
  std::deque<Task> handed_back_;
  std::vector<std::thread> threads_;

  size_t running_ = 0;
  bool stopping_ = false;
  std::exception_ptr failure_;
};

}  // namespace tenon
