// Modules and launches of plugins/gpu/driver.hpp. HIP checks less of both than CUDA does.
#include <algorithm>
#include <forward_list>
#include <memory>

#include "plugins/gpu/driver.hpp"
#include "plugins/rocm/api.hpp"
#include "plugins/rocm/code_object.hpp"
#include "support/error.hpp"

namespace tenon::gpu::driver {

struct OpaqueFunction {
  hipFunction_t native = nullptr;
  size_t parameter_bytes = 0;
  uint32_t most_threads = 0;
  uint32_t most_shared_bytes = 0;  // dynamic
};

struct OpaqueModule {
  hipModule_t native = nullptr;
  std::map<std::string, size_t> parameter_bytes;
  std::forward_list<OpaqueFunction> functions;
};

namespace {

uint32_t attribute_of(hipFunction_t function, hipFunction_attribute which) {
  int value = 0;
  TENON_HIP(hipFuncGetAttribute, &value, which, function);
  return value;
}

// Past these HIP wraps a count, reads beyond the arguments, drops the launch, or reports a fault.
void require_within_limits(const OpaqueFunction& function, const Launch& launch,
                           size_t argument_bytes) {
  const auto& threads = launch.threads;
  require(std::ranges::max(threads) <= function.most_threads &&
              uint64_t{threads[0]} * threads[1] * threads[2] <= function.most_threads,
          "the kernel takes at most {} threads in a block, and got {} x {} x {}",
          function.most_threads, threads[0], threads[1], threads[2]);
  for (size_t axis = 0; axis < threads.size(); ++axis) {
    require(uint64_t{launch.blocks[axis]} * threads[axis] <= UINT32_MAX,
            "{} blocks of {} threads pass HIP's limit of 2^32 - 1 threads along an axis",
            launch.blocks[axis], threads[axis]);
  }
  require(launch.shared_bytes <= function.most_shared_bytes,
          "the kernel can have {} bytes of dynamic shared memory, and asked for {}",
          function.most_shared_bytes, launch.shared_bytes);
  require(argument_bytes >= function.parameter_bytes,
          "the kernel takes {} bytes of arguments, and got {}", function.parameter_bytes,
          argument_bytes);
}

}  // namespace

Module load_module(const void* image) {
  int device = 0;
  TENON_HIP(hipGetDevice, &device);
  auto module = std::make_unique<OpaqueModule>();
  hipError_t result = hipSuccess;
  // A bundle may hold one for each setting of xnack and sramecc. HIP refuses those that do not fit.
  for (const std::byte* code :
       rocm::code_objects_for(limits(device).architecture, static_cast<const std::byte*>(image))) {
    module->parameter_bytes = rocm::parameter_bytes_in(code);
    result = TENON_HIP_TRY(hipModuleLoadData, &module->native, code);
    if (result == hipSuccess) return module.release();
  }
  rocm::throw_runtime_error(result, "hipModuleLoadData");
}

void unload_module(Module module) {
  const std::unique_ptr<OpaqueModule> owner(module);
  TENON_HIP_QUIETLY(hipModuleUnload, module->native);
}

Function find_function(Module module, const char* name) {
  hipFunction_t function = nullptr;
  rocm::check(TENON_HIP_TRY(hipModuleGetFunction, &function, module->native, name),
              fmt::format("hipModuleGetFunction of \"{}\"", name).c_str());
  module->functions.push_front({function, module->parameter_bytes[name],
                                attribute_of(function, HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)});
  return &module->functions.front();
}

// HIP needs no permission.
void allow_shared_bytes(Function function, uint32_t block_limit) {
  const uint32_t fixed = attribute_of(function->native, HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  function->most_shared_bytes = block_limit - std::min(fixed, block_limit);
}

uint32_t resident_blocks(Function function, uint32_t threads, uint32_t shared_bytes) {
  int blocks = 0;
  TENON_HIP(hipModuleOccupancyMaxActiveBlocksPerMultiprocessor, &blocks, function->native,
            static_cast<int>(threads), shared_bytes);
  return blocks;
}

// So arguments always come packed.
std::optional<Parameters> parameters_of(Function) { return std::nullopt; }

void launch(Stream stream, Function function, const Launch& launch, const void**,
            std::span<const std::byte> packed) {
  size_t bytes = packed.size();
  require_within_limits(*function, launch, bytes);
  void* extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, const_cast<std::byte*>(packed.data()),
                   HIP_LAUNCH_PARAM_BUFFER_SIZE, &bytes, HIP_LAUNCH_PARAM_END};
  const auto& blocks = launch.blocks;
  const auto& threads = launch.threads;
  TENON_HIP(hipModuleLaunchKernel, function->native, blocks[0], blocks[1], blocks[2], threads[0],
            threads[1], threads[2], launch.shared_bytes, rocm::native(stream), nullptr,
            packed.empty() ? nullptr : extra);
}

}  // namespace tenon::gpu::driver
