// Devices of plugins/gpu/driver.hpp. HIP has a current device where CUDA has a context.
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <system_error>

#include "plugins/gpu/driver.hpp"
#include "plugins/rocm/api.hpp"
#include "plugins/rocm/paging.hpp"
#include "support/error.hpp"

namespace tenon::gpu::driver {
namespace {

constexpr uint64_t kAllocationAlignment = 256;
constexpr uint64_t kLargestReservation = uint64_t{1} << 45;
constexpr char kKernelDriver[] = "/dev/kfd";

// HIP takes itself apart at exit, and unlike CUDA does not refuse the calls that come later.
std::atomic<bool> shut_down = false;

int device_of(Context context) { return static_cast<int>(reinterpret_cast<intptr_t>(context) - 1); }
Context context_of(int device) { return reinterpret_cast<Context>(intptr_t{device} + 1); }

hipDeviceProp_t properties_of(uint32_t ordinal) {
  hipDeviceProp_t properties{};
  TENON_HIP(hipGetDeviceProperties, &properties, static_cast<int>(ordinal));
  return properties;
}

// Without the settings in "gfx90a:sramecc+:xnack-", code is built to run under any of them.
std::string architecture_of(const hipDeviceProp_t& properties) {
  const std::string_view target = read_text(properties.gcnArchName);
  return std::string(target.substr(0, target.find(':')));
}

// As Vulkan gives it for an AMD card. HIP's own is a serial number, and "XX" on cards without one.
std::array<uint32_t, 4> uuid_of(const hipDeviceProp_t& properties, std::string_view pci_address) {
  return {static_cast<uint32_t>(properties.pciDomainID), static_cast<uint32_t>(properties.pciBusID),
          static_cast<uint32_t>(properties.pciDeviceID),
          static_cast<uint32_t>(pci_address.back() - '0')};
}

}  // namespace

const char* const kVisibleDevices = "HIP_VISIBLE_DEVICES";

uint32_t start() {
  int count = 0;
  // This starts the runtime. hipInit would too, but its code for "no device" varies by release.
  const hipError_t counted = TENON_HIP_TRY(hipGetDeviceCount, &count);
  if (counted == hipSuccess && count > 0) {
    // This runs before HIP's own destructors, which were registered earlier.
    std::atexit([] { shut_down = true; });
    return count;
  }
  // HIP says the same when the user is not in the group that may use the card.
  if (access(kKernelDriver, R_OK | W_OK) != 0) {
    const std::string cause = std::generic_category().message(errno);
    fail(TENON_UNAVAILABLE, "HIP {} found no AMD GPU ({}: {})",
         rocm::version_text(rocm::runtime_version()), kKernelDriver, cause);
  }
  if (counted != hipErrorNoDevice) rocm::check(counted, "hipGetDeviceCount");
  // HIP obeys these too.
  for (const char* name : {"ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"}) {
    if (const char* visible = std::getenv(name)) {
      fail(TENON_UNAVAILABLE, "HIP found no device ({} is \"{}\")", name, visible);
    }
  }
  return 0;
}

Limits limits(uint32_t ordinal) {
  const hipDeviceProp_t properties = properties_of(ordinal);
  return {
      .architecture = architecture_of(properties),
      .multiprocessors = static_cast<uint32_t>(properties.multiProcessorCount),
      .warp_size = static_cast<uint32_t>(properties.warpSize),
      .threads_per_multiprocessor = static_cast<uint32_t>(properties.maxThreadsPerMultiProcessor),
      .shared_bytes = static_cast<uint32_t>(properties.sharedMemPerBlock),
      .memory_bytes = properties.totalGlobalMem,
      .l2_bytes = static_cast<uint64_t>(properties.l2CacheSize),
      // HIP refuses the stated pitch itself.
      .largest_pitch = std::min<uint64_t>(properties.memPitch, INT32_MAX) - 1,
      // Memory that was registered has another address on the device.
      .kernels_reach_pinned_memory = false};
}

tenon_device_info describe(uint32_t ordinal) {
  const hipDeviceProp_t properties = properties_of(ordinal);
  const rocm::Paging paging = rocm::paging_of(ordinal);
  tenon_device_info info{};
  info.features = paging.features;
  // HIP 5.2 runs a launch at once on a stream that records. 5.7 is the first known to be sound.
  if (!rocm::is_older_than(5, 7)) info.features |= TENON_FEATURE_GRAPHS;
  info.cores = properties.multiProcessorCount;
  info.memory_bytes = properties.totalGlobalMem;
  info.alignment = kAllocationAlignment;
  info.granularity = paging.granularity;
  info.largest_reservation = paging.features != 0 ? kLargestReservation : 0;
  info.kernel_format = TENON_KERNEL_FORMAT_HSACO;
  TENON_HIP(hipDeviceGetPCIBusId, info.pci_address, sizeof info.pci_address - 1,
            static_cast<int>(ordinal));
  std::memcpy(info.uuid, uuid_of(properties, info.pci_address).data(), sizeof info.uuid);
  const std::string architecture = architecture_of(properties);
  const std::string_view name = read_text(properties.name);
  // The name comes from a list that lacks some cards.
  write_text(info.name, name.empty() ? "AMD " + architecture : name);
  write_text(info.architecture, architecture);
  write_text(info.driver_version, "HIP " + rocm::version_text(rocm::runtime_version()));
  return info;
}

Context retain_context(uint32_t ordinal) { return context_of(static_cast<int>(ordinal)); }

Context current_context() {
  if (shut_down) fail(TENON_UNAVAILABLE, "HIP has shut down, because the process is ending");
  int device = 0;
  TENON_HIP(hipGetDevice, &device);
  return context_of(device);
}

uint64_t native_handle(Context context) { return device_of(context); }

void make_current(Context context) { TENON_HIP(hipSetDevice, device_of(context)); }

bool belongs_to(Stream stream, Context context) {
  if (rocm::native(stream) == hipStreamPerThread) {
    fail(TENON_UNSUPPORTED, "hipStreamPerThread is another stream on each thread");
  }
  return is_implicit(stream) ||
         TENON_HIP_ENTRY(hipGetStreamDeviceId)(rocm::native(stream)) == device_of(context);
}

bool can_reach(uint32_t ordinal, uint32_t peer) {
  int reaches = 0;
  TENON_HIP(hipDeviceCanAccessPeer, &reaches, static_cast<int>(ordinal), static_cast<int>(peer));
  return reaches != 0;
}

void enable_peer(Context peer) {
  const hipError_t result = TENON_HIP_TRY(hipDeviceEnablePeerAccess, device_of(peer), 0);
  if (result == hipErrorPeerAccessAlreadyEnabled) return;
  rocm::check(result, "hipDeviceEnablePeerAccess");
}

}  // namespace tenon::gpu::driver
