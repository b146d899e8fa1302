#include <algorithm>
#include <map>
#include <mutex>

#include "tests/rocm/hip_on_cuda/forward.hpp"

using namespace hip_on_cuda;

namespace {

using Handle = hipMemGenericAllocationHandle_t;

struct Mappings {
  std::mutex mutex;
  std::map<const void*, size_t> bytes;
};
Mappings& mappings = *new Mappings;

bool is_page_of_a_device(const hipMemAllocationProp& prop) {
  return prop.type == hipMemAllocationTypePinned && prop.location.type == hipMemLocationTypeDevice;
}

CUmemAllocationProp translated(const hipMemAllocationProp& prop) {
  return {CU_MEM_ALLOCATION_TYPE_PINNED,
          static_cast<CUmemAllocationHandleType>(prop.requestedHandleType),
          {CU_MEM_LOCATION_TYPE_DEVICE, prop.location.id}};
}

// HIP 7.0 refuses access where a reservation holds pages of several sizes. Here the whole process
// counts.
bool has_refused_sizes() {
  const bool equal_pages = release() == release(7, 0);
  const std::lock_guard lock(mappings.mutex);
  return equal_pages && std::ranges::any_of(mappings.bytes, [](const auto& mapping) {
           return mapping.second != mappings.bytes.begin()->second;
         });
}

}  // namespace

bool hip_on_cuda::leaves_its_page(const void* start, size_t bytes) {
  const std::lock_guard lock(mappings.mutex);
  const auto after = mappings.bytes.upper_bound(start);
  if (after == mappings.bytes.begin()) return false;
  const auto& [page, page_bytes] = *std::prev(after);
  const size_t offset = address(start) - address(page);
  return offset < page_bytes && offset + bytes > page_bytes;
}

hipError_t hipMalloc(void** ptr, size_t size) {
  return FORWARD(cuMemAlloc, as<CUdeviceptr*>(ptr), size);
}

hipError_t hipFree(void* ptr) { return FORWARD(cuMemFree, address(ptr)); }

hipError_t hipMemGetInfo(size_t* free, size_t* total) { return FORWARD(cuMemGetInfo, free, total); }

hipError_t hipHostRegister(void* hostPtr, size_t sizeBytes, unsigned flags) {
  const hipError_t result = FORWARD(cuMemHostRegister, hostPtr, sizeBytes, flags);
  return result == hipErrorHostMemoryAlreadyRegistered ? hipSuccess : result;
}

hipError_t hipHostUnregister(void* hostPtr) { return FORWARD(cuMemHostUnregister, hostPtr); }

hipError_t hipPointerGetAttributes(hipPointerAttribute_t* attributes, const void* ptr) {
  if (leaves_its_page(ptr, SIZE_MAX / 2)) {
    *attributes = {hipMemoryTypeDevice};
    return hipSuccess;
  }
  unsigned type = 0;
  const hipError_t result =
      FORWARD(cuPointerGetAttribute, &type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address(ptr));
  const hipMemoryType known = type == CU_MEMORYTYPE_HOST ? hipMemoryTypeHost : hipMemoryTypeDevice;
  *attributes = {known};
  return result;
}

hipError_t hipMemGetAllocationGranularity(size_t* granularity, const hipMemAllocationProp* prop,
                                          hipMemAllocationGranularity_flags) {
  if (!is_page_of_a_device(*prop)) return refuse();
  const CUmemAllocationProp properties = translated(*prop);
  return FORWARD(cuMemGetAllocationGranularity, granularity, &properties,
                 CU_MEM_ALLOC_GRANULARITY_MINIMUM);
}

hipError_t hipMemAddressReserve(void** ptr, size_t size, size_t alignment, void* addr,
                                unsigned long long flags) {
  return FORWARD(cuMemAddressReserve, as<CUdeviceptr*>(ptr), size, alignment, address(addr), flags);
}

hipError_t hipMemAddressFree(void* devPtr, size_t size) {
  return FORWARD(cuMemAddressFree, address(devPtr), size);
}

hipError_t hipMemCreate(Handle* handle, size_t size, const hipMemAllocationProp* prop,
                        unsigned long long flags) {
  if (!is_page_of_a_device(*prop)) return refuse();
  const CUmemAllocationProp properties = translated(*prop);
  return FORWARD(cuMemCreate, as<CUmemGenericAllocationHandle*>(handle), size, &properties, flags);
}

hipError_t hipMemRelease(Handle handle) { return FORWARD(cuMemRelease, address(handle)); }

hipError_t hipMemMap(void* ptr, size_t size, size_t offset, Handle handle,
                     unsigned long long flags) {
  if (offset != 0) return refuse();
  const hipError_t result = FORWARD(cuMemMap, address(ptr), size, 0, address(handle), flags);
  const std::lock_guard lock(mappings.mutex);
  if (result == hipSuccess) mappings.bytes[ptr] = size;
  return hipSuccess;  // HIP only logs a failure
}

// HIP takes exactly one mapping, where CUDA also takes several neighbours.
hipError_t hipMemUnmap(void* ptr, size_t size) {
  {
    const std::lock_guard lock(mappings.mutex);
    const auto mapping = mappings.bytes.find(ptr);
    if (mapping == mappings.bytes.end() || mapping->second != size) crash("not one mapping");
    mappings.bytes.erase(mapping);
  }
  return FORWARD(cuMemUnmap, address(ptr), size);
}

hipError_t hipMemSetAccess(void* ptr, size_t size, const hipMemAccessDesc* desc, size_t count) {
  if (count != 1 || desc->location.type != hipMemLocationTypeDevice) return refuse();
  if (has_refused_sizes()) return refuse();
  const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, desc->location.id},
                               static_cast<CUmemAccess_flags>(desc->flags)};
  return FORWARD(cuMemSetAccess, address(ptr), size, &access, 1);
}

hipError_t hipMemExportToShareableHandle(void* shareableHandle, Handle handle,
                                         hipMemAllocationHandleType handleType,
                                         unsigned long long flags) {
  return FORWARD(cuMemExportToShareableHandle, shareableHandle, address(handle),
                 static_cast<CUmemAllocationHandleType>(handleType), flags);
}

hipError_t hipMemImportFromShareableHandle(Handle* handle, void* osHandle,
                                           hipMemAllocationHandleType shHandleType) {
  if (release() < release(7, 1)) osHandle = as<void*>(intptr_t{*static_cast<int*>(osHandle)});
  return FORWARD(cuMemImportFromShareableHandle, as<CUmemGenericAllocationHandle*>(handle),
                 osHandle, static_cast<CUmemAllocationHandleType>(shHandleType));
}
