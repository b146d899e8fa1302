#include <algorithm>
#include <random>
#include <tenon/cpp/placement.hpp>

#include "tests/support/devices.hpp"

namespace tenon::testing {
namespace {

using Names = std::vector<std::string>;

class DeviceNames : public ::testing::Test {
 protected:
  Names matches(const std::string& name) const {
    Names names;
    for (const Device device : match_devices(runtime, name)) names.push_back(device.name());
    return names;
  }

  FakePlugin cpu{{.name = "processor", .type = "CPU"}};
  FakePlugin native{{.name = "zeta", .type = "GPU", .device_count = 12, .uuid_seed = 1}};
  FakePlugin portable{
      {.name = "portable", .type = "GPU", .features = TENON_FEATURE_PORTABLE_API, .uuid_seed = 1}};
  FakePlugin software{{.name = "imitation", .type = "SIM", .features = TENON_FEATURE_SOFTWARE}};
  Runtime runtime = runtime_with({}, {&software, &portable, &cpu, &native});
};

TEST_F(DeviceNames, FullNamesJoinFieldsInAnyOrder) {
  for (const char* name :
       {"/job:localhost/replica:0/task:0/device:GPU:3", "/device:GPU:3/job:localhost",
        "/task:*/device:GPU:3/replica:*/job:*", "/gpu:3", "/GPU:3"}) {
    EXPECT_EQ(matches(name), Names{"zeta:3"}) << name;
  }
  EXPECT_EQ(matches("/cpu:0"), Names{"processor:0"});
  EXPECT_EQ(matches("/device:CPU"), Names{"processor:0"});
  EXPECT_EQ(matches("/device:*:11"), Names{"zeta:11"});
  EXPECT_EQ(matches("/job:other"), Names{});
  EXPECT_EQ(matches("/device:TPU:0"), Names{});
  for (const char* name : {"", "/", " ", "/job:*", "/device:*:*"})
    EXPECT_EQ(matches(name).size(), 15U) << name;
}

TEST_F(DeviceNames, JobReplicaAndTaskAreSettings) {
  RuntimeOptions options;
  options.flags = TENON_RUNTIME_NO_DISCOVERY;
  options.job = "worker_2";
  options.replica = 4;
  options.task = 7;
  runtime = Runtime(options);
  runtime.add_plugin(cpu.table());
  EXPECT_EQ(full_name(find_device(runtime, "/job:worker_2/task:7")),
            "/job:worker_2/replica:4/task:7/device:CPU:0");
  EXPECT_EQ(matches("/replica:0"), Names{});
}

TEST_F(DeviceNames, ShortNamesTakeAnyCaseAndSpaces) {
  EXPECT_EQ(matches("  ZETA:1\n"), Names{"zeta:1"});
  EXPECT_EQ(matches("gpu:1"), Names{"zeta:1"});
  EXPECT_EQ(matches("Cpu"), Names{"processor:0"});
  EXPECT_EQ(matches("sim"), Names{"imitation:0"});
  EXPECT_EQ(matches("zeta").size(), 12U);
}

TEST_F(DeviceNames, APluginsNameStartsNoOtherDriver) {
  EXPECT_EQ(find_device(runtime, "processor:0").name(), "processor:0");
  EXPECT_EQ(native.calls(), 0U);
}

TEST_F(DeviceNames, AnythingElseFailsToParse) {
  for (const char* name : {"invalid_device_name",
                           "gpu:",
                           "gpu:-1",
                           "gpu:+1",
                           "gpu:1x",
                           "gpu:0:0",
                           "gpu 0",
                           ":0",
                           "gpu:4294967296",
                           "gpu:18446744073709551616",
                           "/job:1a",
                           "/job:",
                           "/job",
                           "//",
                           "/gpu:0/",
                           "/task:x",
                           "/colour:red",
                           "/task:0/task:0",
                           "/cpu:0/gpu:0",
                           "/device:"}) {
    tenon_device* device = find_device(runtime).get();
    EXPECT_TRUE(failed(tenon_runtime_find_device(runtime.get(), name, &device),
                       TENON_INVALID_ARGUMENT, "failed to parse the device name"))
        << name;
    EXPECT_EQ(device, nullptr) << name;
  }
}

TEST_F(DeviceNames, AMissingDeviceListsTheOthers) {
  EXPECT_TRUE(
      throws([&] { find_device(runtime, "gpu:4294967295"); }, TENON_NOT_FOUND, "zeta:11 (GPU:11)"));
}

TEST_F(DeviceNames, NumbersSortAsNumbers) {
  const Names names = matches("gpu");
  EXPECT_EQ(names[2], "zeta:2");
  EXPECT_EQ(names[10], "zeta:10");
}

TEST_F(DeviceNames, OneCardThroughTwoPluginsIsListedTwiceAndCountedOnce) {
  EXPECT_EQ(matches("gpu:0"), (Names{"zeta:0", "portable:0"}));
  EXPECT_EQ(count_type(runtime, "GPU"), 12U);
}

TEST_F(DeviceNames, ASoftwareDeviceRanksBelowTheHost) {
  const Names names = matches("");
  EXPECT_EQ(Names(names.end() - 3, names.end()),
            (Names{"portable:0", "processor:0", "imitation:0"}));
}

TEST_F(DeviceNames, RandomFieldsMatchAsTheyRead) {
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    const uint32_t number = random() % 14;
    const uint32_t task = random() % 4 == 0;
    Names fields{"/device:GPU:" + std::to_string(number), "/task:" + std::to_string(task),
                 random() % 2 ? "/job:localhost" : "/job:*", random() % 2 ? "/replica:0" : ""};
    std::shuffle(fields.begin(), fields.end(), random);
    const std::string name = fields[0] + fields[1] + fields[2] + fields[3];
    const Names found = matches(name);
    ASSERT_EQ(found.empty(), task != 0 || number >= 12) << name;
    if (!found.empty()) {
      ASSERT_EQ(found[0], "zeta:" + std::to_string(number)) << name;
    }
  }
}

class Placing : public ::testing::Test {
 protected:
  Placer make_placer(tenon_placer_flags flags) const {
    Placer made(runtime, flags);
    for (const char* operation : {"example", "stateful"}) {
      made.add_operation(operation, operation[0] == 's' ? TENON_PLACED_OPERATION_STATEFUL : 0);
      made.add_kernel(operation, "CPU", 1);
      made.add_kernel(operation, "FakeGPU", 2);
    }
    return made;
  }

  FakePlugin processor{{.name = "processor", .type = "CPU"}};
  FakePlugin accelerator{{.device_count = 2}};
  Runtime runtime = runtime_with({}, {&processor, &accelerator});
  Device cpu = find_device(runtime, "cpu");
  Device gpu = find_device(runtime, "fake:0");
  Placer placer = make_placer(TENON_PLACER_SOFT | TENON_PLACER_PIN_SMALL);
};

tenon_placement_input resource(Device device) {
  return {device.get(), 1, TENON_F32, TENON_PLACEMENT_INPUT_RESOURCE};
}

TEST_F(Placing, AResourceForcesItsDeviceInBothDirections) {
  EXPECT_EQ(placer.place("example", {resource(cpu)}, "/device:FakeGPU:0").device, cpu);
  EXPECT_EQ(placer.place("example", {resource(gpu)}, "/device:CPU:0").device, gpu);
  EXPECT_EQ(placer.by_inputs("example", {resource(gpu)}).reason, "input 0 is a resource on fake:0");
}

TEST_F(Placing, ResourcesOnTwoDevicesAreAnError) {
  EXPECT_TRUE(throws([&] { placer.by_inputs("example", {resource(cpu), resource(gpu)}); },
                     TENON_INVALID_ARGUMENT, "processor:0 and fake:0"));
}

TEST_F(Placing, SmallIntegerInputsOnTheHostPinToTheCpu) {
  const tenon_placement_input small{cpu.get(), 64, TENON_I64};
  EXPECT_EQ(placer.place("example", {small, {nullptr, 1, TENON_I32}}, "fakegpu").device, cpu);
  EXPECT_EQ(placer.place("example", {small, {nullptr, 65, TENON_I32}}, "fakegpu").device, gpu);
  EXPECT_EQ(placer.place("example", {small, {nullptr, 1, TENON_F32}}, "fakegpu").device, gpu);
  EXPECT_EQ(placer.place("example", {}, "fakegpu").device, gpu);
  EXPECT_EQ(placer.place("stateful", {small}, "fakegpu").device, gpu);
  EXPECT_EQ(make_placer(0).place("example", {small}, "fakegpu").device, gpu);
  placer.add_operation("gpu only");
  placer.add_kernel("gpu only", "FakeGPU", 1);
  EXPECT_EQ(placer.place("gpu only", {small}, "fakegpu").device, gpu);
}

TEST_F(Placing, ASmallInputOnTheGpuLeavesTheFirstStepOpen) {
  EXPECT_FALSE(placer.by_inputs("example", {{gpu.get(), 1, TENON_I32}}).device);
  EXPECT_EQ(placer.by_request("example", "/device:FakeGPU:0").device, gpu);
}

TEST_F(Placing, AnEmptyRequestGoesByPriorityThenTypeThenNumber) {
  EXPECT_EQ(placer.by_request("example", "").device, gpu);
  for (const int32_t cpu_priority : {5, 6}) {
    const std::string operation = std::to_string(cpu_priority);
    placer.add_operation(operation);
    placer.add_kernel(operation, "CPU", cpu_priority);
    placer.add_kernel(operation, "FakeGPU", 5);
    EXPECT_EQ(placer.by_request(operation, "").device, cpu_priority == 5 ? gpu : cpu);
  }
}

TEST_F(Placing, SoftPlacementFindsTheNearestDevice) {
  const Placement soft = placer.by_request("example", "/device:FakeGPU:99");
  EXPECT_EQ(soft.device, gpu);
  EXPECT_TRUE(soft.reason.starts_with("soft placement"));
  EXPECT_EQ(placer.by_request("example", "/device:CPU:99").device, cpu);
  EXPECT_TRUE(throws([&] { make_placer(0).by_request("example", "/device:FakeGPU:99"); },
                     TENON_NOT_FOUND,
                     "fake:0 (FakeGPU:0), fake:1 (FakeGPU:1), processor:0 (CPU:0)"));
}

TEST_F(Placing, AnOperationWithNoKernelIsNotFound) {
  placer.add_operation("orphan");
  placer.add_kernel("orphan", "TPU", 9);
  EXPECT_TRUE(
      throws([&] { placer.by_request("orphan", ""); }, TENON_NOT_FOUND, "no kernel on any device"));
  EXPECT_TRUE(throws([&] { placer.by_request("unknown", ""); }, TENON_NOT_FOUND, "unknown"));
}

TEST_F(Placing, ABadRequestFailsEvenWhereTheInputsDecide) {
  EXPECT_TRUE(throws([&] { placer.place("example", {resource(cpu)}, "invalid_device_name"); },
                     TENON_INVALID_ARGUMENT, "failed to parse"));
}

using RealNames = OnEveryDevice;
TENON_ON_EVERY_DEVICE(RealNames);

TEST_P(RealNames, FindTheirDevice) {
  EXPECT_EQ(find_device(runtime, device.name()), device);
  const std::vector<Device> alike = match_devices(runtime, full_name(device));
  EXPECT_EQ(std::count(alike.begin(), alike.end(), device), 1);
  Placer placer(runtime, TENON_PLACER_SOFT);
  placer.add_operation("example");
  placer.add_kernel("example", device.info().type, 1);
  EXPECT_EQ(placer.by_request("example", device.plugin() + ":99").device, device);
}

}  // namespace
}  // namespace tenon::testing
