// How threads wait: they spin briefly, then sleep.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

namespace tenon {

// How long a thread of Tenon looks for more work before it sleeps.
inline constexpr std::chrono::microseconds kIdleSpin(48);

inline void pause_processor() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Returns whether `holds` became true within the limit.
template <class Condition>
bool spin_until(std::chrono::microseconds limit, const Condition& holds) {
  if (holds()) return true;
  const auto deadline = std::chrono::steady_clock::now() + limit;
  do {
    for (int i = 0; i < 2; ++i) pause_processor();
    if (holds()) return true;
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

// Unlike std::atomic's, these neither yield the processor first nor have to wake one or all.
// The sleep may end early.
void sleep_while_equal(std::atomic<uint32_t>& word, uint32_t seen);
void wake_sleepers(std::atomic<uint32_t>& word, int32_t most = INT32_MAX);

}  // namespace tenon
