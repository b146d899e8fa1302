// Chooses the route of each copy within one device, or between it and the host.
#include "hal/src/copy/copy.hpp"

#include "hal/src/copy/borrowed_stream.hpp"
#include "hal/src/copy/host_memory.hpp"
#include "hal/src/copy/sizes.hpp"
#include "hal/src/copy/staging.hpp"
#include "hal/src/device/box.hpp"
#include "hal/src/device/range.hpp"

namespace tenon {
namespace {

void check_direction(tenon_direction direction) {
  if (direction < TENON_TO_DEVICE || direction > TENON_ON_DEVICE) {
    fail(direction == 0 ? TENON_INVALID_ARGUMENT : TENON_UNSUPPORTED, "{} is not a direction",
         direction);
  }
}

[[gnu::always_inline]] inline void check_copy(tenon_direction direction, tenon_copy_range range) {
  const auto [to, from, bytes] = range;
  check_ranges(to, from, bytes);
  require(direction != TENON_ON_DEVICE || to + bytes <= from || from + bytes <= to,
          "the target {:#x} and the source {:#x} of a copy of {} bytes overlap", to, from, bytes);
}

[[gnu::always_inline]] inline void queue_range(Stream& stream, tenon_direction direction,
                                               tenon_copy_range range) {
  stream.submit([=](Stream& on) {
    Device& device = on.device();
    const auto [to, from, bytes] = range;
    if (on.handle()) {
      device.call("copy", device.slots().streams.copy, on.handle(), direction, to, from, bytes);
    } else {
      device.call("copy", device.slots().memory.copy, direction, to, from, bytes);
    }
  });
}

void queue_parts(Stream& stream, tenon_direction direction, Parts parts) {
  stream.submit([direction, parts = std::move(parts)](Stream& on) {
    Submission(on.device(), on.handle(), direction).send_all(parts);
  });
}

[[gnu::noinline]] void queue_pageable(Stream& stream, tenon_direction direction, Parts parts) {
  Device& device = stream.device();
  const bool recording = stream.is_recording();
  if (!needs_pinning(device)) {
    const bool keeps_memory = recording || !stream.handle();
    const bool is_small_upload =
        direction == TENON_TO_DEVICE && parts.bytes() <= staging::kMostUnpinnedBytes;
    if (!keeps_memory && is_small_upload && copy_staged(stream, direction, parts)) return;
    queue_parts(stream, direction, std::move(parts));
    if (!keeps_memory) stream.synchronize();
  } else if (recording) {
    fail(TENON_FAILED_PRECONDITION,
         "{}: a copy of pageable host memory cannot be recorded: use pinned memory", device.name());
  } else if (!copy_staged(stream, direction, parts)) {
    stream.synchronize();
    Submission(device, nullptr, direction).send_all(parts);
  }
}

bool claim_pinned(Stream& stream, tenon_address address, uint64_t bytes) {
  return stream.service<PinnedUses>().claim(address, bytes) ||
         driver_has_pinned(stream.device(), address, bytes);
}

[[gnu::noinline]] bool try_staging(Device& device, tenon_direction direction, tenon_address to,
                                   tenon_address from, uint64_t bytes) {
  const tenon_copy_range range{to, from, bytes};
  if (direction == TENON_ON_DEVICE || !needs_pinning(device) ||
      is_pinned(device, host_end(range, direction), range.bytes)) {
    return false;
  }
  BorrowedStream stream(device);
  const bool staged = copy_staged(*stream, direction, Parts(box_of(range)));
  stream.finish();
  return staged;
}

}  // namespace

void copy_bytes(Device& device, tenon_direction direction, tenon_address to, tenon_address from,
                uint64_t bytes) {
  if (bytes == 0) return;
  check_copy(direction, {to, from, bytes});
  if (bytes >= staging::kLeastBytes && try_staging(device, direction, to, from, bytes)) return;
  device.call("copy", device.slots().memory.copy, direction, to, from, bytes);
}

void copy_directly(Stream& stream, tenon_direction direction, tenon_address to, tenon_address from,
                   uint64_t bytes) {
  if (bytes == 0) return;
  check_copy(direction, {to, from, bytes});
  queue_range(stream, direction, {to, from, bytes});
}

void copy_bytes(Stream& stream, tenon_direction direction, tenon_address to, tenon_address from,
                uint64_t bytes) {
  if (bytes == 0) return;
  const tenon_copy_range range{to, from, bytes};
  check_copy(direction, range);
  Device& device = stream.device();
  const tenon_address host = host_end(range, direction);
  const auto driver_is_as_fast = [&] {
    return bytes < staging::kLeastBytes && device.has(TENON_FEATURE_QUEUED_PAGEABLE) &&
           !stream.is_recording();
  };
  if (direction == TENON_ON_DEVICE || stream.service<PinnedUses>().claim(host, bytes) ||
      driver_is_as_fast() || driver_has_pinned(device, host, bytes)) {
    return queue_range(stream, direction, range);
  }
  queue_pageable(stream, direction, Parts(box_of(range)));
}

void copy_batch(Device& device, tenon_direction direction,
                std::span<const tenon_copy_range> ranges) {
  BorrowedStream stream(device);
  copy_batch(*stream, direction, ranges);
  stream.finish();
}

void copy_batch(Stream& stream, tenon_direction direction,
                std::span<const tenon_copy_range> ranges) {
  check_direction(direction);
  if (ranges.size() == 1) {
    return copy_bytes(stream, direction, ranges[0].to, ranges[0].from, ranges[0].bytes);
  }
  const auto is_direct = [&](const tenon_copy_range& range) {
    if (range.bytes == 0) return false;
    check_copy(direction, range);
    return direction == TENON_ON_DEVICE ||
           claim_pinned(stream, host_end(range, direction), range.bytes);
  };
  // Copying the list would cost more than many short ranges do.
  const auto rest = std::ranges::find_if_not(ranges, is_direct);
  if (rest == ranges.end() && !stream.recording()) {
    return Submission(stream.device(), stream.handle(), direction).send(ranges);
  }
  std::vector<tenon_copy_range> direct(ranges.begin(), rest);
  std::vector<tenon_copy_range> pageable;
  for (const tenon_copy_range& range : std::span(rest, ranges.end())) {
    if (range.bytes != 0) (is_direct(range) ? direct : pageable).push_back(range);
  }
  // These go first, since a recording may refuse them.
  if (!pageable.empty()) queue_pageable(stream, direction, Parts(std::move(pageable), direction));
  if (!direct.empty()) queue_parts(stream, direction, Parts(std::move(direct), direction));
}

void copy_box(Device& device, tenon_direction direction, const tenon_copy_box& box) {
  BorrowedStream stream(device);
  copy_box(*stream, direction, box);
  stream.finish();
}

void copy_box(Stream& stream, tenon_direction direction, const tenon_copy_box& given) {
  check_direction(direction);
  if (is_empty(given)) return;
  const tenon_copy_box box = simplified(given);
  if (box.rows * box.planes == 1) {
    return copy_bytes(stream, direction, box.to.address, box.from.address, box.row_bytes);
  }
  const tenon_pitched& host = host_end(box, direction);
  if (direction == TENON_ON_DEVICE || claim_pinned(stream, host.address, extent(box, host))) {
    queue_parts(stream, direction, Parts(box));
  } else {
    queue_pageable(stream, direction, Parts(box));
  }
}

}  // namespace tenon
