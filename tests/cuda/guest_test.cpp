// The CUDA plugin as a guest in a process that uses the driver too.
#include <dlfcn.h>
#include <fmt/format.h>
#include <gtest/gtest.h>
#include <sys/wait.h>

#include <filesystem>
#include <numeric>
#include <optional>
#include <thread>
#include <utility>

#include "plugins/cuda/api.hpp"
#include "tests/cuda/raw_device.hpp"

namespace tenon::testing {
namespace {

using ::testing::ExitedWithCode;

std::filesystem::path build_folder() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
}

PluginTable load_plugin() { return open_plugin(build_folder() / "lib/tenon/libtenon_cuda.so"); }

// The plugin takes a library that the process has loaded already.
bool load_unfit(const char* library) {
  const auto path = build_folder() / fmt::format("tests/cuda/libunfit_{}.so", library);
  return dlopen(path.c_str(), RTLD_NOW) != nullptr;
}

struct Listing {
  explicit Listing(const PluginTable& plugin) {
    EXPECT_EQ(plugin.device.list(plugin.context, &count, &reason), TENON_OK);
  }
  uint32_t count = 0;
  tenon_error reason{};
};

tenon_device_info describe(const PluginTable& plugin, uint32_t ordinal) {
  tenon_device_info info{TENON_DEVICE_INFO_SIZE};
  call(plugin.device.describe, plugin.context, ordinal, &info);
  return info;
}

CUcontext current_context() {
  CUcontext context = nullptr;
  TENON_CU(cuCtxGetCurrent, &context);
  return context;
}

bool has_context(CUdevice device) {
  unsigned flags = 0;
  int active = 0;
  TENON_CU(cuDevicePrimaryCtxGetState, device, &flags, &active);
  return active != 0;
}

tenon_status status_of(const std::function<void()>& work) {
  try {
    work();
    return TENON_OK;
  } catch (const Error& error) {
    return error.status();
  }
}

// Runs a kernel of this one instruction, and waits for it.
void launch_ptx(RawDevice& gpu, const char* instruction) {
  const std::string ptx = fmt::format(
      ".version 7.0\n.target sm_50\n.address_size 64\n.visible .entry run() {{ {} }}", instruction);
  tenon_plugin_library* library = nullptr;
  tenon_plugin_kernel* kernel = nullptr;
  call(gpu.table.kernels.load, gpu.device, ptx.data(), ptx.size(), &library);
  call(gpu.table.kernels.find, gpu.device, library, "run", &kernel);
  const tenon_launch launch{TENON_LAUNCH_SIZE, {1, 1, 1}, {1, 1, 1}};
  call(gpu.table.kernels.launch, gpu.device, gpu.stream, kernel, &launch);
  call(gpu.table.streams.synchronize, gpu.device, gpu.stream);
  gpu.table.kernels.unload(gpu.device, library);
}

// The statement runs in a new process, which first repeats the test up to here.
#define EXPECT_IN_NEW_PROCESS(holds, printed)     \
  GTEST_FLAG_SET(death_test_style, "threadsafe"); \
  EXPECT_EXIT(std::exit(!(holds)), ExitedWithCode(0), printed)

class Cuda : public ::testing::Test {
 protected:
  void SetUp() override {
    const Listing listing(plugin);
    if (listing.count == 0) GTEST_SKIP() << listing.reason.message;
  }

  PluginTable plugin = load_plugin();
};

TEST(CudaDiscovery, NamesTheVariableThatHidesEveryDevice) {
  const auto lists_none = [] {
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    const Listing listing(load_plugin());
    std::fputs(listing.reason.message, stderr);
    return listing.count == 0;
  };
  EXPECT_IN_NEW_PROCESS(lists_none(), "CUDA_VISIBLE_DEVICES");
}

TEST(CudaDiscovery, LoadingStartsNoDriver) {
  const auto maps_no_driver = [] {
    load_plugin();
    return !dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  };
  EXPECT_IN_NEW_PROCESS(maps_no_driver(), "");
}

TEST_F(Cuda, ListsTheDeviceThatAUuidNames) {
  const tenon_device_info last = describe(plugin, Listing(plugin).count - 1);
  const auto part = [&](int first, int end) {
    return std::span(last.uuid + first, last.uuid + end);
  };
  const std::string uuid =
      fmt::format("GPU-{:02x}-{:02x}-{:02x}-{:02x}-{:02x}", fmt::join(part(0, 4), ""),
                  fmt::join(part(4, 6), ""), fmt::join(part(6, 8), ""), fmt::join(part(8, 10), ""),
                  fmt::join(part(10, 16), ""));
  const char* before = std::getenv("CUDA_VISIBLE_DEVICES");
  const std::optional<std::string> saved =
      before ? std::optional<std::string>(before) : std::nullopt;
  setenv("CUDA_VISIBLE_DEVICES", uuid.c_str(), 1);
  EXPECT_IN_NEW_PROCESS((std::fputs(uuid.c_str(), stderr), Listing(plugin).count == 1), uuid);
  saved ? setenv("CUDA_VISIBLE_DEVICES", saved->c_str(), 1) : unsetenv("CUDA_VISIBLE_DEVICES");
}

TEST_F(Cuda, ListingMakesNoContext) {
  EXPECT_IN_NEW_PROCESS(describe(plugin, 0).cores > 0 && !has_context(0), "");
}

TEST_F(Cuda, WorkOnTheSecondDeviceMakesNoContextOnTheFirst) {
  if (Listing(plugin).count < 2) GTEST_SKIP() << "this needs two GPUs";
  const auto works_alone = [&] {
    bool right = false;
    std::thread([&] { right = RawDevice(plugin, 1).convolves_with_every_provider(); }).join();
    return right && !has_context(0);
  };
  EXPECT_IN_NEW_PROCESS(works_alone(), "");
}

TEST_F(Cuda, LeavesANewThreadWithoutAContext) {
  std::thread([&] {
    EXPECT_TRUE(RawDevice(plugin).convolves_with_every_provider());
    EXPECT_EQ(current_context(), nullptr);
  }).join();
}

TEST_F(Cuda, LeavesTheCallersOwnContextCurrent) {
  CUcontext own = nullptr;
#if CUDA_VERSION >= 13000
  TENON_CU(cuCtxCreate, &own, nullptr, 0, 0);
#else
  TENON_CU(cuCtxCreate, &own, 0, 0);
#endif
  {
    RawDevice gpu(plugin);
    EXPECT_TRUE(gpu.convolves_with_every_provider());
    EXPECT_EQ(status_of([&] { gpu.allocate(uint64_t{1} << 50); }), TENON_OUT_OF_MEMORY);
    const tenon_address block = gpu.upload({1, 0});
    call(plugin.streams.copy, gpu.device, gpu.stream, TENON_ON_DEVICE, block + 4, block, 4);
    call(plugin.streams.fill, gpu.device, gpu.stream, block, 4, 0, 4);
    std::vector<float> seen(2);
    call(plugin.streams.copy, gpu.device, gpu.stream, TENON_TO_HOST, address_of(seen.data()), block,
         8);
    call(plugin.streams.synchronize, gpu.device, gpu.stream);
    EXPECT_EQ(seen, (std::vector<float>{0, 1}));
    EXPECT_EQ(status_of([&] { launch_ptx(gpu, "ret;"); }), TENON_OK);
    CUstream foreign = nullptr;
    TENON_CU(cuStreamCreate, &foreign, 0);
    tenon_plugin_stream* adopted = nullptr;
    EXPECT_EQ(status_of([&] {
                call(plugin.sharing.adopt_stream, gpu.device, address_of(foreign), &adopted);
              }),
              TENON_INVALID_ARGUMENT);
  }
  EXPECT_EQ(current_context(), own);
  TENON_CU(cuCtxDestroy, own);
}

TEST_F(Cuda, DoesNotRuinARecordingInTheGlobalMode) {
  RawDevice gpu(plugin);
  const tenon_address target = gpu.allocate(4);
  TENON_CU(cuCtxPushCurrent, pointer_at<CUctx_st>(plugin.sharing.native_device(gpu.device)));
  CUstream theirs = nullptr;
  TENON_CU(cuStreamCreate, &theirs, CU_STREAM_NON_BLOCKING);
  TENON_CU(cuStreamBeginCapture, theirs, CU_STREAM_CAPTURE_MODE_GLOBAL);
  TENON_CU(cuMemsetD8Async, target, 1, 4, theirs);
  std::thread([&] {
    const auto still_records = [&] {
      CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
      TENON_CU_TRY(cuStreamIsCapturing, theirs, &status);
      return status == CU_STREAM_CAPTURE_STATUS_ACTIVE;
    };
    RawDevice other(plugin);
    EXPECT_TRUE(still_records()) << "after opening";
    EXPECT_NO_THROW(EXPECT_TRUE(other.convolves_with_every_provider()));
    EXPECT_TRUE(still_records()) << "after convolving";
    for (auto* operation : std::exchange(other.operations, {})) {
      plugin.operations.release(other.device, operation);
      EXPECT_TRUE(still_records()) << "after releasing an operation";
    }
  }).join();
  CUgraph graph = nullptr;
  EXPECT_EQ(TENON_CU_TRY(cuStreamEndCapture, theirs, &graph), CUDA_SUCCESS);
  TENON_CU_TRY(cuGraphDestroy, graph);
  TENON_CU(cuStreamDestroy, theirs);
  CUcontext popped = nullptr;
  TENON_CU(cuCtxPopCurrent, &popped);
}

TEST_F(Cuda, WorksOnTheLegacyStream) {
  RawDevice gpu(plugin);
  plugin.streams.destroy(gpu.device, gpu.stream);
  call(plugin.sharing.adopt_stream, gpu.device, 0, &gpu.stream);
  EXPECT_TRUE(gpu.convolves_with_every_provider());

  const tenon_address block = gpu.upload({1, 2, 0, 0});
  const tenon_copy_range crossed[] = {{block + 8, block + 4, 4}, {block + 12, block, 4}};
  call(plugin.streams.copy_ranges, gpu.device, gpu.stream, TENON_ON_DEVICE, crossed, 2);
  call(plugin.streams.synchronize, gpu.device, gpu.stream);
  std::vector<float> seen(4);
  call(plugin.memory.copy, gpu.device, TENON_TO_HOST, address_of(seen.data()), block, 16);
  EXPECT_EQ(seen, (std::vector<float>{1, 2, 2, 1}));
}

TEST_F(Cuda, RefusesThePerThreadStream) {
  RawDevice gpu(plugin);
  tenon_plugin_stream* adopted = nullptr;
  EXPECT_EQ(status_of([&] {
              call(plugin.sharing.adopt_stream, gpu.device, address_of(CU_STREAM_PER_THREAD),
                   &adopted);
            }),
            TENON_UNSUPPORTED);
}

TEST_F(Cuda, LibrariesThatCannotStartLeaveOurOwnKernels) {
  EXPECT_IN_NEW_PROCESS(
      load_unfit("cudnn") && load_unfit("cublasLt") && RawDevice(plugin).convolves_with("tenon/"),
      "");
}

TEST_F(Cuda, ACompilerThatLacksTheCardLeavesTheLibraries) {
  const auto lists_only_libraries = [&] {
    RawDevice gpu(plugin);
    const auto has = [&](const char* provider) {
      return status_of([&] { gpu.convolves_with(provider); }) != TENON_NOT_FOUND;
    };
    return !has("tenon/") && gpu.convolves_with("cublaslt/");
  };
  EXPECT_IN_NEW_PROCESS(load_unfit("cudnn") && load_unfit("nvrtc") && lists_only_libraries(), "");
}

TEST_F(Cuda, CopiesBoxesPastTheLimitsOfAGridAndOfAPitch) {
  RawDevice gpu(plugin);
  uint64_t held = 0;
  uint64_t available = 0;
  call(plugin.memory.usage, gpu.device, &held, &available);
  if (available < 8 * kGiB) GTEST_SKIP() << "needs 8 GiB of GPU memory";
  const tenon_address sparse = gpu.allocate(5 * kGiB);
  std::vector<float> values(140000);
  std::iota(values.begin(), values.end(), 1.0F);
  const tenon_address dense = gpu.upload(values);
  struct Shape {
    uint64_t rows, planes, row_pitch, plane_pitch;
  };
  for (const auto [rows, planes, row_pitch, plane_pitch] :
       {Shape{70000, 2, 8, 560008}, Shape{2, 70000, 12, 36}, Shape{70000, 1, 65536, 5 * kGiB},
        Shape{3, 2, 8, 4 * kGiB + 64}, Shape{3, 3, 16, 2 * kGiB + 16},
        Shape{3, 1, 2 * kGiB - 4, 6 * kGiB}, Shape{2, 1, 4 * kGiB + 4, 9 * kGiB}}) {
    SCOPED_TRACE(fmt::format("pitches {} and {}", row_pitch, plane_pitch));
    call(plugin.streams.fill, gpu.device, gpu.stream, sparse, 5 * kGiB, 0, 4);
    const tenon_copy_box box{
        {sparse, row_pitch, plane_pitch}, {dense, 4, 4 * rows}, 4, rows, planes};
    call(plugin.streams.copy_box, gpu.device, gpu.stream, TENON_ON_DEVICE, &box);
    call(plugin.streams.synchronize, gpu.device, gpu.stream);
    float last = 0;
    call(plugin.memory.copy, gpu.device, TENON_TO_HOST, address_of(&last),
         sparse + (planes - 1) * plane_pitch + (rows - 1) * row_pitch, 4);
    EXPECT_EQ(last, rows * planes);
  }
}

TEST_F(Cuda, AForkedChildIsRefusedAndCannotWriteThroughPinnedMemory) {
  std::optional<RawDevice> gpu(plugin);
  void* pinned = nullptr;
  call(plugin.pinned_memory.allocate, gpu->device, 4096, &pinned);
  float& value = *static_cast<float*>(pinned) = 1;
  const pid_t child = fork();
  if (child == 0) {
    alarm(10);
    value = 2;
    tenon_address address = 0;
    tenon_error error{};
    const tenon_status status = plugin.memory.allocate(gpu->device, 4, &address, &error);
    gpu.reset();
    _exit(status != TENON_FAILED_PRECONDITION || !std::strstr(error.message, "forked"));
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(value, 1);
  // The device still sees the parent's page.
  value = 3;
  call(plugin.memory.copy, gpu->device, TENON_TO_HOST, address_of(pinned), gpu->upload({4}), 4);
  EXPECT_EQ(value, 4);
  plugin.pinned_memory.free(gpu->device, pinned, 4096);
}

// One is made before the driver starts, and so destroyed after it has shut down.
std::optional<RawDevice> outlives_the_driver;

TEST_F(Cuda, StaticObjectsReleaseEverythingAfterMainReturns) {
  const auto leaves_work_for_exit = [&] {
    static RawDevice outlives_the_libraries(plugin);
    return outlives_the_libraries.convolves_with_every_provider() &&
           outlives_the_driver.emplace(plugin).convolves_with_every_provider();
  };
  EXPECT_IN_NEW_PROCESS(leaves_work_for_exit(), "");
}

TEST_F(Cuda, AFaultLosesTheDeviceForEveryLaterCall) {
  const auto stays_lost = [&] {
    RawDevice gpu(plugin);
    gpu.convolves_with_every_provider();
    const std::vector<tenon_status> seen{status_of([&] { launch_ptx(gpu, "trap;"); }),
                                         status_of([&] { gpu.allocate(4); }),
                                         status_of([&] { gpu.convolves_with("cudnn/"); }),
                                         status_of([&] { gpu.convolves_with("cublaslt/"); })};
    for (const tenon_status status : seen) std::fprintf(stderr, "%s\n", status_name(status));
    return seen == std::vector<tenon_status>(4, TENON_DEVICE_LOST);
  };
  EXPECT_IN_NEW_PROCESS(stays_lost(), "");
}

}  // namespace
}  // namespace tenon::testing
