// The limits of docs/limits.md that only the API reaches. tests/commands tries those on files.
#include <tenon/cpp/kernel.hpp>
#include <tenon/cpp/manager.hpp>
#include <tenon/cpp/placement.hpp>

#include "tests/tuning/problems.hpp"

namespace tenon::testing {
namespace {

TEST(Limits, ValuesInAModule) {
  Module module;
  Value last = module.input("x", Shape(TENON_F32, {1}));
  const auto grow = [&] {
    for (int count = 0; count <= TENON_MAX_VALUES; ++count)
      last = module.unary(TENON_ACTIVATION_TANH, last);
  };
  EXPECT_TRUE(throws(grow, TENON_INVALID_ARGUMENT, "limit of 1048576 values"));
  EXPECT_EQ(last, TENON_MAX_VALUES);
}

TEST(Limits, StreamsOfAManager) {
  const Process process;
  ManagerOptions options;
  options.streams = 64;
  const auto create = [&] { Manager(process.runtime, "fake", options).start(); };
  create();
  ++options.streams;
  EXPECT_TRUE(throws(create, TENON_INVALID_ARGUMENT, "limit of 64"));
}

TEST(Limits, ADevicesName) {
  const Process process;
  const std::string longest = "fake:" + std::string(1019, '0');
  EXPECT_EQ(find_device(process.runtime, longest), process.device);
  EXPECT_TRUE(throws([&] { find_device(process.runtime, longest + "0"); }, TENON_INVALID_ARGUMENT,
                     "longer than 1024"));
}

TEST(Limits, APluginsName) {
  const Process longest({.name = std::string(31, 'a')});
  EXPECT_EQ(longest.runtime.devices().size(), 1U);
  EXPECT_TRUE(throws([] { Process({.name = std::string(32, 'a')}); }, TENON_INVALID_ARGUMENT,
                     "at most 31"));
}

TEST(Limits, DevicesOfAPlugin) {
  const FakePlugin most({.device_count = 1024}), more({.name = "more", .device_count = 1025});
  const Runtime runtime = runtime_with({}, {&most, &more});
  EXPECT_EQ(runtime.devices().size(), 1024U);
  EXPECT_NE(std::string(runtime.skipped().at(0).reason).find("limit of 1024"), std::string::npos);
}

TEST(Limits, ARuntimesOwnKeyAndCandidateId) {
  const Process process;
  const Problem problem = matmul();
  const auto create = [&](size_t key_bytes, size_t id_bytes) {
    const std::string id(id_bytes, 'i');
    OwnCandidate own;
    own.id = id.c_str();
    own.run = [](void*, tenon_stream*, const tenon_address*, tenon_address) -> tenon_status {
      return TENON_OK;
    };
    Operation::with_own(process.device, &problem, std::string(key_bytes, 'k'), {own});
  };
  create(1024, 255);
  EXPECT_TRUE(throws([&] { create(1025, 255); }, TENON_INVALID_ARGUMENT, "1024"));
  EXPECT_TRUE(throws([&] { create(1024, 256); }, TENON_INVALID_ARGUMENT, "255"));
}

TEST(Limits, ATextOfAKey) {
  Process process;
  process.winner(matmul());
  std::string exported = process.cache.export_json();
  exported.insert(exported.find("fakelib"), 16 << 10, 'a');
  EXPECT_TRUE(
      throws([&] { process.cache.import_json(exported); }, TENON_INVALID_ARGUMENT, "16384 bytes"));
}

TEST(Limits, AnEntrysFile) {
  const TemporaryFolder folder;
  Process({}, folder.path()).winner(matmul());
  CacheEntry entry;
  ASSERT_TRUE(TuningCache::find(Process({}, folder.path()).device, matmul(), entry));
  for (const auto& file : std::filesystem::recursive_directory_iterator(folder.path())) {
    if (file.path().extension() == ".entry") std::filesystem::resize_file(file, uint64_t{1} << 36);
  }
  EXPECT_FALSE(TuningCache::find(Process({}, folder.path()).device, matmul(), entry));
}

TEST(Limits, ALaunchsArguments) {
  const Process process({.features = TENON_FEATURE_STREAMS | TENON_FEATURE_KERNELS});
  const Kernel kernel(Library(process.device, kFakeImage.data(), kFakeImage.size()), "store");
  static std::array<char, (1 << 20) + 1> arguments{};
  EXPECT_TRUE(throws([&] { kernel.launch(Stream(process.device), Launch(1, 1), arguments); },
                     TENON_INVALID_ARGUMENT, "at most 1048576 bytes"));
}

}  // namespace
}  // namespace tenon::testing
