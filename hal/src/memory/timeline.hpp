#pragma once

#include <deque>

#include "hal/src/device/stream.hpp"

namespace tenon {

// A stream's work, cut into epochs by fences. Noting an epoch is free: the driver is asked only
// when someone wants to know that it has passed. Its pool serialises every call.
class Timeline {
 public:
  // Without a stream, every epoch has passed.
  explicit Timeline(std::shared_ptr<StreamLink> link)
      : link_(std::move(link)), passed_(link_ ? 0 : UINT64_MAX) {}

  const std::shared_ptr<StreamLink>& link() const { return link_; }

  // For a stream of another runtime than the pool's, which must outlive the fences.
  void keep(std::shared_ptr<Runtime> runtime) { runtime_ = std::move(runtime); }

  // Covers the work queued so far. Epoch 0 covers none.
  uint64_t now() const { return now_; }
  bool has_passed(uint64_t epoch) const { return epoch <= passed_; }

  // Ends the epoch with a fence if it is still open, and returns one that covers it. There is none
  // if it has passed, or while the stream's owner records a graph.
  std::shared_ptr<const Event> fence(uint64_t epoch);

  // Asks the driver, without waiting. A failure counts as "not yet".
  bool poll(uint64_t epoch) noexcept;

  // After a wait for the epoch's fence.
  void note_passed(uint64_t epoch) noexcept {
    for (; !has_passed(epoch); marks_.pop_front()) passed_ = marks_.front().epoch;
  }

 private:
  struct Mark {
    uint64_t epoch;
    std::shared_ptr<const Event> fence;
  };

  std::shared_ptr<Runtime> runtime_;
  std::shared_ptr<StreamLink> link_;
  uint64_t now_ = 1;
  uint64_t passed_;
  std::deque<Mark> marks_;
};

// The point after which some work has ended.
struct Moment {
  std::shared_ptr<Timeline> timeline;
  uint64_t epoch = 0;

  bool has_passed() const { return timeline->has_passed(epoch); }
};

// Polls them all for a few microseconds: a stream with nothing to do needs that long to reach a new
// fence.
void poll_briefly(std::vector<Moment> moments);

}  // namespace tenon
