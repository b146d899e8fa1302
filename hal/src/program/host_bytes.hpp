#pragma once

#include <tenon/plugin.h>

#include <cstddef>
#include <cstdint>

namespace tenon::program {

// Of every buffer that a function uses.
inline constexpr uint64_t kAlignment = TENON_MIN_ALIGNMENT;

// Zeroed host memory. A large block takes no pages until it is written.
class HostBytes {
 public:
  explicit HostBytes(uint64_t size);
  ~HostBytes();
  HostBytes(const HostBytes&) = delete;
  HostBytes& operator=(const HostBytes&) = delete;

  std::byte* data() const { return data_; }
  uint64_t size() const { return size_; }

 private:
  std::byte* data_;
  uint64_t size_;
};

}  // namespace tenon::program
