// Pools of device memory and of pinned memory.
#include <sys/wait.h>

#include "tests/memory/fixture.hpp"

namespace tenon::testing {
namespace {

using Pools = OnEveryDevice;
TENON_ON_EVERY_DEVICE(Pools);

TEST_P(Pools, GetABufferBackAsSoonAsAnotherIsMovedOverIt) {
  Buffer first(device, 1000);
  Buffer second(device, 24);
  first = std::move(second);
  EXPECT_EQ(Pool::default_of(device).statistics().live_bytes, 24U);
}

TEST_P(Pools, ReuseFreedMemoryAndCountIt) {
  const Stream stream(device);
  Pool pool(device);
  const tenon_address first = pool.allocate(1000, stream.get());
  const tenon_address second = pool.allocate(3 * kMiB, stream.get());
  EXPECT_EQ(first % device.info().alignment, 0U);
  pool.free(second, stream.get());
  EXPECT_EQ(pool.allocate(3 * kMiB - 1, stream.get()), second);
  pool.free(second);

  const tenon_pool_statistics seen = pool.statistics();
  EXPECT_EQ(seen.live_bytes, 1000U);
  EXPECT_EQ(seen.block_bytes, 1024U);
  EXPECT_EQ(seen.peak_live_bytes, 1000 + 3 * kMiB);
  EXPECT_EQ(seen.live_blocks, 1U);
  EXPECT_EQ(seen.allocations, 3U);
  EXPECT_EQ(seen.reserved_bytes, device.memory_usage().held);
  EXPECT_LE(seen.reserved_bytes, 6 * kMiB);
  EXPECT_EQ(std::ranges::count(pool.blocks(), 1000U, &tenon_pool_block::requested_bytes), 1);

  pool.free(first, stream.get());
  pool.trim();
  pool.reset_peaks();
  EXPECT_EQ(device.memory_usage().held, 0U);
  EXPECT_EQ(pool.statistics().peak_reserved_bytes, 0U);
}

TEST_P(Pools, TakeZeroBytesAndRefuseNonsense) {
  Pool pool(device);
  pool.free(pool.allocate(0));
  for (const uint64_t huge : {UINT64_MAX, UINT64_MAX - 511, uint64_t{1} << 46}) {
    EXPECT_TRUE(throws([&] { pool.allocate(huge); }, TENON_OUT_OF_MEMORY, std::to_string(huge)));
  }
  const tenon_address block = pool.allocate(4096);
  const Buffer foreign(device, 4096);
  EXPECT_TRUE(throws([&] { pool.free(block + 512); }, TENON_INVALID_ARGUMENT, "inside a block"));
  EXPECT_TRUE(throws([&] { pool.free(foreign.address()); }, TENON_INVALID_ARGUMENT, "this pool"));
  pool.free(block);
  EXPECT_TRUE(throws([&] { pool.free(block); }, TENON_INVALID_ARGUMENT, "already freed"));

  FakeDevice other;
  const Stream stream(other.device);
  EXPECT_TRUE(throws([&] { pool.allocate(1, stream.get()); }, TENON_INVALID_ARGUMENT, "stream of"));
}

TEST_P(Pools, FitALargeBlockAgainAfterSmallOnesUnderALimit) {
  SKIP_WITHOUT(TENON_FEATURE_VIRTUAL_MEMORY);
  const Stream stream(device);
  Pool pool(device);
  pool.set_limit(kGiB);
  pool.free(pool.allocate(700 * kMiB, stream.get()), stream.get());
  for (int i = 0; i < 30; ++i) pool.allocate(kMiB, stream.get());
  pool.allocate(700 * kMiB, stream.get());
  EXPECT_LE(pool.statistics().peak_reserved_bytes, 745 * kMiB);
}

TEST_P(Pools, RecoverFromRunningOutAndSayWhy) {
  Pool pool(device);
  pool.set_limit(16 * kMiB);
  const tenon_address block = pool.allocate(10 * kMiB);
  EXPECT_TRUE(throws([&] { pool.allocate(8 * kMiB); }, TENON_OUT_OF_MEMORY,
                     "requested 8388608 bytes (8.0 MiB), live 10485760 bytes (10.0 MiB), reserved "
                     "10485760 bytes (10.0 MiB), limit 16777216 bytes (16.0 MiB)"));
  EXPECT_EQ(pool.statistics().failures, 1U);
  pool.free(block);
  pool.free(pool.allocate(16 * kMiB));
  pool.set_limit(kMiB);
  EXPECT_EQ(device.memory_usage().held, 0U);
}

TEST_P(Pools, JoinScatteredPagesAndLeaveLiveBlocksAlone) {
  SKIP_WITHOUT(TENON_FEATURE_VIRTUAL_MEMORY);
  const Stream stream(device);
  Pool pool(device);
  pool.set_limit(32 * kMiB);
  const auto kept = scatter(pool, 4, 4 * kMiB, stream.get());
  for (const tenon_address block : kept) fill(stream, block, 4 * kMiB, 1);
  for (uint8_t round = 2; round < 5; ++round) {
    const tenon_address joined = pool.allocate(16 * kMiB, stream.get());
    fill(stream, joined, 16 * kMiB, round);
    stream.synchronize();
    EXPECT_TRUE(is_filled(device, joined, 16 * kMiB, round));
    pool.free(joined, stream.get());
    const tenon_address at_home = pool.allocate(4 * kMiB, stream.get());
    fill(stream, at_home, 4 * kMiB, 0);
    pool.free(at_home, stream.get());
  }
  pool.trim();
  EXPECT_EQ(device.memory_usage().held, 16 * kMiB);
  for (const tenon_address block : kept) EXPECT_TRUE(is_filled(device, block, 4 * kMiB, 1));
}

TEST_P(Pools, KeepPinnedMemoryCloseToItsSize) {
  void* first = nullptr;
  {
    const PinnedBuffer pinned(device, 129 * kMiB + kMiB / 2);
    EXPECT_LE(pinned_pool_statistics(device).reserved_bytes, 132 * kMiB);
    first = pinned.data();
    pinned.data<char>()[129 * kMiB + kMiB / 2 - 1] = 1;
  }
  EXPECT_EQ(PinnedBuffer(device, 100 * kMiB).data(), first);
  EXPECT_EQ(address_of(PinnedBuffer(device, 0).data()) % 256, 0U);
  trim_pinned_pool(device);
  EXPECT_EQ(pinned_pool_statistics(device).reserved_bytes, 0U);
}

TEST_P(Pools, TakeBackABufferThatOutlivesItsStream) {
  const Pool pool = Pool::default_of(device);
  const uint64_t before = pool.statistics().live_bytes;
  Stream stream(device);
  Buffer buffer(device, 100, stream);
  stream = {};
  buffer = {};
  EXPECT_EQ(pool.statistics().live_bytes, before);
}

TEST(PoolOnAFake, FreesOnTheStreamOfTheAllocationUnlessGivenOne) {
  FakeDevice gpu;
  const Stream stream(gpu.device);
  Pool pool(gpu.device);
  const tenon_address busy = pool.allocate(2 * kMiB, stream);
  gpu.fake.stall();
  fill(stream, busy, 2 * kMiB, 1);
  pool.free(busy);
  EXPECT_FALSE(overlap(pool.allocate(2 * kMiB), busy, 2 * kMiB));
  gpu.fake.resume();
}

TEST_P(Pools, OutliveTheirRuntime) {
  Buffer buffer(device, 100);
  const PinnedBuffer pinned(device, 100);
  runtime = runtime_with({});
  fill(device, buffer.address(), 100, 8);
  download(device, pinned.data(), buffer.address(), 100);
  EXPECT_EQ(pinned.data<char>()[99], 8);
}

TEST(PoolOnTheHost, GivesAForkedChildItsOwnCopy) {
  const Runtime runtime = runtime_with({"host"});
  const Device host = device_named(runtime, "host:0");
  const Buffer buffer(host, 4 * kMiB);
  *pointer_at<char>(buffer.address()) = 1;
  const pid_t child = fork();
  if (child == 0) {
    *pointer_at<char>(buffer.address()) = 2;
    *pointer_at<char>(Buffer(host, 64 * kMiB).address()) = 2;
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(*pointer_at<char>(buffer.address()), 1);
}

class Backings : public ::testing::TestWithParam<size_t>, protected FakeDevice {
 protected:
  Backings() : FakeDevice(every_backing()[GetParam()]) {}

  Stream first{device};
  Stream second{device};
  Pool pool{device};
};
const char* const kBackings[] = {"aliases", "moves", "plain"};
INSTANTIATE_TEST_SUITE_P(, Backings, ::testing::Values(0, 1, 2),
                         [](const auto& backing) { return kBackings[backing.param]; });

TEST_P(Backings, TrimWaitsForASlowWrite) {
  const tenon_address block = pool.allocate(8 * kMiB, first.get());
  fake.stall();
  fill(first, block, 8 * kMiB, 1);
  pool.free(block, first.get());
  EXPECT_TRUE(waits_in([&] { pool.trim(); }));
  EXPECT_EQ(device.memory_usage().held, 0U);
}

TEST_P(Backings, ABlockInUseElsewhereIsNotHandedOut) {
  const tenon_address block = pool.allocate(8 * kMiB, first.get());
  pool.record_use(block, second.get());
  fake.stall();
  fill(second, block, 8 * kMiB, 1);
  pool.free(block, first.get());
  EXPECT_EQ(pool.statistics().waiting_bytes, 8 * kMiB);
  for (tenon_stream* stream : {first.get(), second.get(), static_cast<tenon_stream*>(nullptr)}) {
    EXPECT_FALSE(overlap(pool.allocate(8 * kMiB, stream), block, 8 * kMiB));
  }
  pool.set_limit(32 * kMiB);
  EXPECT_TRUE(waits_in([&] { EXPECT_EQ(pool.allocate(8 * kMiB, first.get()), block); }));
}

TEST_P(Backings, AnotherStreamGetsFreedMemoryOnlyAfterItsWork) {
  const tenon_address block = pool.allocate(8 * kMiB, first.get());
  fake.stall();
  fill(first, block, 8 * kMiB, 1);
  pool.free(block, first.get());
  EXPECT_FALSE(overlap(pool.allocate(8 * kMiB, second.get()), block, 8 * kMiB));
  fake.resume();
  first.synchronize();
  EXPECT_EQ(pool.allocate(8 * kMiB, second.get()), block);
}

TEST_P(Backings, MemoryOfADestroyedStreamIsReused) {
  for (int i = 0; i < 20; ++i) {
    const Stream passing(device);
    pool.free(pool.allocate(8 * kMiB, passing.get()), passing.get());
  }
  EXPECT_EQ(pool.statistics().peak_reserved_bytes, 8 * kMiB);
}

TEST_P(Backings, NotedUsesDoNotPileUp) {
  pool.free(pool.allocate(8 * kMiB, first.get()), first.get());
  for (int i = 0; i < 200; ++i) {
    const tenon_address block = pool.allocate(512, first.get());
    pool.record_use(block, second.get());
    pool.free(block, first.get());
    second.synchronize();
  }
  EXPECT_LE(pool.statistics().waiting_bytes, 32 * 512U);
}

TEST_P(Backings, WarmCallsReachNoDriver) {
  const auto step = [&] {
    std::vector<tenon_address> blocks;
    for (uint64_t i = 1; i < 200; ++i) blocks.push_back(pool.allocate(i * i * 37, first.get()));
    for (const tenon_address block : blocks) pool.free(block, first.get());
  };
  step();
  step();
  const uint64_t calls = fake.calls();
  step();
  EXPECT_EQ(fake.calls(), calls);
}

TEST_P(Backings, RunningOutOfDeviceMemoryIsRecoverable) {
  FakeOptions options = every_backing()[GetParam()];
  options.memory_bytes = 32 * kMiB;
  FakeDevice gpu(options);
  Pool small(gpu.device);
  const tenon_address block = small.allocate(20 * kMiB);
  EXPECT_TRUE(throws([&] { small.allocate(20 * kMiB); }, TENON_OUT_OF_MEMORY, "limit none"));
  EXPECT_EQ(gpu.device.memory_usage().held, 20 * kMiB);
  small.free(block);
  fill(gpu.device, small.allocate(32 * kMiB), 32 * kMiB, 1);
}

// Each call that a growing, moving and trimming pool makes fails in turn.
TEST_P(Backings, NoDriverFailureLeaksOrCorrupts) {
  for (const std::string slot : {"reserve", "create", "map", "set_access", "unmap"}) {
    for (uint64_t nth = 1; nth <= 4; ++nth) {
      SCOPED_TRACE(slot + " " + std::to_string(nth));
      FakeDevice gpu(every_backing()[GetParam()]);
      Pool tried(gpu.device);
      const auto kept = scatter(tried, 3, 4 * kMiB);
      for (const tenon_address block : kept) fill(gpu.device, block, 64, 1);
      gpu.fake.fail("virtual_memory." + slot, nth, TENON_INTERNAL);
      for (const uint64_t bytes : {14 * kMiB, 4 * kMiB, 10 * kMiB, 30 * kMiB}) {
        tenon_address block = 0;
        if (tenon_pool_allocate(tried.get(), nullptr, bytes, &block) != TENON_OK) continue;
        fill(gpu.device, block, bytes, 2);
        tried.free(block);
        EXPECT_EQ(tried.statistics().reserved_bytes, gpu.device.memory_usage().held);
      }
      for (const tenon_address block : kept) {
        EXPECT_TRUE(is_filled(gpu.device, block, 64, 1));
        tried.free(block);
      }
      if (tenon_pool_trim(tried.get()) != TENON_OK) tried.trim();
      EXPECT_EQ(gpu.device.memory_usage().held, 0U);
    }
  }
}

TEST_P(Backings, ALostDeviceIsReportedAndBlocksCanStillBeFreed) {
  const tenon_address block = pool.allocate(kMiB, first.get());
  pool.record_use(block, second.get());
  fake.lose_devices();
  pool.free(block, first.get());
  EXPECT_TRUE(throws([&] { pool.trim(); }, TENON_DEVICE_LOST));
}

TEST(PoolOnAFake, WorksWhereReservationsAreSmall) {
  FakeDevice gpu({.largest_reservation = kGiB});
  Pool pool(gpu.device);
  for (const uint64_t bytes : {64 * kMiB, 900 * kMiB, 2 * kGiB}) {
    fill(gpu.device, pool.allocate(bytes) + bytes - 1, 1, 1);
  }
}

TEST(PoolOnAFake, StaysSmallWithFineGranules) {
  FakeDevice gpu({.granularity = 64 * kKiB});
  Pool pool(gpu.device);
  pool.allocate(200 * kKiB);
  EXPECT_EQ(pool.statistics().reserved_bytes, 256 * kKiB);
}

TEST(PoolOnAFake, RepeatsAMoveWithoutTheDriverOrWaiting) {
  FakeDevice gpu;
  const Stream stream(gpu.device);
  Pool pool(gpu.device);
  gpu.fake.stall();
  fill(stream, scatter(pool, 8, 4 * kMiB, stream.get())[0], 64, 1);
  pool.free(pool.allocate(32 * kMiB, stream.get()), stream.get());
  const uint64_t calls = gpu.fake.calls();
  for (const uint64_t bytes : {32 * kMiB, 4 * kMiB, 20 * kMiB}) {
    pool.free(pool.allocate(bytes, stream.get()), stream.get());
  }
  EXPECT_EQ(gpu.fake.calls(), calls);
  EXPECT_EQ(pool.statistics().reserved_bytes, 64 * kMiB);
  gpu.fake.resume();
}

TEST(PoolOnAFake, MovesNoPageUnderQueuedWorkWithoutAliases) {
  FakeDevice gpu(without(TENON_FEATURE_PAGE_ALIASES));
  const Stream stream(gpu.device);
  Pool pool(gpu.device);
  const std::vector<tenon_address> kept = scatter(pool, 8, 4 * kMiB);
  gpu.fake.stall();
  fill(stream, kept.back(), 4 * kMiB, 1);
  pool.free(kept.back(), stream.get());
  const tenon_address large = pool.allocate(40 * kMiB, stream.get());
  fill(stream, large, 40 * kMiB, 2);
  EXPECT_EQ(gpu.fake.calls("virtual_memory.unmap"), 0U);
  gpu.fake.resume();
  stream.synchronize();
  EXPECT_TRUE(is_filled(gpu.device, large, 40 * kMiB, 2));
}

TEST(PoolOnAFake, OpensPresentAndFutureBlocksToAPeer) {
  FakeDevice gpu({.device_count = 2});
  const Device peer = device_named(gpu.runtime, "fake:1");
  Pool pool(gpu.device);
  const tenon_address early = scatter(pool, 4, 4 * kMiB)[0];
  pool.allow_peer(peer);
  for (const tenon_address block : {early, pool.allocate(16 * kMiB), pool.allocate(4 * kMiB)}) {
    fill(peer, block, 4 * kMiB, 6);
    EXPECT_TRUE(is_filled(gpu.device, block, 4 * kMiB, 6));
  }
}

TEST(PinnedOnAFake, IsNotReusedUnderAQueuedUpload) {
  FakeDevice gpu;
  const Stream stream(gpu.device);
  const Buffer target(gpu.device, kMiB);
  gpu.fake.stall();
  {
    const PinnedBuffer source(gpu.device, kMiB);
    memset(source.data(), 1, kMiB);
    upload(stream, target.address(), source.data(), kMiB);
  }
  for (int i = 0; i < 3; ++i) memset(PinnedBuffer(gpu.device, kMiB).data(), 2, kMiB);
  gpu.fake.resume();
  stream.synchronize();
  EXPECT_TRUE(is_filled(gpu.device, target.address(), kMiB, 1));
}

TEST(PinnedOnAFake, RegistersTheCallersPages) {
  FakeDevice gpu;
  const Stream stream(gpu.device);
  const Buffer target(gpu.device, 8192);
  alignas(4096) static char pages[8192];
  memset(pages, 4, sizeof pages);
  EXPECT_TRUE(throws([&] { PinnedBuffer(gpu.device, pages + 1, 4096); }, TENON_INVALID_ARGUMENT));
  PinnedBuffer pinned(gpu.device, pages + 4096, 4096);
  EXPECT_TRUE(throws([&] { PinnedBuffer(gpu.device, pages, 8192); }, TENON_ALREADY_EXISTS));
  gpu.fake.stall();
  upload(stream, target.address(), pinned.data(), 4096);
  EXPECT_TRUE(gpu.waits_in([&] { pinned = {}; }));
  EXPECT_TRUE(is_filled(gpu.device, target.address(), 4096, 4));
}

}  // namespace
}  // namespace tenon::testing
