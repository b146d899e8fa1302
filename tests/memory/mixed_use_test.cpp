// Seeded random mixes of streams, graphs, private pools, limits, trims and sleep, checked by the
// contents of the blocks.
#include <random>
#include <thread>

#include "tests/memory/fixture.hpp"

namespace tenon::testing {
namespace {

// Stamps are written and read back in stream order, and compared only at the end.
class Job {
 public:
  Job(Device device, uint32_t seed) : device_(device), random_(seed) {
    for (Stream& stream : streams_) stream = Stream(device);
  }

  void run(int steps) {
    for (int i = 0; i < steps; ++i) step();
    while (!blocks_.empty()) free();
    graphs_.clear();
    part_ = {};
    for (const Stream& stream : streams_) stream.synchronize();
    const uint32_t* readings = readings_.data<uint32_t>();
    EXPECT_EQ(std::vector(readings, readings + expected_.size()), expected_);
    pool_.trim();
    const tenon_pool_statistics end = pool_.statistics();
    EXPECT_EQ(end.live_bytes + end.waiting_bytes + end.reserved_bytes, 0U);
  }

 private:
  static constexpr uint64_t kStamps = 4;

  struct Block {
    tenon_address address;
    uint64_t bytes;
    size_t stream;
    uint32_t stamp;

    tenon_address spot(uint64_t i) const {
      return address + (bytes - 4) / 4 * i / (kStamps - 1) * 4;
    }
  };

  // A replay copies the stamps of its blocks to `result`.
  struct Recorded {
    Buffer result;
    Event inputs_ready;
    Graph graph;
    std::vector<uint32_t> stamps;
  };

  uint64_t below(uint64_t bound) { return random_() % bound; }
  const Stream& any_stream() { return streams_[below(streams_.size())]; }

  void step() {
    const uint64_t choice = below(100);
    if (choice < 38) return keep(allocate(below(6) == 0 && part_ ? part_ : pool_, below(3)));
    if (choice < 70) return free();
    if (choice < 78) return record();
    if (choice < 86) return replay();
    if (choice < 92) return drop_graph();
    if (choice < 94) return pool_.trim();
    if (choice < 96) return pool_.set_limit(below(4) * 6 * kMiB);
    if (choice < 99) {
      if (below(2)) streams_[below(3)] = Stream(device_);
      part_ = part_ ? Pool() : pool_.create_private();
    } else if (device_.has(TENON_FEATURE_VIRTUAL_MEMORY)) {
      sleep();
    }
  }

  // Its address is 0 if the pool is full.
  Block allocate(Pool& from, size_t stream) {
    Block block{0, 16 + below(below(3) ? 1500 * kKiB : 100 * kKiB), stream, ++stamp_};
    const tenon_status status =
        tenon_pool_allocate(from.get(), streams_[stream].get(), block.bytes, &block.address);
    if (status != TENON_OUT_OF_MEMORY) check(status);
    return block;
  }

  void write(const Block& block) {
    for (uint64_t i = 0; i < kStamps; ++i) {
      fill(streams_[block.stream], block.spot(i), 4, block.stamp, 4);
    }
  }

  void keep(const Block& block) {
    if (block.address == 0) return;
    write(block);
    blocks_.push_back(block);
  }

  void expect(const Stream& reader, tenon_address at, uint32_t stamp) {
    download(reader, readings_.data<uint32_t>() + expected_.size(), at, 4);
    expected_.push_back(stamp);
  }

  Block take_block_for(const Stream& user) {
    std::swap(blocks_[below(blocks_.size())], blocks_.back());
    const Block block = blocks_.back();
    blocks_.pop_back();
    if (&user != &streams_[block.stream]) {
      streams_[block.stream].record(event_);
      user.follow(event_);
    }
    return block;
  }

  void free() {
    if (blocks_.empty()) return;
    const Stream& reader = any_stream();
    const Block block = take_block_for(reader);
    for (uint64_t i = 0; i < kStamps; ++i) expect(reader, block.spot(i), block.stamp);
    if (below(2)) return pool_.free(block.address, reader);
    pool_.record_use(block.address, reader);
    pool_.free(block.address);
  }

  void record() {
    const size_t index = below(3);
    const Stream& stream = streams_[index];
    Recorded recorded{Buffer(device_, kKiB), Event(device_)};
    std::vector<Block> used;
    if (!blocks_.empty() && below(2)) used.push_back(take_block_for(stream));
    stream.record(recorded.inputs_ready);
    stream.begin_recording();
    fill(stream, recorded.result.address(), kKiB, 0);
    for (uint64_t left = below(4); left != 0; --left) {
      if (const Block block = allocate(pool_, index); block.address)
        write(used.emplace_back(block));
      if (below(4) == 0) keep(allocate(pool_, (index + 1) % 3));
      if (below(16) == 0) pool_.trim();
    }
    const Block input = below(2) ? allocate(pool_, index) : Block{};
    for (const Block& block : used) {
      for (uint64_t i = 0; i < kStamps; ++i) {
        copy(stream, recorded.result.address() + 4 * recorded.stamps.size(), block.spot(i), 4);
        recorded.stamps.push_back(block.stamp);
      }
      pool_.free(block.address, stream);
    }
    recorded.graph = stream.end_recording();
    keep(input);
    graphs_.push_back(std::make_unique<Recorded>(std::move(recorded)));
  }

  void replay() {
    if (graphs_.empty()) return;
    const Recorded& recorded = *graphs_[below(graphs_.size())];
    const Stream& stream = any_stream();
    stream.follow(recorded.inputs_ready);
    stream.replay(recorded.graph);
    for (size_t i = 0; i < recorded.stamps.size(); ++i) {
      expect(stream, recorded.result.address() + 4 * i, recorded.stamps[i]);
    }
  }

  void drop_graph() {
    if (graphs_.empty()) return;
    std::swap(graphs_[below(graphs_.size())], graphs_.back());
    graphs_.pop_back();
  }

  void sleep() {
    pool_.sleep();
    for (; !blocks_.empty() && below(4) != 0; blocks_.pop_back())
      pool_.free(blocks_.back().address);
    if (below(2)) drop_graph();
    if (below(2)) pool_.trim();
    pool_.wake();
  }

  Device device_;
  std::mt19937 random_;
  Pool pool_{device_};
  Pool part_;
  std::array<Stream, 3> streams_;
  Event event_{device_};
  PinnedBuffer readings_{device_, kMiB};
  std::vector<uint32_t> expected_;
  std::vector<Block> blocks_;
  std::vector<std::unique_ptr<Recorded>> graphs_;
  uint32_t stamp_ = 0;
};

// More with --gtest_repeat and --gtest_shuffle.
uint32_t seed() {
  return GTEST_FLAG_GET(shuffle) ? ::testing::UnitTest::GetInstance()->random_seed() : 1;
}

using MixedUse = OnEveryDevice;
TENON_ON_EVERY_DEVICE(MixedUse);

TEST_P(MixedUse, SpoilsNoBlockAndLeaksNothing) { Job(device, seed()).run(400); }

TEST(MixedUseOfAFake, SpoilsNoBlockWhileTheDeviceKeepsFallingBehind) {
  for (FakeOptions options : every_backing()) {
    options.granularity = 128 * kKiB;
    FakeDevice gpu(options);
    const std::jthread brake([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        gpu.fake.stall();
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
        gpu.fake.resume();
        std::this_thread::sleep_for(std::chrono::microseconds(200));
      }
    });
    Job(gpu.device, seed()).run(400);
  }
}

}  // namespace
}  // namespace tenon::testing
