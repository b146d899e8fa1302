#pragma once

#include <volk.h>

#include <atomic>
#include <vector>

#include "support/error.hpp"

namespace tenon::vulkan {

[[noreturn]] void throw_result(VkResult result, const char* call);

inline VkResult check(VkResult result, const char* call) {
  if (result < VK_SUCCESS) [[unlikely]]
    throw_result(result, call);
  return result;
}

// Set once the handlers that run at exit reach the driver and its layers, which are then unsafe to
// call. Objects that are released later are left to the system.
extern std::atomic<bool> is_exiting;

#define VK_CALL(function, ...) \
  check(is_exiting ? VK_ERROR_DEVICE_LOST : function(__VA_ARGS__), #function)

// For a function whose last parameter receives the handle. A failure leaves that undefined.
#define VK_CREATE(owned, function, ...) \
  (owned).create([&](auto* out_handle) { VK_CALL(function, __VA_ARGS__, out_handle); })

// For a wait whose last parameter is its time limit, which even at its longest may pass.
#define VK_WAIT(function, ...) \
  while (VK_CALL(function, __VA_ARGS__, UINT64_MAX) == VK_TIMEOUT) continue

// Calls a function that ends with a count and an array. `blank` carries the items' sType.
template <class Item, class Function, class... Arguments>
std::vector<Item> enumerate(const Item& blank, Function function, Arguments... arguments) {
  uint32_t count = 0;
  const auto call = [&](Item* items) {
    if constexpr (std::is_void_v<decltype(function(arguments..., &count, items))>) {
      function(arguments..., &count, items);
    } else {
      check(function(arguments..., &count, items), "listing devices");
    }
  };
  call(nullptr);
  std::vector<Item> items(count, blank);
  if (count != 0) call(items.data());
  items.resize(count);
  return items;
}

// An object of a VkDevice, with the function that destroys it.
template <class Handle, auto* Destroy>
class Owned {
 public:
  explicit Owned(VkDevice device) : device_(device) {}
  Owned(const Owned&) = delete;
  ~Owned() {
    if (!is_exiting) (*Destroy)(device_, handle_, nullptr);
  }

  template <class Make>
  void create(const Make& make) {
    Handle made = VK_NULL_HANDLE;
    make(&made);
    handle_ = made;
  }

  operator Handle() const { return handle_; }
  const Handle* address() const { return &handle_; }

 private:
  VkDevice device_;
  Handle handle_ = VK_NULL_HANDLE;
};

}  // namespace tenon::vulkan
