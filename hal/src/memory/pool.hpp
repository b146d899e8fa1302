#pragma once

#include <tenon/memory.h>

#include "hal/src/memory/light_mutex.hpp"
#include "hal/src/memory/live_blocks.hpp"
#include "hal/src/memory/views.hpp"

namespace tenon {

class PrivatePool;

// A stream-ordered, thread-safe allocator, by the rules of <tenon/memory.h>. A shared_ptr owns it.
//
// A call that finds room in its own lane only splits or joins extents (pool.cpp). Everything that
// asks the driver or looks at other lanes happens on a miss (pool_miss.cpp) or on request
// (pool_upkeep.cpp). No call waits for a stream while it holds the lock.
class Pool : public std::enable_shared_from_this<Pool> {
 public:
  // Reads or writes device ranges while the pool sleeps or wakes.
  class Snapshot {
   public:
    virtual ~Snapshot() = default;
    virtual void save(Device& device, const std::vector<AddressRange>& ranges) = 0;
    // Each range lies within one that was saved.
    virtual void restore(Device& device, const std::vector<AddressRange>& ranges) = 0;
  };

  explicit Pool(Device& device);
  // Over another kind of memory, in plain blocks.
  Pool(Device& device, Supply::BlockSource blocks);
  ~Pool();

  Device& device() const { return supply_.device(); }

  tenon_address allocate(Stream* stream, uint64_t bytes, PrivatePool* owner = nullptr);
  void free(Stream* stream, tenon_address address);
  void free_on_own_stream(tenon_address address);
  void record_use(tenon_address address, Stream& user);
  void record_use(tenon_address address, const std::shared_ptr<StreamLink>& user);
  void reclaim(const PrivatePool& owner, tenon_address address, uint64_t bytes);

  void trim();
  void set_limit(uint64_t bytes);
  void set_slack(double share);
  void allow_peer(Device& peer);
  void begin_native_recording();
  void end_native_recording();

  // Without a snapshot the contents are dropped.
  void sleep(std::unique_ptr<Snapshot> snapshot);
  void wake();

  tenon_pool_statistics statistics();
  void reset_peaks();
  // By address.
  std::vector<tenon_pool_block> blocks(const PrivatePool* owner);

 private:
  friend class PrivatePool;
  using Lock = std::unique_lock<LightMutex>;

  // The private pools that a graph keeps. The first is its own.
  struct Recording {
    std::weak_ptr<const Graph> graph;
    std::vector<Group> groups;
  };

  struct Request {
    Lane& lane;
    Lane& source;  // the common lane where memory is gathered for it
    uint64_t bytes;
    bool may_ask;  // whether events may be queried and waited for
  };

  Pool(Device& device, Supply::BlockSource blocks, bool paged);

  // pool.cpp
  uint64_t rounded(uint64_t bytes) const { return (bytes + unit_ - 1) & -unit_; }
  Lane& lane_of(Group group, Stream* stream);
  Lane& switch_lane(Group group, Stream* stream);
  Lane& find_lane(Group group, const std::shared_ptr<StreamLink>& link);
  Lane& add_lane(Group group, const std::shared_ptr<StreamLink>& link);
  Lane& open_lane_for(Lane& lane);
  std::shared_ptr<Timeline> timeline_of(const std::shared_ptr<StreamLink>& link);
  Extent*& find_live(tenon_address address);
  tenon_address admit(Lane& lane, Extent& block, uint64_t requested);
  void dismiss(Extent*& link, Lane& lane);
  void recycle(Lane& lane, Extent& extent, uint64_t epoch);
  [[noreturn]] void refuse(uint64_t bytes);
  [[noreturn]] void refuse_address(tenon_address address) const;

  // pool_uses.cpp
  Uses& uses_of(Extent& block);
  Recording& recording_of(Stream& stream);
  Group join_recording(Stream& stream, PrivatePool* owner);
  Timeline& note_use(Extent& block, const std::shared_ptr<StreamLink>& user);
  void note_recorded_use(Extent& block, const std::shared_ptr<Graph>& graph);
  void note_recorded_use(Extent& block, StreamLink& user);
  void defer(Extent& block, Lane& lane);
  void settle(bool may_ask);
  void close(Group group);
  void empty_closed_lanes();

  // pool_miss.cpp
  Extent& miss(Lock& lock, Lane& lane, Stream* stream, uint64_t requested);
  Extent* try_cached(const Request& request);
  Extent* take_from(Lane& other, const Request& request, bool only_idle);
  Extent* take_view(const Request& request, Extent* view);
  Extent* take_for_graph(const Request& request, Graph& graph);
  Extent* enlarge(const Request& request);
  Extent* enlarge_paged(const Request& request);
  bool is_strained();
  Extent* add_block(const Request& request);
  std::vector<Moment> awaited(const Lane* except) const;
  void gather(Lane& target);
  void drain(Lock& lock, const std::vector<Moment>& moments);
  void drop_unused_lanes();
  [[noreturn]] void out_of_memory(uint64_t requested, const std::string& cause);

  // pool_upkeep.cpp
  void release_idle();
  void release_idle_blocks(Lane& lane);
  template <class Visitor>
  void for_each_reservation(const Visitor& visit);
  std::vector<AddressRange> ranges_in_use() const;
  void drop_memory();

  LightMutex mutex_;
  Lane* recent_;
  uint64_t unit_ = kExtentUnit;
  bool asleep_ = false;
  Validator* validator_ = nullptr;
  tenon_pool_statistics counts_{};
  uint64_t high_water_ = 0;  // of live bytes, since the last trim
  double slack_ = 0.018;
  uint64_t strain_ = 0;     // the bytes of recently built views
  uint64_t strain_at_ = 0;  // the count of allocations when it last faded
  LiveBlocks live_;
  Heap heap_;
  Supply supply_;
  Views views_;
  std::vector<std::unique_ptr<Lane>> lanes_;  // the first is common, and has no stream
  std::map<const StreamLink*, std::weak_ptr<Timeline>> timelines_;
  std::vector<Extent*> waiting_;
  size_t settle_at_ = 0;
  std::vector<Recording> recordings_;
  uint32_t native_recordings_ = 0;
  std::atomic<Group> last_group_ = kCommon;
  std::unique_ptr<Snapshot> snapshot_;
};

// While it lives, memory that was allocated through it serves nothing else.
class PrivatePool : public std::enable_shared_from_this<PrivatePool> {
 public:
  explicit PrivatePool(Pool& parent)
      : parent_(parent.shared_from_this()), group_(++parent.last_group_) {}
  ~PrivatePool();

  Group group() const { return group_; }

 private:
  const std::shared_ptr<Pool> parent_;
  const Group group_;
};

inline Pool& default_pool(Device& device) { return device.service<Pool>(); }

}  // namespace tenon
