#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <boost/container/static_vector.hpp>
#include <tenon/cpp/operation.hpp>

#include "clients/python/native/array.hpp"

namespace tenon::python {
namespace {

// Every allocator gives this much, so that later arrays are likely to suit the operation too.
constexpr uint32_t kAlignment = 16;

View strided_view(tenon_type type, nb::handle shape, nb::handle strides) {
  const Extents extents = extents_from(shape);
  const Extents steps = extents_from(strides);
  if (extents.size() != steps.size()) invalid("a shape and its strides differ in length");
  return {type, extents, steps.data()};
}

tenon_layout layout_of(const View& view, tenon_address address) {
  tenon_layout layout{view.type, view.rank, 0,
                      address % kAlignment ? size_of(view.type) : kAlignment};
  std::ranges::copy(view.extents, layout.shape);
  std::ranges::copy(view.strides, layout.strides);
  return layout;
}

void read_attributes(const nb::dict& given, tenon_problem& problem) {
  const auto read = [&]<class Field>(const char* name, Field& field) {
    if (given.contains(name)) field = nb::cast<Field>(given[name]);
  };
  const auto read_axes = [&](const char* name, std::span<int32_t> field) {
    if (!given.contains(name)) return;
    const Extents values = extents_from(given[name]);
    if (values.size() > field.size() ||
        !std::ranges::all_of(values, std::in_range<int32_t, int64_t>)) {
      invalid("the {} is out of range", name);
    }
    std::ranges::copy(values, field.begin());
  };
  read("math", problem.math);
  read("flags", problem.flags);
  read_axes("window", problem.window);
  read_axes("stride", problem.stride);
  read_axes("dilation", problem.dilation);
  read_axes("pad_before", problem.pad_before);
  read_axes("pad_after", problem.pad_after);
  read("groups", problem.groups);
  read("combine", problem.combine);
  read("reduction", problem.reduction);
  read("activation", problem.activation);
  read("alpha", problem.alpha);
  read("beta", problem.beta);
  read("scale", problem.scale);
  read("epsilon", problem.epsilon);
}

class Operation {
 public:
  // `result` is (dtype, shape, strides) as the caller sees it. `out` is (shape, strides) and each
  // input (operand, example, shape, strides), as the problem sees them.
  Operation(tenon_op op, const nb::tuple& result, const nb::tuple& out, const nb::list& inputs,
            const nb::dict& attributes, const std::string& effort)
      : device_(*nb::cast<const Tensor&>(inputs[0][1]).view.device),
        result_(strided_view(type_from(result[0]), result[1], result[2])) {
    result_.device = &device_;
    Problem problem(op);
    read_attributes(attributes, problem);
    problem.operands[TENON_OUT] = layout_of(strided_view(result_.type, out[0], out[1]), 0);
    for (const nb::handle input : inputs) {
      const auto operand = nb::cast<tenon_operand>(input[0]);
      const View& example = nb::cast<const Tensor&>(input[1]).view;
      if (operand == TENON_OUT || operand >= TENON_OPERAND_COUNT)
        invalid("there is no input {}", operand);
      if (!example.is_usable_by(device_)) {
        invalid("the operands are on both {} and {}", device_.name, example.device->name);
      }
      problem.operands[operand] =
          layout_of(strided_view(example.type, input[2], input[3]), example.address);
      inputs_.push_back({operand, example});
    }
    const TuningOptions options(effort_named(effort));
    core_ = without_gil([&] { return cpp::Operation(device_.core, problem, options); });
  }

  ~Operation() {
    without_gil([&] { core_ = {}; });
  }

  // None marks an absent array, as it does for the examples.
  nb::object run(nb::handle arguments, nb::handle out, Stream* stream) {
    boost::container::small_vector<nb::handle, TENON_OPERAND_COUNT> given;
    for (const nb::handle array : nb::borrow<nb::tuple>(arguments)) {
      if (!array.is_none()) given.push_back(array);
    }
    if (given.size() != inputs_.size()) {
      throw nb::type_error(
          fmt::format("the operation takes {} arrays, not {}", inputs_.size(), given.size())
              .c_str());
    }
    boost::container::static_vector<Array, TENON_OPERAND_COUNT> arrays;
    cpp::Operation::Operands addresses{};
    for (size_t index = 0; index < inputs_.size(); ++index) {
      const View& view = arrays.emplace_back(Array::of(given[index])).view;
      require_like(view, inputs_[index].example);
      addresses[inputs_[index].operand] = view.address;
    }
    const View& target =
        arrays
            .emplace_back(out.is_none()
                              ? Array::from(Ref<Tensor>::make(result_, device_.pool(), stream))
                              : Array::writable(out))
            .view;
    require_like(target, result_);
    addresses[TENON_OUT] = target.address;

    Use use{stream};
    for (const Array& array : arrays) array.prepare_for(use);
    (stream ? *stream : device_.own_stream()).use([&](const cpp::Stream& core) {
      core_.run(core, addresses);
      if (!stream) core.synchronize();
    });
    if (stream) {
      for (const Array& array : arrays) array.note_queued(*stream);
    }
    return out.is_none() ? arrays.back().object : nb::borrow(out);
  }

  nb::object report() const {
    constexpr const char* kSources[] = {"", "cached", "raced", "checked"};
    const tenon_tuning_report report = core_.report();
    return record("OperationReport")(text(report.problem), kSources[report.source],
                                     text(report.winner), text(report.first_guess),
                                     report.winner_nanoseconds, report.first_guess_nanoseconds,
                                     report.workspace_bytes);
  }

 private:
  struct Input {
    tenon_operand operand;
    View example;
  };

  void require_like(const View& given, const View& tuned) const {
    if (given.has_layout_of(tuned) && given.is_usable_by(device_)) return;
    invalid("the operation was tuned for {}, and was given {}", tuned.describe(), given.describe());
  }

  Device& device_;
  View result_;
  boost::container::static_vector<Input, TENON_OPERAND_COUNT - 1> inputs_;
  cpp::Operation core_;
};

// As a slot, since Python's way to a bound __call__ is a third of a small run's cost.
PyObject* call_operation(PyObject* self, PyObject* arrays, PyObject* named) {
  try {
    if (!nb::inst_ready(self)) throw nb::type_error("the operation's __init__ has not run");
    nb::handle out = Py_None;
    Stream* stream = nullptr;
    PyObject* name = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t at = 0; named && PyDict_Next(named, &at, &name, &value);) {
      const bool is_text = PyUnicode_Check(name);
      if (is_text && PyUnicode_CompareWithASCIIString(name, "out") == 0) {
        out = value;
      } else if (!is_text || PyUnicode_CompareWithASCIIString(name, "stream") != 0) {
        throw nb::type_error(
            "an operation takes its arrays in order, and `out` and `stream` by name");
      } else if (value != Py_None && !nb::try_cast(nb::handle(value), stream)) {
        throw nb::type_error("`stream` is a tenon.Stream; Stream.adopt wraps another library's");
      }
    }
    return nb::inst_ptr<Operation>(self)->run(arrays, out, stream).release().ptr();
  } catch (...) {
    return raise_current_exception();
  }
}

}  // namespace

void bind_operations(nb::module_& module) {
  static const PyType_Slot kSlots[] = {{Py_tp_call, reinterpret_cast<void*>(call_operation)}, {}};
  nb::class_<Operation>(module, "Operation", "One tuned operation. See tenon.tune.",
                        nb::type_slots(kSlots))
      .def(nb::init<tenon_op, const nb::tuple&, const nb::tuple&, const nb::list&, const nb::dict&,
                    const std::string&>())
      .def("report", &Operation::report);
}

}  // namespace tenon::python
