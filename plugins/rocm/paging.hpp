#pragma once

#include <tenon/plugin.h>

namespace tenon::rocm {

// What of virtual memory works on a device.
struct Paging {
  tenon_features features = 0;
  uint64_t granularity = 0;
};

// The first call for a device probes it.
Paging paging_of(uint32_t ordinal);

// From the address to the end of what HIP knows as one mapping. UINT64_MAX outside Tenon's pages.
uint64_t bytes_left_in_mapping(tenon_address address);

}  // namespace tenon::rocm
