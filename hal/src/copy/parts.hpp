#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "hal/src/device/box.hpp"
#include "hal/src/device/device.hpp"
#include "support/bytes.hpp"

namespace tenon {

inline tenon_copy_box box_of(const tenon_copy_range& range) {
  const uint64_t bytes = range.bytes;
  return {{range.to, bytes, bytes}, {range.from, bytes, bytes}, bytes, 1, 1};
}

// The host's end of a range or box that is copied to or from a device.
template <class Copy>
auto& host_end(Copy& copy, tenon_direction direction) {
  return direction == TENON_TO_HOST ? copy.to : copy.from;
}

inline tenon_address row_address(const tenon_pitched& side, uint64_t plane, uint64_t row) {
  return side.address + plane * side.plane_pitch + row * side.row_pitch;
}

template <class Visit>
void for_each_row(const tenon_copy_box& box, const Visit& visit) {
  for (uint64_t plane = 0; plane < box.planes; ++plane) {
    for (uint64_t row = 0; row < box.rows; ++row) {
      visit(tenon_copy_range{row_address(box.to, plane, row), row_address(box.from, plane, row),
                             box.row_bytes});
    }
  }
}

// What one call copies, a box or a list of ranges, seen as one run of bytes. It is not empty.
class Parts {
 public:
  explicit Parts(const tenon_copy_box& box) : box_(box), bytes_(volume(box)) {}
  Parts(std::vector<tenon_copy_range> ranges, tenon_direction direction);

  uint64_t bytes() const { return bytes_; }

  // Calls visit(box, offset in the run) for what lies between two offsets.
  template <class Visit>
  void visit(uint64_t begin, uint64_t end, const Visit& visit) const {
    if (ranges_.empty()) {
      while (begin < end) {
        const tenon_copy_box part = largest_box(begin, end);
        visit(part, begin);
        begin += volume(part);
      }
      return;
    }
    size_t index = std::ranges::upper_bound(ends_, begin) - ends_.begin();
    for (; index < ranges_.size() && ends_[index] - ranges_[index].bytes < end; ++index) {
      const auto [to, from, bytes] = ranges_[index];
      const uint64_t start = ends_[index] - bytes;
      const uint64_t skipped = begin > start ? begin - start : 0;
      const uint64_t kept = std::min(end - start, bytes) - skipped;
      visit(box_of({to + skipped, from + skipped, kept}), start + skipped);
    }
  }

 private:
  tenon_copy_box largest_box(uint64_t begin, uint64_t end) const;

  tenon_copy_box box_{};
  std::vector<tenon_copy_range> ranges_;
  std::vector<uint64_t> ends_;
  uint64_t bytes_ = 0;
};

// Hands boxes to a plugin in as few calls as its slots allow. With no stream, the calls block.
class Submission {
 public:
  Submission(Device& device, tenon_plugin_stream* stream, tenon_direction direction)
      : device_(device), stream_(stream), direction_(direction) {}

  void add(const tenon_copy_box& box);
  void flush();

  void send_all(const Parts& parts);
  // None of them is empty.
  void send(std::span<const tenon_copy_range> ranges);

 private:
  Device& device_;
  tenon_plugin_stream* stream_;
  tenon_direction direction_;
  std::vector<tenon_copy_range> ranges_;
};

}  // namespace tenon
