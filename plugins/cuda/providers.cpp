// Which sources of candidates the plugin has, and in what order it guesses.
#include "plugins/cuda/libraries/providers.hpp"

#include "plugins/cuda/kernels/hopper.hpp"
#include "plugins/cuda/nvrtc.hpp"
#include "plugins/gpu/kernels/providers.hpp"

namespace tenon::gpu {
namespace {

bool is_depthwise(const tenon_problem& problem) {
  const tenon_layout& filter = problem.operands[TENON_B];
  return problem.op == TENON_OP_CONVOLUTION && filter.shape[1] == 1 &&
         filter.shape[0] == problem.groups;
}

cuda::HasRival rival_on(const Device& device) {
  return [&device](const tenon_problem& problem) {
    return cuda::can_compile_for(device.limits()) &&
           (is_depthwise(problem) || !cuda::plan_hopper(problem, device.limits()).empty());
  };
}

class CudaProviders final : public Providers {
 public:
  explicit CudaProviders(Device& device)
      : limits_(device.limits()),
        hopper_(kernels::make_provider(device, "hopper", cuda::plan_hopper)),
        cudnn_(cuda::make_cudnn(device, rival_on(device))),
        cublaslt_(cuda::make_cublaslt(device, rival_on(device))),
        portable_(make_portable_kernels(device)) {}

  std::vector<Provider*> for_problem(const tenon_problem& problem) override {
    std::vector<Provider*> order{hopper_.get(), cublaslt_.get(), cudnn_.get(), portable_.get()};
    if (is_depthwise(problem)) order = {portable_.get(), cudnn_.get()};
    if (!cuda::can_compile_for(limits_)) order = {cublaslt_.get(), cudnn_.get()};
    std::erase(order, nullptr);
    return order;
  }

 private:
  const Limits& limits_;
  std::unique_ptr<Provider> hopper_;
  std::unique_ptr<Provider> cudnn_;
  std::unique_ptr<Provider> cublaslt_;
  std::unique_ptr<Provider> portable_;
};

}  // namespace

std::unique_ptr<Providers> make_providers(Device& device) {
  return std::make_unique<CudaProviders>(device);
}

std::string describe_libraries() {
  return fmt::format("cuDNN {}, cuBLASLt {}, NVRTC {}", cuda::cudnn_version(),
                     cuda::cublaslt_version(), cuda::nvrtc_version());
}

}  // namespace tenon::gpu
