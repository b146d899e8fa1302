#include <nanobind/ndarray.h>

#include <algorithm>
#include <map>

#include "clients/python/native/exchange_api.hpp"
#include "clients/python/native/tensor.hpp"

namespace tenon::python {
namespace {

using Code = nb::dlpack::dtype_code;
using Imported = nb::ndarray<nb::ro>;

nb::dlpack::dtype dlpack_type(tenon_type type) {
  constexpr Code kCodes[] = {Code::Float, Code::Float, Code::Bfloat, Code::Int,
                             Code::Int,   Code::Int,   Code::Bool};
  return {static_cast<uint8_t>(kCodes[type - TENON_F32]), static_cast<uint8_t>(8 * size_of(type)),
          1};
}

tenon_type type_of(nb::dlpack::dtype given) {
  for (tenon_type type = TENON_F32; type <= TENON_BOOL; ++type) {
    if (dlpack_type(type) == given) return type;
  }
  return TENON_TYPE_NONE;
}

std::string describe(nb::dlpack::dtype type) {
  const Code code{type.code};
  const char* kind = code == Code::Int       ? "int"
                     : code == Code::UInt    ? "uint"
                     : code == Code::Complex ? "complex"
                                             : "float";
  return fmt::format("{}{}", kind, type.bits);
}

Device& find_device(int type, int id) {
  switch (type) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value:
    case nb::device::rocm_host::value:
      return Device::host();
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value:
      return Device::from(nb::cast(fmt::format("cuda:{}", id)));
    case nb::device::rocm::value:
      return Device::from(nb::cast(fmt::format("rocm:{}", id)));
    default:
      throw nb::buffer_error(fmt::format("Tenon cannot use DLPack's device type {}", type).c_str());
  }
}

Device& device_of(int type, int id) {
  static auto& known = *new std::map<std::pair<int, int>, Device*>;
  Device*& device = known[{type, id}];
  if (!device) device = &find_device(type, id);
  return *device;
}

// DLPack's number for the driver's default stream.
int default_stream_number(const Device& device) {
  return device.dlpack_type == nb::device::cuda::value ? 1 : 0;
}

nb::object capsule_of(nb::handle array, const Device& device) {
  const nb::object method = array.attr("__dlpack__");
  const nb::object stream = device.is_host ? nb::none() : nb::cast(default_stream_number(device));
  try {
    return method("stream"_a = stream, "max_version"_a = nb::make_tuple(1, 0));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
    return method("stream"_a = stream);
  }
}

Ref<Tensor> adopt(const nb::dlpack::dltensor& given, bool is_read_only,
                  std::shared_ptr<void> owner) {
  const tenon_type type = type_of(given.dtype);
  if (type == TENON_TYPE_NONE) {
    throw nb::type_error(
        fmt::format("the array's type, {}, is none of f32, f16, bf16, i8, i32, i64 and bool",
                    describe(given.dtype))
            .c_str());
  }
  View view(type, {given.shape, static_cast<size_t>(given.ndim)}, given.strides);
  view.address = reinterpret_cast<uintptr_t>(given.data) + given.byte_offset;
  view.device = &device_of(given.device.device_type, given.device.device_id);
  view.is_read_only = is_read_only;
  if (view.address % size_of(type) != 0) invalid("the array's elements are not aligned");
  auto tensor = Ref<Tensor>::make(view, std::move(owner));
  tensor->share();
  return tensor;
}

const exchange::Api* exchange_api_of(nb::handle array) {
  static const nb::handle name = PyUnicode_InternFromString(exchange::kAttribute);
  const nb::object capsule = nb::getattr(array.type(), name, nb::none());
  if (!PyCapsule_IsValid(capsule.ptr(), exchange::kCapsuleName)) return nullptr;
  const auto* api = static_cast<const exchange::Api*>(
      PyCapsule_GetPointer(capsule.ptr(), exchange::kCapsuleName));
  while (api && api->major != 1) api = api->earlier;
  return api;
}

// PyTorch may keep a tensor's sign in a flag, as for conj().imag, and exports it without.
bool is_negated(nb::handle array) {
  static const nb::handle name = PyUnicode_InternFromString("is_neg");
  const nb::object method = nb::getattr(array.type(), name, nb::none());
  return !method.is_none() && method(array).is(Py_True);
}

nb::tuple dlpack_device(const Tensor& tensor) {
  const Device& device = *tensor.view.device;
  if (device.dlpack_type == 0) {
    throw nb::buffer_error(
        fmt::format("DLPack cannot share the memory of {}; numpy() copies it", device.name)
            .c_str());
  }
  return nb::make_tuple(device.dlpack_type, device.dlpack_id);
}

// Orders the consumer's stream after Tenon's work.
void hand_over(Tensor& tensor, nb::handle stream) {
  Device& device = *tensor.view.device;
  const int64_t number =
      stream.is_none() ? default_stream_number(device) : nb::cast<int64_t>(stream);
  Use use{number == default_stream_number(device) ? device.default_stream() : nullptr};
  tensor.prepare_for(use);
  tensor.share();
}

template <class... Access>
nb::object exporter_of(const Tensor& tensor) {
  const View& view = tensor.view;
  size_t shape[TENON_MAX_RANK];
  std::ranges::copy(view.extents, shape);
  return nb::cast(nb::ndarray<nb::array_api, Access...>(
                      view.pointer(), view.rank, shape, nb::find(tensor), view.strides,
                      dlpack_type(view.type), view.device->dlpack_type, view.device->dlpack_id),
                  nb::rv_policy::reference);
}

nb::object to_dlpack(Tensor& tensor, nb::handle stream, nb::handle max_version,
                     nb::handle dl_device, nb::handle copy) {
  dlpack_device(tensor);
  if (copy.is(Py_True)) {
    const nb::object fresh = nb::module_::import_("tenon").attr("tensor")(
        nb::find(tensor), "device"_a = nb::find(*tensor.view.device));
    return to_dlpack(nb::cast<Tensor&>(fresh), stream, max_version, dl_device, nb::none());
  }
  if (tensor.view.is_read_only && (max_version.is_none() || nb::cast<int>(max_version[0]) < 1)) {
    throw nb::buffer_error("the tensor is read-only, which DLPack before 1.0 cannot say");
  }
  hand_over(tensor, stream);
  const nb::object exporter =
      tensor.view.is_read_only ? exporter_of<nb::ro>(tensor) : exporter_of<>(tensor);
  return exporter.attr("__dlpack__")("max_version"_a = max_version, "dl_device"_a = dl_device);
}

}  // namespace

Ref<Tensor> try_quick_import(nb::handle array) {
  const exchange::Api* api = exchange_api_of(array);
  if (!api || is_negated(array)) return {};
  exchange::Managed* managed = nullptr;
  if (api->share(array.ptr(), &managed) != 0) throw nb::python_error();
  std::shared_ptr<void> owner(managed, [](exchange::Managed* done) {
    if (done->deleter) done->deleter(done);
  });
  const auto [type, id] = managed->tensor.device;
  void* stream = nullptr;
  if (!device_of(type, id).is_host && api->current_stream(type, id, &stream) != 0)
    throw nb::python_error();
  // Tenon follows the default stream by itself. With any other, __dlpack__ does the ordering.
  if (stream || type_of(managed->tensor.dtype) == TENON_TYPE_NONE) return {};
  return adopt(managed->tensor, managed->flags & exchange::kReadOnly, std::move(owner));
}

Ref<Tensor> from_dlpack(nb::handle array) {
  if (Tensor* tensor = as<Tensor>(array)) return Ref(*tensor);
  if (Ref<Tensor> tensor = try_quick_import(array)) return tensor;
  if (!nb::hasattr(array, "__dlpack_device__")) {
    throw nb::type_error(
        fmt::format("{} is not an array with DLPack", nb::inst_name(array).c_str()).c_str());
  }
  if (is_negated(array)) {
    throw nb::buffer_error("the tensor's memory holds its values negated; call resolve_neg()");
  }
  const nb::object place = array.attr("__dlpack_device__")();
  Device& device = device_of(nb::cast<int>(nb::int_(place[0])), nb::cast<int>(place[1]));
  const nb::object capsule = capsule_of(array, device);
  const auto imported = std::make_shared<Imported>();
  nb::ndarray<> writable;
  if (nb::try_cast(capsule, writable, false)) {
    *imported = Imported(writable);
  } else if (!nb::try_cast(capsule, *imported, false)) {
    throw nb::buffer_error("__dlpack__ gave no usable capsule");
  }
  return adopt({const_cast<void*>(imported->data()),
                {imported->device_type(), imported->device_id()},
                static_cast<int32_t>(imported->ndim()),
                imported->dtype(),
                const_cast<int64_t*>(imported->shape_ptr()),
                const_cast<int64_t*>(imported->stride_ptr())},
               !writable.is_valid(), imported);
}

void bind_dlpack(nb::class_<Tensor>& bound) {
  bound.def("__dlpack_device__", dlpack_device);
  bound.def("__dlpack__", to_dlpack, nb::kw_only(), "stream"_a = nb::none(),
            "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none());
}

}  // namespace tenon::python
