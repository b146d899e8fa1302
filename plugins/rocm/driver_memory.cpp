// Plain and pinned memory of plugins/gpu/driver.hpp.
#include "plugins/gpu/driver.hpp"
#include "plugins/rocm/api.hpp"
#include "support/bytes.hpp"
#include "support/error.hpp"

namespace tenon::gpu::driver {

tenon_address allocate(uint64_t bytes) {
  void* pointer = nullptr;
  TENON_HIP(hipMalloc, &pointer, bytes);
  return address_of(pointer);
}

void free(tenon_address address) { TENON_HIP_QUIETLY(hipFree, pointer_at(address)); }

uint64_t available_bytes() {
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  TENON_HIP(hipMemGetInfo, &free_bytes, &total_bytes);
  return free_bytes;
}

void pin(void* pointer, uint64_t bytes) {
  // HIP 6 would accept it, and `unpin` would then take the first owner's registration away.
  if (is_pinned(pointer) || is_pinned(static_cast<std::byte*>(pointer) + bytes - 1)) {
    fail(TENON_ALREADY_EXISTS, "the memory is pinned already");
  }
  TENON_HIP(hipHostRegister, pointer, bytes, hipHostRegisterPortable);
}

void unpin(void* pointer) { TENON_HIP_QUIETLY(hipHostUnregister, pointer); }

bool is_pinned(const void* pointer) { return rocm::is_memory_of(hipMemoryTypeHost, pointer); }

}  // namespace tenon::gpu::driver
