#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <optional>
#include <random>
#include <thread>

#include "tests/copy/fixture.hpp"

namespace tenon::testing {
namespace {

using Copies = OnEveryRoute;
TENON_ON_EVERY_ROUTE(Copies);

// More than one turn of the ring.
constexpr uint64_t kLarge = 33 * kMiB + 5;

TEST_P(Copies, KeepEveryByteAtAnySize) {
  const Stream stream(device);
  const Buffer buffer(device, kLarge + 3);
  for (const uint64_t size : {uint64_t{1}, 64 * kKiB, 64 * kKiB + 1, kMiB - 1, 3 * kMiB, kLarge}) {
    SCOPED_TRACE(size);
    const Bytes first = random_bytes(size, size);
    upload(device, buffer.address() + 3, first.data(), size);
    Bytes seen(size);
    download(stream, seen.data(), buffer.address() + 3, size);
    stream.synchronize();
    EXPECT_TRUE(same(seen, first));

    const Bytes second = random_bytes(size, size + 1);
    upload(stream, buffer.address(), second.data(), size);
    stream.synchronize();
    EXPECT_TRUE(same(read_back(device, buffer.address(), size), second));
  }
}

TEST_P(Copies, AndFillsAreExactAtOddOffsetsAndLeaveNeighboursIntact) {
  const Stream stream(device);
  Bytes expected = random_bytes(4200, 1);
  const Bytes source = random_bytes(4200, 2);
  const Buffer target = buffer_of(device, expected);
  const Buffer on_device = buffer_of(device, source);
  const PinnedBuffer pinned = pinned_of(device, source);
  uint8_t value = 0;
  for (uint64_t offset = 0; offset < 8; ++offset) {
    for (const uint64_t length : {0, 1, 3, 5, 4097}) {
      SCOPED_TRACE(std::to_string(length) + " bytes at " + std::to_string(offset));
      const tenon_address to = target.address() + 16 + offset;
      const auto expect_all = [&] {
        stream.synchronize();
        EXPECT_TRUE(same(read_back(device, target.address(), expected.size()), expected));
      };
      const auto expect_from = [&](uint64_t start) {
        memcpy(&expected[16 + offset], &source[start], length);
        expect_all();
      };
      upload(device, to, &source[1], length);
      expect_from(1);
      upload(stream, to, &source[2], length);
      expect_from(2);
      upload(stream, to, pinned.data<uint8_t>() + 3, length);
      expect_from(3);
      copy(device, to, on_device.address() + 5, length);
      expect_from(5);
      copy(stream, to, on_device.address() + 7 - offset, length);
      expect_from(7 - offset);

      Bytes seen(length + 2, 0xee);
      Bytes wanted = seen;
      memcpy(&wanted[1], &source[offset], length);
      download(stream, &seen[1], on_device.address() + offset, length);
      fill(stream, to, length, ++value);
      memset(&expected[16 + offset], value, length);
      expect_all();
      EXPECT_TRUE(same(seen, wanted));
      fill(device, to, length, ++value);
      memset(&expected[16 + offset], value, length);
      expect_all();
    }
  }
}

TEST_P(Copies, FillRepeatsWidePatterns) {
  constexpr uint64_t kBytes = 300 * kKiB;
  const Buffer buffer(device, kBytes);
  fill(device, buffer.address(), kBytes, 0x04030201, 4);
  fill(device, buffer.address() + 2, 4, 0xffff0807, 2);
  EXPECT_EQ(read_back(device, buffer.address(), 8), (Bytes{1, 2, 7, 8, 7, 8, 3, 4}));
  EXPECT_EQ(read_back(device, buffer.address() + kBytes - 5, 5), (Bytes{4, 1, 2, 3, 4}));
}

TEST_P(Copies, APageableSourceMayBeOverwrittenOnReturn) {
  const Stream stream(device);
  for (const uint64_t size : {uint64_t{100}, 200 * kKiB, 3 * kMiB}) {
    const Bytes original = random_bytes(size);
    const Buffer buffer(device, size);
    Bytes source = original;
    keep_busy(stream);
    upload(stream, buffer.address(), source.data(), size);
    memset(source.data(), 0, size);
    stream.synchronize();
    EXPECT_TRUE(same(read_back(device, buffer.address(), size), original));
  }
}

TEST_P(Copies, APinnedSourceMayBeFreedOnReturn) {
  const Stream stream(device);
  const Buffer buffer(device, 5000);
  // Later rounds may get the first one's address again.
  for (uint64_t round = 0; round < 3; ++round) {
    const Bytes original = random_bytes(5000, round);
    PinnedBuffer source = pinned_of(device, original);
    keep_busy(stream);
    upload(stream, buffer.address(), source.data(), 5000);
    source = {};
    const PinnedBuffer successor = pinned_of(device, Bytes(5000));
    stream.synchronize();
    EXPECT_TRUE(same(read_back(device, buffer.address(), 5000), original));
  }
}

TEST_P(Copies, ABlockingUploadIsNeverStaleOnAnotherStream) {
  const Stream reader(device);
  const Buffer buffer(device, 2 * kMiB);
  const PinnedBuffer seen(device, 1);
  for (const uint64_t size : {uint64_t{4}, 100 * kKiB, 2 * kMiB}) {
    Bytes source(size);
    for (uint8_t round = 1; round < 30; ++round) {
      source.back() = round;
      upload(device, buffer.address(), source.data(), size);
      download(reader, seen.data(), buffer.address() + size - 1, 1);
      reader.synchronize();
      ASSERT_EQ(*seen.data<uint8_t>(), round);
    }
  }
}

TEST_P(Copies, QueuedCopiesKeepTheirOrder) {
  const Stream stream(device);
  const Bytes source = random_bytes(2 * kMiB);
  Bytes expected(2 * kMiB);
  const Buffer buffer = buffer_of(device, expected);
  std::mt19937 random(1);
  keep_busy(stream);
  for (int i = 0; i < 300; ++i) {
    const uint64_t size = 1 + random() % (i % 8 == 0 ? kMiB : 9000);
    const uint64_t to = random() % kMiB;
    const uint64_t from = random() % kMiB;
    upload(stream, buffer.address() + to, &source[from], size);
    memcpy(&expected[to], &source[from], size);
  }
  Bytes seen(expected.size());
  download(stream, seen.data(), buffer.address(), seen.size());
  stream.synchronize();
  EXPECT_TRUE(same(seen, expected));
}

TEST_P(Copies, AGraphCopiesWhatItsSourceHoldsAtReplay) {
  const Stream stream(device);
  const Buffer buffer = buffer_of(device, Bytes(8));
  Bytes pageable(4, 1);
  PinnedBuffer pinned = pinned_of(device, Bytes(4, 1));
  stream.begin_recording();
  const tenon_status status =
      tenon_stream_upload(stream.get(), buffer.address(), pageable.data(), 4);
  if (status != TENON_OK) {
    EXPECT_TRUE(failed(status, TENON_FAILED_PRECONDITION, "use pinned memory"));
  }
  upload(stream, buffer.address() + 4, pinned.data(), 4);
  const Graph graph = stream.end_recording();

  memset(pageable.data(), 2, 4);
  memset(pinned.data(), 3, 4);
  pinned = {};
  const PinnedBuffer successor = pinned_of(device, Bytes(4, 9));
  stream.replay(graph);
  stream.synchronize();
  EXPECT_EQ(read_back(device, buffer.address(), 4), Bytes(4, status == TENON_OK ? 2 : 0));
  EXPECT_EQ(read_back(device, buffer.address() + 4, 4), Bytes(4, 3));
}

TEST_P(Copies, BatchesMatchSingleCopies) {
  constexpr uint64_t kCount = 300;
  constexpr uint64_t kStride = 12001;
  const Stream stream(device);
  const Bytes source = random_bytes(kCount * kStride, 2);
  const PinnedBuffer pinned = pinned_of(device, source);
  const Bytes blank = random_bytes(source.size(), 3);
  Bytes expected = blank;
  Bytes seen = blank;
  const Buffer first(device, source.size());
  const Buffer second = buffer_of(device, blank);
  std::vector<tenon_copy_range> up, across, down;
  std::mt19937 random(4);
  for (uint64_t i = 0; i < kCount; ++i) {
    const uint64_t bytes = i % 7 == 0 ? i % 3 : random() % kStride;
    const uint64_t from = random() % (source.size() - kStride);
    const uint64_t between = i * kStride;
    const uint64_t to = i * 37 % kCount * kStride;
    up.push_back({first.address() + between,
                  address_of(i % 5 == 0 ? pinned.data() : source.data()) + from, bytes});
    across.push_back({second.address() + to, first.address() + between, bytes});
    down.push_back({address_of(&seen[to]), first.address() + between, bytes});
    memcpy(&expected[to], &source[from], bytes);
  }
  copy(stream, TENON_TO_DEVICE, up);
  copy(stream, TENON_ON_DEVICE, across);
  stream.synchronize();
  copy(device, TENON_TO_HOST, down);
  EXPECT_TRUE(same(seen, expected));
  EXPECT_TRUE(same(read_back(device, second.address(), expected.size()), expected));
  EXPECT_OK(tenon_copy_batch(device.get(), TENON_TO_HOST, nullptr, 0));
}

TEST_P(Copies, ABatchMayBeLongerThanOneSubmission) {
  constexpr uint64_t kCount = 16385;
  const Bytes source = random_bytes(kCount, 5);
  const Buffer from = buffer_of(device, source);
  const Buffer to(device, kCount);
  std::vector<tenon_copy_range> ranges;
  for (uint64_t i = 0; i < kCount; ++i) {
    ranges.push_back({to.address() + kCount - 1 - i, from.address() + i, 1});
  }
  copy(device, TENON_ON_DEVICE, ranges);
  EXPECT_TRUE(same(read_back(device, to.address(), kCount), Bytes(source.rbegin(), source.rend())));
}

TEST_P(Copies, BoxesMoveTheirRowsAndNothingElse) {
  constexpr uint64_t kBytes = 2 * kMiB;
  const Stream stream(device);
  const Bytes source = random_bytes(kBytes, 1);
  const PinnedBuffer pinned = pinned_of(device, source);
  const Buffer on_device = buffer_of(device, source);
  std::mt19937 random(5);
  const auto up_to = [&](uint64_t most) { return random() % 3 == 0 ? 0 : random() % most; };
  for (int round = 0; round < 40; ++round) {
    SCOPED_TRACE(round);
    tenon_copy_box box{.row_bytes = 1 + up_to(9000), .rows = 1 + up_to(30), .planes = 1 + up_to(5)};
    for (tenon_pitched* end : {&box.to, &box.from}) {
      end->address = up_to(100);
      end->row_pitch = box.row_bytes + up_to(3);
      end->plane_pitch = (box.rows + up_to(2)) * end->row_pitch + up_to(2);
    }
    const Bytes blank = random_bytes(200 + box.planes * box.to.plane_pitch, 2);
    Bytes expected = blank;
    for (uint64_t plane = 0; plane < box.planes; ++plane) {
      for (uint64_t row = 0; row < box.rows; ++row) {
        memcpy(&expected[box.to.address + plane * box.to.plane_pitch + row * box.to.row_pitch],
               &source[box.from.address + plane * box.from.plane_pitch + row * box.from.row_pitch],
               box.row_bytes);
      }
    }
    if (box.planes == 1) box.to.plane_pitch = box.from.plane_pitch = 0;

    Bytes seen = blank;
    const Buffer target = buffer_of(device, blank);
    const tenon_direction direction = round % 4 < 2    ? TENON_TO_DEVICE
                                      : round % 4 == 2 ? TENON_TO_HOST
                                                       : TENON_ON_DEVICE;
    const tenon_address host = address_of(round % 4 == 0 ? pinned.data() : source.data());
    box.from.address += direction == TENON_TO_DEVICE ? host : on_device.address();
    box.to.address += direction == TENON_TO_HOST ? address_of(seen.data()) : target.address();
    round % 3 == 0 ? copy(device, direction, box) : copy(stream, direction, box);
    stream.synchronize();
    if (direction != TENON_TO_HOST) seen = read_back(device, target.address(), blank.size());
    ASSERT_TRUE(same(seen, expected));
  }
}

TEST_P(Copies, MoreThreadsThanRingsCopyAtOnce) {
  std::vector<std::jthread> threads;
  for (uint64_t seed = 0; seed < 6; ++seed) {
    threads.emplace_back([this, seed] {
      const Stream stream(device);
      const Buffer buffer(device, 2 * kMiB);
      for (uint64_t round = 0; round < 2; ++round) {
        const Bytes source = random_bytes(kMiB + round, 10 * seed + round);
        upload(stream, buffer.address(), source.data(), source.size());
        stream.synchronize();
        EXPECT_TRUE(same(read_back(device, buffer.address(), source.size()), source));
      }
    });
  }
}

TEST_P(Copies, ReachTheDevicesOfOtherPlugins) {
  const FakePlugin other_plugin({.name = "other"});
  Runtime others = runtime_with({"host"}, {&other_plugin});
  const Stream stream(device);
  for (const Device other : others.devices()) {
    SCOPED_TRACE(other.name());
    const uint64_t size = other.plugin() == "host" ? kMiB : 25 * kMiB + 1;
    const Bytes source = random_bytes(size);
    const Buffer here(device, size);
    const Buffer there = buffer_of(other, source);
    keep_busy(stream);
    fill(stream, here.address(), size, 0);
    copy_between(stream, device, here.address(), other, there.address(), size);
    stream.synchronize();
    fill(other, there.address(), size, 0);
    copy_between(other, there.address(), device, here.address(), size);
    EXPECT_TRUE(same(read_back(other, there.address(), size), source));
  }
}

TEST_P(Copies, BadRequestsAreRefusedAndChangeNothing) {
  const Stream stream(device);
  Bytes host = random_bytes(64);
  const Buffer buffer = buffer_of(device, host);
  const tenon_address at = buffer.address();
  const auto refused = [](tenon_status status, const char* cause) {
    return failed(status, TENON_INVALID_ARGUMENT, cause);
  };
  EXPECT_TRUE(refused(tenon_upload(device.get(), at + 8, host.data(), UINT64_MAX - 4), "wraps"));
  EXPECT_TRUE(
      refused(tenon_stream_download(stream.get(), host.data(), UINT64_MAX - 4, 8), "wraps"));
  EXPECT_TRUE(refused(tenon_fill(device.get(), at, -at, 0, 1), "wraps"));
  EXPECT_TRUE(refused(tenon_upload(device.get(), at, nullptr, 1), "source is null"));
  EXPECT_TRUE(refused(tenon_upload(nullptr, at, host.data(), 1), "device is null"));
  EXPECT_TRUE(refused(tenon_copy(device.get(), at, at + 7, 8), "overlap"));
  EXPECT_TRUE(refused(tenon_fill(device.get(), at, 6, 0, 3), "1, 2 or 4"));
  EXPECT_TRUE(refused(tenon_fill(device.get(), at + 2, 8, 0, 4), "not aligned"));

  const tenon_copy_range ranges[] = {{at, at + 32, 8}, {at + 8, UINT64_MAX, 8}};
  EXPECT_TRUE(refused(tenon_copy_batch(device.get(), TENON_ON_DEVICE, ranges, 2), "wraps"));
  EXPECT_TRUE(refused(tenon_copy_batch(device.get(), TENON_ON_DEVICE, nullptr, 2), "null"));
  EXPECT_TRUE(failed(tenon_copy_batch(device.get(), 9, ranges, 1), TENON_UNSUPPORTED, "direction"));

  const auto strided = [&](const tenon_copy_box& box) {
    return tenon_copy_strided(device.get(), TENON_ON_DEVICE, &box);
  };
  EXPECT_TRUE(refused(strided({{at, 3, 0}, {at + 32, 4, 0}, 4, 2, 1}), "row pitch"));
  EXPECT_TRUE(refused(strided({{at, 4, 8}, {at + 32, 4, 7}, 4, 2, 2}), "plane pitch"));
  EXPECT_TRUE(refused(strided({{at, 1ULL << 63, 0}, {at + 32, 4, 0}, 4, 3, 1}), "wraps"));
  EXPECT_OK(strided({{at, 4, 8}, {at + 32, 4, 8}, 4, 0, 2}));
  EXPECT_OK(tenon_upload(device.get(), 0, nullptr, 0));
  EXPECT_TRUE(same(read_back(device, at, 64), host));
}

// Over 4 GiB of host addresses for little memory: away from the multiples of 2^31, every stretch is
// the same few pages.
class VastMemory {
 public:
  static constexpr uint64_t kStretch = 4 * kMiB;
  static constexpr uint64_t kBytes = 4 * kGiB + kStretch;

  VastMemory() {
    const int file = memfd_create("stretch", 0);
    EXPECT_EQ(ftruncate(file, kStretch), 0);
    for (uint64_t offset = 0; offset < kBytes; offset += kStretch) {
      if ((offset + kStretch) % (2 * kGiB) < 2 * kStretch) continue;
      mmap(data + offset, kStretch, kReadWrite, MAP_SHARED | MAP_FIXED | MAP_POPULATE, file, 0);
    }
    close(file);
  }
  ~VastMemory() { munmap(data, kBytes); }

  static constexpr int kReadWrite = PROT_READ | PROT_WRITE;
  uint8_t* const data = static_cast<uint8_t*>(
      mmap(nullptr, kBytes, kReadWrite, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
};

decltype(tenon_device_slots::describe) describe_fake;

// Touching 4 GiB takes seconds, so where it can, the device uses VastMemory too. For that the fake
// takes host addresses, and hides this so that its copies are staged.
class VastCopies : public OnEveryDevice {
 protected:
  void SetUp() override {
    if (GetParam() != "fake") return OnEveryDevice::SetUp();
    describe_fake = slots_.describe;
    slots_.describe = [](void* context, uint32_t ordinal, tenon_device_info* info,
                         tenon_error* error) {
      const tenon_status status = describe_fake(context, ordinal, info, error);
      info->features &= ~TENON_FEATURE_HOST_ADDRESSABLE;
      return status;
    };
    table_.device = &slots_;
    runtime.add_plugin(table_);
    device = runtime.devices()[0];
  }
  void TearDown() override { runtime = runtime_with({}); }

 private:
  FakePlugin addressable_{{.features = TENON_FEATURE_HOST_ADDRESSABLE | TENON_FEATURE_STREAMS |
                                       TENON_FEATURE_PINNED_MEMORY}};
  tenon_plugin table_ = addressable_.table();
  tenon_device_slots slots_ = *table_.device;
};
TENON_ON_EVERY_DEVICE(VastCopies);

TEST_P(VastCopies, PassThirtyTwoBits) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer shadows every address, which here takes tens of GiB";
#endif
  std::optional<VastMemory> borrowed;
  Buffer buffer;
  if (GetParam() == "fake" || device.has(TENON_FEATURE_HOST_ADDRESSABLE)) {
    borrowed.emplace();
  } else if (std::min(device.info().largest_allocation, device.memory_usage().available / 2) >=
             VastMemory::kBytes) {
    buffer = Buffer(device, VastMemory::kBytes);
  } else {
    GTEST_SKIP() << device.name() << " has too little memory";
  }
  const tenon_address at = borrowed ? address_of(borrowed->data) : buffer.address();
  const VastMemory host;
  for (const uint64_t size : {2 * kGiB + 1, 4 * kGiB + 17}) {
    const Bytes head = random_bytes(64, size);
    const Bytes tail = random_bytes(64, size + 1);
    const Bytes middle = random_bytes(64, size + 2);
    const std::pair<uint64_t, Bytes> marks[] = {
        {0, head}, {2 * kGiB - 200, middle}, {size - 64, tail}};
    for (const auto& [offset, mark] : marks) memcpy(host.data + offset, mark.data(), 64);
    host.data[size] = 1;
    fill(device, at + size, 1, 2);
    upload(device, at, host.data, size);
    for (const auto& [offset, mark] : marks) {
      EXPECT_EQ(read_back(device, at + offset, 64), mark);
      memset(host.data + offset, 0, 64);
    }
    EXPECT_EQ(read_back(device, at + size, 1), Bytes{2});

    download(device, host.data, at, size);
    for (const auto& [offset, mark] : marks) {
      EXPECT_EQ(Bytes(host.data + offset, host.data + offset + 64), mark);
    }
    EXPECT_EQ(host.data[size], 1);
  }
}

}  // namespace
}  // namespace tenon::testing
