#include <future>
#include <numeric>
#include <tenon/cpp/kernel.hpp>
#include <thread>

#include "tests/copy/fixture.hpp"

namespace tenon::testing {
namespace {

using namespace std::chrono_literals;

using Streams = OnEveryRoute;
TENON_ON_EVERY_ROUTE(Streams);

TEST_P(Streams, FollowEachOtherThroughEvents) {
  const Buffer buffer = buffer_of(device, Bytes(2));
  const Stream writer(device);
  const Stream reader(device);
  EXPECT_EQ(writer.device(), device);
  {
    const Event written(device);
    EXPECT_TRUE(written.is_complete());
    keep_busy(writer);
    fill(writer, buffer.address(), 1, 5);
    writer.record(written);
    reader.follow(written);
  }
  copy(reader, buffer.address() + 1, buffer.address(), 1);
  reader.synchronize();
  EXPECT_EQ(read_back(device, buffer.address(), 2), (Bytes{5, 5}));
}

TEST_P(Streams, FollowAnEventOfAnotherDevice) {
  const Stream here(device);
  const Event event(device);
  keep_busy(here);
  here.record(event);
  const Stream there(device_named(runtime, "host:0"));
  there.follow(event);
  there.synchronize();
  EXPECT_TRUE(event.is_complete());
}

TEST_P(Streams, TimeTheWorkBetweenTwoEvents) {
  const Stream stream(device);
  const Event start(device, TENON_EVENT_TIMING);
  const Event stop(device, TENON_EVENT_TIMING);
  EXPECT_TRUE(throws([&] { stop.since(start); }, TENON_FAILED_PRECONDITION, "never recorded"));
  const auto began = std::chrono::steady_clock::now();
  stream.record(start);
  keep_busy(stream);
  stream.record(stop);
  const auto elapsed = stop.since(start);
  EXPECT_LE(elapsed, std::chrono::steady_clock::now() - began);
  // A fake's streams keep a simulated clock, on which fills take no time.
  if (device.plugin() != "fake" || !device.has(TENON_FEATURE_STREAMS)) {
    EXPECT_GT(elapsed, 10us);
  }
  EXPECT_TRUE(throws([&] { Event(device).since(start); }, TENON_INVALID_ARGUMENT, "TIMING"));
  EXPECT_TRUE(throws([&] { Event(device, 1 << 9); }, TENON_UNSUPPORTED, "flags"));
}

TEST_P(Streams, FireCallbacksOnceInOrderAndAfterTheWork) {
  const Buffer buffer = buffer_of(device, Bytes(100));
  Bytes seen;
  {
    const Stream stream(device);
    keep_busy(stream);
    for (uint8_t i = 0; i < 100; ++i) {
      fill(stream, buffer.address() + i, 1, i + 1);
      stream.notify([&, i](tenon_status status, const char* message) {
        EXPECT_EQ(status, TENON_OK) << message;
        seen.push_back(read_back(device, buffer.address() + i, 1)[0]);
      });
    }
  }
  Bytes expected(100);
  std::iota(expected.begin(), expected.end(), 1);
  EXPECT_EQ(seen, expected);
}

TEST_P(Streams, LetACallbackDestroyTheLastHandle) {
  // A runtime of its own, since the fixture holds handles of the other.
  const FakePlugin own_fake;
  auto own = std::make_unique<Runtime>(runtime_with({device.plugin()}));
  if (device.plugin() == "fake") own->add_plugin(own_fake.table());
  Stream stream(own->devices()[0]);
  own.reset();
  std::promise<void> queued;
  std::promise<int> destroyed;
  int later_callbacks = 0;
  stream.notify([&](tenon_status, const char*) {
    queued.get_future().wait();
    stream = {};
    std::exchange(destroyed, {}).set_value(later_callbacks);
  });
  stream.notify([&](tenon_status, const char*) { ++later_callbacks; });
  auto outcome = destroyed.get_future();
  queued.set_value();
  EXPECT_EQ(outcome.get(), 1);
}

TEST_P(Streams, RecordWorkAndReplayItInOrderOnAnyStream) {
  const Buffer buffer = buffer_of(device, {1, 2, 3, 4});
  const tenon_address at = buffer.address();
  const Stream first(device);
  const Stream second(device);
  Graph graph;
  {
    const Stream recorder(device);
    recorder.begin_recording();
    EXPECT_TRUE(recorder.is_recording());
    for (uint64_t i = 0; i < 3; ++i) copy(recorder, at + i, at + i + 1, 1);
    fill(recorder, at + 3, 1, 9);
    graph = recorder.end_recording();
    EXPECT_FALSE(recorder.is_recording());
  }
  EXPECT_EQ(read_back(device, at, 4), (Bytes{1, 2, 3, 4}));
  keep_busy(first);
  first.replay(graph);
  second.replay(graph);
  graph = {};
  EXPECT_EQ(read_back(device, at, 4), (Bytes{3, 4, 9, 9}));
}

TEST_P(Streams, RefuseWhatCannotBeRecordedAndGoOnRecording) {
  const Buffer buffer = buffer_of(device, {0});
  const Stream stream(device);
  const Event event(device);
  EXPECT_TRUE(throws([&] { stream.end_recording(); }, TENON_FAILED_PRECONDITION, "not recording"));
  stream.begin_recording();
  const Graph empty = stream.end_recording();
  stream.replay(empty);
  stream.begin_recording();
  const std::function<void()> calls[] = {
      [&] { stream.synchronize(); }, [&] { stream.record(event); },
      [&] { stream.follow(event); }, [&] { stream.notify([](auto, auto) { FAIL(); }); },
      [&] { stream.replay(empty); }, [&] { stream.begin_recording(); }};
  for (const auto& call : calls) EXPECT_TRUE(throws(call, TENON_FAILED_PRECONDITION, "records"));
  fill(stream, buffer.address(), 1, 7);
  stream.replay(stream.end_recording());
  EXPECT_EQ(read_back(device, buffer.address(), 1), Bytes{7});
  // A stream may be destroyed while it records.
  stream.begin_recording();
}

using StalledStreams = OnFake;

TEST_F(StalledStreams, ReportWorkThatHasNotEnded) {
  const Buffer buffer(device, 1);
  const Event event(device);
  std::promise<void> fired;
  const Stream stream(device);
  fake.stall();
  fill(stream, buffer.address(), 1, 0);
  stream.record(event);
  stream.notify([&](tenon_status, const char*) { fired.set_value(); });
  EXPECT_EQ(fired.get_future().wait_for(10ms), std::future_status::timeout);
  EXPECT_FALSE(event.is_complete());
  fake.resume();
  event.wait();
  EXPECT_TRUE(event.is_complete());
}

TEST_F(StalledStreams, GiveEachCallbackAndWaiterAnErrorWhenTheDeviceIsLost) {
  const Buffer buffer(device, 1);
  int errors = 0;
  const auto count = [&](tenon_status status, const char* message) {
    errors += status == TENON_DEVICE_LOST && strstr(message, "fake:0");
  };
  {
    const Stream stream(device);
    fake.stall();
    fill(stream, buffer.address(), 1, 0);
    stream.notify(count);
    stream.notify(count);
    fake.lose_devices();
    fake.fail("streams.record", 1, TENON_DEVICE_LOST);
    stream.notify(count);
    EXPECT_TRUE(failed(tenon_stream_synchronize(stream.get()), TENON_DEVICE_LOST));
  }
  EXPECT_EQ(errors, 3);
}

TEST_F(StalledStreams, RefuseEventsAndGraphsOfAnotherDevice) {
  const Stream stream(device);
  const Stream other(peer);
  other.begin_recording();
  const Graph graph = other.end_recording();
  EXPECT_TRUE(throws([&] { stream.replay(graph); }, TENON_INVALID_ARGUMENT, "fake:1"));
  EXPECT_TRUE(throws([&] { stream.record(Event(peer)); }, TENON_INVALID_ARGUMENT, "fake:1"));
}

using NativeHandles = OnEveryDevice;
TENON_ON_EVERY_DEVICE(NativeHandles);

TEST_P(NativeHandles, GoOutAndComeBackOrAreUnsupported) {
  const Stream owner(device);
  if (!device.has(TENON_FEATURE_NATIVE_HANDLES)) {
    EXPECT_TRUE(throws([&] { native_handle(device); }, TENON_UNSUPPORTED, device.name()));
    EXPECT_TRUE(throws([&] { owner.native(); }, TENON_UNSUPPORTED));
    EXPECT_TRUE(throws([&] { Stream::adopt(device, 1); }, TENON_UNSUPPORTED));
    return;
  }
  // HIP knows a device by its ordinal.
  EXPECT_EQ(native_handle(device) == 0, device.name() == "rocm:0");
  if (!device.has(TENON_FEATURE_GRAPHS)) GTEST_SKIP() << "the driver does not record";
  const Buffer buffer = buffer_of(device, {0, 0});
  owner.begin_recording();
  {
    const Stream adopted = Stream::adopt(device, owner.native());
    EXPECT_EQ(adopted.native(), owner.native());
    EXPECT_TRUE(adopted.is_recording());
    const uint8_t byte = 1;
    EXPECT_TRUE(
        throws([&] { upload(adopted, buffer.address(), &byte, 1); }, TENON_FAILED_PRECONDITION));
    EXPECT_TRUE(throws([&] { adopted.synchronize(); }, TENON_FAILED_PRECONDITION));
    fill(adopted, buffer.address(), 1, 3);
  }
  const Graph graph = owner.end_recording();
  EXPECT_EQ(read_back(device, buffer.address(), 2), (Bytes{0, 0}));
  owner.replay(graph);
  copy(Stream::adopt(device, owner.native()), buffer.address() + 1, buffer.address(), 1);
  owner.synchronize();
  EXPECT_EQ(read_back(device, buffer.address(), 2), (Bytes{3, 3}));
}

class Kernels : public OnEveryRoute {
 protected:
  void SetUp() override {
    OnEveryRoute::SetUp();
    if (!device) return;
    SKIP_WITHOUT(TENON_FEATURE_KERNELS);
    image = scale_kernel_image(device);
    if (image.empty()) GTEST_SKIP() << "no kernel was built in the format of " << device.name();
    values = Buffer(device, kCount * sizeof(float));
    std::vector<float> counting(kCount);
    std::iota(counting.begin(), counting.end(), 0.0F);
    upload(device, values.address(), counting.data(), values.bytes());
  }

  Library load() const { return {device, image.data(), image.size()}; }

  void scale(const Kernel& kernel, const Stream& stream, float factor) const {
    kernel.launch(stream, Launch(8, 128), ScaleArguments{values.address(), kCount, factor});
  }

  void expect_scaled_by(float factor) const {
    std::vector<float> seen(kCount);
    download(device, seen.data(), values.address(), values.bytes());
    for (uint32_t i = 0; i < kCount; ++i) ASSERT_EQ(seen[i], factor * i);
  }

  static constexpr uint32_t kCount = 1000;
  Bytes image;
  Buffer values;
};
TENON_ON_EVERY_DEVICE(Kernels);

TEST_P(Kernels, RunInOrderAndOutliveTheirHandles) {
  const Stream stream(device);
  {
    const Kernel kernel(load(), "scale");
    keep_busy(stream);
    scale(kernel, stream, 2);
    scale(kernel, stream, 3);
  }
  expect_scaled_by(6);
}

TEST_P(Kernels, StayLoadedForAGraphThatRecordedThem) {
  const Stream stream(device);
  stream.begin_recording();
  scale(Kernel(load(), "scale"), stream, 2);
  const Graph graph = stream.end_recording();
  for (int i = 0; i < 3; ++i) stream.replay(graph);
  stream.synchronize();
  expect_scaled_by(8);
}

TEST_P(Kernels, RefuseBadImagesNamesAndLaunches) {
  const Stream stream(device);
  const Bytes noise = random_bytes(999);
  EXPECT_TRUE(throws([&] { Library(device, noise.data(), 999); }, TENON_INVALID_ARGUMENT));
  EXPECT_TRUE(throws([&] { Library(device, image.data(), 0); }, TENON_INVALID_ARGUMENT, "empty"));
  EXPECT_TRUE(throws([&] { Kernel(load(), "absent"); }, TENON_NOT_FOUND, "absent"));
  const Kernel kernel(load(), "scale");
  const ScaleArguments arguments{values.address(), kCount, 2};
  for (const Launch shape : {Launch(0, 1), Launch(1, 1 << 30)}) {
    EXPECT_TRUE(throws([&] { kernel.launch(stream, shape, arguments); }, TENON_INVALID_ARGUMENT));
  }
  const FakePlugin other_plugin({.name = "other"});
  const Runtime others = runtime_with({}, {&other_plugin});
  const Device other = others.devices()[0];
  EXPECT_TRUE(throws([&] { scale(kernel, Stream(other), 2); }, TENON_INVALID_ARGUMENT, "other:0"));
  EXPECT_TRUE(throws([&] { Library(other, image.data(), image.size()); }, TENON_UNSUPPORTED));
  stream.synchronize();
  expect_scaled_by(1);
}

}  // namespace
}  // namespace tenon::testing
