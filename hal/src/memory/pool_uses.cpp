// What keeps freed memory from being reused: other streams, graphs and private pools.
#include <algorithm>
#include <optional>

#include "hal/src/device/quietly.hpp"
#include "hal/src/device/runtime.hpp"
#include "hal/src/memory/pool.hpp"

namespace tenon {
namespace {

constexpr size_t kFewWaiting = 16;

bool is_same(const std::weak_ptr<const Graph>& known, const std::weak_ptr<const Graph>& graph) {
  return !known.owner_before(graph) && !graph.owner_before(known);
}

// What `user` holds to keep the runtime of `used`: nothing within one, which would keep itself.
std::shared_ptr<Runtime> runtime_for(const Device& user, const Device& used) {
  return &user.runtime() == &used.runtime() ? nullptr : used.runtime().shared_from_this();
}

// For a graph that uses an older block.
struct KeptPool {
  std::shared_ptr<Runtime> runtime;
  std::shared_ptr<Pool> pool;
};

}  // namespace

// Also makes room for the block to wait, so that freeing it cannot fail half way.
Uses& Pool::uses_of(Extent& block) {
  if (!block.uses) {
    waiting_.reserve(std::bit_ceil(waiting_.size() + live_.size()));
    block.uses = std::make_unique<Uses>();
  }
  return *block.uses;
}

void Pool::record_use(tenon_address address, Stream& user) {
  if (address == 0) return;
  const Lock lock(mutex_);
  Extent& block = *find_live(address);
  if (user.recording()) return note_recorded_use(block, user.recording());
  note_use(block, user.link()).keep(runtime_for(device(), user.device()));
}

void Pool::record_use(tenon_address address, const std::shared_ptr<StreamLink>& user) {
  if (address == 0) return;
  const Lock lock(mutex_);
  note_use(*find_live(address), user);
}

Timeline& Pool::note_use(Extent& block, const std::shared_ptr<StreamLink>& user) {
  std::vector<Moment>& streams = uses_of(block).streams;
  for (const Moment& use : streams) {
    if (use.timeline->link() == user) return *use.timeline;
  }
  return *streams.emplace_back(Moment{timeline_of(user)}).timeline;
}

Pool::Recording& Pool::recording_of(Stream& stream) {
  const std::shared_ptr<Graph>& graph = stream.recording();
  std::erase_if(recordings_, [](const Recording& old) { return old.graph.expired(); });
  for (Recording& known : recordings_) {
    if (is_same(known.graph, graph)) return known;
  }
  // The graph holds it before it is made, since destroying it would take this pool's lock.
  const auto own = std::make_shared<std::optional<PrivatePool>>();
  graph->retain(own);
  const Group group = own->emplace(*this).group();
  // The graph takes over what the stream has freed, and may be replayed on another.
  graph->start_after(stream.fence());
  return recordings_.emplace_back(Recording{graph, {group}});
}

Group Pool::join_recording(Stream& stream, PrivatePool* owner) {
  std::vector<Group>& groups = recording_of(stream).groups;
  if (!owner) return groups.front();
  if (std::ranges::find(groups, owner->group()) == groups.end()) {
    stream.recording()->retain(owner->shared_from_this());
    groups.push_back(owner->group());
  }
  return owner->group();
}

void Pool::note_recorded_use(Extent& block, StreamLink& user) {
  user.with_recording([&](const auto& graph) { note_recorded_use(block, graph); });
}

void Pool::note_recorded_use(Extent& block, const std::shared_ptr<Graph>& graph) {
  const auto keeps_it_anyway = [&](const Recording& known) {
    return is_same(known.graph, graph) && std::ranges::count(known.groups, block.lane->group) != 0;
  };
  if (std::ranges::any_of(recordings_, keeps_it_anyway)) return;
  auto& graphs = uses_of(block).graphs;
  if (!graphs.empty() && is_same(graphs.back(), graph)) return;
  graph->retain(std::make_shared<KeptPool>(
      KeptPool{runtime_for(graph->device(), device()), shared_from_this()}));
  graphs.push_back(graph);
}

void Pool::defer(Extent& block, Lane& lane) {
  Uses& uses = *block.uses;
  std::erase_if(uses.streams, [&](const Moment& use) { return use.timeline == lane.timeline; });
  if (uses.streams.empty() && uses.graphs.empty()) {
    block.uses.reset();
    return recycle(lane, block, lane.timeline->now());
  }
  const bool may_ask = native_recordings_ == 0 && uses.graphs.empty() && lane.group == kCommon;
  for (Moment& use : uses.streams) {
    use.epoch = use.timeline->now();
    // Now rather than at the next miss, by when the stream may hold much more work.
    if (may_ask) quietly("noting a use", [&] { use.timeline->fence(use.epoch); });
  }
  block.state = Extent::State::kWaiting;
  block.lane = &lane;
  block.epoch = lane.timeline->now();
  ++lane.references;
  counts_.waiting_bytes += block.bytes;
  waiting_.push_back(&block);
  if (may_ask && waiting_.size() >= std::max(kFewWaiting, settle_at_)) {
    quietly("reusing freed blocks",
            [&] { settle(!lane.link || !lane.timeline->link()->is_recording_natively()); });
  }
}

void Pool::settle(bool may_ask) {
  std::vector<const Timeline*> behind;
  const auto has_ended = [&](const Moment& use) {
    if (use.has_passed()) return true;
    if (!may_ask || std::ranges::find(behind, use.timeline.get()) != behind.end()) return false;
    if (use.timeline->poll(use.epoch)) return true;
    behind.push_back(use.timeline.get());
    return false;
  };
  std::erase_if(waiting_, [&](Extent* block) {
    Lane* lane = nullptr;
    quietly("reusing a freed block", [&] {
      if (std::ranges::all_of(block->uses->graphs, &std::weak_ptr<const Graph>::expired) &&
          std::ranges::all_of(block->uses->streams, has_ended)) {
        lane = &open_lane_for(*block->lane);
      }
    });
    if (!lane) return false;
    block->uses.reset();
    --block->lane->references;
    counts_.waiting_bytes -= block->bytes;
    recycle(*lane, *block, block->epoch);
    return true;
  });
  settle_at_ = 2 * waiting_.size();
}

void Pool::reclaim(const PrivatePool& owner, tenon_address address, uint64_t bytes) {
  Lock lock(mutex_);
  if (native_recordings_ == 0 && !waiting_.empty()) drain(lock, awaited(nullptr));
  if (asleep_ || bytes > kLargestExtent / 2) refuse(bytes);
  settle(false);
  live_.make_room();
  const uint64_t size = rounded(bytes);
  const auto holds = [&](const Extent& free) {
    return free.range().holds(address, size) && (address - free.address) % unit_ == 0;
  };
  for (const auto& lane : lanes_) {
    if (lane->group != owner.group() || size == 0) continue;
    for (Extent* free : lane->large.select(size, holds, 1)) {
      admit(*lane, heap_.carve(*free, {address, address + size}), bytes);
      return;
    }
  }
  fail(TENON_FAILED_PRECONDITION, "{}: {} bytes at {:#x} are not free in this private pool",
       device().name(), bytes, address);
}

void Pool::close(Group group) {
  const Lock lock(mutex_);
  for (const auto& lane : lanes_) lane->closed |= lane->group == group;
  empty_closed_lanes();
}

// What a lack of host memory leaves undone, the next trim does.
void Pool::empty_closed_lanes() {
  // By index, since opening a lane may add one.
  for (size_t i = 0; i < lanes_.size(); ++i) {
    Lane& lane = *lanes_[i];
    if (!lane.closed || lane.empty()) continue;
    Lane& heir = open_lane_for(lane);
    for (Extent* free : lane.free_extents()) recycle(heir, Heap::set_aside(*free), free->epoch);
  }
  drop_unused_lanes();
}

PrivatePool::~PrivatePool() {
  quietly("closing a private pool", [&] { parent_->close(group_); });
}

}  // namespace tenon
