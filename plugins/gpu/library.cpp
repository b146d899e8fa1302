#include "plugins/gpu/library.hpp"

#include <algorithm>
#include <boost/container/small_vector.hpp>

#include "plugins/gpu/image_bounds.hpp"

namespace tenon::gpu {

void Kernel::launch(Stream& stream, const Launch& launch, const void* arguments,
                    size_t bytes) const {
  const auto* packed = static_cast<const std::byte*>(arguments);
  if (!parameters_)
    return driver::launch(stream.native, function_, launch, nullptr, {packed, bytes});
  require(bytes >= parameters_->bytes, "the kernel takes {} bytes of arguments, and got {}",
          parameters_->bytes, bytes);
  boost::container::small_vector<const void*, 32> each;
  for (const size_t offset : parameters_->offsets) each.push_back(packed + offset);
  driver::launch(stream.native, function_, launch, each.data(), {packed, bytes});
}

Library::Library(const Device& device, std::span<const std::byte> image)
    : device_(device), image_(image.size() + 1) {
  require(is_whole_image(image), "the code image is cut short");
  std::ranges::copy(image, image_.begin());
  module_ = driver::load_module(image_.data());
}

Library::~Library() { driver::unload_module(module_); }

Kernel& Library::find(const std::string& name) {
  const std::lock_guard lock(mutex_);
  if (const auto known = kernels_.find(name); known != kernels_.end()) return known->second;
  if (name.empty()) fail(TENON_NOT_FOUND, "no kernel has an empty name");
  const driver::Function function = driver::find_function(module_, name.c_str());
  driver::allow_shared_bytes(function, device_.limits().shared_bytes);
  return kernels_.emplace(name, function).first->second;
}

}  // namespace tenon::gpu
