// Devices and memory of plugins/gpu/driver.hpp.
#include <algorithm>
#include <cctype>
#include <cstring>
#include <fstream>

#include "plugins/cuda/api.hpp"
#include "plugins/gpu/driver.hpp"
#include "support/bytes.hpp"
#include "support/error.hpp"

namespace tenon::gpu::driver {
namespace {

constexpr uint64_t kAllocationAlignment = 256;
// Reservations come out of the process's own 47 bits of addresses.
constexpr uint64_t kLargestReservation = uint64_t{1} << 45;

CUdevice device_at(uint32_t ordinal) {
  CUdevice device = 0;
  TENON_CU(cuDeviceGet, &device, static_cast<int>(ordinal));
  return device;
}

uint32_t attribute(uint32_t ordinal, CUdevice_attribute which) {
  int value = 0;
  TENON_CU(cuDeviceGetAttribute, &value, which, device_at(ordinal));
  return value;
}

CUmemLocation location_of(uint32_t ordinal) {
  return {CU_MEM_LOCATION_TYPE_DEVICE, device_at(ordinal)};
}

CUmemAllocationProp page_properties(uint32_t ordinal, bool exportable) {
  return {CU_MEM_ALLOCATION_TYPE_PINNED,
          exportable ? CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR : CU_MEM_HANDLE_TYPE_NONE,
          location_of(ordinal)};
}

CUmemGenericAllocationHandle native(Page page) { return reinterpret_cast<uintptr_t>(page); }

int cuda_version() {
  int version = 0;
  TENON_CU(cuDriverGetVersion, &version);
  return version;
}

// The API gives only the CUDA version, which many releases of the driver share.
std::string driver_version() {
  const int version = cuda_version();
  std::string release;
  std::ifstream("/sys/module/nvidia/version") >> release;
  return fmt::format("{}{}CUDA {}.{}", release, release.empty() ? "" : ", ", version / 1000,
                     version % 1000 / 10);
}

}  // namespace

const char* const kVisibleDevices = "CUDA_VISIBLE_DEVICES";

uint32_t start() {
  const CUresult started = TENON_CU_TRY(cuInit, 0);
  if (started == CUDA_ERROR_NO_DEVICE) return 0;
  cuda::check(started, "cuInit");
  const int version = cuda_version();
  if (version / 1000 < CUDA_VERSION / 1000) {
    fail(TENON_UNAVAILABLE, "it supports CUDA {}, and the plugin was built for CUDA {}",
         version / 1000, CUDA_VERSION / 1000);
  }
  int count = 0;
  TENON_CU(cuDeviceGetCount, &count);
  return count;
}

Limits limits(uint32_t ordinal) {
  const auto get = [&](CUdevice_attribute which) { return attribute(ordinal, which); };
  const int capability = static_cast<int>(get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
                                          get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
  size_t memory_bytes = 0;
  TENON_CU(cuDeviceTotalMem, &memory_bytes, device_at(ordinal));
  return {.architecture = fmt::format("sm_{}", capability),
          .compute_capability = capability,
          .multiprocessors = get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
          .warp_size = get(CU_DEVICE_ATTRIBUTE_WARP_SIZE),
          .threads_per_multiprocessor = get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR),
          .shared_bytes = get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
          .memory_bytes = memory_bytes,
          .l2_bytes = get(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE),
          .largest_pitch = get(CU_DEVICE_ATTRIBUTE_MAX_PITCH),
          .kernels_reach_pinned_memory =
              get(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM) != 0,
          .handles_carry_context = cuda_version() >= 13000,
          // Earlier drivers' graphs have no edges for it.
          .overlaps_launches = capability >= 90 && cuda_version() >= 12030};
}

tenon_device_info describe(uint32_t ordinal) {
  const CUdevice device = device_at(ordinal);
  const Limits known = limits(ordinal);
  tenon_device_info info{.cores = known.multiprocessors,
                         .features = TENON_FEATURE_GRAPHS,
                         .memory_bytes = known.memory_bytes,
                         .alignment = kAllocationAlignment,
                         .kernel_format = TENON_KERNEL_FORMAT_CUDA};
  if (attribute(ordinal, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED)) {
    info.features |= TENON_FEATURE_VIRTUAL_MEMORY | TENON_FEATURE_PAGE_ALIASES;
    if (attribute(ordinal, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED)) {
      info.features |= TENON_FEATURE_EXPORT;
    }
    const CUmemAllocationProp properties = page_properties(ordinal, false);
    TENON_CU(cuMemGetAllocationGranularity, &info.granularity, &properties,
             CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    info.largest_reservation = kLargestReservation;
  }
  CUuuid uuid;
  // In CUDA 12 the plain name gives every MIG instance the UUID of its card.
  TENON_CU(cuDeviceGetUuid_v2, &uuid, device);
  std::memcpy(info.uuid, uuid.bytes, sizeof info.uuid);
  TENON_CU(cuDeviceGetName, info.name, sizeof info.name - 1, device);
  TENON_CU(cuDeviceGetPCIBusId, info.pci_address, sizeof info.pci_address - 1, device);
  for (char& letter : info.pci_address) letter = static_cast<char>(std::tolower(letter));
  write_text(info.architecture,
             fmt::format("sm_{}.{}", known.compute_capability / 10, known.compute_capability % 10));
  write_text(info.driver_version, driver_version());
  return info;
}

Context retain_context(uint32_t ordinal) {
  CUcontext context = nullptr;
  TENON_CU(cuDevicePrimaryCtxRetain, &context, device_at(ordinal));
  return reinterpret_cast<Context>(context);
}

uint64_t native_handle(Context context) { return address_of(context); }

Context current_context() {
  CUcontext context = nullptr;
  TENON_CU(cuCtxGetCurrent, &context);
  return reinterpret_cast<Context>(context);
}

void make_current(Context context) {
  TENON_CU(cuCtxSetCurrent, reinterpret_cast<CUcontext>(context));
}

bool can_reach(uint32_t ordinal, uint32_t peer) {
  int can = 0;
  TENON_CU(cuDeviceCanAccessPeer, &can, device_at(ordinal), device_at(peer));
  return can != 0;
}

void enable_peer(Context peer) {
  const CUresult result = TENON_CU_TRY(cuCtxEnablePeerAccess, reinterpret_cast<CUcontext>(peer), 0);
  if (result != CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED)
    cuda::check(result, "cuCtxEnablePeerAccess");
}

tenon_address allocate(uint64_t bytes) {
  CUdeviceptr address = 0;
  TENON_CU(cuMemAlloc, &address, bytes);
  return address;
}

void free(tenon_address address) { TENON_CU_TRY(cuMemFree, address); }

uint64_t available_bytes() {
  size_t available = 0;
  size_t total = 0;
  TENON_CU(cuMemGetInfo, &available, &total);
  return available;
}

void pin(void* pointer, uint64_t bytes) {
  TENON_CU(cuMemHostRegister, pointer, bytes,
           CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
}

void unpin(void* pointer) { TENON_CU_TRY(cuMemHostUnregister, pointer); }

bool is_pinned(const void* pointer) {
  CUpointer_attribute which = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
  unsigned type = 0;
  void* answer = &type;
  TENON_CU(cuPointerGetAttributes, 1, &which, &answer, address_of(pointer));
  return type == CU_MEMORYTYPE_HOST;
}

tenon_address reserve(uint64_t bytes) {
  CUdeviceptr address = 0;
  TENON_CU(cuMemAddressReserve, &address, bytes, 0, 0, 0);
  return address;
}

void unreserve(tenon_address address, uint64_t bytes) {
  TENON_CU_TRY(cuMemAddressFree, address, bytes);
}

Page create_page(uint32_t ordinal, uint64_t bytes, bool exportable) {
  const CUmemAllocationProp properties = page_properties(ordinal, exportable);
  CUmemGenericAllocationHandle page = 0;
  TENON_CU(cuMemCreate, &page, bytes, &properties, 0);
  return reinterpret_cast<Page>(page);
}

void release_page(Page page) { TENON_CU_TRY(cuMemRelease, native(page)); }

void map(tenon_address address, uint64_t bytes, Page page) {
  TENON_CU(cuMemMap, address, bytes, 0, native(page), 0);
}

void unmap(tenon_address address, uint64_t bytes) { TENON_CU(cuMemUnmap, address, bytes); }

void set_access(tenon_address address, uint64_t bytes, uint32_t user_ordinal) {
  const CUmemAccessDesc access{location_of(user_ordinal), CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  TENON_CU(cuMemSetAccess, address, bytes, &access, 1);
}

int export_page(Page page) {
  int fd = -1;
  TENON_CU(cuMemExportToShareableHandle, &fd, native(page),
           CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
  return fd;
}

Page import_page(int fd) {
  CUmemGenericAllocationHandle page = 0;
  TENON_CU(cuMemImportFromShareableHandle, &page, reinterpret_cast<void*>(intptr_t{fd}),
           CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
  return reinterpret_cast<Page>(page);
}

}  // namespace tenon::gpu::driver
