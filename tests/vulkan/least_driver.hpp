#pragma once

#include "support/bytes.hpp"

namespace tenon::testing {

inline constexpr uint32_t kLeastAllocations = 4096;
inline constexpr uint64_t kDeviceHeapBytes = kGiB;
inline constexpr uint64_t kHostHeapBytes = 256 * kMiB;
// The driver refuses this much at once, and leaves rubbish in the handle.
inline constexpr uint64_t kRefusedBytes = 768 * kMiB;

}  // namespace tenon::testing
