#include "plugins/cuda/nvrtc.hpp"

#include <dlfcn.h>
#include <nvrtc.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "plugins/cuda/api.hpp"
#include "support/error.hpp"

#define NVRTC_TRY(name, ...) TENON_VENDOR_ENTRY(::tenon::cuda::nvrtc_library(), name)(__VA_ARGS__)
#define NVRTC(name, ...) ::tenon::cuda::check_nvrtc(NVRTC_TRY(name, __VA_ARGS__), #name)

namespace tenon::cuda {
namespace {

const plugin::VendorLibrary& nvrtc_library() {
  static const auto* library = new plugin::VendorLibrary(
      fmt::format("libnvrtc.so.{}", CUDA_VERSION / 1000), TENON_CUDA_LIBRARY_DIR);
  return *library;
}

tenon_status status_of_nvrtc(nvrtcResult result) {
  if (result == NVRTC_ERROR_OUT_OF_MEMORY) return TENON_OUT_OF_MEMORY;
  // It could not open libnvrtc-builtins.
  return result == NVRTC_ERROR_BUILTIN_OPERATION_FAILURE ? TENON_UNAVAILABLE : TENON_INTERNAL;
}

void check_nvrtc(nvrtcResult result, const char* call) {
  if (result == NVRTC_SUCCESS) return;
  fail(status_of_nvrtc(result), "{}: {}", call, NVRTC_TRY(nvrtcGetErrorString, result));
}

std::string log_of(nvrtcProgram program) {
  size_t bytes = 0;
  NVRTC(nvrtcGetProgramLogSize, program, &bytes);
  std::string log(bytes, '\0');
  NVRTC(nvrtcGetProgramLog, program, log.data());
  return log.c_str();
}

std::pair<int, int> version() {
  int major = 0;
  int minor = 0;
  NVRTC(nvrtcVersion, &major, &minor);
  return {major, minor};
}

// The newest compute capability that NVRTC knows, up to this one. 0 if there is none.
int nearest_known(int compute_capability) {
  int count = 0;
  NVRTC(nvrtcGetNumSupportedArchs, &count);
  std::vector<int> known(count);
  NVRTC(nvrtcGetSupportedArchs, known.data());
  int nearest = 0;
  for (const int one : known) {
    if (one <= compute_capability) nearest = std::max(nearest, one);
  }
  return nearest;
}

// A card that is newer than NVRTC gets PTX, which its driver compiles.
std::string target_for(std::string_view architecture) {
  const int wanted = std::stoi(std::string(architecture.substr(std::strlen("sm_"))));
  const int nearest = nearest_known(wanted);
  if (nearest == 0) {
    fail(TENON_UNAVAILABLE, "NVRTC {} no longer compiles for {}", nvrtc_version(), architecture);
  }
  return nearest == wanted ? std::string(architecture) : fmt::format("compute_{}", nearest);
}

}  // namespace

bool can_compile_for(const gpu::Limits& limits) {
  static const bool present = nvrtc_version() != "none";
  return present && nearest_known(limits.compute_capability) != 0;
}

std::string nvrtc_version() {
  try {
    const auto [major, minor] = version();
    return fmt::format("{}.{}", major, minor);
  } catch (const Error&) {
    return "none";  // `compile` gives the reason
  }
}

std::string nvrtc_path() {
  Dl_info found{};
  return dladdr(nvrtc_library().find("nvrtcVersion"), &found) ? found.dli_fname : "";
}

std::vector<std::string> nvrtc_options(std::string_view architecture,
                                       std::span<const std::string> more) {
  std::vector<std::string> options{fmt::format("--gpu-architecture={}", target_for(architecture))};
  // They would push the cause of a failure out of its message.
  options.emplace_back("--disable-warnings");
  if (version() >= std::pair(12, 4)) options.emplace_back("--minimal");
  // NVRTC's own cache starts the driver and makes threads queue, and the core keeps images anyway.
  if (version() >= std::pair(12, 9)) options.emplace_back("--no-cache");
  options.insert(options.end(), more.begin(), more.end());
  return options;
}

gpu::Image compile_in_this_process(const std::string& source,
                                   std::span<const std::string> options) {
  nvrtcProgram program = nullptr;
  NVRTC(nvrtcCreateProgram, &program, source.c_str(), "tenon.cu", 0, nullptr, nullptr);
  const auto destroy = [](nvrtcProgram* made) { NVRTC_TRY(nvrtcDestroyProgram, made); };
  const std::unique_ptr<nvrtcProgram, decltype(destroy)> owner(&program);

  std::vector<const char*> arguments;
  for (const std::string& option : options) arguments.push_back(option.c_str());
  const nvrtcResult result =
      NVRTC_TRY(nvrtcCompileProgram, program, static_cast<int>(arguments.size()), arguments.data());
  if (result != NVRTC_SUCCESS) {
    fail(status_of_nvrtc(result), "nvrtcCompileProgram: {}: {}",
         NVRTC_TRY(nvrtcGetErrorString, result), log_of(program));
  }

  size_t bytes = 0;
  NVRTC(nvrtcGetCUBINSize, program, &bytes);
  const bool is_ptx = bytes == 0;
  if (is_ptx) NVRTC(nvrtcGetPTXSize, program, &bytes);
  gpu::Image image(bytes);
  char* const to = reinterpret_cast<char*>(image.data());
  is_ptx ? NVRTC(nvrtcGetPTX, program, to) : NVRTC(nvrtcGetCUBIN, program, to);
  return image;
}

}  // namespace tenon::cuda
