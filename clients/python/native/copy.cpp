#include <tenon/cpp/copy.hpp>

#include "clients/python/native/array.hpp"

namespace tenon::python {
namespace {

// `where` is a device or a stream.
template <class Where>
void copy_within(const Where& where, const Device& device, const View& to, const View& from) {
  if (to.is_usable_by(device) && from.is_usable_by(device)) {
    cpp::copy(where, to.address, from.address, to.bytes());
  } else if (from.is_on_host()) {
    upload(where, to.address, from.pointer(), to.bytes());
  } else {
    download(where, to.pointer(), from.address, to.bytes());
  }
}

bool spans_devices(const View& to, const View& from) {
  return !to.is_on_host() && !from.is_on_host() && to.device != from.device;
}

void copy_now(const View& to, const View& from) {
  const ReleasedGil released;
  if (spans_devices(to, from)) {
    return copy_between(to.device->core, to.address, from.device->core, from.address, to.bytes());
  }
  const Device* device = to.is_on_host() && from.device ? from.device : to.device;
  if (device) return copy_within(device->core, *device, to, from);
  memcpy(to.pointer(), from.pointer(), to.bytes());
}

void queue_copy(const View& to, const View& from, Stream& stream) {
  const Device& device = stream.device;
  if (!to.is_usable_by(device) && !from.is_usable_by(device)) {
    invalid("a stream of {} cannot copy {} to {}", device.name, from.describe(), to.describe());
  }
  const Device& target = to.is_on_host() ? device : *to.device;
  const Device& source = from.is_on_host() ? device : *from.device;
  stream.use([&](const cpp::Stream& core) {
    if (&target == &source) return copy_within(core, device, to, from);
    copy_between(core, target.core, to.address, source.core, from.address, to.bytes());
  });
}

}  // namespace

void copy(const Array& target, const Array& source, Stream* stream) {
  const View& to = target.view;
  const View& from = source.view;
  if (!to.is_dense()) invalid("the target, {}, is not contiguous", to.describe());
  if (!to.has_shape_of(from)) invalid("{} cannot be copied to {}", from.describe(), to.describe());
  if (to.bytes() == 0) return;
  const bool is_one_memory = to.is_on_host() ? from.is_on_host() : to.device == from.device;
  if (is_one_memory && to.address < from.address + to.bytes() &&
      from.address < to.address + to.bytes()) {
    invalid("the source and the target of a copy overlap");
  }
  Use use{stream};
  source.prepare_for(use);
  target.prepare_for(use);
  if (!stream) return copy_now(to, from);
  queue_copy(to, from, *stream);
  source.note_queued(*stream);
  target.note_queued(*stream);
}

void bind_copies(nb::module_& module) {
  module.def(
      "copy",
      [](nb::handle target, nb::handle source, Stream* stream) {
        const Array to = Array::writable(target);
        copy(to, Array::dense(source, to.view.type), stream);
      },
      "target"_a, "source"_a, "stream"_a = nb::none());
  module.def(
      "upload",
      [](const Device& device, tenon_address to, uintptr_t from, uint64_t bytes) {
        upload(device.core, to, reinterpret_cast<const void*>(from), bytes);
      },
      "device"_a, "to"_a, "host_address"_a, "bytes"_a, Waits());
  module.def(
      "download",
      [](const Device& device, uintptr_t to, tenon_address from, uint64_t bytes) {
        download(device.core, reinterpret_cast<void*>(to), from, bytes);
      },
      "device"_a, "host_address"_a, "source"_a, "bytes"_a, Waits());
}

}  // namespace tenon::python
