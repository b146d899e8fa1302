#include "hal/src/memory/pool.hpp"

#include <algorithm>

#include "hal/src/device/validator.hpp"
#include "hal/src/memory/allocation.hpp"

namespace tenon {

Pool::Pool(Device& device)
    : Pool(
          device,
          [&device](uint64_t bytes) {
            const auto block = std::make_shared<Allocation>(device, bytes);
            return Supply::Block{block->address(), block};
          },
          device.has(TENON_FEATURE_VIRTUAL_MEMORY)) {
  validator_ = device.validator();
  unit_ = std::max(kExtentUnit, device.info().alignment);
}

Pool::Pool(Device& device, Supply::BlockSource blocks) : Pool(device, std::move(blocks), false) {}

Pool::Pool(Device& device, Supply::BlockSource blocks, bool paged)
    : supply_(device, heap_, std::move(blocks), paged), views_(heap_, supply_) {
  recent_ = &add_lane(kCommon, nullptr);
}

Pool::~Pool() {
  for (const auto& [link, weak] : timelines_) {
    const auto timeline = weak.lock();
    if (link && timeline) timeline->link()->drain();
  }
}

// One function with no calls, since this and `free` are most of what a warm job spends here.
[[gnu::flatten]] tenon_address Pool::allocate(Stream* stream, uint64_t bytes, PrivatePool* owner) {
  if (bytes == 0) return 0;
  Lock lock(mutex_);
  if (asleep_ || bytes > kLargestExtent / 2) [[unlikely]]
    refuse(bytes);
  Group group = owner ? owner->group() : kCommon;
  if (stream && stream->recording()) [[unlikely]]
    group = join_recording(*stream, owner);
  Lane& lane = lane_of(group, stream);
  live_.make_room();
  Extent* block = heap_.take(lane, rounded(bytes));
  return admit(lane, block ? *block : miss(lock, lane, stream, bytes), bytes);
}

[[gnu::flatten]] void Pool::free(Stream* stream, tenon_address address) {
  if (address == 0) return;
  const Lock lock(mutex_);
  Extent*& link = find_live(address);
  Lane& lane = lane_of(link->lane->closed ? kCommon : link->lane->group, stream);
  if (stream && stream->recording()) [[unlikely]]
    note_recorded_use(*link, stream->recording());
  dismiss(link, lane);
}

[[gnu::flatten]] void Pool::free_on_own_stream(tenon_address address) {
  if (address == 0) return;
  const Lock lock(mutex_);
  Extent*& link = find_live(address);
  Lane& lane = open_lane_for(*link->lane);
  if (lane.link && lane.link->is_recording()) [[unlikely]]
    note_recorded_use(*link, *lane.timeline->link());
  dismiss(link, lane);
}

Extent*& Pool::find_live(tenon_address address) {
  Extent*& link = live_.find(address);
  if (!link) [[unlikely]]
    refuse_address(address);
  return link;
}

tenon_address Pool::admit(Lane& lane, Extent& block, uint64_t requested) {
  block.state = Extent::State::kLive;
  block.lane = &lane;
  block.requested = requested;
  ++lane.references;
  live_.insert(block);
  ++counts_.allocations;
  counts_.total_block_bytes += rounded(requested);
  counts_.live_bytes += requested;
  counts_.block_bytes += rounded(requested);
  counts_.peak_live_bytes = std::max(counts_.peak_live_bytes, counts_.live_bytes);
  counts_.peak_block_bytes = std::max(counts_.peak_block_bytes, counts_.block_bytes);
  counts_.peak_live_blocks = std::max<uint64_t>(counts_.peak_live_blocks, live_.size());
  high_water_ = std::max(high_water_, counts_.live_bytes);
  if (validator_) [[unlikely]]
    validator_->note_block(block.address, requested);
  return block.address;
}

void Pool::dismiss(Extent*& link, Lane& lane) {
  Extent& block = *link;
  live_.erase(link);
  if (validator_) [[unlikely]]
    validator_->note_free(block.address);
  counts_.live_bytes -= block.requested;
  counts_.block_bytes -= rounded(block.requested);
  --block.lane->references;
  if (block.uses) [[unlikely]]
    return defer(block, lane);
  recycle(lane, block, lane.timeline->now());
}

void Pool::recycle(Lane& lane, Extent& extent, uint64_t epoch) {
  heap_.put(lane, extent, epoch);
  if (extent.fills_segment() && extent.segment->kind == Segment::Kind::kView &&
      lane.group == kCommon) [[unlikely]] {
    views_.retire(lane, Heap::set_aside(extent));
  }
}

Lane& Pool::lane_of(Group group, Stream* stream) {
  if (recent_->link == (stream ? stream->link().get() : nullptr) && recent_->group == group)
      [[likely]] {
    return *recent_;
  }
  return switch_lane(group, stream);
}

[[gnu::noinline]] Lane& Pool::switch_lane(Group group, Stream* stream) {
  if (!stream) return *(recent_ = &find_lane(group, nullptr));
  require(&stream->device() == &device(), "a pool of {} cannot be ordered by a stream of {}",
          device().name(), stream->device().name());
  return *(recent_ = &find_lane(group, stream->link()));
}

[[gnu::noinline]] Lane& Pool::find_lane(Group group, const std::shared_ptr<StreamLink>& link) {
  for (const auto& lane : lanes_) {
    if (lane->link == link.get() && lane->group == group) return *lane;
  }
  return add_lane(group, link);
}

Lane& Pool::add_lane(Group group, const std::shared_ptr<StreamLink>& link) {
  return *lanes_.emplace_back(std::make_unique<Lane>(group, timeline_of(link)));
}

Lane& Pool::open_lane_for(Lane& lane) {
  return lane.closed ? find_lane(kCommon, lane.timeline->link()) : lane;
}

std::shared_ptr<Timeline> Pool::timeline_of(const std::shared_ptr<StreamLink>& link) {
  if (const auto known = timelines_.find(link.get()); known != timelines_.end()) {
    if (auto timeline = known->second.lock()) return timeline;
  }
  std::erase_if(timelines_, [](const auto& entry) { return entry.second.expired(); });
  auto timeline = std::make_shared<Timeline>(link);
  timelines_.emplace(link.get(), timeline);
  return timeline;
}

[[gnu::noinline]] void Pool::refuse(uint64_t bytes) {
  if (asleep_) fail(TENON_FAILED_PRECONDITION, "{}: the pool is asleep", device().name());
  out_of_memory(bytes, "no device is that large");
}

[[gnu::noinline]] void Pool::refuse_address(tenon_address address) const {
  const auto around = std::ranges::find_if(heap_.nodes(), [&](const Extent& extent) {
    return extent.state != Extent::State::kSpare && extent.range().holds(address, 1);
  });
  const char* const cause = around == heap_.nodes().end() ? "it did not come from this pool"
                            : around->state == Extent::State::kLive
                                ? "it points inside a block"
                                : "it was already freed, or never allocated";
  fail(TENON_INVALID_ARGUMENT, "{}: {:#x} is not a live block: {}", device().name(), address,
       cause);
}

}  // namespace tenon
