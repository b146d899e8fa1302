// Trimming, sleeping and reporting.
#include <algorithm>

#include "hal/src/device/open_streams.hpp"
#include "hal/src/device/quietly.hpp"
#include "hal/src/memory/pool.hpp"

namespace tenon {

template <class Visitor>
void Pool::for_each_reservation(const Visitor& visit) {
  for (Segment& segment : supply_.segments()) {
    if (segment.reservation) visit(*segment.reservation);
  }
  views_.for_each_reservation(visit);
}

void Pool::trim() {
  Lock lock(mutex_);
  if (native_recordings_ == 0) drain(lock, awaited(nullptr));
  if (!asleep_) release_idle();
}

void Pool::release_idle() {
  Lane& commons = *lanes_.front();
  empty_closed_lanes();
  settle(false);
  gather(commons);
  views_.evict(0);
  views_.recall(commons);
  // Gaps among small blocks may complete a page.
  for (Extent* gap : commons.small.select(0, [](const Extent&) { return true; })) {
    Heap::set_aside(*gap).small = false;
    recycle(commons, *gap, 0);
  }
  release_idle_blocks(commons);

  Views::Spans spans = views_.lendable(commons);
  std::unordered_set<const Page*> pages;
  for (const Views::Span& span : spans) {
    for (const Mapping& mapping : span.extent->segment->reservation->within(span)) {
      pages.insert(mapping.page.get());
    }
  }
  views_.forget(pages);
  for (const Views::Span& span : spans) supply_.release_pages(*span.extent, span);
  high_water_ = counts_.live_bytes;
}

void Pool::release_idle_blocks(Lane& lane) {
  const auto is_idle_block = [&](const Extent& free) {
    return free.fills_segment() && free.segment->kind == Segment::Kind::kPlain &&
           lane.is_idle(free);
  };
  for (Extent* free : lane.large.select(0, is_idle_block)) supply_.release_block(*free);
}

void Pool::set_limit(uint64_t bytes) {
  Lock lock(mutex_);
  supply_.set_limit(bytes == 0 ? UINT64_MAX : bytes);
  if (supply_.held() <= supply_.limit()) return;
  lock.unlock();
  trim();
}

void Pool::set_slack(double share) {
  require(share >= 0 && share <= 100, "the slack is {}, and must be from 0 to 100", share);
  const Lock lock(mutex_);
  slack_ = share;
}

void Pool::allow_peer(Device& peer) {
  const Lock lock(mutex_);
  supply_.add_peer(peer);
  for_each_reservation([&](Reservation& reservation) { reservation.allow(peer); });
}

void Pool::begin_native_recording() {
  const Lock lock(mutex_);
  if (native_recordings_++ != 0) return;
  // The last chance to learn what is idle, and so can serve the recording.
  poll_briefly(awaited(nullptr));
}

void Pool::end_native_recording() {
  const Lock lock(mutex_);
  if (native_recordings_ == 0) {
    fail(TENON_FAILED_PRECONDITION, "{}: no native recording has begun", device().name());
  }
  --native_recordings_;
}

void Pool::sleep(std::unique_ptr<Snapshot> snapshot) {
  granularity_of(device());
  Lock lock(mutex_);
  if (native_recordings_ != 0) {
    fail(TENON_FAILED_PRECONDITION, "{}: a pool cannot sleep during a recording", device().name());
  }
  lock.unlock();
  device().service<OpenStreams>().drain();
  lock.lock();
  drain(lock, awaited(nullptr));
  if (asleep_) return;
  release_idle();
  if (snapshot) snapshot->save(device(), ranges_in_use());
  try {
    drop_memory();
  } catch (...) {
    // If even that fails, only waking can make the blocks usable again.
    asleep_ = !quietly("undoing a sleep", [&] {
      for_each_reservation([](Reservation& reservation) { reservation.resume(); });
    });
    throw;
  }
  snapshot_ = std::move(snapshot);
  asleep_ = true;
}

// A private pool's free memory counts: its graphs may keep results there.
std::vector<AddressRange> Pool::ranges_in_use() const {
  const auto in_use = [](const Extent* extent) {
    return extent &&
           (extent->state == Extent::State::kLive || extent->state == Extent::State::kWaiting ||
            (extent->state == Extent::State::kFree && extent->lane->group != kCommon));
  };
  std::vector<AddressRange> ranges;
  for (const Extent& first : heap_.nodes()) {
    if (!in_use(&first) || in_use(first.before) || !first.segment->reservation) continue;
    const Extent* last = &first;
    while (in_use(last->after)) last = last->after;
    ranges.push_back({first.address, last->end()});
  }
  return ranges;
}

void Pool::drop_memory() {
  for_each_reservation([](Reservation& reservation) { reservation.suspend(); });
  for_each_reservation([](Reservation& reservation) { reservation.drop_pages(); });
}

void Pool::wake() {
  Lock lock(mutex_);
  if (asleep_ && native_recordings_ == 0) drain(lock, awaited(nullptr));
  if (!asleep_) return;
  // What was freed meanwhile needs no memory. A failure may have left some pages mapped.
  for_each_reservation([](Reservation& reservation) { reservation.suspend(); });
  release_idle();
  try {
    for_each_reservation([](Reservation& reservation) {
      for (const Mapping& mapping : reservation.within(reservation.range())) {
        mapping.page->restore_memory();
      }
      reservation.resume();
    });
    if (snapshot_) snapshot_->restore(device(), ranges_in_use());
  } catch (...) {
    quietly("going back to sleep", [&] { drop_memory(); });
    throw;
  }
  snapshot_.reset();
  asleep_ = false;
}

tenon_pool_statistics Pool::statistics() {
  const Lock lock(mutex_);
  tenon_pool_statistics statistics = counts_;
  statistics.size = TENON_POOL_STATISTICS_SIZE;
  statistics.asleep = asleep_;
  statistics.live_blocks = live_.size();
  statistics.reserved_bytes = supply_.held();
  statistics.peak_reserved_bytes = supply_.peak_held();
  statistics.limit_bytes = supply_.limit() == UINT64_MAX ? 0 : supply_.limit();
  statistics.pages_moved = views_.pages_moved();
  if (asleep_) {
    statistics.reserved_bytes = 0;
    for (const Extent& extent : heap_.nodes()) {
      if (extent.state != Extent::State::kSpare && extent.segment->block) {
        statistics.reserved_bytes += extent.bytes;
      }
    }
  }
  return statistics;
}

void Pool::reset_peaks() {
  const Lock lock(mutex_);
  counts_.peak_live_bytes = counts_.live_bytes;
  counts_.peak_block_bytes = counts_.block_bytes;
  counts_.peak_live_blocks = live_.size();
  supply_.reset_peak();
}

std::vector<tenon_pool_block> Pool::blocks(const PrivatePool* owner) {
  std::vector<tenon_pool_block> found;
  const Lock lock(mutex_);
  for (const Extent& extent : heap_.nodes()) {
    const bool live = extent.state == Extent::State::kLive;
    const bool free = extent.state == Extent::State::kFree;
    if (!live && !free && extent.state != Extent::State::kWaiting) continue;
    const Group group = extent.lane->closed ? kCommon : extent.lane->group;
    if (group != (owner ? owner->group() : kCommon)) continue;
    const tenon_block_state state = live   ? TENON_BLOCK_LIVE
                                    : free ? TENON_BLOCK_FREE
                                           : TENON_BLOCK_WAITING;
    found.push_back(
        {TENON_POOL_BLOCK_SIZE, state, extent.address, extent.bytes, live ? extent.requested : 0});
  }
  std::ranges::sort(found, {}, &tenon_pool_block::address);
  return found;
}

}  // namespace tenon
