// Finding room for a request that its own lane cannot serve, cheapest way first.
#include <algorithm>

#include "hal/src/memory/pool.hpp"

namespace tenon {
namespace {

// These are shares of the most that was ever live.
// With less than this lying scattered, the pool grows rather than build a view.
constexpr double kWorthAView = 0.003;
// By how much the reused views may be larger than their blocks, in all.
constexpr double kOvershoot = 0.003;
// Plain blocks cannot be joined, so past this slack the unused ones make way for a new one.
constexpr double kPlainSlack = 0.25;

uint64_t share(uint64_t bytes, double fraction) { return uint64_t(double(bytes) * fraction); }

std::string amount(uint64_t bytes) {
  return bytes < kMiB ? fmt::format("{} bytes", bytes)
                      : fmt::format("{} bytes ({:.1f} MiB)", bytes, double(bytes) / kMiB);
}

// The step's result, or an empty one if memory or addresses run out.
template <class Step>
auto unless_short(const Step& step, std::string* cause = nullptr) -> decltype(step()) {
  try {
    return step();
  } catch (const Error& error) {
    if (!is_shortage(error)) throw;
    if (cause) *cause = error.what();
    return {};
  }
}

// Keeps a lane while the lock is let go.
class LaneHold {
 public:
  explicit LaneHold(Lane& lane) : lane_(lane) { ++lane_.references; }
  ~LaneHold() { --lane_.references; }
  LaneHold(const LaneHold&) = delete;

 private:
  Lane& lane_;
};

}  // namespace

Extent& Pool::miss(Lock& lock, Lane& lane, Stream* stream, uint64_t requested) {
  Graph* const graph = stream ? stream->recording().get() : nullptr;
  // A graph may be replayed on any stream, so a private pool takes only idle memory, unless the
  // graph is ours and can be made to wait.
  Lane& source = lane.group == kCommon ? lane : lane_of(kCommon, graph ? stream : nullptr);
  const LaneHold holds[] = {LaneHold(lane), LaneHold(source)};
  const bool may_ask = native_recordings_ == 0 && !(stream && stream->is_recording());
  const Request request{lane, source, rounded(requested), may_ask};

  std::string cause;
  const auto attempt = [&](const Request& room) {
    const auto find_or_make = [&] {
      Extent* cached = try_cached(room);
      return cached ? cached : enlarge(room);
    };
    return unless_short(find_or_make, &cause);
  };
  settle(may_ask);
  if (Heap::is_small(lane, request.bytes)) {
    if (Extent* block = heap_.take(lane, request.bytes)) return *block;
    if (Extent* chunk = attempt({lane, source, Heap::kChunk, may_ask})) {
      heap_.put(lane, *chunk, chunk->epoch);
      return *heap_.take(lane, request.bytes);
    }
  }
  Extent* block = attempt(request);
  if (!block && graph) block = take_for_graph(request, *graph);
  if (!block && may_ask) {
    drain(lock, awaited(nullptr));
    if (asleep_) refuse(requested);
    live_.make_room();
    settle(false);
    block = attempt(request);
  }
  // The cache is given up only if that could help.
  const uint64_t most = std::min(supply_.limit(), device().info().memory_bytes);
  if (!block && may_ask && counts_.block_bytes + request.bytes <= most) {
    release_idle();
    block = attempt(request);
  }
  if (!block) out_of_memory(requested, cause);
  return *block;
}

Extent* Pool::try_cached(const Request& request) {
  const auto& [lane, source, bytes, may_ask] = request;
  const auto take_own = [&] {
    Extent* block = heap_.take_large(request.lane, request.bytes);
    return block || &request.lane == &request.source ? block
                                                     : take_from(request.source, request, false);
  };
  if (Extent* block = take_own()) return block;
  if (views_.any()) {
    Extent* view = views_.reuse(source, bytes, share(high_water_, kOvershoot));
    if (view) return take_view(request, view);
  }

  if (may_ask) {
    // Without aliases, the source's own pages can be moved only once they are idle.
    poll_briefly(awaited(supply_.is_paged() && !views_.has_aliases() ? nullptr : &source));
    settle(false);
  }
  views_.recall(source);
  if (Extent* block = take_own()) return block;
  // Taking no more than is needed leaves other streams what they will want again.
  for (const auto& other : lanes_) {
    if (other->group != kCommon || other.get() == &source) continue;
    if (Extent* block = take_from(*other, request, true)) return block;
  }
  gather(source);
  return take_own();
}

Extent* Pool::take_from(Lane& other, const Request& request, bool only_idle) {
  const auto usable = [&](const Extent& free) { return !only_idle || other.is_idle(free); };
  for (Extent* free : other.large.select(request.bytes, usable, 1)) {
    const uint64_t size = std::min(free->bytes, std::max(request.bytes, Heap::kChunk));
    const bool same_stream = other.timeline == request.lane.timeline;
    Extent& taken = heap_.carve(*free, {free->address, free->address + size});
    heap_.put(request.lane, taken, same_stream ? taken.epoch : 0);
    return heap_.take_large(request.lane, request.bytes);
  }
  return nullptr;
}

// A private pool keeps the view as ordinary memory of its own.
Extent* Pool::take_view(const Request& request, Extent* view) {
  if (request.lane.group == kCommon) return view;
  heap_.put(request.lane, *view, view->epoch);
  return heap_.take_large(request.lane, request.bytes);
}

// A recording cannot wait for another stream, but its graph can.
Extent* Pool::take_for_graph(const Request& request, Graph& graph) {
  for (const auto& other : lanes_) {
    if (other->group != kCommon || !other->large.find(request.bytes)) continue;
    if (const auto fence = other->timeline->fence(other->last_epoch)) {
      graph.borrow_after(fence);
      return take_from(*other, request, false);
    }
  }
  return nullptr;
}

Extent* Pool::enlarge(const Request& request) {
  if (!supply_.is_paged()) return add_block(request);
  if (request.bytes > device().info().memory_bytes) {
    fail(TENON_OUT_OF_MEMORY, "the device has {}", amount(device().info().memory_bytes));
  }
  try {
    return enlarge_paged(request);
  } catch (const Error& error) {
    if (error.status() != TENON_OUT_OF_ADDRESSES) throw;
    views_.evict(0);
    return add_block(request);
  }
}

// Views that are built over and over cost more than memory does: then all the slack is spent.
bool Pool::is_strained() {
  constexpr uint64_t kFadePerAllocation = 256 * kKiB;
  const uint64_t since = counts_.allocations - std::exchange(strain_at_, counts_.allocations);
  strain_ -= std::min(strain_, since * kFadePerAllocation);
  return strain_ > supply_.held();
}

Extent* Pool::enlarge_paged(const Request& request) {
  const auto& [lane, source, bytes, may_ask] = request;
  const uint64_t peak = std::max(high_water_, counts_.live_bytes + bytes);
  const bool strained = is_strained();
  const uint64_t allowed = peak + share(peak, strained ? slack_ : slack_ * 2 / 3);

  const uint64_t page = supply_.smallest_page();
  const Supply::Growth growth = supply_.plan(lane, source, bytes);
  const uint64_t in_place = round_up(bytes - growth.reused, page);
  const uint64_t lendable = views_.lendable_bytes(source);
  const uint64_t missing = round_up(bytes - std::min(bytes, lendable), page);
  const auto grow_in_place = [&] {
    supply_.grow(request.lane, supply_.plan(request.lane, request.source, request.bytes),
                 request.bytes);
    return heap_.take_large(request.lane, request.bytes);
  };

  if (missing >= in_place) return grow_in_place();
  if (supply_.held() + in_place <= allowed ||
      lendable <= growth.reused + std::max(page, share(peak, kWorthAView))) {
    if (Extent* block = unless_short(grow_in_place)) return block;
  }
  const uint64_t spare = strained ? (allowed - std::min(allowed, supply_.held())) / page * page : 0;
  const auto add_pages = [&](uint64_t more) {
    if (more != 0) supply_.grow(request.source, {.vacant = growth.vacant}, more);
    return true;
  };
  if (spare <= missing || spare >= in_place || !unless_short([&] { return add_pages(spare); })) {
    add_pages(missing);
  }
  // Without aliases, new pages that join a range still in use cannot be lent after all.
  if (views_.lendable_bytes(source) < bytes) return grow_in_place();
  views_.evict();
  strain_ += bytes;
  return take_view(request, &views_.build(source, bytes));
}

Extent* Pool::add_block(const Request& request) {
  const uint64_t peak = std::max(high_water_, counts_.live_bytes + request.bytes);
  if (request.may_ask && supply_.held() + request.bytes > peak + share(peak, kPlainSlack)) {
    request.source.timeline->poll(request.source.last_epoch);
    release_idle_blocks(request.source);
  }
  supply_.add_block(request.lane, request.bytes);
  return heap_.take_large(request.lane, request.bytes);
}

// When the work ends that keeps freed memory from being idle.
std::vector<Moment> Pool::awaited(const Lane* except) const {
  std::vector<Moment> latest;
  const auto add = [&](const Moment& end) {
    if (end.has_passed()) return;
    const auto known = std::ranges::find(latest, end.timeline, &Moment::timeline);
    if (known == latest.end()) return latest.push_back(end);
    known->epoch = std::max(known->epoch, end.epoch);
  };
  for (const auto& lane : lanes_) {
    if (lane->group == kCommon && lane.get() != except && !lane->empty()) {
      add({lane->timeline, lane->last_epoch});
    }
  }
  for (const Extent* block : waiting_) {
    std::ranges::for_each(block->uses->streams, add);
    if (block->lane != except) add({block->lane->timeline, block->epoch});
  }
  std::ranges::for_each(views_.awaited(!except), add);
  return latest;
}

// Moves the idle memory of every other common lane into this one, where it can join up.
void Pool::gather(Lane& target) {
  for (const auto& other : lanes_) {
    if (other->group != kCommon || other.get() == &target) continue;
    for (Extent* free : other->free_extents()) {
      if (other->is_idle(*free)) recycle(target, Heap::set_aside(*free), 0);
    }
  }
  drop_unused_lanes();
}

void Pool::drain(Lock& lock, const std::vector<Moment>& moments) {
  std::vector<std::pair<const Moment*, std::shared_ptr<const Event>>> fences;
  for (const Moment& end : moments) {
    if (auto fence = end.timeline->fence(end.epoch)) fences.emplace_back(&end, std::move(fence));
  }
  lock.unlock();
  try {
    for (const auto& [end, fence] : fences) fence->wait();
  } catch (...) {
    lock.lock();
    throw;
  }
  lock.lock();
  for (const Moment& end : moments) end.timeline->poll(end.epoch);
  // A query that failed must not make what was waited for look busy.
  for (const auto& [end, fence] : fences) end->timeline->note_passed(end->epoch);
}

void Pool::drop_unused_lanes() {
  recent_ = lanes_.front().get();
  std::erase_if(lanes_, [&](const auto& lane) {
    return lane.get() != recent_ && lane->references == 0 && lane->empty();
  });
}

void Pool::out_of_memory(uint64_t requested, const std::string& cause) {
  ++counts_.failures;
  fail(TENON_OUT_OF_MEMORY, "{}: out of memory: requested {}, live {}, reserved {}, limit {}: {}",
       device().name(), amount(requested), amount(counts_.live_bytes), amount(supply_.held()),
       supply_.limit() == UINT64_MAX ? "none" : amount(supply_.limit()), cause);
}

}  // namespace tenon
