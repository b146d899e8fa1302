#include "hal/src/copy/parts.hpp"

namespace tenon {
namespace {

constexpr size_t kMostRangesInACall = 16384;

// Devices copy fastest between addresses that agree in their low bits.
constexpr uint64_t kWordBytes = 16;

}  // namespace

Parts::Parts(std::vector<tenon_copy_range> ranges, tenon_direction direction)
    : ranges_(std::move(ranges)) {
  ends_.reserve(ranges_.size());
  for (const tenon_copy_range& range : ranges_) {
    const tenon_address on_device = direction == TENON_TO_HOST ? range.from : range.to;
    const uint64_t gap = (on_device - bytes_) % kWordBytes;
    require(!__builtin_add_overflow(bytes_, gap, &bytes_) &&
                !__builtin_add_overflow(bytes_, range.bytes, &bytes_),
            "the sizes of the batch add up to 2^64 bytes or more");
    ends_.push_back(bytes_);
  }
}

// The rest of a row, else whole rows of one plane, else whole planes.
tenon_copy_box Parts::largest_box(uint64_t begin, uint64_t end) const {
  const uint64_t plane_bytes = box_.row_bytes * box_.rows;
  const uint64_t plane = begin / plane_bytes;
  const uint64_t row = begin % plane_bytes / box_.row_bytes;
  const uint64_t column = begin % box_.row_bytes;
  const uint64_t left = end - begin;
  tenon_copy_box part = box_;
  part.to.address = row_address(box_.to, plane, row) + column;
  part.from.address = row_address(box_.from, plane, row) + column;
  part.rows = part.planes = 1;
  if (column != 0 || left < box_.row_bytes) {
    part.row_bytes = std::min(box_.row_bytes - column, left);
    return part;
  }
  part.rows = std::min(box_.rows - row, left / box_.row_bytes);
  if (part.rows == box_.rows) part.planes = left / plane_bytes;
  return part;
}

void Submission::add(const tenon_copy_box& box) {
  const auto copy_box = device_.slots().streams.copy_box;
  if (box.rows * box.planes > 1 && stream_ && copy_box) {
    return device_.call("copy a box", copy_box, stream_, direction_, &box);
  }
  for_each_row(box, [&](const tenon_copy_range& range) {
    ranges_.push_back(range);
    if (ranges_.size() == kMostRangesInACall) flush();
  });
}

void Submission::flush() {
  send(ranges_);
  ranges_.clear();
}

void Submission::send(std::span<const tenon_copy_range> ranges) {
  const PluginTable& slots = device_.slots();
  while (ranges.size() > 1 && stream_ && slots.streams.copy_ranges) {
    const size_t count = std::min(ranges.size(), kMostRangesInACall);
    device_.call("copy a batch", slots.streams.copy_ranges, stream_, direction_, ranges.data(),
                 count);
    ranges = ranges.subspan(count);
  }
  for (const auto [to, from, bytes] : ranges) {
    if (stream_) {
      device_.call("copy", slots.streams.copy, stream_, direction_, to, from, bytes);
    } else {
      device_.call("copy", slots.memory.copy, direction_, to, from, bytes);
    }
  }
}

void Submission::send_all(const Parts& parts) {
  parts.visit(0, parts.bytes(), [&](const tenon_copy_box& box, uint64_t) { add(box); });
  flush();
}

}  // namespace tenon
