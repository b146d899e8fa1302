#include "hal/src/memory/timeline.hpp"

#include <algorithm>

#include "hal/src/device/quietly.hpp"
#include "support/waiting.hpp"

namespace tenon {

std::shared_ptr<const Event> Timeline::fence(uint64_t epoch) {
  if (has_passed(epoch)) return nullptr;
  if (epoch < now_ && !link_->is_inherited()) {
    return std::ranges::lower_bound(marks_, epoch, {}, &Mark::epoch)->fence;
  }
  if (link_->is_recording_natively()) return nullptr;
  auto fence = link_->fence();
  if (fence) {
    marks_.push_back({now_, fence});
    ++now_;
  } else {
    marks_.clear();
    passed_ = UINT64_MAX;
  }
  return fence;
}

bool Timeline::poll(uint64_t epoch) noexcept {
  quietly("asking how far a stream is", [&] {
    if (!fence(epoch)) return;
    while (!marks_.empty() && marks_.front().fence->is_complete()) {
      passed_ = marks_.front().epoch;
      marks_.pop_front();
    }
  });
  return has_passed(epoch);
}

void poll_briefly(std::vector<Moment> moments) {
  spin_until(kIdleSpin, [&] {
    std::erase_if(moments, [](const Moment& end) { return end.timeline->poll(end.epoch); });
    return moments.empty();
  });
}

}  // namespace tenon
