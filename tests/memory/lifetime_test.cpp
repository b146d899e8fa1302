// Memory that outlives, or is outlived by, graphs, runtimes, sleep and forks.
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "tests/memory/fixture.hpp"

namespace tenon::testing {
namespace {

using Lifetimes = OnEveryDevice;
TENON_ON_EVERY_DEVICE(Lifetimes);

TEST_P(Lifetimes, AGraphKeepsThePoolOfAnOlderBlock) {
  const Stream stream(device);
  const Buffer result(device, kKiB);
  const std::function<void(Pool&, tenon_address)> notes[] = {
      [&](Pool& pool, tenon_address block) { pool.record_use(block, stream); },
      [&](Pool& pool, tenon_address block) { pool.free(block, stream); },
      [&](Pool& pool, tenon_address block) { pool.free(block); }};
  for (const auto& note : notes) {
    Pool pool(device);
    const tenon_address block = pool.allocate(kKiB, stream);
    fill(stream, block, kKiB, 5);
    fill(stream, result.address(), kKiB, 0);
    const uint64_t held = device.memory_usage().held;
    stream.begin_recording();
    copy(stream, result.address(), block, kKiB);
    note(pool, block);
    Graph graph = stream.end_recording();
    pool = {};
    ASSERT_GE(device.memory_usage().held, held);
    stream.replay(graph);
    graph = {};
    EXPECT_LT(device.memory_usage().held, held);
    EXPECT_TRUE(is_filled(device, result.address(), kKiB, 5));
  }
}

TEST_P(Lifetimes, ThreadsAllocateOnAStreamWhileItRecords) {
  constexpr int kPools = 200;
  const Stream stream(device);
  const Buffer target(device, kKiB);
  const PinnedBuffer source(device, kKiB);
  Pool pool(device);
  stream.begin_recording();
  {
    std::atomic<bool> done = false;
    const std::jthread other([&] {
      for (int i = 0; i < kPools; ++i) pool.free(pool.create_private().allocate(1, stream));
      done = true;
    });
    for (int i = 0; i < 20'000 && !done; ++i) upload(stream, target.address(), source.data(), 1);
  }
  stream.end_recording();
  pool.trim();
  EXPECT_EQ(pool.statistics().reserved_bytes, 0U);
}

TEST_P(Lifetimes, WakingTakesNoMemoryForWhatWasFreedInSleep) {
  SKIP_WITHOUT(TENON_FEATURE_VIRTUAL_MEMORY);
  const Stream stream(device);
  Pool pool(device);
  const std::vector<tenon_address> blocks = scatter(pool, 3, 2 * kMiB, stream.get());
  const tenon_address moved = pool.allocate(6 * kMiB, stream);
  fill(stream, blocks[1], 2 * kMiB, 4);
  pool.sleep();
  for (const tenon_address block : {blocks[0], blocks[2], moved}) pool.free(block);
  pool.set_limit(2 * kMiB);
  pool.wake();
  EXPECT_EQ(pool.statistics().reserved_bytes, 2 * kMiB);
  EXPECT_TRUE(is_filled(device, blocks[1], 2 * kMiB, 4));
}

// A recording that is short of memory takes what another stream freed, and still writes to.
struct Borrower : FakeDevice {
  Borrower() {
    pool.set_limit(2 * kMiB);
    const tenon_address theirs = pool.allocate(2 * kMiB, other);
    fake.stall();
    fill(other, theirs, 2 * kMiB, 1);
    pool.free(theirs);
    stream.begin_recording();
    block = pool.allocate(2 * kMiB, stream);
  }

  const Stream stream{device};
  const Stream other{device};
  Pool pool{device};
  tenon_address block;
};

TEST(BorrowedMemory, IsSafeForTheStreamBeforeAnyReplay) {
  Borrower gpu;
  const Graph graph = gpu.stream.end_recording();
  EXPECT_TRUE(gpu.waits_in([&] { gpu.stream.synchronize(); }));
}

TEST(BorrowedMemory, IsNotTrimmedUnderItsWorkWhenTheGraphIsNeverReplayed) {
  Borrower gpu;
  gpu.pool.free(gpu.block);
  EXPECT_TRUE(gpu.waits_in([&] {
    gpu.stream.end_recording();
    gpu.pool.trim();
  }));
}

TEST(ANotedUse, MayBeOfARuntimeThatIsThenDestroyed) {
  FakeDevice gpu;
  FakePlugin other;
  Pool pool(gpu.device);
  const tenon_address block = pool.allocate(kMiB);
  {
    const Runtime runtime = runtime_with({}, {&other});
    const Stream stream(device_named(runtime, "fake:0"));
    pool.record_use(block, stream);
    pool.free(block);
  }
  pool.trim();
  EXPECT_EQ(pool.statistics().reserved_bytes, 0U);
}

TEST(AForkedChild, ReusesAndTrimsWhatItsParentsStreamsFreed) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer cannot start threads in a forked child";
#endif
  const Runtime runtime = runtime_with({"host"});
  const Device host = device_named(runtime, "host:0");
  const Stream stream(host);
  Pool pool(host);
  pool.set_limit(4 * kMiB);
  const tenon_address used = pool.allocate(2 * kMiB);
  pool.free(pool.allocate(2 * kMiB, stream));
  pool.record_use(used, stream);
  pool.free(used);
  const pid_t child = fork();
  if (child == 0) {
    tenon_address all = 0;
    const bool worked = tenon_pool_allocate(pool.get(), nullptr, 4 * kMiB, &all) == TENON_OK &&
                        tenon_pool_free(pool.get(), nullptr, all) == TENON_OK &&
                        tenon_pool_trim(pool.get()) == TENON_OK &&
                        pool.statistics().reserved_bytes == 0;
    _exit(worked ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(ACallback, ThatReportsAFailedEventStillComesAfterTheWork) {
  for (const char* slot : {"streams.create_event", "streams.record", "streams.query"}) {
    FakeDevice gpu;
    std::promise<tenon_status> heard;
    const Buffer buffer(gpu.device, kKiB);
    const Stream stream(gpu.device);
    gpu.fake.stall();
    fill(stream, buffer.address(), kKiB, 1);
    gpu.fake.fail(slot, 1);
    stream.notify([&](tenon_status status, const char*) { heard.set_value(status); });
    EXPECT_TRUE(gpu.waits_in([&] { EXPECT_EQ(heard.get_future().get(), TENON_OUT_OF_MEMORY); }))
        << slot;
  }
}

}  // namespace
}  // namespace tenon::testing
