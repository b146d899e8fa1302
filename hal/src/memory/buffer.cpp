#include "hal/src/memory/buffer.hpp"

#include "hal/src/device/quietly.hpp"
#include "hal/src/memory/pool.hpp"

namespace tenon {

Buffer::Buffer(Device& device, uint64_t bytes) : Buffer(device, nullptr, bytes) {}

Buffer::Buffer(Stream& stream, uint64_t bytes) : Buffer(stream.device(), &stream, bytes) {}

Buffer::Buffer(Device& device, Stream* stream, uint64_t bytes)
    : pool_(&default_pool(device)),
      stream_(stream),
      address_(pool_->allocate(stream, bytes)),
      bytes_(bytes) {}

Buffer& Buffer::operator=(Buffer&& other) noexcept {
  std::swap(pool_, other.pool_);
  std::swap(stream_, other.stream_);
  std::swap(address_, other.address_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

Buffer::~Buffer() {
  if (address_ != 0) quietly("freeing a buffer", [&] { pool_->free(stream_, address_); });
}

void Buffer::record_use(Stream& user) const {
  if (address_ != 0) pool_->record_use(address_, user);
}

void trim_default_pool(Device& device) { default_pool(device).trim(); }

}  // namespace tenon
