#include "clients/python/native/array.hpp"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <optional>

namespace tenon::python {
namespace {

constexpr int kNumpyTypes[] = {NPY_NOTYPE, NPY_FLOAT32, NPY_FLOAT16, NPY_NOTYPE,
                               NPY_INT8,   NPY_INT32,   NPY_INT64,   NPY_BOOL};

// The host computes straight into a result that is aligned so, and otherwise copies it there.
constexpr uint64_t kArrayAlignment = 256;
constexpr uint64_t kLargeBytes = 16 << 10;

PyArrayObject* raw_array(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

nb::object checked(PyObject* made) {
  if (!made) throw nb::python_error();
  return nb::steal(made);
}

// NumPy's C interface takes a tenth of the time of DLPack or the buffer protocol.
std::optional<Array> plain_numpy(nb::handle given) {
  PyArrayObject* array = raw_array(given);
  tenon_type type = TENON_F32;
  while (type <= TENON_BOOL && kNumpyTypes[type] != PyArray_TYPE(array)) ++type;
  const size_t rank = PyArray_NDIM(array);
  if (type > TENON_BOOL || rank > TENON_MAX_RANK || !PyArray_ISBEHAVED_RO(array))
    return std::nullopt;
  int64_t strides[TENON_MAX_RANK];
  const bool is_dense = PyArray_IS_C_CONTIGUOUS(array);
  for (size_t axis = 0; axis < rank && !is_dense; ++axis) {
    strides[axis] = PyArray_STRIDES(array)[axis] / size_of(type);
    if (strides[axis] < 0) return std::nullopt;
  }
  Array found{View(type, {PyArray_DIMS(array), rank}, is_dense ? nullptr : strides),
              nb::borrow(given)};
  found.view.address = reinterpret_cast<uintptr_t>(PyArray_DATA(array));
  found.view.is_read_only = !PyArray_ISWRITEABLE(array);
  return found;
}

std::optional<Array> quickly(nb::handle given) {
  if (Tensor* tensor = as<Tensor>(given)) return Array{tensor->view, nb::borrow(given), tensor};
  if (PyArray_Check(given.ptr())) return plain_numpy(given);
  const Ref<Tensor> imported = try_quick_import(given);
  return imported ? std::optional(Array::from(imported)) : std::nullopt;
}

}  // namespace

void import_numpy() {
  if (_import_array() < 0) throw nb::python_error();
}

Array Array::of(nb::handle given) {
  std::optional<Array> found = quickly(given);
  return found ? std::move(*found) : from(from_dlpack(given));
}

Array Array::writable(nb::handle given) {
  Array found = of(given);
  if (found.view.is_read_only) invalid("the target, {}, is read-only", found.view.describe());
  return found;
}

Array Array::dense(nb::handle given, tenon_type type) {
  std::optional<Array> found = quickly(given);
  if (found && found->view.is_dense() && (type == TENON_TYPE_NONE || type == found->view.type)) {
    return std::move(*found);
  }
  return of(nb::module_::import_("tenon._convert").attr("dense")(given, name_of(type)));
}

Array Array::new_numpy(const View& like) {
  if (like.type == TENON_BF16) {
    throw nb::type_error("NumPy has no bf16; convert with tenon.tensor(x, \"f32\", x.device)");
  }
  const int rank = static_cast<int>(like.rank);
  const int type = kNumpyTypes[like.type];
  if (like.bytes() < kLargeBytes)
    return *plain_numpy(checked(PyArray_SimpleNew(rank, like.extents, type)));
  const npy_intp padded = static_cast<npy_intp>(like.bytes() + kArrayAlignment);
  nb::object memory = checked(PyArray_SimpleNew(1, &padded, NPY_INT8));
  char* start = PyArray_BYTES(raw_array(memory));
  start += -reinterpret_cast<uintptr_t>(start) % kArrayAlignment;
  const nb::object made = checked(PyArray_SimpleNewFromData(rank, like.extents, type, start));
  if (PyArray_SetBaseObject(raw_array(made), memory.release().ptr()) != 0) throw nb::python_error();
  return *plain_numpy(made);
}

}  // namespace tenon::python
