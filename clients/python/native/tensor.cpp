#include "clients/python/native/tensor.hpp"

#include "clients/python/native/array.hpp"

namespace tenon::python {
namespace {

View view_from(nb::handle shape, nb::handle dtype) {
  return {type_from(dtype), extents_from(shape)};
}

Ref<Tensor> empty(nb::handle shape, nb::handle dtype, nb::handle device, Pool* pool) {
  if (!pool) return Ref<Tensor>::make(view_from(shape, dtype), Device::from(device).pool());
  if (!device.is_none() && &Device::from(device) != &pool->device) {
    invalid("the pool is of {}, not of {}", pool->device.name, Device::from(device).name);
  }
  return Ref<Tensor>::make(view_from(shape, dtype), Ref(*pool));
}

nb::object zeros(nb::handle shape, nb::handle dtype, nb::handle device, Pool* pool) {
  const Ref<Tensor> made = empty(shape, dtype, device, pool);
  const View& view = made->view;
  check(without_gil(
      [&] { return tenon_fill(view.device->get(), view.address, view.bytes(), 0, 1); }));
  return made.object();
}

nb::object pinned(nb::handle shape, nb::handle dtype, nb::handle given) {
  View view = view_from(shape, dtype);
  const Device& device = Device::from(given);
  const auto memory =
      without_gil([&] { return std::make_shared<PinnedBuffer>(device.core, view.bytes()); });
  view.address = reinterpret_cast<uintptr_t>(memory->data());
  view.device = &Device::host();
  return Ref<Tensor>::make(view, memory).object();
}

nb::object tensor_at(nb::handle device, tenon_address address, nb::handle shape, nb::handle dtype,
                     nb::object owner) {
  View view = view_from(shape, dtype);
  view.device = &Device::from(device);
  view.address = address;
  if ((address == 0 && view.bytes() != 0) || address % size_of(view.type) != 0) {
    invalid("{:#x} cannot be the address of {}", address, view.describe());
  }
  return Ref<Tensor>::make(view, std::make_shared<nb::object>(std::move(owner))).object();
}

nb::object tensor_of(nb::handle data, nb::handle dtype, nb::handle device) {
  const Array source =
      Array::dense(data, dtype.is_none() ? tenon_type{TENON_TYPE_NONE} : type_from(dtype));
  const auto made =
      Ref<Tensor>::make(View(source.view.type, source.view.shape()), Device::from(device).pool());
  copy(Array::of(made.object()), source, nullptr);
  return made.object();
}

nb::object to_numpy(nb::handle_t<Tensor> tensor) {
  const Array source = Array::dense(tensor, TENON_TYPE_NONE);
  const Array target = Array::new_numpy(source.view);
  copy(target, source, nullptr);
  return target.object;
}

nb::object as_numpy(nb::handle_t<Tensor> tensor, nb::handle dtype, nb::handle copy) {
  if (copy.is(Py_False)) invalid("this would copy; numpy.from_dlpack shares a host tensor");
  const nb::object array = to_numpy(tensor);
  return dtype.is_none() ? array : array.attr("astype")(dtype, "copy"_a = false);
}

void order(Stream& earlier, Stream* next) {
  if (&earlier != next) next ? next->follow(earlier) : earlier.synchronize();
}

}  // namespace

Tensor::Tensor(const View& layout, const Ref<Pool>& pool, Stream* stream)
    : view(layout), pool_(pool) {
  view.device = &pool->device;
  view.is_read_only = false;
  view.address = pool->allocate(view.bytes(), stream);
  if (stream) hand_to(*stream);
}

Tensor::Tensor(const View& view, std::shared_ptr<void> owner)
    : view(view), owner_(std::move(owner)) {}

Tensor::~Tensor() {
  if (!pool_) {
    if (is_busy())
      last_stream_->use([](const cpp::Stream& core) { tenon_stream_synchronize(core.get()); });
    return;
  }
  tenon_pool* pool = pool_->core.get();
  tenon_stream* stream = is_busy() ? last_stream_->get() : nullptr;
  if (shared_on_) tenon_pool_record_use(pool, shared_on_->get(), view.address);
  if (stream && &last_stream_->device != view.device) {
    tenon_pool_record_use(pool, std::exchange(stream, nullptr), view.address);
  }
  tenon_pool_free(pool, stream, view.address);
}

void Tensor::hand_to(Stream& stream) {
  // Letting go of a stream may wait, and other threads run meanwhile.
  Ref<Stream> earlier;
  if (last_stream_.get() != &stream) earlier = std::exchange(last_stream_, Ref(stream));
  ticket_ = stream.new_ticket();
}

void Tensor::note_queued(Stream& stream) {
  const Ref<Stream> earlier =
      is_busy() && last_stream_.get() != &stream ? last_stream_ : Ref<Stream>();
  hand_to(stream);
  if (earlier) order(*earlier, &stream);
}

void Tensor::prepare_for(Use& next) {
  if (pool_) pool_->require_awake();
  if (shared_on_ && std::exchange(next.follows, shared_on_) != shared_on_)
    order(*shared_on_, next.stream);
  if (!is_busy() || last_stream_.get() == next.stream) return;
  const Ref<Stream> earlier = last_stream_;
  order(*earlier, next.stream);
}

void bind_tensors(nb::module_& module) {
  const auto dtype = "dtype"_a = "f32";
  const auto device = "device"_a = nb::none();
  const auto pool = "pool"_a = nb::none();
  nb::class_<Tensor> bound(module, "Tensor",
                           "Elements on a device. See tenon.tensor and tenon.from_dlpack.");
  bound
      .def_static("at", tensor_at, "device"_a, "address"_a, "shape"_a, dtype,
                  "owner"_a = nb::none())
      .def_prop_ro("shape", [](const Tensor& self) { return tuple_of(self.view.shape()); })
      .def_prop_ro("strides",
                   [](const Tensor& self) { return tuple_of({self.view.strides, self.view.rank}); })
      .def_prop_ro("dtype", [](const Tensor& self) { return name_of(self.view.type); })
      .def_prop_ro("nbytes", [](const Tensor& self) { return self.view.bytes(); })
      .def_prop_ro("address", [](const Tensor& self) { return self.view.address; })
      .def_prop_ro("device", [](const Tensor& self) { return nb::find(*self.view.device); })
      .def("numpy", to_numpy)
      .def("__array__", as_numpy, "dtype"_a = nb::none(), "copy"_a = nb::none())
      .def("__repr__",
           [](const Tensor& self) { return "<tenon.Tensor " + self.view.describe() + ">"; });
  bind_dlpack(bound);

  module.def(
      "empty",
      [](nb::handle shape, nb::handle type, nb::handle on, Pool* from) {
        return empty(shape, type, on, from).object();
      },
      "shape"_a, dtype, device, pool);
  module.def("zeros", zeros, "shape"_a, dtype, device, pool);
  module.def("pinned", pinned, "shape"_a, dtype, device);
  module.def("tensor", tensor_of, "data"_a, "dtype"_a = nb::none(), device);
  module.def(
      "from_dlpack", [](nb::handle array) { return from_dlpack(array).object(); }, "array"_a);
}

}  // namespace tenon::python
