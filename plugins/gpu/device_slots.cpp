#include <pthread.h>

#include <cstdlib>

#include "plugins/gpu/slots.hpp"

namespace tenon::gpu {
namespace {

using plugin::silent_slot;
using plugin::slot;

constexpr tenon_features kCommonFeatures = TENON_FEATURE_STREAMS | TENON_FEATURE_QUEUED_PAGEABLE |
                                           TENON_FEATURE_PINNED_MEMORY | TENON_FEATURE_OPERATIONS |
                                           TENON_FEATURE_KERNELS | TENON_FEATURE_PEER_ACCESS |
                                           TENON_FEATURE_NATIVE_HANDLES;

struct Census {
  uint32_t count = 0;
  tenon_error why_none{};
};

Census take_census() {
  Census census;
  std::string reason = "the driver found no device";
  try {
    census.count = driver::start();
  } catch (const Error& error) {
    reason = fmt::format("the driver is not usable: {}", error.what());
  }
  if (const char* visible = std::getenv(driver::kVisibleDevices)) {
    reason = fmt::format("{} ({} is \"{}\")", reason, driver::kVisibleDevices, visible);
  }
  write_text(census.why_none.message, reason);
  if (census.count != 0) pthread_atfork(nullptr, nullptr, [] { forked_from_driver = true; });
  return census;
}

const Census& census() {
  static const Census taken = take_census();
  return taken;
}

tenon_status list(void*, uint32_t* out_count, tenon_error* error) noexcept {
  try {
    *out_count = census().count;
    if (*out_count == 0) *error = census().why_none;
    return TENON_OK;
  } catch (...) {
    return describe_current_exception(error->message);
  }
}

void describe(void*, uint32_t ordinal, tenon_device_info* out_info) {
  require_ordinal(ordinal);
  tenon_device_info info = driver::describe(ordinal);
  info.size = TENON_DEVICE_INFO_SIZE;
  info.features |= kCommonFeatures;
  info.largest_allocation = info.memory_bytes;
  write_text(info.type, "GPU");
  write_answer(out_info, info, TENON_SIZE_THROUGH(tenon_device_info, kernel_format), "device info");
}

void open(void*, uint32_t ordinal, Device** out_device) {
  require_ordinal(ordinal);
  const RelaxedCapture relaxed;
  *out_device = new Device(ordinal);
}

void close(Device& device) {
  const auto current = device.enter();
  delete &device;
}

}  // namespace

void require_ordinal(uint32_t ordinal) {
  require_own_driver();
  if (ordinal >= census().count) {
    fail(TENON_NOT_FOUND, "there is no device {}: the driver has {}", ordinal, census().count);
  }
}

const tenon_device_slots kDeviceSlots{TENON_DEVICE_SLOTS_SIZE, list, slot<describe>, slot<open>,
                                      silent_slot<close>};

}  // namespace tenon::gpu
