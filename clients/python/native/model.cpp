#include <nanobind/stl/filesystem.h>
#include <unistd.h>

#include <algorithm>

#include "clients/python/native/function.hpp"

namespace tenon::python {
namespace {

std::unique_ptr<onnx::Model> read_model(const std::filesystem::path& path) {
  if (access(path.c_str(), R_OK) != 0) {
    PyErr_SetFromErrnoWithFilename(PyExc_OSError, path.c_str());
    throw nb::python_error();
  }
  return without_gil([&] { return std::make_unique<onnx::Model>(path); });
}

Manager start_manager(const Device& device) {
  const ReleasedGil released;
  ManagerOptions options;
  options.flags = TENON_MANAGER_INLINE;
  Manager manager(runtime(), device.name, options);
  manager.start();
  return manager;
}

tenon_status check_signals(void*, uint32_t, uint32_t) {
  const nb::gil_scoped_acquire held;
  return PyErr_Occurred() || PyErr_CheckSignals() != 0 ? TENON_CANCELLED : TENON_OK;
}

// Ctrl-C ends it after the problem in hand. Only the main thread hears of signals.
void load_interruptibly(Manager& manager, const Module& module, LoadOptions options) {
  if (gettid() == getpid()) options.progress = check_signals;
  try {
    without_gil([&] { manager.load(module, options); });
  } catch (const Exception&) {
    if (PyErr_Occurred()) throw nb::python_error();
    throw;
  }
}

[[noreturn]] void wrong_call(const std::string& message) { throw nb::type_error(message.c_str()); }

struct Arguments {
  std::span<PyObject* const> positional;
  PyObject* names;  // a tuple, of the values
  std::span<PyObject* const> values;
};

class Model {
 public:
  Model(const std::filesystem::path& path, nb::handle device, const std::string& precision,
        const std::string& effort, bool deterministic, size_t max_shapes)
      : file_(read_model(path)),
        device_(Device::from(device)),
        manager_(start_manager(device_)),
        max_shapes_(max_shapes),
        decides_(file_->inputs().size()) {
    if (max_shapes == 0) invalid("max_shapes must be at least 1");
    options_.precision = choice("precision", precision, {"f32", "tf32", "f16", "bf16"});
    options_.effort = effort_named(effort);
    options_.flags = deterministic ? TENON_LOAD_DETERMINISTIC : 0;
  }

  nb::object run(const Arguments& arguments) {
    const auto [inputs, out, is_resident] = read_call(arguments);
    device_.pool()->require_awake();
    const std::shared_ptr<Function> function = function_for(inputs);
    const std::vector<Function::Port>& ports = function->outputs();
    const bool is_given = out.is_valid() && !out.is_none();
    Arrays outputs;
    for (const Function::Port& port : ports) {
      outputs.push_back(is_given ? given_output(out, port, ports.size())
                                 : new_output(port.view, is_resident));
    }
    function->run(inputs, outputs);
    if (is_given) return out;
    if (ports.size() == 1) return outputs[0].object;
    nb::dict by_name;
    for (size_t index = 0; index < ports.size(); ++index)
      by_name[ports[index].key] = outputs[index].object;
    return by_name;
  }

  Device& device() const { return device_; }

  nb::dict inputs() const {
    nb::dict ports;
    for (const auto& [name, type, dimensions] : file_->inputs()) {
      nb::list shape;
      for (const auto& [extent, symbol] : dimensions.value_or(std::vector<onnx::Dimension>())) {
        shape.append(extent ? nb::cast(*extent) : text(symbol.empty() ? "?" : symbol.c_str()));
      }
      ports[text(name.c_str())] =
          record("Port")(name_of(type), dimensions ? nb::object(nb::tuple(shape)) : nb::none());
    }
    return ports;
  }

  nb::object report() const {
    if (functions_.empty()) throw Exception(TENON_FAILED_PRECONDITION, "the model has not run yet");
    const std::shared_ptr<Function> latest = functions_.front();
    const tenon_report_summary summary = latest->summary();
    return record("ModelReport")(summary.steps, summary.tuned, summary.cache_hits,
                                 summary.fallback_ops, summary.constant_bytes,
                                 summary.working_bytes + summary.workspace_bytes);
  }

 private:
  struct Call {
    Arrays inputs;
    nb::object out;
    bool is_resident = false;  // outputs stay on the device
  };

  Call read_call(const Arguments& arguments) const {
    Call call;
    const auto& [positional, names, values] = arguments;
    const std::vector<onnx::DeclaredInput>& declared = file_->inputs();
    boost::container::small_vector<nb::object, 4> given(declared.size());
    const auto give = [&](nb::handle name, nb::handle value) {
      const onnx::DeclaredInput& input = file_->input(nb::str(name).c_str());
      nb::object& slot = given[&input - declared.data()];
      if (slot.is_valid()) wrong_call(fmt::format("the input \"{}\" is given twice", input.name));
      slot = nb::borrow(value);
    };
    if (positional.size() == 1 && is_mapping(positional[0])) {
      for (const nb::handle item : nb::handle(positional[0]).attr("items")())
        give(item[0], item[1]);
    } else if (positional.size() > declared.size()) {
      wrong_call(
          fmt::format("the model takes {} inputs, not {}", declared.size(), positional.size()));
    } else {
      for (size_t index = 0; index < positional.size(); ++index)
        given[index] = nb::borrow(positional[index]);
    }
    for (size_t index = 0; index < values.size(); ++index) {
      PyObject* name = PyTuple_GET_ITEM(names, index);
      if (PyUnicode_CompareWithASCIIString(name, "out") == 0) {
        call.out = nb::borrow(values[index]);
      } else {
        give(name, values[index]);
      }
    }
    for (size_t index = 0; index < declared.size(); ++index) {
      if (!given[index].is_valid())
        wrong_call(fmt::format("the input \"{}\" is missing", declared[index].name));
      call.inputs.push_back(Array::dense(given[index], declared[index].type));
      call.is_resident |= !call.inputs.back().view.is_on_host() || as<Tensor>(given[index]);
    }
    return call;
  }

  static bool is_mapping(nb::handle value) {
    return PyType_HasFeature(Py_TYPE(value.ptr()), Py_TPFLAGS_MAPPING);
  }

  Array new_output(const View& layout, bool is_resident) {
    if (!is_resident && layout.type != TENON_BF16) return Array::new_numpy(layout);
    return Array::from(Ref<Tensor>::make(layout, device_.pool()));
  }

  static Array given_output(nb::handle out, const Function::Port& port, size_t count) {
    if (count != 1 && !is_mapping(out))
      wrong_call("the model has several outputs, so `out` is a dict");
    Array array = Array::writable(is_mapping(out) ? nb::object(out[port.key]) : nb::borrow(out));
    if (array.view.has_layout_of(port.view)) return array;
    View wanted = port.view;
    wanted.device = array.view.device;
    invalid("the output \"{}\" needs {}, and was given {}", port.name, wanted.describe(),
            array.view.describe());
  }

  // The latest comes first. Other threads may run at any step, so each step looks anew.
  std::shared_ptr<Function> find(const Arrays& inputs) {
    if (functions_.empty()) return nullptr;
    if (std::shared_ptr<Function> latest = functions_.front(); latest->suits(inputs)) return latest;
    for (const std::shared_ptr<Function>& function : std::vector(functions_)) {
      if (!function->suits(inputs)) continue;
      std::erase(functions_, function);
      functions_.insert(functions_.begin(), function);
      return function;
    }
    return nullptr;
  }

  std::shared_ptr<Function> function_for(const Arrays& inputs) {
    if (std::shared_ptr<Function> found = find(inputs)) return found;
    const auto lock = without_gil([&] { return std::unique_lock(loading_); });
    if (std::shared_ptr<Function> found = find(inputs)) return found;

    std::vector<std::string> elements;
    for (const Array& input : inputs) {
      const bool is_small = input.view.bytes() / size_of(input.view.type) <= kMostDecidingElements;
      elements.push_back(is_small ? elements_of(input) : "");
    }
    const std::string name = fmt::format("shapes {}", ++loads_);
    const onnx::Lowered lowered = without_gil([&] { return lower(inputs, elements, name); });
    while (functions_.size() >= max_shapes_) {
      const std::shared_ptr<Function> oldest = std::move(functions_.back());
      functions_.pop_back();
    }
    load_interruptibly(manager_, lowered.module, options_);
    auto function = std::make_shared<Function>(manager_, name, lowered, file_->inputs(), inputs,
                                               std::move(elements));
    functions_.insert(functions_.begin(), function);
    return function;
  }

  // Keeps the elements of as few inputs as it can, since other values there mean another load.
  onnx::Lowered lower(const Arrays& inputs, std::vector<std::string>& elements,
                      const std::string& name) {
    const auto attempt = [&] {
      onnx::GivenInputs given;
      for (size_t index = 0; index < inputs.size(); ++index) {
        onnx::GivenInput& input = given[file_->inputs()[index].name];
        input.shape.assign(inputs[index].view.shape().begin(), inputs[index].view.shape().end());
        if (decides_[index] && !elements[index].empty())
          input.elements = std::as_bytes(std::span(elements[index]));
      }
      return file_->lower(given, name);
    };
    const auto attempt_if_supported = [&]() -> std::optional<onnx::Lowered> {
      try {
        return attempt();
      } catch (const Exception& error) {
        if (error.status() != TENON_UNSUPPORTED) throw;
        return std::nullopt;
      }
    };
    std::optional<onnx::Lowered> lowered = attempt_if_supported();
    if (!lowered) {
      const std::vector<bool> before = std::exchange(decides_, std::vector(inputs.size(), true));
      try {
        lowered = attempt();
      } catch (...) {
        decides_ = before;
        throw;
      }
      for (size_t index = 0; index < inputs.size(); ++index) {
        decides_[index] = false;
        if (elements[index].empty()) continue;
        std::optional<onnx::Lowered> looser = attempt_if_supported();
        decides_[index] = !looser;
        if (looser) lowered = std::move(looser);
      }
    }
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (!decides_[index]) elements[index].clear();
    }
    return std::move(*lowered);
  }

  static constexpr uint64_t kMostDecidingElements = 1024;

  std::unique_ptr<onnx::Model> file_;
  Device& device_;
  Manager manager_;
  LoadOptions options_;
  size_t max_shapes_;
  std::vector<std::shared_ptr<Function>> functions_;
  std::mutex loading_;         // guards the next two
  std::vector<bool> decides_;  // by input: whether its elements decide a shape
  uint64_t loads_ = 0;
};

// nanobind would build a tuple and a dict for each call, which is a third of a small run's cost.
PyObject* run_model(PyObject* self, PyObject* const* given, Py_ssize_t count, PyObject* names) {
  try {
    const size_t named = names ? PyTuple_GET_SIZE(names) : 0;
    if (!nb::inst_ready(self)) wrong_call("the model's __init__ has not run");
    return nb::inst_ptr<Model>(self)
        ->run({{given, given + count}, names, {given + count, named}})
        .release()
        .ptr();
  } catch (...) {
    return raise_current_exception();
  }
}

}  // namespace

void bind_models(nb::module_& module) {
  nb::class_<Model>(module, "Model",
                    "An ONNX model on a device. It is tuned and loaded on its first run with each "
                    "set of input shapes.")
      .def(nb::init<const std::filesystem::path&, nb::handle, const std::string&,
                    const std::string&, bool, size_t>(),
           "path"_a, "device"_a = nb::none(), nb::kw_only(), "precision"_a = "f32",
           "tune"_a = "quick", "deterministic"_a = false, "max_shapes"_a = 8)
      .def("report", &Model::report)
      .def_prop_ro("inputs", &Model::inputs)
      .def_prop_ro("device", [](const Model& self) { return nb::find(self.device()); });

  static PyMethodDef run{"run",
                         reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(run_model)),
                         METH_FASTCALL | METH_KEYWORDS,
                         "run($self, /, *inputs, out=None, **named)\n--\n\n"
                         "Takes inputs in order, by name or as one mapping. Returns the output, or "
                         "a dict of several."};
  const nb::handle type = nb::type<Model>();
  type.attr("run") =
      nb::steal(PyDescr_NewMethod(reinterpret_cast<PyTypeObject*>(type.ptr()), &run));
}

}  // namespace tenon::python
