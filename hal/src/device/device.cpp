#include "hal/src/device/device.hpp"

#include <bit>
#include <tuple>

#include "hal/src/device/layer.hpp"
#include "hal/src/device/runtime.hpp"
#include "loader/log.hpp"
#include "loader/settings.hpp"

namespace tenon {
namespace {

constexpr char kUnknownIdentity[] = "Unknown Graphics Device";

template <class... Fields>
void terminate_texts(Fields&... fields) {
  ((fields[sizeof fields - 1] = '\0'), ...);
}

// The rest of the core divides by these numbers and parses this type.
void check_info(const tenon_device_info& info, const std::string& name) {
  require(is_word(info.type), "{}: its type \"{}\" is not a word", name, info.type);
  require(std::has_single_bit(info.alignment) && info.alignment >= TENON_MIN_ALIGNMENT,
          "{}: its alignment {} is not a power of two of {} or more", name, info.alignment,
          TENON_MIN_ALIGNMENT);
  require(!(info.features & TENON_FEATURE_VIRTUAL_MEMORY) || std::has_single_bit(info.granularity),
          "{}: its granularity {} is not a power of two", name, info.granularity);
}

int type_rank(const Device& device) {
  if (device.is_cpu()) return 1;
  return device.has(TENON_FEATURE_SOFTWARE) ? 2 : 0;
}

}  // namespace

Device::Device(Runtime& runtime, ServiceKeeper& keeper, const PluginTable& plugin, uint32_t ordinal)
    : runtime_(runtime),
      keeper_(keeper),
      ordinal_(ordinal),
      name_(fmt::format("{}:{}", plugin.name, ordinal)) {
  info_.size = TENON_DEVICE_INFO_SIZE;
  tenon_error error{};
  const tenon_status status = plugin.device.describe(plugin.context, ordinal, &info_, &error);
  if (status != TENON_OK) throw_failure("describe", status, error);
  info_.size = TENON_DEVICE_INFO_SIZE;
  terminate_texts(info_.type, info_.pci_address, info_.name, info_.architecture,
                  info_.driver_version);
  info_.features &= plugin.possible_features();
  check_info(info_, name_);
  slots_ = plugin.narrowed_to(info_.features);
  if (runtime.validates() || runtime.trace()) {
    layer_ = std::make_unique<Layer>(slots_, name_, info_.features, runtime.validates(),
                                     runtime.trace());
    slots_ = layer_->table();
    if (layer_->validator) validator_ = &*layer_->validator;
  }
  identity_ = is_identified() ? fmt::format("{} {} with {}B RAM and {} cores", info_.name,
                                            info_.architecture, info_.memory_bytes, info_.cores)
                              : kUnknownIdentity;
}

Device::~Device() {
  if (handle_) release(slots_.device.close);
}

tenon_plugin_device* Device::open_or_refuse() {
  if (tenon_plugin_device* opened = handle_.load(std::memory_order_acquire)) {
    if (!is_inherited()) return opened;
    fail(
        TENON_FAILED_PRECONDITION,
        "{}: the device was opened before this process was forked, and cannot be used in the child",
        name_);
  }
  const std::lock_guard lock(opening_);
  if (!handle_) {
    tenon_plugin_device* opened = nullptr;
    tenon_error error{};
    const tenon_status status = slots_.device.open(slots_.context, ordinal_, &opened, &error);
    if (status != TENON_OK) throw_failure("open", status, error);
    if (!opened) fail(TENON_INTERNAL, "{}: open: the plugin gave a null handle", name_);
    log(TENON_LOG_INFO, "{}: opened {}", name_, identity_);
    opened_at_ = {};
    handle_.store(opened, std::memory_order_release);
  }
  return handle_;
}

void Device::throw_unsupported(const char* what) const {
  fail(TENON_UNSUPPORTED, "{}: {}: the device does not offer this", name_, what);
}

void Device::throw_failure(const char* what, tenon_status status, const tenon_error& error) const {
  const std::string_view cause = read_text(error.message);
  fail(status, "{}: {}: {}", name_, what, cause.empty() ? status_name(status) : cause);
}

bool ranks_before(const Device& first, const Device& second) {
  const auto rank = [](const Device& device) {
    return std::tuple(type_rank(device), device.has(TENON_FEATURE_PORTABLE_API),
                      std::string_view(device.slots().name), device.ordinal());
  };
  return rank(first) < rank(second);
}

}  // namespace tenon
