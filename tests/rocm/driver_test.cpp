// The places where HIP differs from what plugin.h promises, on an AMD GPU or over hip_on_cuda.
#include <gmock/gmock.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <memory>
#include <numeric>

#include "plugins/gpu/driver.hpp"
#include "plugins/rocm/api.hpp"
#include "support/bytes.hpp"
#include "support/error.hpp"
#include "tests/rocm/bundle.hpp"

namespace tenon::gpu::driver {
namespace {

using Words = std::vector<uint32_t>;

template <class Call>
tenon_status status_of(Call call) {
  try {
    call();
    return TENON_OK;
  } catch (const Error& error) {
    return error.status();
  }
}

class RocmDriver : public ::testing::Test {
 protected:
  static constexpr uint64_t kBytes = 256 * kMiB;

  void SetUp() override {
    static uint32_t count = 0;
    static const tenon_status started = status_of([] { count = start(); });
    if (started != TENON_OK || count == 0) GTEST_SKIP() << "HIP has no device";
    info = describe(0);
    if ((info.features & needs()) != needs()) GTEST_SKIP() << "this release of HIP lacks it";
    stream = create_stream();
    other = create_stream();
    event = create_event(0);
    memory = allocate(kBytes);
  }

  void TearDown() override {
    if (!stream) return;
    destroy_event(event);
    destroy_stream(stream);
    destroy_stream(other);
    free(memory);
  }

  virtual tenon_features needs() const { return 0; }

  // Slow work that leaves `last` in all of the memory, and then the event.
  void queue_work(Stream on, uint32_t last) {
    for (uint32_t left = 200; left-- > 0;) fill(on, memory, kBytes / 4, last + left, 4);
    record(on, event);
  }

  Words read(tenon_address from, size_t count = 1) {
    Words words(count);
    copy(other, TENON_TO_HOST, address_of(words.data()), from, count * 4);
    synchronize(other);
    return words;
  }

  void record_and_replay(const std::function<void()>& work) {
    begin_capture(stream);
    work();
    const Graph graph = end_capture(stream);
    const Replayable replayable = instantiate(graph);
    destroy_graph(graph);
    replay(stream, replayable);
    synchronize(stream);
    destroy_replayable(replayable);
  }

  tenon_device_info info{};
  Stream stream = nullptr;
  Stream other = nullptr;
  Event event = nullptr;
  tenon_address memory = 0;
};

TEST_F(RocmDriver, OffersNothingThatItsReleaseOnlyPretends) {
  EXPECT_EQ(!(info.features & TENON_FEATURE_GRAPHS), rocm::runtime_version() < 50'700'000);
  if (rocm::runtime_version() < 60'100'000) {
    EXPECT_FALSE(info.features & TENON_FEATURE_VIRTUAL_MEMORY);
  }
}

TEST_F(RocmDriver, UuidIsThePciAddressAsInVulkan) {
  std::array<uint32_t, 4> parts{};
  std::memcpy(parts.data(), info.uuid, sizeof parts);
  EXPECT_EQ(fmt::format("{:04x}:{:02x}:{:02x}.{}", parts[0], parts[1], parts[2], parts[3]),
            info.pci_address);
}

TEST_F(RocmDriver, EventOutlivesItsStream) {
  const Stream gone = create_stream();
  queue_work(gone, 7);
  destroy_stream(gone);
  follow(other, event);
  EXPECT_EQ(read(memory), Words{7});
  wait(event);
  EXPECT_TRUE(is_complete(event));
}

TEST_F(RocmDriver, TakesTheLegacyStreamButNotThePerThreadOne) {
  const auto per_thread = reinterpret_cast<Stream>(hipStreamPerThread);
  EXPECT_EQ(status_of([&] { belongs_to(per_thread, retain_context(0)); }), TENON_UNSUPPORTED);
  const auto legacy = reinterpret_cast<Stream>(1);
  EXPECT_FALSE(is_capturing(legacy));
  queue_work(legacy, 9);
  follow(other, event);
  EXPECT_EQ(read(memory), Words{9});
}

TEST_F(RocmDriver, LeavesAnotherOwnersPinningAlone) {
  constexpr size_t kPage = 4096;
  auto* pages = static_cast<std::byte*>(
      mmap(nullptr, 2 * kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  pin(pages + kPage, kPage);
  EXPECT_EQ(status_of([&] { pin(pages + kPage, kPage); }), TENON_ALREADY_EXISTS);
  EXPECT_EQ(status_of([&] { pin(pages, 2 * kPage); }), TENON_ALREADY_EXISTS);
  unpin(pages + kPage);
  munmap(pages, 2 * kPage);
}

class RocmLaunches : public RocmDriver {
 protected:
  static const Image& code() {
    static const Image image = compile(R"(
      extern "C" __global__ void __launch_bounds__(128) mark(unsigned* out, unsigned value) {
        __shared__ volatile unsigned cells[1024];
        cells[value] = value;
        *out = cells[value];
      })",
                                       limits(0).architecture);
    return image;
  }

  // Runs the image's kernel.
  tenon_status mark(Image image, const Launch& shape, uint32_t value, size_t argument_bytes = 12) {
    image.emplace_back();
    return status_of([&] {
      const std::unique_ptr<OpaqueModule, decltype(&unload_module)> module(
          load_module(image.data()), unload_module);
      const Function function = find_function(module.get(), "mark");
      allow_shared_bytes(function, limits(0).shared_bytes);
      const std::array<uint64_t, 2> arguments{memory, value};
      launch(stream, function, shape, nullptr,
             std::as_bytes(std::span(arguments)).first(argument_bytes));
      synchronize(stream);
    });
  }
};

TEST_F(RocmLaunches, RefusesWhatHipLetsThrough) {
  const uint32_t room = limits(0).shared_bytes - 4096;
  EXPECT_EQ(mark(code(), {.threads = {128, 1, 1}, .shared_bytes = room}, 3), TENON_OK);
  const Launch refused[] = {{.threads = {129, 1, 1}},
                            {.threads = {65536, 65536, 1}},
                            {.blocks = {1 << 25, 1, 1}, .threads = {128, 1, 1}},
                            {.shared_bytes = room + 1}};
  for (const Launch& shape : refused) EXPECT_EQ(mark(code(), shape, 4), TENON_INVALID_ARGUMENT);
  EXPECT_EQ(mark(code(), {}, 4, 8), TENON_INVALID_ARGUMENT);
  EXPECT_EQ(read(memory), Words{3});
}

TEST_F(RocmLaunches, TakesItsOwnEntryOfABundle) {
  EXPECT_EQ(mark(rocm::bundle_of({{"gfx803", {}}, {info.architecture, code()}}), {}, 5), TENON_OK);
  EXPECT_EQ(mark(rocm::bundle_of({{"gfx803", code()}}), {}, 6), TENON_INVALID_ARGUMENT);
  EXPECT_EQ(read(memory), Words{5});
}

TEST_F(RocmLaunches, AFaultIsALostDevice) {
  if (!std::string_view(info.name).starts_with("HIP on")) GTEST_SKIP() << "it spares a real card";
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto fault = [&] {
    memory = 8;
    const tenon_status first = mark(code(), {}, 1);
    const tenon_status later = status_of([&] { record(other, event); });
    std::_Exit(first == later ? first : 0);
  };
  EXPECT_EXIT(fault(), ::testing::ExitedWithCode(TENON_DEVICE_LOST), "");
}

class RocmGraphs : public RocmDriver {
  tenon_features needs() const override { return TENON_FEATURE_GRAPHS; }
};

TEST_F(RocmGraphs, EarlierEventsWorkWhileTheirStreamRecords) {
  for (const bool follows : {false, true}) {
    const uint32_t last = 11 + follows;
    queue_work(stream, last);
    record_and_replay([&] {
      is_complete(event);
      follows ? follow(other, event) : wait(event);
      EXPECT_EQ(read(memory), Words{last});
      EXPECT_TRUE(is_complete(event));
      fill(stream, memory, 1, 13, 4);
    });
    EXPECT_EQ(read(memory), Words{13});
  }
}

TEST_F(RocmGraphs, StreamWorksAfterARuinedRecording) {
  begin_capture(stream);
  EXPECT_EQ(status_of([&] { synchronize(stream); }), TENON_FAILED_PRECONDITION);
  // Before HIP 6.2 the recording survives that.
  status_of([&] { destroy_graph(end_capture(stream)); });
  EXPECT_FALSE(is_capturing(stream));
  queue_work(stream, 15);
  wait(event);
  EXPECT_EQ(read(memory), Words{15});
}

class RocmPages : public RocmDriver {
 protected:
  static constexpr int kPages = 3;

  tenon_features needs() const override { return TENON_FEATURE_VIRTUAL_MEMORY; }

  void SetUp() override {
    RocmDriver::SetUp();
    if (IsSkipped()) return;
    page_bytes = info.granularity;
    range = reserve(kPages * page_bytes);
    for (int index = 0; index < kPages; ++index) {
      pages.push_back(create_page(0, page_bytes, false));
      map(range + index * page_bytes, page_bytes, pages.back());
    }
    set_access(range, kPages * page_bytes, 0);
  }

  void TearDown() override {
    for (size_t index = 0; index < pages.size(); ++index) {
      unmap(range + index * page_bytes, page_bytes);
      release_page(pages[index]);
    }
    if (range) unreserve(range, kPages * page_bytes);
    RocmDriver::TearDown();
  }

  uint64_t page_bytes = 0;
  tenon_address range = 0;
  std::vector<Page> pages;
};

TEST_F(RocmPages, FillsAndRecordedBoxesCrossThem) {
  const uint64_t words = kPages * page_bytes / 4;
  Words source(words);
  std::iota(source.begin(), source.end(), 1);
  copy(stream, TENON_TO_DEVICE, memory, address_of(source.data()), words * 4);
  // In words. Some rows straddle a border.
  constexpr uint64_t kRow = 700;
  constexpr uint64_t kPitch = 1000;
  constexpr uint64_t kPlanes = 5;
  const uint64_t rows = words / kPlanes / kPitch - 1;
  const uint64_t plane_pitch = (rows + 1) * kPitch;
  record_and_replay([&] {
    fill(stream, range, words, 0xABCD, 4);
    copy_box(stream, TENON_ON_DEVICE,
             {{range, kPitch * 4, plane_pitch * 4},
              {memory, kRow * 4, rows * kRow * 4},
              kRow * 4,
              rows,
              kPlanes});
  });
  Words expected(words, 0xABCD);
  for (uint64_t row = 0; row < kPlanes * rows; ++row) {
    std::copy_n(&source[row * kRow], kRow,
                &expected[row / rows * plane_pitch + row % rows * kPitch]);
  }
  EXPECT_TRUE(read(range, words) == expected);
}

TEST_F(RocmPages, AMapThatFailsIsReported) {
  const tenon_address address = reserve(2 * page_bytes);
  // The page is too small for it.
  EXPECT_NE(status_of([&] { map(address, 2 * page_bytes, pages[0]); }), TENON_OK);
  unreserve(address, 2 * page_bytes);
}

}  // namespace
}  // namespace tenon::gpu::driver
