#include <numeric>

#include "plugins/vulkan/device.hpp"
#include "support/bytes.hpp"

namespace tenon::vulkan {

Device::Device(const Adapter& adapter)
    : gpu(Gpu::of(adapter)),
      byte_values(gpu, BufferKind::kPinned, 256),
      staging(gpu, BufferKind::kPinned, 2 * kMiB),
      staging_stream(gpu, gpu.service_queue()),
      shaders(gpu) {
  auto* values = pointer_at<uint8_t>(byte_values.address());
  std::iota(values, values + byte_values.bytes(), 0);
}

namespace {

using plugin::silent_slot;
using plugin::slot;

void count_devices(uint32_t* out_count) { *out_count = adapters().usable.size(); }

tenon_status list(void*, uint32_t* out_count, tenon_error* error) {
  const tenon_status status = slot<count_devices>(out_count, error);
  if (status == TENON_OK && *out_count == 0) write_text(error->message, adapters().reason);
  return status;
}

void describe_device(void*, uint32_t ordinal, tenon_device_info* out_info) {
  write_answer(out_info, adapter(ordinal).info, sizeof out_info->size, "device info");
}

void open_device(void*, uint32_t ordinal, Device** out_device) {
  *out_device = new Device(adapter(ordinal));
}

void close_device(Device& device) { delete &device; }

void libraries(void*, uint32_t ordinal, char* out_text) {
  write_text({out_text, TENON_TEXT_BYTES},
             fmt::format("shaders {} {}", TENON_SHADER_HASH,
                         adapter(ordinal).matrix_side ? "matrix" : "scalar"));
}

constexpr tenon_device_slots kDeviceSlots{TENON_DEVICE_SLOTS_SIZE, list, slot<describe_device>,
                                          slot<open_device>, silent_slot<close_device>};
constexpr tenon_operation_slots kOperationSlots =
    plugin::OperationSlots<Device, Stream>::table(slot<libraries>);

constexpr tenon_plugin kPlugin{.size = TENON_PLUGIN_SIZE,
                               .abi_major = TENON_ABI_MAJOR,
                               .abi_minor = TENON_ABI_MINOR,
                               .name = "vulkan",
                               .version = TENON_VERSION_TEXT,
                               .device = &kDeviceSlots,
                               .memory = &kMemorySlots,
                               .streams = &kStreamSlots,
                               .virtual_memory = &kVirtualMemorySlots,
                               .pinned_memory = &kPinnedMemorySlots,
                               .operations = &kOperationSlots,
                               .kernels = &kKernelSlots,
                               .graphs = &kGraphSlots};

}  // namespace
}  // namespace tenon::vulkan

const tenon_plugin* tenon_plugin_open(const tenon_services*) { return &tenon::vulkan::kPlugin; }
