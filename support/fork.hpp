#pragma once

#include <atomic>
#include <cstdint>

namespace tenon {

// Differs between a process and its forked child, where drivers and threads no longer work.
extern std::atomic<uint32_t> fork_depth;

// Tells whether an object was made before the fork that made this process.
class ForkMark {
 public:
  bool inherited() const { return depth_ != fork_depth.load(std::memory_order_relaxed); }

 private:
  uint32_t depth_ = fork_depth.load(std::memory_order_relaxed);
};

}  // namespace tenon
