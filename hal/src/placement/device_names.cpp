#include "hal/src/placement/device_names.hpp"

#include <algorithm>

#include "loader/discovery.hpp"
#include "loader/settings.hpp"

namespace tenon {
namespace {

struct NumberedDevice {
  Device* device;
  std::string type;  // in lower case
  uint32_t number;
};

bool is_same_card(const Device& first, const Device& second) {
  return first.slots().name != second.slots().name &&
         std::ranges::equal(first.info().uuid, second.info().uuid) &&
         std::ranges::any_of(first.info().uuid, [](uint8_t byte) { return byte != 0; });
}

std::vector<NumberedDevice> numbered_devices(Runtime& runtime) {
  std::vector<NumberedDevice> all;
  for (Device* device : runtime.devices()) {
    NumberedDevice next{device, lower_case(device->info().type), 0};
    for (const NumberedDevice& earlier : all) {
      if (earlier.type != next.type) continue;
      if (is_same_card(*earlier.device, *device)) {
        next.number = earlier.number;
        break;
      }
      next.number = std::max(next.number, earlier.number + 1);
    }
    all.push_back(std::move(next));
  }
  return all;
}

bool names_plugin(Runtime& runtime, const DevicePattern& pattern) {
  if (!pattern.is_short || !pattern.word) return false;
  const auto is_named = [&](const Runtime::Skipped* file) {
    return name_in_file_name(file->path) == pattern.word;
  };
  return std::ranges::count(runtime.plugin_names(), *pattern.word) != 0 ||
         std::ranges::any_of(runtime.skipped(), is_named);
}

template <class Value>
bool allows(const std::optional<Value>& field, const Value& value) {
  return !field || *field == value;
}

}  // namespace

DevicePattern read_device_name(Runtime& runtime, std::string_view name) {
  DevicePattern pattern = parse_device_name(name);
  if (pattern.is_short && pattern.word && pattern.word != "cpu" && pattern.word != "gpu" &&
      !names_plugin(runtime, pattern) && count_type(runtime, *pattern.word) == 0) {
    refuse_device_name(name, fmt::format("no plugin or type is called {}; {}", *pattern.word,
                                         describe_devices(runtime)));
  }
  return pattern;
}

std::vector<Device*> match_devices(Runtime& runtime, const DevicePattern& pattern) {
  std::vector<Device*> matches;
  if (names_plugin(runtime, pattern)) {
    matches = runtime.devices_of(*pattern.word);
    std::erase_if(matches,
                  [&](Device* device) { return !allows(pattern.number, device->ordinal()); });
    std::ranges::sort(matches, [](Device* a, Device* b) { return ranks_before(*a, *b); });
    return matches;
  }
  const RuntimeSettings& local = runtime.settings();
  if (!allows(pattern.job, local.job) || !allows(pattern.replica, local.replica) ||
      !allows(pattern.task, local.task)) {
    return matches;
  }
  for (const auto& [device, type, number] : numbered_devices(runtime)) {
    if (allows(pattern.word, type) && allows(pattern.number, number)) matches.push_back(device);
  }
  return matches;
}

Device& find_device(Runtime& runtime, std::string_view name) {
  const std::vector<Device*> matches = match_devices(runtime, read_device_name(runtime, name));
  if (matches.empty()) {
    if (name.empty()) fail(TENON_NOT_FOUND, "{}", describe_devices(runtime));
    fail(TENON_NOT_FOUND, "no device matches \"{}\"; {}", name, describe_devices(runtime));
  }
  return *matches.front();
}

std::string describe_devices(Runtime& runtime) {
  std::string text;
  for (const NumberedDevice& entry : numbered_devices(runtime)) {
    text += fmt::format("{} {} ({}:{})", text.empty() ? "the devices are" : ",",
                        entry.device->name(), entry.device->info().type, entry.number);
  }
  if (text.empty()) text = "there are no devices";
  for (const Runtime::Skipped* file : runtime.skipped()) {
    text += fmt::format("\n  skipped {}: {}", file->path, file->reason);
  }
  return text;
}

std::string full_name(const Device& device) {
  const RuntimeSettings& local = device.runtime().settings();
  const std::vector<NumberedDevice> all = numbered_devices(device.runtime());
  return fmt::format("/job:{}/replica:{}/task:{}/device:{}:{}", local.job, local.replica,
                     local.task, device.info().type,
                     std::ranges::find(all, &device, &NumberedDevice::device)->number);
}

uint32_t count_type(Runtime& runtime, std::string_view type) {
  const std::string wanted = lower_case(trimmed(type));
  uint32_t count = 0;
  for (const NumberedDevice& entry : numbered_devices(runtime)) {
    if (entry.type == wanted) count = std::max(count, entry.number + 1);
  }
  return count;
}

}  // namespace tenon
