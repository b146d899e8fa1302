#include "hal/src/memory/supply.hpp"

#include <algorithm>

#include "hal/src/memory/peers.hpp"

namespace tenon {
namespace {

constexpr uint64_t kPlainBlockUnit = 2 * kMiB;

// A driver charges by the page, whatever its size, while a page that a block shares cannot be
// lent. So pages grow with the pool and with the request, and stay a small share of both.
constexpr uint64_t kLargestPage = 32 * kMiB;
constexpr uint64_t kPagesPerPool = 1024;
constexpr uint64_t kPagesPerRequest = 16;
// Finer granules than this serve only while the pool is small.
constexpr uint64_t kUsualPage = 2 * kMiB;

}  // namespace

Supply::Supply(Device& device, Heap& heap, BlockSource blocks, bool paged)
    : device_(device), heap_(heap), blocks_(std::move(blocks)), paged_(paged) {
  device.service<Peers>();
}

void Supply::add_peer(Device& peer) {
  device_.service<Peers>().require_reachable_by(peer);
  if (std::ranges::find(peers_, &peer) == peers_.end()) peers_.push_back(&peer);
}

uint64_t Supply::smallest_page() const {
  return std::max(device_.info().granularity,
                  std::min(std::bit_floor(held_ / kPagesPerPool), kUsualPage));
}

void Supply::make_room(size_t ranges) {
  heap_.make_room(2 * ranges + 1);
  vacant_.reserve(std::bit_ceil(vacant_.size() + ranges));
}

void Supply::check_limit(uint64_t more) const {
  if (held_ + more > limit_) fail(TENON_OUT_OF_MEMORY, "{} more would pass the limit", more);
}

void Supply::note_held(uint64_t more) {
  held_ += more;
  peak_held_ = std::max(peak_held_, held_);
}

Supply::Growth Supply::plan(const Lane& lane, const Lane& source, uint64_t bytes) const {
  Growth best;
  for (Extent* vacant : vacant_) {
    uint64_t reused = 0;
    for (const Extent* at = vacant->before; at && at->state == Extent::State::kFree && !at->small &&
                                            (at->lane == &lane || at->lane == &source);
         at = at->before) {
      reused += at->bytes;
    }
    reused = std::min(reused, bytes);
    const bool fits = round_up(bytes - reused, smallest_page()) <= vacant->bytes;
    if (fits && (!best.vacant || reused > best.reused)) best = {vacant, reused};
  }
  return best;
}

Mappings Supply::create_pages(tenon_address address, uint64_t bytes, uint64_t request) const {
  const uint64_t largest = std::min({kLargestPage, device_.info().largest_allocation,
                                     (held_ + bytes) / kPagesPerPool, request / kPagesPerRequest});
  const uint64_t smallest = smallest_page();
  Mappings pages;
  for (uint64_t left = bytes; left != 0; left -= pages.back().page->bytes()) {
    // The last page is shared with the next block, so it is a smallest one.
    const uint64_t size = std::max(smallest, std::bit_floor(std::min(largest, left - smallest)));
    pages.push_back({address + bytes - left, std::make_shared<Page>(device_, size)});
  }
  return pages;
}

void Supply::grow(Lane& lane, Growth growth, uint64_t bytes) {
  const uint64_t more = round_up(bytes - growth.reused, smallest_page());
  check_limit(more);
  make_room(1);
  Extent& vacant = growth.vacant ? *growth.vacant : add_home(more);
  const tenon_address begin = vacant.address - growth.reused;
  Extent* fresh = vacant.before;
  if (more != 0) {
    try {
      vacant.segment->reservation->map(create_pages(vacant.address, more, bytes));
    } catch (...) {
      if (vacant.fills_segment()) remove_segment(vacant);
      throw;
    }
    note_held(more);
    vacant_.erase(&vacant);
    if (vacant.bytes > more) vacant_.insert(&heap_.split(vacant, more));
    vacant.epoch = 0;
    fresh = &vacant;
  } else {
    Heap::set_aside(*fresh);
  }
  while (fresh->address > begin) {
    Heap::set_aside(*fresh->before);
    heap_.swallow_before(*fresh);
  }
  heap_.put(lane, *fresh, fresh->epoch);
}

// A home has room for the whole device if the driver agrees, and leaves addresses for views and for
// other pools.
Extent& Supply::add_home(uint64_t bytes) {
  const tenon_device_info& info = device_.info();
  uint64_t wish = std::min({info.memory_bytes + info.memory_bytes / 2, info.largest_reservation / 4,
                            kLargestExtent / 2});
  Segment home{.kind = Segment::Kind::kHome};
  for (; !home.reservation; wish /= 2) {
    try {
      const uint64_t size = std::max(bytes, wish / info.granularity * info.granularity);
      home.reservation = std::make_unique<Reservation>(device_, size, peers_);
    } catch (const Error& error) {
      if (!is_shortage(error) || wish <= bytes) throw;
    }
  }
  Segment& added = segments_.emplace_back(std::move(home));
  Extent& whole = heap_.create(added, added.reservation->range());
  whole.state = Extent::State::kVacant;
  vacant_.insert(&whole);
  return whole;
}

void Supply::add_block(Lane& lane, uint64_t bytes) {
  uint64_t size = round_up(bytes, kPlainBlockUnit);
  make_room(1);
  Block block;
  try {
    check_limit(size);
    block = blocks_(size);
  } catch (const Error& error) {
    if (!is_shortage(error) || size == bytes) throw;
    check_limit(size = bytes);
    block = blocks_(size);
  }
  Segment& added = segments_.emplace_back(Segment{.block = std::move(block.owner)});
  note_held(size);
  heap_.put(lane, heap_.create(added, {block.address, block.address + size}), 0);
}

AddressRange Supply::pages_of(const Extent& extent) {
  if (extent.segment->kind != Segment::Kind::kHome) return {};
  return extent.segment->reservation->trimmed_to_pages(extent.range());
}

void Supply::release_block(Extent& free) {
  held_ -= free.bytes;
  remove_segment(Heap::set_aside(free));
}

void Supply::release_pages(Extent& free, AddressRange pages) {
  make_room(1);
  free.segment->reservation->unmap(pages.begin, pages.bytes());
  vacate(heap_.carve(free, pages));
}

void Supply::vacate(Extent& extent) {
  held_ -= extent.bytes;
  extent.state = Extent::State::kVacant;
  extent.small = false;
  const auto is_vacant = [](const Extent* other) {
    return other && other->state == Extent::State::kVacant;
  };
  if (is_vacant(extent.before)) {
    vacant_.erase(extent.before);
    heap_.swallow_before(extent);
  }
  if (is_vacant(extent.after)) {
    vacant_.erase(extent.after);
    heap_.swallow_after(extent);
  }
  vacant_.insert(&extent);
  if (extent.fills_segment()) remove_segment(extent);
}

void Supply::remove_segment(Extent& whole) {
  vacant_.erase(&whole);
  segments_.remove_if([&](const Segment& segment) { return &segment == whole.segment; });
  heap_.destroy(whole);
}

}  // namespace tenon
