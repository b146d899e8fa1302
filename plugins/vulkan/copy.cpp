#include <algorithm>

#include "plugins/vulkan/device.hpp"
#include "support/bytes.hpp"
#include "vulkan_shaders.h"

namespace tenon::vulkan {
namespace {

constexpr uint32_t kCopyThreads = 128;
constexpr uint64_t kBytesPerGroup = 64 * kCopyThreads;
constexpr uint64_t kMostGroups = 65535;

void copy_by_shader(Device& device, Stream& stream, std::span<const tenon_copy_range> ranges) {
  std::call_once(device.copier_made, [&] {
    device.copier.emplace(device.gpu, Shader(device.gpu, spirv_copy), "main",
                          std::array{kCopyThreads});
  });
  stream.run([&](VkCommandBuffer commands) {
    for (const tenon_copy_range& range : ranges) {
      const uint32_t groups = std::min(divide_up(range.bytes, kBytesPerGroup), kMostGroups);
      device.copier->dispatch(commands, {groups, 1, 1}, std::as_bytes(std::span(&range, 1)));
    }
  });
}

}  // namespace

void queue_copy(Device& device, Stream& stream, tenon_direction direction,
                std::span<const tenon_copy_range> ranges) {
  if (direction < TENON_TO_DEVICE || direction > TENON_ON_DEVICE)
    fail(TENON_UNSUPPORTED, "direction {} is unknown", direction);
  const AddressBook& targets = direction == TENON_TO_HOST ? device.pinned : device.memory;
  const AddressBook& sources = direction == TENON_TO_DEVICE ? device.pinned : device.memory;
  std::map<std::pair<VkBuffer, VkBuffer>, std::vector<VkBufferCopy>> regions;
  for (const tenon_copy_range& range : ranges) {
    const Slice to = targets.find(range.to, range.bytes);
    const Slice from = sources.find(range.from, range.bytes);
    regions[{from.buffer, to.buffer}].push_back({from.offset, to.offset, range.bytes});
  }
  // A GPU's cores move its own memory several times faster than its copy engine does. A software
  // driver's are slower, but older validation layers reject copy commands within one sparse page.
  const Adapter& adapter = device.gpu.adapter;
  if (direction == TENON_ON_DEVICE && adapter.has(TENON_FEATURE_OPERATIONS) &&
      (!adapter.has(TENON_FEATURE_SOFTWARE) || adapter.has(TENON_FEATURE_VIRTUAL_MEMORY))) {
    return copy_by_shader(device, stream, ranges);
  }
  stream.run([&](VkCommandBuffer commands) {
    for (const auto& [buffers, list] : regions)
      vkCmdCopyBuffer(commands, buffers.first, buffers.second, list.size(), list.data());
  });
}

}  // namespace tenon::vulkan
