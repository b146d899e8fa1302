// Finding and loading plugins, and the life of the process around them.
#include <gmock/gmock.h>
#include <malloc.h>
#include <unistd.h>

#include <fstream>
#include <span>
#include <tenon/cpp/copy.hpp>
#include <tenon/cpp/memory.hpp>
#include <thread>

#include "support/bytes.hpp"
#include "tests/conformance/command.hpp"
#include "tests/support/devices.hpp"

namespace tenon::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::Pair;

std::string variant(const std::string& name) { return TENON_VARIANTS "/" + name + ".so"; }

// A folder of plugins, which is on TENON_PLUGIN_PATH while it lives.
class PluginFolder {
 public:
  explicit PluginFolder(std::initializer_list<std::string> variants) {
    for (const std::string& name : variants) fs::copy(variant(name), file(name));
    setenv("TENON_PLUGIN_PATH", folder_.path().c_str(), 1);
  }
  ~PluginFolder() { unsetenv("TENON_PLUGIN_PATH"); }

  fs::path file(const std::string& name) const { return folder_.path() / (name + ".so"); }

 private:
  TemporaryFolder folder_;
};

Runtime discover(const char* allowed) {
  RuntimeOptions options;
  options.plugins = allowed;
  options.cache_dir = "";
  return Runtime(options);
}

std::vector<std::string> device_names(const Runtime& runtime) {
  std::vector<std::string> names;
  for (const Device device : runtime.devices()) names.push_back(device.name());
  std::ranges::sort(names);
  return names;
}

std::map<std::string, std::string> reasons(const Runtime& runtime) {
  std::map<std::string, std::string> by_file;
  for (const auto& [path, reason] : runtime.skipped()) by_file[fs::path(path).filename()] = reason;
  return by_file;
}

bool round_trips(Device device) {
  const std::vector<uint8_t> sent(100000, 42);
  std::vector<uint8_t> received(sent.size());
  const Buffer buffer(device, sent.size());
  const Stream stream(device);
  upload(stream, buffer.address(), sent.data(), sent.size());
  download(stream, received.data(), buffer.address(), sent.size());
  stream.synchronize();
  return received == sent;
}

// Whether `work` returns true in a forked child, within ten seconds.
bool holds_in_child(const std::function<bool()>& work) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(10);
    try {
      _exit(work() ? 0 : 1);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "in the child: %s\n", error.what());
      _exit(1);
    }
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

TEST(Versions, AnOlderPluginLoadsAndSlotsPastItsSizeAreUnsupported) {
  Runtime runtime = runtime_with({});
  runtime.load_plugin(variant("older"));
  const Device device = device_named(runtime, "older:0");
  EXPECT_TRUE(round_trips(device));
  EXPECT_FALSE(device.has(TENON_FEATURE_VIRTUAL_MEMORY));
  tenon_arena* arena = nullptr;
  EXPECT_TRUE(
      failed(tenon_arena_create(device.get(), 2 * kMiB, nullptr, 0, &arena), TENON_UNSUPPORTED));
}

TEST(Versions, ANewerPluginLoadsAndConforms) {
  Runtime runtime = runtime_with({});
  runtime.load_plugin(variant("newer"));
  EXPECT_TRUE(round_trips(device_named(runtime, "minimal:0")));
  const Finished run = run_shell(in_quotes(TENON_CONFORMANCE) + " " + in_quotes(variant("newer")) +
                                 " --filter 'Loading.*:Devices.*:Memory.*'");
  EXPECT_EQ(run.status, 0) << run.output;
  EXPECT_THAT(run.output, HasSubstr("ABI 1.999"));
}

TEST(Versions, AnotherMajorVersionIsRefusedWithBothNamed) {
  Runtime runtime = runtime_with({});
  EXPECT_EQ(tenon_runtime_load_plugin(runtime.get(), variant("foreign").c_str()),
            TENON_UNSUPPORTED);
  EXPECT_THAT(tenon_last_error(), AllOf(HasSubstr("version 2."), HasSubstr("has 1.")));
}

TEST(Discovery, BadFilesGiveReasonsAndHideNoGoodDevice) {
  const PluginFolder folder{"good", "failing", "needy"};
  std::ofstream(folder.file("blank")).flush();
  const Runtime runtime = discover("good,failing,needy");
  EXPECT_THAT(device_names(runtime), ElementsAre("good:0"));
  EXPECT_THAT(reasons(runtime),
              ElementsAre(Pair("blank.so", HasSubstr("not a shared library")),
                          Pair("failing.so", HasSubstr("the firmware is too old")),
                          Pair("needy.so", HasSubstr("libmissing_library.so"))));
}

TEST(Discovery, AHalfCopiedPluginAndOneWithoutDevicesAreExplained) {
  const PluginFolder folder{"good", "empty", "twin_a"};
  fs::resize_file(folder.file("twin_a"), fs::file_size(folder.file("twin_a")) / 2);
  const Runtime runtime = discover("good,empty,twin_a");
  EXPECT_THAT(device_names(runtime), ElementsAre("good:0"));
  EXPECT_THAT(reasons(runtime), ElementsAre(Pair("empty.so", HasSubstr("no card is plugged in")),
                                            Pair("twin_a.so", HasSubstr("cut short"))));
}

TEST(Discovery, ADeviceWithTooLittleAlignmentIsSkippedWithTheReason) {
  const FakePlugin fake;
  static tenon_device_slots honest;
  honest = *fake.table().device;
  tenon_device_slots slots = honest;
  slots.describe = [](void* context, uint32_t ordinal, tenon_device_info* info,
                      tenon_error* error) {
    const tenon_status status = honest.describe(context, ordinal, info, error);
    info->alignment = TENON_MIN_ALIGNMENT / 2;
    return status;
  };
  tenon_plugin table = fake.table();
  table.device = &slots;
  Runtime runtime = runtime_with({});
  runtime.add_plugin(table);
  EXPECT_TRUE(runtime.devices().empty());
  EXPECT_THAT(runtime.skipped().at(0).reason, HasSubstr("alignment 128"));
}

TEST(Discovery, ATextThatIsCutShortEndsWithAWholeCharacter) {
  const std::string fitting(TENON_TEXT_BYTES - 2, 'x');
  const FakePlugin fake({.device_name = fitting + "\u00e9"});
  const Runtime runtime = runtime_with({}, {&fake});
  EXPECT_EQ(runtime.devices().at(0).info().name, fitting);
}

TEST(Discovery, NeverLooksInTheWorkingDirectory) {
  const PluginFolder folder{"good"};
  const Finished run = run_shell(
      "cd " + in_quotes(folder.file("").parent_path()) +
      " && TENON_PLUGINS=good,minimal TENON_PLUGIN_PATH=: " + in_quotes(TENON_CLI) + " devices");
  EXPECT_THAT(run.output, AllOf(HasSubstr("minimal:0"), Not(HasSubstr("good"))));
}

TEST(Discovery, AnAllowListKeepsADriverFromStarting) {
  const PluginFolder folder{"good", "crashing_driver"};
  fs::copy(variant("crashing"), folder.file("libtenon_crashing"));
  EXPECT_THAT(device_names(discover("good")), ElementsAre("good:0"));
}

TEST(Discovery, TwoPluginsWithTheSameGlobalSymbolEachKeepTheirOwn) {
  const PluginFolder folder{"twin_a", "twin_b"};
  const Runtime runtime = discover("twin_a,twin_b");
  EXPECT_STREQ(device_named(runtime, "twin_a:0").info().name, "twin_a");
  EXPECT_STREQ(device_named(runtime, "twin_b:0").info().name, "twin_b");
}

TEST(Tools, DevicesSurvivesAndNamesPluginsThatCrashOrHang) {
  const PluginFolder folder{"crashing", "crashing_driver", "good", "hanging", "hanging_driver"};
  const Finished run =
      run_shell("TENON_PLUGINS=crashing,crashing_driver,good,hanging,hanging_driver " +
                in_quotes(TENON_CLI) + " devices --timeout 1");
  EXPECT_EQ(run.status, 0);
  EXPECT_THAT(run.output, HasSubstr("good:0"));
  for (const std::string name : {"crashing", "crashing_driver", "hanging", "hanging_driver"}) {
    EXPECT_THAT(run.output, ::testing::ContainsRegex("/" + name + ".so\n[^\n]*while opening"));
  }
}

TEST(Tools, ConformanceSurvivesAndNamesPluginsThatCrashOrHang) {
  for (const std::string name : {"crashing", "crashing_driver", "hanging", "hanging_driver"}) {
    const bool hangs = name.starts_with("hanging");
    const Finished run = run_shell(in_quotes(TENON_CONFORMANCE) + " " + in_quotes(variant(name)) +
                                   (hangs ? " --timeout 0.3" : ""));
    EXPECT_EQ(run.status, 1);
    EXPECT_THAT(run.output, AllOf(HasSubstr(hangs ? "hung" : "crashed"),
                                  HasSubstr(name + ".so does not conform")));
  }
}

TEST(Tools, ConformanceDoesNotCertifyAPluginWithoutDevices) {
  const Finished run = run_shell(in_quotes(TENON_CONFORMANCE) + " " + in_quotes(variant("empty")) +
                                 " --filter -Loading.OneSymbol");
  EXPECT_EQ(run.status, 1);
  EXPECT_THAT(run.output,
              HasSubstr("not certified, because it has no devices: no card is plugged in"));
}

TEST(ProcessLife, AStaticObjectFreesDeviceMemoryAfterMain) {
  const Finished run = run_shell(in_quotes(TENON_STATIC_OWNER));
  EXPECT_EQ(run.status, 0);
  EXPECT_EQ(run.output, "");
}

TEST(ProcessLife, AChildForkedAfterLoadingPluginsWorks) {
  const Runtime runtime = runtime_with({"host", "minimal"});
  EXPECT_TRUE(holds_in_child([&] {
    return round_trips(device_named(runtime, "host:0")) &&
           round_trips(device_named(runtime, "minimal:0"));
  }));
}

TEST(ProcessLife, AChildForkedAfterOpeningAnAcceleratorGetsANamedError) {
  FakePlugin accelerator;
  const Runtime runtime = runtime_with({}, {&accelerator});
  const Device device = device_named(runtime, "fake:0");
  const Stream stream(device);
  ASSERT_TRUE(round_trips(device));
  EXPECT_TRUE(holds_in_child([&] {
    const auto refused = [](const std::function<void()>& call) {
      return throws(call, TENON_FAILED_PRECONDITION, "fork");
    };
    return refused([&] { stream.synchronize(); }) && refused([&] { round_trips(device); });
  }));
  EXPECT_TRUE(round_trips(device));
}

TEST(ProcessLife, AForkedChildsWritesLeaveTheParentsBuffersUnchanged) {
  const Runtime runtime = runtime_with({"host"});
  const Device host = device_named(runtime, "host:0");
  for (uint64_t bytes : {uint64_t{1000}, 24 * kMiB}) {
    const Buffer buffer(host, bytes);
    const std::span data(pointer_at<uint8_t>(buffer.address()), bytes);
    memset(data.data(), 1, bytes);
    EXPECT_TRUE(holds_in_child([&] { return data.front()++ == 1 && data.back()++ == 1; }));
    EXPECT_EQ(data.front(), 1);
    EXPECT_EQ(data.back(), 1);
  }
}

TEST(ProcessLife, AHundredRuntimesLeaveNothingBehind) {
  const auto cycle = [](int rounds) {
    for (int round = 0; round < rounds; ++round) {
      const Runtime runtime = runtime_with({"host", "minimal"});
      for (const Device device : runtime.devices()) ASSERT_TRUE(round_trips(device));
    }
  };
  const auto entries = [](const char* folder) {
    return std::distance(fs::directory_iterator(folder), {});
  };
  const auto mapped_pages = [] {
    uint64_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    return pages;
  };
  cycle(5);
  const auto files = entries("/proc/self/fd");
  const auto threads = entries("/proc/self/task");
  const uint64_t pages = mapped_pages();
  const size_t heap = mallinfo2().uordblks;
  cycle(100);
  EXPECT_EQ(entries("/proc/self/fd"), files);
  EXPECT_LE(entries("/proc/self/task"), threads + 1);  // one that was joined may still be listed
  EXPECT_LE(mallinfo2().uordblks, heap + 16 * kKiB);
  // The C library keeps some thread stacks and arenas. One leaked reservation would be far more.
  EXPECT_LE(mapped_pages(), pages + kGiB / getpagesize());
}

TEST(ProcessLife, WorkOnDeviceOneFromANewThreadOpensNoOtherDevice) {
  FakePlugin accelerator({.device_count = 2});
  const Runtime runtime = runtime_with({}, {&accelerator});
  std::thread([&] { EXPECT_TRUE(round_trips(device_named(runtime, "fake:1"))); }).join();
  EXPECT_EQ(accelerator.calls("device.open"), 1U);
}

}  // namespace
}  // namespace tenon::testing
