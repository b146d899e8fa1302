// In each part, host memory is declared before the streams that use it, and so outlives them.
#include <unistd.h>

#include <optional>

#include "support/bytes.hpp"
#include "tests/faults/scene.hpp"

namespace tenon::testing {
namespace {

constexpr uint64_t kGranule = 2 * kMiB;
using Words = std::vector<uint32_t>;

void use_pools(Scene& scene) {
  Pool pool;
  Stream first, second;
  STEP(pool = Pool(scene.device));
  STEP(first = Stream(scene.device));
  STEP(second = Stream(scene.device));
  STEP(pool.set_limit(96 * kMiB));
  std::array<tenon_address, 6> blocks{};
  for (uint32_t i = 0; i < blocks.size(); ++i) {
    STEP(blocks[i] = pool.allocate(i % 2 ? 1000 : 20 * kMiB, first.get()));
    STEP(fill(first, blocks[i], 64, i, 4));
  }
  if (scene.device.has(TENON_FEATURE_PEER_ACCESS)) STEP(pool.allow_peer(scene.peer));
  STEP(pool.record_use(blocks[0], second.get()));
  STEP(pool.free(blocks[0], first.get()));
  STEP(pool.free(blocks[4]));
  // It fits only in the memory of the two freed blocks, which are of another stream.
  STEP(blocks[0] = pool.allocate(40 * kMiB, second.get()));
  STEP(fill(second, blocks[0] + 40 * kMiB - 64, 64, 7, 4));
  STEP(second.synchronize());
  STEP(first.synchronize());
  EXPECT_WORDS(scene.device, blocks[0] + 40 * kMiB - 64, 7);
  STEP(pool.free(blocks[0], nullptr));
  STEP(pool.trim());
  STEP(pool.reset_peaks());
  STEP(EXPECT_EQ(pool.statistics().live_blocks, 4U));
  STEP(EXPECT_GE(pool.blocks().size(), 4U));
  for (const uint32_t i : {1, 2, 3, 5}) EXPECT_WORDS(scene.device, blocks[i], i);
  for (const uint32_t i : {1, 2, 3, 5}) STEP(pool.free(blocks[i], second.get()));
  STEP(pool.trim());
  STEP(EXPECT_EQ(pool.statistics().live_bytes, 0U));
  // The pool is destroyed with a block that is in use.
  STEP(blocks[0] = pool.allocate(1000, first.get()));
  STEP(fill(first, blocks[0], 64, 0));
  pool = Pool();
}

// Requests that fit only in scattered free pages, which then move again.
void use_views(Scene& scene) {
  Pool pool;
  std::array<tenon_address, 6> blocks{};
  STEP(pool = Pool(scene.device));
  STEP(pool.set_limit(2 * kGranule * blocks.size()));
  for (uint32_t i = 0; i < blocks.size(); ++i) {
    STEP(blocks[i] = pool.allocate(2 * kGranule));
    STEP(fill(scene.device, blocks[i], 64, i, 4));
  }
  for (const uint32_t i : {0, 2, 4}) STEP(pool.free(blocks[i]));
  for (const uint32_t granules : {4, 4, 6}) {
    STEP(blocks[0] = pool.allocate(granules * kGranule));
    const tenon_address across_pages = blocks[0] + 2 * kGranule - 32;
    STEP(fill(scene.device, across_pages, 64, granules, 4));
    EXPECT_WORDS(scene.device, across_pages, granules);
    STEP(pool.free(blocks[0]));
  }
  STEP(pool.trim());
  STEP(EXPECT_EQ(pool.statistics().reserved_bytes, 6 * kGranule));
  for (const uint32_t i : {1, 3, 5}) EXPECT_WORDS(scene.device, blocks[i], i);
}

void sleep_and_wake(Scene& scene) {
  Pool pool;
  tenon_address block = 0;
  STEP(pool = Pool(scene.device));
  STEP(block = pool.allocate(1000));
  STEP(fill(scene.device, block, 64, 3, 4));
  STEP(pool.sleep());
  STEP(pool.wake());
  EXPECT_WORDS(scene.device, block, 3);
  STEP(pool.sleep(TENON_SLEEP_DROP));
  STEP(pool.wake());
  STEP(pool.free(block));
}

void use_arenas(Scene& scene) {
  int64_t observed_bytes = 0;
  const auto observe = [](void* total, tenon_arena_change change, tenon_address, uint64_t bytes) {
    *static_cast<int64_t*>(total) += change == TENON_ARENA_GRANTED ? bytes : -bytes;
  };
  Stream stream;
  Arena arena;
  Arena::Grant first{}, second{};
  STEP(stream = Stream(scene.device));
  STEP(arena = Arena(scene.device, 4 * kGranule, {scene.peer}));
  STEP(arena.observe(observe, &observed_bytes));
  STEP(first = arena.grant(256));
  STEP(second = arena.grant(2 * kGranule));
  EXPECT_EQ(second.address, arena.address() + kGranule);
  STEP(fill(scene.peer, second.address, 64, 5, 4));
  STEP(fill(stream, first.address, 64, 0));
  STEP(arena.release(first));
  EXPECT_EQ(observed_bytes, 2 * kGranule);
  EXPECT_WORDS(scene.device, second.address, 5);
  STEP(fill(stream, second.address, 64, 0));
}

void share_pages(Scene& scene) {
  Page page, imported;
  Reservation reservation;
  int fd = -1;
  const std::shared_ptr<void> closer(nullptr, [&](void*) { close(fd); });
  STEP(page = Page(scene.device, kGranule, TENON_PAGE_EXPORTABLE));
  STEP(reservation = Reservation(scene.device, 2 * kGranule, {scene.peer}));
  STEP(reservation.map(0, page));
  STEP(fill(scene.device, reservation.address(), 64, 6, 4));
  STEP(fd = page.export_fd());
  STEP(imported = Page::import_from(scene.device, fd, kGranule));
  STEP(reservation.unmap(0, kGranule));
  STEP(reservation.map(kGranule, imported));
  EXPECT_WORDS(scene.peer, reservation.address() + kGranule, 6);
}

void pin_memory(Scene& scene) {
  struct alignas(4096) HostPage {
    uint32_t words[1024];
  } own{};
  Stream stream;
  Buffer buffer;
  PinnedBuffer allocated, registered;
  STEP(stream = Stream(scene.device));
  STEP(buffer = Buffer(scene.device, 4096, stream.get()));
  STEP(allocated = PinnedBuffer(scene.device, 4096));
  STEP(registered = PinnedBuffer(scene.device, &own, sizeof own));
  std::fill_n(allocated.data<uint32_t>(), 1024, 8);
  STEP(upload(stream, buffer.address(), allocated.data(), 4096));
  allocated = PinnedBuffer();
  STEP(allocated = PinnedBuffer(scene.device, 4096));
  std::fill_n(allocated.data<uint32_t>(), 1024, 9);
  STEP(download(stream, &own, buffer.address(), 4096));
  registered = PinnedBuffer();
  STEP(stream.synchronize());
  EXPECT_EQ(own.words[1023], 8U);
  allocated = PinnedBuffer();
  STEP(trim_pinned_pool(scene.device));
  STEP(pinned_pool_statistics(scene.device));
}

void copy_and_fill(Scene& scene) {
  constexpr uint64_t kStagedBytes = kMiB + 4096;
  const Words source(kStagedBytes / 4, 11);
  Words target(source.size());
  Stream stream;
  Buffer a, b;
  STEP(stream = Stream(scene.device));
  STEP(a = Buffer(scene.device, kStagedBytes, stream.get()));
  STEP(b = Buffer(scene.device, kStagedBytes, stream.get()));
  STEP(upload(stream, a.address(), source.data(), kStagedBytes));
  STEP(copy(stream, b.address(), a.address(), kStagedBytes));
  STEP(download(stream, target.data(), b.address(), kStagedBytes));
  STEP(stream.synchronize());
  EXPECT_TRUE(target == source);

  STEP(fill(scene.device, a.address(), 64, 12, 4));
  STEP(copy(scene.device, b.address(), a.address(), 64));
  EXPECT_WORDS(scene.device, b.address(), 12);
  const tenon_address host = address_of(source.data());
  const std::vector<tenon_copy_range> ranges{{a.address(), host, 24}, {a.address() + 24, host, 40}};
  STEP(copy(stream, TENON_TO_DEVICE, ranges));
  const tenon_copy_box box{{b.address(), 16, 32}, {a.address(), 16, 32}, 16, 2, 2};
  STEP(copy(stream, TENON_ON_DEVICE, box));
  STEP(stream.synchronize());
  EXPECT_WORDS(scene.device, b.address(), 11);
  STEP(copy(scene.device, TENON_TO_DEVICE, ranges));
  STEP(copy(scene.device, TENON_TO_HOST,
            tenon_copy_box{{address_of(target.data()), 32}, {a.address(), 16}, 8, 4, 1}));
  STEP(upload(scene.device, a.address(), source.data(), kStagedBytes));
}

void copy_between_devices(Scene& scene) {
  Buffer here, on_peer, on_host;
  Stream stream;
  STEP(stream = Stream(scene.device));
  STEP(here = Buffer(scene.device, 64));
  STEP(on_peer = Buffer(scene.peer, 64));
  STEP(on_host = Buffer(scene.host, 64));
  STEP(fill(scene.host, on_host.address(), 64, 13, 4));
  STEP(copy_between(scene.peer, on_peer.address(), scene.host, on_host.address(), 64));
  STEP(copy_between(stream, scene.device, here.address(), scene.peer, on_peer.address(), 64));
  STEP(stream.synchronize());
  EXPECT_WORDS(scene.device, here.address(), 13);
}

void order_streams(Scene& scene) {
  Buffer buffer;
  Stream first, second, foreign;
  Event start, stop;
  STEP(buffer = Buffer(scene.device, 128));
  STEP(first = Stream(scene.device));
  STEP(second = Stream(scene.device));
  STEP(foreign = Stream(scene.host));
  STEP(start = Event(scene.device, TENON_EVENT_TIMING));
  STEP(stop = Event(scene.device, TENON_EVENT_TIMING));
  STEP(first.record(start));
  STEP(fill(first, buffer.address(), 64, 14, 4));
  STEP(first.record(stop));
  STEP(second.follow(stop));
  STEP(copy(second, buffer.address() + 64, buffer.address(), 64));
  const auto notify = [&](Outcome* outcome) {
    return tenon_stream_notify(second.get(), Outcome::fire, outcome);
  };
  STEP(scene.request(notify).await());
  EXPECT_WORDS(scene.device, buffer.address() + 64, 14);
  STEP(foreign.follow(stop));
  STEP(stop.wait());
  STEP(EXPECT_TRUE(stop.is_complete()));
  STEP(stop.since(start));
  // These are left for the stream's destruction to fire.
  for (int i = 0; i < 2; ++i) STEP(scene.request(notify));
}

void record_graphs(Scene& scene) {
  Pool pool, private_pool;
  PinnedBuffer pinned;
  Stream stream;
  Graph graph;
  tenon_address result = 0, scratch = 0;
  STEP(stream = Stream(scene.device));
  STEP(pool = Pool(scene.device));
  STEP(private_pool = pool.create_private());
  STEP(pinned = PinnedBuffer(scene.device, 64));
  STEP(result = pool.allocate(64, stream.get()));
  // Ending a recording ends it even if it fails, so a second try starts from the beginning.
  const auto record = [&] {
    if (stream.is_recording()) stream.end_recording();
    stream.begin_recording();
    scratch = private_pool.allocate(64, stream.get());
    upload(stream, scratch, pinned.data(), 64);
    copy(stream, result, scratch, 64);
    private_pool.free(scratch, stream.get());
    graph = stream.end_recording();
  };
  STEP(record());
  for (const uint32_t value : {15, 16}) {
    std::fill_n(pinned.data<uint32_t>(), 16, value);
    STEP(stream.replay(graph));
    STEP(stream.synchronize());
    EXPECT_WORDS(scene.device, result, value);
  }
  STEP(private_pool.reclaim(scratch, 64));
  STEP(stream.replay(graph));
  graph = Graph();
  // The stream is destroyed while it records.
  STEP(stream.begin_recording());
}

void launch_kernels(Scene& scene) {
  Buffer buffer;
  Stream stream, adopted;
  Library library;
  Kernel kernel;
  Pool pool;
  STEP(buffer = Buffer(scene.device, 64));
  STEP(stream = Stream(scene.device));
  STEP(adopted = Stream::adopt(scene.device, stream.native()));
  STEP(EXPECT_NE(native_handle(scene.device), 0U));
  STEP(pool = Pool(scene.device));
  STEP(pool.begin_native_recording());
  STEP(pool.end_native_recording());
  STEP(library = Library(scene.device, kFakeImage.data(), kFakeImage.size()));
  STEP(kernel = Kernel(library, "store"));
  STEP(fill(stream, buffer.address(), 60, 17, 4));
  STEP(kernel.launch(adopted, Launch(1, 1), FakeStore{buffer.address() + 60, 17}));
  kernel = Kernel();
  library = Library();
  STEP(adopted.synchronize());
  EXPECT_WORDS(scene.device, buffer.address(), 17);
}

constexpr Part kMemoryParts[] = {
    {"pools", use_pools},          {"views", use_views, TENON_FEATURE_PAGE_ALIASES},
    {"sleep", sleep_and_wake, 0},  {"arenas", use_arenas, 0},
    {"pages", share_pages, 0},     {"pinned", pin_memory},
    {"copies", copy_and_fill},     {"between", copy_between_devices},
    {"streams", order_streams},    {"graphs", record_graphs},
    {"kernels", launch_kernels, 0}};

}  // namespace

std::span<const Part> uses_of_memory() { return kMemoryParts; }

}  // namespace tenon::testing
