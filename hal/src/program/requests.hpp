#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "support/error.hpp"
#include "support/fork.hpp"

namespace tenon::program {

using Done = std::function<void(tenon_status status, const char* message)>;

// Runs a manager's requests, and fires each one's callback exactly once. Thread-safe.
class Requests {
 public:
  // Loads and evictions have a thread of their own, so that runs never wait behind tuning.
  enum Line { kControl, kRuns };

  // With no `run_threads`, callers do all the work.
  Requests(uint32_t run_threads, uint32_t capacity)
      : run_threads_(run_threads), capacity_(capacity) {}

  void start();
  void stop();
  bool is_inherited() const { return made_at_.inherited(); }
  void refuse_if_inherited() const;

  // Without `done`, it works on this thread and throws any failure.
  void submit(Line line, std::function<void()> work, Done done);

 private:
  struct Request {
    std::function<void()> work;
    Done done;
  };

  struct Queue {
    std::deque<Request> waiting;
    std::atomic<size_t> size = 0;  // for threads that spin
    size_t spinning = 0;
    std::condition_variable filled;
  };

  void halt();
  void serve(Queue& queue);
  void work_here(const std::function<void()>& work);
  void refuse_reentry(const char* action) const;
  void require_started() const;

  const uint32_t run_threads_;
  const uint32_t capacity_;
  const ForkMark made_at_;

  std::mutex lifecycle_;  // held through a start or a stop
  std::vector<std::thread> threads_;

  std::mutex mutex_;
  bool is_started_ = false;
  std::array<Queue, 2> queues_;
  size_t working_callers_ = 0;
  std::condition_variable callers_left_;
};

}  // namespace tenon::program
