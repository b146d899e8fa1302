#include <algorithm>

#include "hal/src/copy/borrowed_stream.hpp"
#include "hal/src/copy/copy.hpp"
#include "hal/src/device/range.hpp"

namespace tenon {
namespace {

void fill_by_uploads(Device& device, tenon_address to, uint64_t bytes, uint32_t pattern,
                     uint32_t pattern_bytes) {
  const uint32_t word = fill_word(pattern, pattern_bytes);
  const uint64_t step = std::min(bytes, 256 * kKiB);
  const std::vector<uint32_t> block(divide_up(step, sizeof word), word);
  for (uint64_t done = 0; done < bytes; done += step) {
    upload(device, to + done, block.data(), std::min(step, bytes - done));
  }
}

}  // namespace

void fill(Device& device, tenon_address to, uint64_t bytes, uint32_t pattern,
          uint32_t pattern_bytes) {
  BorrowedStream stream(device);
  fill(*stream, to, bytes, pattern, pattern_bytes);
  stream.finish();
}

void fill(Stream& stream, tenon_address to, uint64_t bytes, uint32_t pattern,
          uint32_t pattern_bytes) {
  require(pattern_bytes == 1 || pattern_bytes == 2 || pattern_bytes == 4,
          "a pattern has 1, 2 or 4 bytes, not {}", pattern_bytes);
  if (bytes == 0) return;
  check_range(to, bytes, "target");
  require(((to | bytes) & (pattern_bytes - 1)) == 0,
          "a fill of {} bytes at {:#x} is not aligned to its pattern of {} bytes", bytes, to,
          pattern_bytes);
  stream.submit([=](Stream& on) {
    Device& device = on.device();
    if (!on.handle()) return fill_by_uploads(device, to, bytes, pattern, pattern_bytes);
    device.call("fill", device.slots().streams.fill, on.handle(), to, bytes, pattern,
                pattern_bytes);
  });
}

}  // namespace tenon
