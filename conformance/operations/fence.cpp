#include "conformance/operations/fence.hpp"

#include <dlfcn.h>

namespace tenon::conformance {
namespace {

using Mark = void (*)(tenon_address start, size_t bytes);

const auto poison = reinterpret_cast<Mark>(dlsym(RTLD_DEFAULT, "__asan_poison_memory_region"));
const auto unpoison = reinterpret_cast<Mark>(dlsym(RTLD_DEFAULT, "__asan_unpoison_memory_region"));

}  // namespace

Fence::Fence(const Device& device, tenon_address start, uint64_t bytes)
    : start_(start), bytes_(bytes), stands_(poison && device.has(TENON_FEATURE_HOST_ADDRESSABLE)) {
  if (stands_) poison(start, bytes);
}

void Fence::allow(tenon_address start, uint64_t bytes) const {
  if (stands_) unpoison(start, bytes);
}

}  // namespace tenon::conformance
