#include "clients/python/native/function.hpp"

#include <algorithm>

namespace tenon::python {

std::string elements_of(const Array& array) {
  std::string bytes(array.view.bytes(), '\0');
  Array target{View(array.view.type, array.view.shape())};
  target.view.address = reinterpret_cast<uintptr_t>(bytes.data());
  copy(target, array, nullptr);
  return bytes;
}

Function::Function(Manager& manager, std::string name, const onnx::Lowered& lowered,
                   const std::vector<onnx::DeclaredInput>& declared, const Arrays& inputs,
                   std::vector<std::string> elements)
    : manager_(manager), name_(std::move(name)), elements_(std::move(elements)) {
  for (size_t index = 0; index < inputs.size(); ++index) {
    inputs_.push_back({declared[index].name, {}, inputs[index].view});
  }
  for (const auto& [output, type, shape] : lowered.outputs) {
    outputs_.push_back({output, text(output.c_str()), View(type, shape)});
    same_input_.push_back(std::ranges::find(inputs_, output, &Port::name) - inputs_.begin());
  }
}

Function::~Function() {
  without_gil([&] { tenon_manager_evict(manager_.get(), name_.c_str(), nullptr, nullptr); });
}

bool Function::suits(const Arrays& inputs) const {
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (!inputs[index].view.has_shape_of(inputs_[index].view)) return false;
    if (!elements_[index].empty() && elements_[index] != elements_of(inputs[index])) return false;
  }
  return true;
}

void Function::bind(Bound& bound, size_t position, const std::string& name,
                    const Array& array) const {
  const View& view = array.view;
  const std::pair<const Device*, tenon_address> place(view.device, view.address);
  if (bound.places[position] == place || view.bytes() == 0) return;
  const tenon_shape shape = view.c_shape();
  tenon_tensor* made = nullptr;
  check(view.is_on_host()
            ? tenon_tensor_create(&shape, view.pointer(), view.bytes(), &made)
            : tenon_tensor_create_resident(view.device->get(), &shape, view.address, &made));
  bound.bindings.set(name, cpp::Tensor(made));
  bound.places[position] = place;
}

void Function::run(const Arrays& inputs, const Arrays& outputs) {
  Use at_once;
  for (const Array& array : inputs) array.prepare_for(at_once);
  for (const Array& array : outputs) array.prepare_for(at_once);
  std::unique_ptr<Bound> bound = spare_ ? std::move(spare_) : std::make_unique<Bound>();
  bound->places.resize(inputs.size() + outputs.size());
  for (size_t index = 0; index < inputs.size(); ++index)
    bind(*bound, index, inputs_[index].name, inputs[index]);
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (same_input_[index] < inputs.size()) {
      copy(outputs[index], inputs[same_input_[index]], nullptr);
    } else {
      bind(*bound, inputs.size() + index, outputs_[index].name, outputs[index]);
    }
  }
  without_gil([&] { manager_.run(name_, bound->bindings); });
  spare_ = std::move(bound);
}

}  // namespace tenon::python
