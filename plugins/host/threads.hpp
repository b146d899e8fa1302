// How the plugin's threads start, wait and survive a fork.
#pragma once

#include "support/fork.hpp"
#include "support/thread.hpp"
#include "support/waiting.hpp"

namespace tenon::host {

// The process's one object of a class that owns threads. It is never destroyed, and a forked
// child, which inherits none of the threads, makes its own. The constructor starts no thread.
template <class Object>
Object& one_per_process() {
  struct Stamped {
    ForkMark made_at;
    Object object;
  };
  static std::atomic<Stamped*> current;
  Stamped* seen = current.load();
  if (seen && !seen->made_at.inherited()) return seen->object;
  auto* made = new Stamped;
  if (current.compare_exchange_strong(seen, made)) return made->object;
  delete made;
  return seen->object;
}

// Wakes threads that wait for a condition on sequentially consistent atomics.
class Bell {
 public:
  // Call after changing the condition. It costs one load if nobody sleeps.
  void ring() {
    if (sleepers_.load() == 0) return;
    rings_.fetch_add(1);
    wake_sleepers(rings_);
  }

  template <class Condition>
  void sleep_until(const Condition& holds) {
    sleepers_.fetch_add(1);
    for (uint32_t rings = rings_.load(); !holds(); rings = rings_.load()) {
      sleep_while_equal(rings_, rings);
    }
    sleepers_.fetch_sub(1);
  }

  template <class Condition>
  void wait_until(const Condition& holds) {
    if (!spin_until(kIdleSpin, holds)) sleep_until(holds);
  }

 private:
  std::atomic<uint32_t> rings_ = 0;
  std::atomic<uint32_t> sleepers_ = 0;
};

}  // namespace tenon::host
