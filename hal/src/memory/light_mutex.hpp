#pragma once

#include <atomic>
#include <thread>

#include "support/waiting.hpp"

namespace tenon {

// Costs one atomic operation where std::mutex costs two, which would be a third of a warm
// allocation. In return nobody wakes a waiter: it spins briefly, then naps.
class LightMutex {
 public:
  void lock() {
    if (held_.exchange(true, std::memory_order_acquire)) [[unlikely]]
      wait_for_turn();
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  [[gnu::noinline]] void wait_for_turn() {
    const auto take = [&] {
      return !held_.load(std::memory_order_relaxed) &&
             !held_.exchange(true, std::memory_order_acquire);
    };
    constexpr std::chrono::microseconds kSpin(5);
    constexpr std::chrono::microseconds kLongestNap(1000);
    for (auto nap = kSpin; !spin_until(kSpin, take); nap = std::min(2 * nap, kLongestNap)) {
      std::this_thread::sleep_for(nap);
    }
  }

  std::atomic<bool> held_ = false;
};

}  // namespace tenon
