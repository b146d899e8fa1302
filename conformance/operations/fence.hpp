#pragma once

#include "conformance/driver/device.hpp"

namespace tenon::conformance {

// Guard bands show a stray write, but not a stray read. In a process that has AddressSanitizer,
// this makes either an error in host memory, for as long as it lives. Elsewhere it does nothing.
class Fence {
 public:
  Fence(const Device& device, tenon_address start, uint64_t bytes);
  Fence(const Fence&) = delete;
  Fence& operator=(const Fence&) = delete;
  ~Fence() { allow(start_, bytes_); }

  void allow(tenon_address start, uint64_t bytes) const;

 private:
  tenon_address start_;
  uint64_t bytes_;
  bool stands_;
};

}  // namespace tenon::conformance
