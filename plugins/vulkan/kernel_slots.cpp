#include <algorithm>

#include "plugins/vulkan/device.hpp"
#include "plugins/vulkan/pipeline.hpp"
#include "support/bytes.hpp"

namespace tenon::vulkan {
namespace {

using plugin::silent_slot;
using plugin::slot;
using Triple = std::array<uint32_t, 3>;

struct Kernel {
  using Handle = tenon_plugin_kernel;
  const Shader* shader = nullptr;
  std::string name;
  std::mutex mutex;
  std::map<Triple, Pipeline> by_group_size;
};

struct Library {
  using Handle = tenon_plugin_library;
  std::optional<Shader> shader;
  std::map<std::string, Kernel, std::less<>> kernels;
};

void load(Device& device, const void* image, uint64_t bytes, Library** out_library) {
  require(bytes % 4 == 0, "the image is not SPIR-V");
  std::vector<uint32_t> code(bytes / 4);
  memcpy(code.data(), image, bytes);
  const std::vector<std::string> names = compute_entry_points(code, device.gpu.adapter.version);
  auto library = std::make_unique<Library>();
  library->shader.emplace(device.gpu, code);
  for (const std::string& name : names) {
    library->kernels[name].shader = &*library->shader;
    library->kernels[name].name = name;
  }
  *out_library = library.release();
}

void unload(Device&, Library& library) { delete &library; }

void find(Device&, Library& library, const char* name, Kernel** out_kernel) {
  const auto kernel = library.kernels.find(name);
  if (kernel == library.kernels.end())
    fail(TENON_NOT_FOUND, "the library has no compute entry point \"{}\"", name);
  *out_kernel = &kernel->second;
}

void check_limits(const tenon_launch& launch, const VkPhysicalDeviceLimits& limits) {
  uint64_t threads = 1;
  for (int axis = 0; axis < 3; ++axis) {
    require(
        launch.groups[axis] >= 1 && launch.groups[axis] <= limits.maxComputeWorkGroupCount[axis],
        "axis {} has {} groups, and the limit is {}", axis, launch.groups[axis],
        limits.maxComputeWorkGroupCount[axis]);
    require(launch.group_size[axis] >= 1 &&
                launch.group_size[axis] <= limits.maxComputeWorkGroupSize[axis],
            "axis {} has a group size of {}, and the limit is {}", axis, launch.group_size[axis],
            limits.maxComputeWorkGroupSize[axis]);
    threads *= launch.group_size[axis];
  }
  require(threads <= limits.maxComputeWorkGroupInvocations,
          "a group has {} threads, and the limit is {}", threads,
          limits.maxComputeWorkGroupInvocations);
  require(launch.argument_bytes <= limits.maxPushConstantsSize,
          "the arguments take {} bytes, and the limit is {}", launch.argument_bytes,
          limits.maxPushConstantsSize);
  require(launch.shared_bytes == 0, "SPIR-V has no dynamic shared memory");
}

void launch_kernel(Device& device, Stream& stream, Kernel& kernel, const tenon_launch* given) {
  const tenon_launch launch = read_request(given, TENON_SIZE_THROUGH(tenon_launch, argument_bytes),
                                           TENON_LAUNCH_SIZE, "launch");
  check_limits(launch, device.gpu.adapter.limits);
  std::vector<std::byte> arguments(round_up(launch.argument_bytes, 4));
  std::copy_n(static_cast<const std::byte*>(launch.arguments), launch.argument_bytes,
              arguments.begin());
  const Triple group_size = std::to_array(launch.group_size);
  std::unique_lock lock(kernel.mutex);
  const Pipeline& pipeline =
      kernel.by_group_size
          .try_emplace(group_size, device.gpu, *kernel.shader, kernel.name.c_str(), group_size)
          .first->second;
  lock.unlock();
  pipeline.launch(stream, std::to_array(launch.groups), arguments);
}

}  // namespace

const tenon_kernel_slots kKernelSlots{TENON_KERNEL_SLOTS_SIZE, slot<load>, silent_slot<unload>,
                                      slot<find>, slot<launch_kernel>};

}  // namespace tenon::vulkan
