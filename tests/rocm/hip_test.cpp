// The rocm plugin against the real HIP runtime and compiler, which need no AMD GPU.
#include <gmock/gmock.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <future>
#include <set>
#include <sstream>

#include "conformance/operations/cases.hpp"
#include "plugins/gpu/image_bounds.hpp"
#include "plugins/gpu/kernels/plan.hpp"
#include "plugins/rocm/api.hpp"
#include "plugins/rocm/code_object.hpp"
#include "support/error.hpp"
#include "tests/conformance/command.hpp"
#include "tests/rocm/bundle.hpp"
#include "tests/support/devices.hpp"

namespace tenon::rocm {
namespace {

constexpr const char* kTargets[] = {"gfx90a", "gfx942", "gfx1100"};

gpu::Limits limits_of(const std::string& architecture) {
  return {.architecture = architecture,
          .multiprocessors = 104,
          .warp_size = architecture.starts_with("gfx9") ? 64U : 32U,
          .threads_per_multiprocessor = 2048,
          .shared_bytes = 64 << 10};
}

struct Source {
  std::string name;
  std::string text;
};

// From the conformance suite's problems: each kernel once, in the next floating type from `turn`
// on. TENON_EVERY_NTH_KERNEL=N asks instead for one in N of all their candidates.
std::vector<Source> sources_for(const gpu::Limits& limits, size_t turn) {
  const char* nth = std::getenv("TENON_EVERY_NTH_KERNEL");
  size_t seen = turn;
  std::vector<Source> sources;
  std::set<std::string> kernels;
  for (const conformance::Case& test : conformance::all_cases()) {
    for (const gpu::kernels::Plan& plan : gpu::kernels::plan_portable(test.problem, limits)) {
      const std::string& id = plan.candidate.id;
      const tenon_type wanted = conformance::kFloats[(turn + sources.size()) % 3];
      const auto is_new_kernel = [&] {
        return test.problem.operands[TENON_OUT].type == wanted &&
               kernels.insert(id.substr(0, id.find('-'))).second;
      };
      if (nth ? seen++ % std::max(std::stoul(nth), 1UL) == 0 : is_new_kernel()) {
        sources.push_back({test.name + " " + id, plan.source()});
      }
    }
  }
  return sources;
}

// hipRTC 5 knows no target after gfx90a, and may abort on one. Clang stands in for it there, with
// the header that hipRTC puts in front of every source.
class RocmKernels : public ::testing::TestWithParam<size_t> {
 protected:
  std::string compile_with_clang(const std::string& source) {
    const plugin::VendorLibrary builtins(
        fmt::format("libhiprtc-builtins.so.{}", HIP_VERSION_MAJOR));
    const std::string header(builtins.get<const char>("__hipRTC_header"),
                             *builtins.get<const unsigned>("__hipRTC_header_size"));
    const std::string file = folder.path() / "kernel.hip";
    std::ofstream(file) << header.c_str() << "\n#line 1\n" << source;
    const auto [status, output] = testing::run_shell(
        fmt::format("'{}' --cuda-device-only --offload-arch={} -nogpuinc -nogpulib -std=c++17 -O3 "
                    "-w -D__HIPCC_RTC__ -S -o - '{}'",
                    TENON_CLANG, limits.architecture, file));
    EXPECT_EQ(status, 0) << output;
    return output;
  }

  const gpu::Limits limits = limits_of(kTargets[GetParam()]);
  testing::TemporaryFolder folder;
};

INSTANTIATE_TEST_SUITE_P(, RocmKernels, ::testing::Range<size_t>(0, std::size(kTargets)),
                         [](const auto& target) { return kTargets[target.param]; });

TEST_P(RocmKernels, Compile) {
  const bool with_hiprtc = HIP_VERSION_MAJOR >= 6 || limits.architecture == "gfx90a";
  if (!with_hiprtc && !std::filesystem::exists(TENON_CLANG)) {
    GTEST_SKIP() << "hipRTC 5 lacks this target, and clang++-19 is not installed";
  }
  const std::vector<Source> sources = sources_for(limits, GetParam());
  EXPECT_GE(sources.size(), 8U);
  RecordProperty("kernels", static_cast<int>(sources.size()));
  for (const auto& [name, text] : sources) {
    SCOPED_TRACE(name);
    std::string code;
    if (with_hiprtc) {
      const gpu::Image image = gpu::kernels::compile(text, limits);
      EXPECT_TRUE(gpu::is_whole_image(image));
      EXPECT_EQ(parameter_bytes_in(image.data())["tenon_run"], sizeof(gpu::kernels::Arguments));
      code.assign(reinterpret_cast<const char*>(image.data()), image.size());
    } else {
      code = compile_with_clang(text);
    }
    EXPECT_NE(code.find("amdgcn-amd-amdhsa--" + limits.architecture), std::string::npos);
    EXPECT_NE(code.find("tenon_run.kd"), std::string::npos);
  }
}

TEST(RocmCompiler, GivesItsLog) {
  EXPECT_THAT([] { gpu::driver::compile("no_such_type x;", "gfx90a"); },
              ::testing::ThrowsMessage<Error>(::testing::HasSubstr("no_such_type")));
}

// Its second kernel has hidden parameters too.
gpu::Image compile_sample() {
  return gpu::driver::compile(R"(
    extern "C" __global__ void none() {}
    extern "C" __global__ void some(char a, long* out, short b) { *out = a + b + gridDim.x; })",
                              "gfx90a");
}

TEST(RocmCompiler, RunsOnManyThreads) {
  const std::map<std::string, size_t> expected{{"none", 0}, {"some", 18}};
  std::array<std::future<gpu::Image>, 4> images;
  for (auto& image : images) image = std::async(std::launch::async, compile_sample);
  for (auto& image : images) EXPECT_EQ(parameter_bytes_in(image.get().data()), expected);
}

TEST(RocmImages, OnlyCodeForTheProcessorReachesHip) {
  const gpu::Image code = compile_sample();
  EXPECT_THAT(code_objects_for("gfx90a", code.data()), ::testing::ElementsAre(code.data()));
  const gpu::Image bundle = bundle_of(
      {{"gfx9-generic", code}, {"gfx908", {}}, {"gfx90a:sramecc+:xnack-", code}, {"gfx90c", {}}});
  const auto found = code_objects_for("gfx90a", bundle.data());
  ASSERT_EQ(found.size(), 2U);
  EXPECT_GT(found[0], found[1]) << "the generic one comes last";
  EXPECT_TRUE(std::equal(code.begin(), code.end(), found[0]));

  const auto image_of = [](std::string_view text) {
    const auto bytes = std::as_bytes(std::span(text));
    return gpu::Image(bytes.begin(), bytes.end());
  };
  gpu::Image narrow = code;
  narrow[4] = std::byte{1};
  const std::pair<gpu::Image, const char*> refused[] = {
      {bundle_of({{"gfx908", code}, {"gfx1030", code}}), "for gfx90a, only for gfx908, gfx1030"},
      {bundle_of({{"gfx90a", {code.begin(), code.end() - 1}}}), "damaged"},
      {image_of("CCOB and more"), "--offload-compress"},
      {image_of("four\2, where an ELF file has its class"), "neither"},
      {narrow, "neither"}};
  for (auto [image, cause] : refused) {
    image.emplace_back();
    const std::byte* start = image.data();
    EXPECT_THAT([&] { code_objects_for("gfx90a", start); },
                ::testing::ThrowsMessage<Error>(::testing::HasSubstr(cause)));
  }
}

TEST(RocmPlugin, SaysWhyItHasNoDevices) {
  const Runtime runtime = testing::runtime_with({"rocm", "host"});
  if (runtime.devices().size() > 1) GTEST_SKIP() << "this machine has an AMD GPU";
  EXPECT_EQ(runtime.devices().at(0).name(), "host:0");
  const bool may_use_a_card = access("/dev/kfd", R_OK | W_OK) == 0;
  std::string reasons;
  for (const tenon_skipped_plugin& skipped : runtime.skipped()) reasons += skipped.reason;
  EXPECT_THAT(reasons, ::testing::HasSubstr(may_use_a_card ? "found no device"
                                                           : "found no AMD GPU (/dev/kfd: "));
}

// The plugin looks each call up on its first use, which without a device never comes.
TEST(RocmPlugin, CallsOnlyWhatHipHas) {
  // Machine code can spell such a name too, so only the constants are read.
  std::istringstream strings(
      testing::run_shell("readelf -p .rodata -p .rodata.str '" TENON_ROCM_PLUGIN
                         "' | sed 's/^[^]]*]  //'")
          .output);
  int calls = 0;
  for (std::string name; std::getline(strings, name);) {
    if (!name.starts_with("hip") || name == "hiprtc" || name.find(' ') != std::string::npos)
      continue;
    ++calls;
    const auto& library = name.starts_with("hiprtc") ? compiler_library() : runtime_library();
    // Messages name hipGetDeviceProperties without its version, and HIP has that too.
    EXPECT_NE(library.find(name.c_str()), nullptr) << name;
  }
  EXPECT_GT(calls, 50);
}

}  // namespace
}  // namespace tenon::rocm
