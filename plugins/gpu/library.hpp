#pragma once

#include <map>
#include <mutex>
#include <type_traits>

#include "plugins/gpu/device.hpp"

namespace tenon::gpu {

// A launch may use dynamic shared memory up to the device's limit, less the kernel's static use.
class Kernel {
 public:
  using Handle = tenon_plugin_kernel;

  explicit Kernel(driver::Function function) : function_(function) {}

  // For a kernel whose only parameter is this struct, as Tenon's own are.
  template <class Arguments>
    requires std::is_trivially_copyable_v<Arguments>
  void launch(Stream& stream, const Launch& shape, const Arguments& arguments) const {
    const void* each = &arguments;
    driver::launch(stream.native, function_, shape, &each, std::as_bytes(std::span(&arguments, 1)));
  }

  // For any other kernel, after `learn_parameters`. `arguments` is a C struct of the parameters.
  void launch(Stream& stream, const Launch& launch, const void* arguments, size_t bytes) const;
  void learn_parameters() {
    std::call_once(learned_, [this] { parameters_ = driver::parameters_of(function_); });
  }

  // How many blocks fit on one multiprocessor at once.
  uint32_t resident_blocks(uint32_t threads, uint32_t shared_bytes) const {
    return driver::resident_blocks(function_, threads, shared_bytes);
  }

 private:
  driver::Function function_;
  std::once_flag learned_;
  std::optional<driver::Parameters> parameters_;
};

// A code image, as from driver::compile, loaded on one device. Make, use and destroy it inside
// Device::enter().
class Library {
 public:
  using Handle = tenon_plugin_library;

  Library(const Device& device, std::span<const std::byte> image);
  Library(const Library&) = delete;
  ~Library();

  // An `extern "C"` kernel, which lives as long as the library. Throws TENON_NOT_FOUND.
  Kernel& find(const std::string& name);

 private:
  const Device& device_;
  // With a zero byte after it, since it may be text. Some drivers go on reading it.
  Image image_;
  driver::Module module_;
  std::mutex mutex_;
  std::map<std::string, Kernel> kernels_;
};

}  // namespace tenon::gpu
