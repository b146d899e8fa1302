// The compiler of plugins/gpu/driver.hpp, over hipRTC.
#include <hip/hiprtc.h>

#include <mutex>

#include "plugins/gpu/driver.hpp"
#include "plugins/rocm/api.hpp"
#include "support/error.hpp"

#define HIPRTC_TRY(name, ...) \
  TENON_VENDOR_ENTRY(::tenon::rocm::compiler_library(), name)(__VA_ARGS__)
#define HIPRTC(name, ...) ::tenon::rocm::check_hiprtc(HIPRTC_TRY(name, __VA_ARGS__), #name)

namespace tenon::rocm {
namespace {

void check_hiprtc(hiprtcResult result, const char* call, const std::string& log = {}) {
  if (result == HIPRTC_SUCCESS) return;
  fail(TENON_INTERNAL, "{}: {}{}{}", call, HIPRTC_TRY(hiprtcGetErrorString, result),
       log.empty() ? "" : ": ", log);
}

class Program {
 public:
  explicit Program(const std::string& source) {
    HIPRTC(hiprtcCreateProgram, &program_, source.c_str(), "tenon.hip", 0, nullptr, nullptr);
  }
  Program(const Program&) = delete;
  ~Program() { destroy_(&program_); }

  gpu::Image compile(std::vector<const char*> options) {
    const hiprtcResult result = HIPRTC_TRY(hiprtcCompileProgram, program_,
                                           static_cast<int>(options.size()), options.data());
    check_hiprtc(result, "hiprtcCompileProgram", log());
    size_t bytes = 0;
    HIPRTC(hiprtcGetCodeSize, program_, &bytes);
    gpu::Image code(bytes);
    HIPRTC(hiprtcGetCode, program_, reinterpret_cast<char*>(code.data()));
    return code;
  }

 private:
  // Releases differ in whether the size counts a zero byte.
  std::string log() {
    size_t bytes = 0;
    HIPRTC(hiprtcGetProgramLogSize, program_, &bytes);
    std::vector<char> text(bytes + 1);
    HIPRTC(hiprtcGetProgramLog, program_, text.data());
    return text.data();
  }

  decltype(&hiprtcDestroyProgram) destroy_ =
      TENON_VENDOR_ENTRY(compiler_library(), hiprtcDestroyProgram);
  hiprtcProgram program_ = nullptr;
};

}  // namespace

// hiprtcVersion gives 9.0 in every release, so the runtime's version stands for it.
std::string compiler_version() {
  try {
    compiler_library();
  } catch (const Error&) {
    return "none";  // `compile` gives the reason
  }
  return version_text(runtime_version());
}

}  // namespace tenon::rocm

namespace tenon::gpu {

Image driver::compile(const std::string& source, std::string_view architecture,
                      std::span<const std::string> more) {
  const std::string target = fmt::format("--gpu-architecture={}", architecture);
  std::vector<const char*> options{target.c_str(), "-std=c++17"};
  for (const std::string& option : more) options.push_back(option.c_str());
  // The compiler has global state, which early releases do not guard.
  static std::mutex mutex;
  std::unique_lock lock(mutex, std::defer_lock);
  if (rocm::is_older_than(5, 7)) lock.lock();
  return rocm::Program(source).compile(std::move(options));
}

}  // namespace tenon::gpu
