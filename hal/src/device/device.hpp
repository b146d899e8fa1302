#pragma once

#include <string>

#include "hal/src/device/services.hpp"
#include "hal/src/device/tracked.hpp"
#include "loader/plugin_table.hpp"
#include "support/error.hpp"
#include "support/fork.hpp"

namespace tenon {

class Runtime;
class Validator;
struct Layer;

// One device of one plugin. It is opened by the first call that needs it.
class Device : public Tracked {
 public:
  Device(Runtime& runtime, ServiceKeeper& keeper, const PluginTable& plugin, uint32_t ordinal);
  ~Device();

  Runtime& runtime() const { return runtime_; }
  uint32_t ordinal() const { return ordinal_; }
  const std::string& name() const { return name_; }
  const tenon_device_info& info() const { return info_; }
  bool has(tenon_features features) const { return (info_.features & features) == features; }
  bool is_cpu() const { return std::string_view(info_.type) == "CPU"; }

  const std::string& identity() const { return identity_; }
  bool is_identified() const { return info_.name[0] != '\0'; }

  // The slots of features that this device lacks are null.
  const PluginTable& slots() const { return slots_; }

  // Null without TENON_VALIDATE.
  Validator* validator() const { return validator_; }

  tenon_plugin_device* handle() {
    tenon_plugin_device* opened = handle_.load(std::memory_order_acquire);
    return opened && !opened_at_.inherited() ? opened : open_or_refuse();
  }

  // As device.call("allocate", device.slots().memory.allocate, bytes, &address). A failure throws,
  // naming the device, the call and the cause; a null slot is TENON_UNSUPPORTED.
  template <class Slot, class... Arguments>
  [[gnu::always_inline]] void call(const char* what, Slot slot, Arguments... arguments) {
    if (!slot) [[unlikely]]
      throw_unsupported(what);
    tenon_error error;
    error.message[0] = '\0';
    const tenon_status status = slot(handle(), arguments..., &error);
    if (status != TENON_OK) [[unlikely]]
      throw_failure(what, status, error);
  }

  // Calls a slot that gives something back to the plugin. A forked child leaves it to the parent.
  template <class Slot, class... Arguments>
  void release(Slot slot, Arguments... arguments) noexcept {
    if (!is_inherited()) slot(handle_.load(std::memory_order_acquire), arguments...);
  }

  // Whether this is an accelerator that the parent of this process had opened.
  bool is_inherited() const { return opened_at_.inherited() && !is_cpu(); }

  template <class Service>
  Service& service() {
    return services_.get<Service>(*this, keeper_);
  }

 private:
  tenon_plugin_device* open_or_refuse();
  [[noreturn]] void throw_unsupported(const char* what) const;
  [[noreturn]] void throw_failure(const char* what, tenon_status status,
                                  const tenon_error& error) const;

  std::atomic<tenon_plugin_device*> handle_ = nullptr;
  ForkMark opened_at_;
  Validator* validator_ = nullptr;
  Runtime& runtime_;
  ServiceKeeper& keeper_;
  uint32_t ordinal_;
  std::string name_;
  tenon_device_info info_{};
  std::string identity_;
  std::unique_ptr<Layer> layer_;
  PluginTable slots_;
  std::mutex opening_;
  Services<Device> services_;
};

// The order of preference for running operations.
bool ranks_before(const Device& first, const Device& second);

}  // namespace tenon
