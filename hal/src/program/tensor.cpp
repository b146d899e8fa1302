#include "hal/src/program/tensor.hpp"

#include "hal/src/copy/copy.hpp"
#include "hal/src/device/runtime.hpp"

namespace tenon::program {
namespace {

// Queues the host's elements, and zeros for those that it lacks.
template <class DeviceOrStream>
void send_from_host(const Tensor& tensor, DeviceOrStream& where, tenon_address to) {
  const uint64_t given = tensor.host_bytes();
  upload(where, to, tensor.host_data(), given);
  if (given < tensor.bytes()) fill(where, to + given, tensor.bytes() - given, 0);
}

}  // namespace

Tensor::Tensor(const tenon_layout& dense, void* borrowed, uint64_t borrowed_bytes)
    : layout_(dense), data_(static_cast<std::byte*>(borrowed)), host_bytes_(borrowed_bytes) {
  require(borrowed || borrowed_bytes == 0, "the data is null, and its size {}", borrowed_bytes);
  if (borrowed_bytes > bytes() || borrowed_bytes % element_bytes(dense.type) != 0) {
    fail(TENON_INVALID_ARGUMENT, "{} bytes are not whole elements of {}, which takes {}",
         borrowed_bytes, describe(dense), bytes());
  }
  if (borrowed) return;
  host_bytes_ = bytes();
  data_ = owned_.emplace(host_bytes_).data();
}

Tensor::Tensor(const tenon_layout& dense, Device& device, tenon_address address) : layout_(dense) {
  require(address != 0 && address + bytes() > address && address % element_bytes(dense.type) == 0,
          "a tensor of {} cannot start at {:#x}", type_name(dense.type), address);
  location_ = {std::make_shared<Residence>(
                   Residence{device.runtime().shared_from_this(), &device, {}, address}),
               false};
}

void Tensor::require_host_memory() const {
  if (!data_) fail(TENON_FAILED_PRECONDITION, "the tensor has no memory on the host");
}

Tensor::Location Tensor::location() const {
  const std::lock_guard lock(mutex_);
  return location_;
}

IndexRange Tensor::host_range() const {
  const int64_t given = host_bytes_ / element_bytes(layout_.type);
  return range_of(dense_layout(layout_.type, {&given, 1}), data_);
}

Tensor::Location Tensor::moved(const Location& from, Device& device, tenon_address into) const {
  const auto to =
      std::make_shared<Residence>(Residence{device.runtime().shared_from_this(), &device});
  if (!into) to->owned = Buffer(device, bytes());
  to->address = into ? into : to->owned.address();
  if (!from.is_on_host) {
    copy_between(device, to->address, *from.residence->device, from.residence->address, bytes());
    return {to, false};
  }
  send_from_host(*this, device, to->address);
  // The owner of other memory may change it at any time.
  const bool may_index = !into && (layout_.type == TENON_I32 || layout_.type == TENON_I64);
  return {to, true, may_index ? std::optional(host_range()) : std::nullopt};
}

void Tensor::upload(Device& device, tenon_address into) {
  require_host_memory();
  const std::lock_guard lock(mutex_);
  const Residence* now = location_.residence.get();
  if (!now || now->device != &device || (into && into != now->address)) {
    location_ = moved(location_, device, into);
    return;
  }
  send_from_host(*this, device, now->address);
  location_.is_on_host = true;
  if (location_.range) location_.range = host_range();
}

void Tensor::download(bool keep) {
  require_host_memory();
  const std::lock_guard lock(mutex_);
  const Residence* now = location_.residence.get();
  if (!now) return;
  tenon::download(*now->device, data_, now->address, host_bytes_);
  location_.is_on_host = true;
  if (!keep) location_ = {};
}

void Tensor::note_written_on_device() {
  const std::lock_guard lock(mutex_);
  location_.is_on_host = !location_.residence;
  location_.range.reset();
}

Tensor::Location Tensor::copy_to(Device& device) const {
  Location from = location();
  from.is_on_host = !from.residence;
  Location copy = moved(from, device, 0);
  if (from.residence) copy.range = from.range;
  return copy;
}

void Tensor::send(const Location& from, Stream& stream, tenon_address to) const {
  // On a CPU, queuing the copy costs more than making it.
  if (!from.residence && stream.device().is_cpu() && host_bytes_ == bytes()) {
    return tenon::upload(stream.device(), to, data_, host_bytes_);
  }
  if (!from.residence) return send_from_host(*this, stream, to);
  copy_between(stream, stream.device(), to, *from.residence->device, from.residence->address,
               bytes());
}

std::optional<IndexRange> Tensor::range_in(const Location& from, const View& part) const {
  if (is_compact(part.layout) && span_bytes(part.layout) == bytes()) {
    return from.residence ? from.range : host_range();
  }
  if (from.residence || host_bytes_ < bytes()) return std::nullopt;
  return range_of(part.layout, data_ + part.offset_bytes());
}

void Bindings::set(const std::string& name, std::shared_ptr<Tensor> tensor) {
  const std::lock_guard lock(mutex_);
  tensors_[name].swap(tensor);
}

void Bindings::erase(const std::string& name) {
  const std::lock_guard lock(mutex_);
  tensors_.erase(name);
}

std::shared_ptr<Tensor> Bindings::find(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? nullptr : found->second;
}

void Bindings::bring_to_host(bool keep) {
  const std::lock_guard lock(mutex_);
  for (const auto& [name, tensor] : tensors_) {
    if (tensor->host_data()) tensor->download(keep);
  }
}

}  // namespace tenon::program
