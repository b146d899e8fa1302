#include "clients/onnx/model.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <fstream>

#include "clients/onnx/graph_reader.hpp"

namespace tenon::onnx {
namespace {

void parse(const std::filesystem::path& path, ::onnx::ModelProto& model, RawWeights& weights) {
  std::ifstream file(path, std::ios::binary);
  file.peek();
  if (!file)
    throw Exception(TENON_NOT_FOUND,
                    fmt::format("cannot read the file: {}", strerror(errno)).c_str());
  const size_t size = std::filesystem::is_regular_file(path) ? std::filesystem::file_size(path) : 0;
  if (size > INT32_MAX) {
    invalid("not an ONNX model: it is above the format's limit of 2 GiB");
  }
  if (file.eof()) invalid("not an ONNX model: the file is empty");
  // A pipe has no size, and a file of another format should be refused without reading all of it.
  constexpr int kVersionTag = ::onnx::ModelProto::kIrVersionFieldNumber << 3;
  const bool parsed = size != 0 && file.peek() == kVersionTag ? weights.parse(file, size, model)
                                                              : model.ParseFromIstream(&file);
  if (parsed && model.has_graph() && model.opset_import_size() != 0) return;
  file.clear();
  std::string start(64, '\0');
  file.seekg(0).read(start.data(), start.size());
  invalid("not an ONNX model: {}",
          start.starts_with("version https://git-lfs") ? "it is a Git LFS pointer; run git lfs pull"
          : start.starts_with("PK") ? "it is a zip archive, such as a PyTorch checkpoint"
                                    : "it is of another format, damaged or cut short");
}

tenon_type type_of(const ::onnx::ValueInfoProto& port, const char* role) {
  try {
    if (!port.type().has_tensor_type()) unsupported("only tensors are supported");
    return type_from_onnx(port.type().tensor_type().elem_type());
  } catch (const Exception& error) {
    unsupported("the {} \"{}\": {}", role, port.name(), error.what());
  }
}

DeclaredInput declare(const ::onnx::ValueInfoProto& port) {
  DeclaredInput input{port.name(), type_of(port, "input")};
  if (!port.type().tensor_type().has_shape()) return input;
  input.dimensions.emplace();
  for (const auto& dimension : port.type().tensor_type().shape().dim()) {
    Dimension& next = input.dimensions->emplace_back(Dimension{.symbol = dimension.dim_param()});
    if (dimension.has_dim_value() && dimension.dim_value() >= 0)
      next.extent = dimension.dim_value();
    if (next.symbol == "?") next.symbol.clear();
  }
  return input;
}

std::string text_of(const std::vector<Dimension>& dimensions) {
  std::vector<std::string> parts;
  for (const auto& [extent, symbol] : dimensions) {
    parts.push_back(extent ? std::to_string(*extent) : symbol.empty() ? "?" : symbol);
  }
  return fmt::format("[{}]", fmt::join(parts, ", "));
}

class Symbols {
 public:
  void learn(const DeclaredInput& input, const Extents& shape) {
    if (!input.dimensions) return;
    const auto fits = [](const Dimension& declared, int64_t extent) {
      return declared.extent.value_or(extent) == extent;
    };
    if (!std::ranges::equal(*input.dimensions, shape, fits)) {
      invalid("the input \"{}\" is {}, and was given the shape {}", input.name,
              text_of(*input.dimensions), onnx::text_of(shape));
    }
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const std::string& symbol = (*input.dimensions)[axis].symbol;
      if (!symbol.empty()) extents_[symbol].insert(shape[axis]);
    }
  }

  Extents shape_of(const DeclaredInput& input) {
    if (!input.dimensions)
      invalid("the input \"{}\" declares no shape, so it needs to be given one", input.name);
    Extents shape;
    for (const auto& [extent, symbol] : *input.dimensions) {
      // Exporters reuse one name for axes that may differ, so only an inferred shape needs
      // agreement.
      const std::set<int64_t>& seen = extents_[symbol];
      if (!extent && (seen.size() > 1 || (seen.empty() && !shape.empty()))) {
        invalid("the input \"{}\" is {}, so it needs to be given a shape", input.name,
                text_of(*input.dimensions));
      }
      shape.push_back(extent.value_or(seen.empty() ? 1 : *seen.begin()));
    }
    return shape;
  }

 private:
  std::map<std::string, std::set<int64_t>> extents_;
};

Symbol add_input(Builder& builder, const Port& port, const GivenInput* given) {
  constexpr int64_t kMostDecidingElements = 1024;
  Symbol symbol{0, port.type, port.shape};
  const int64_t count = count_elements(port.shape);
  if (count == 0) return symbol;
  symbol.value = builder.input(port.name, Shape(port.type, port.shape));
  if (given && given->elements && count <= kMostDecidingElements) {
    symbol.known = builder.constant(Shape(port.type, port.shape), given->elements->data(),
                                    given->elements->size());
  }
  return symbol;
}

template <class Body>
auto naming_the_file(const std::filesystem::path& file, const Body& body) {
  try {
    return body();
  } catch (const Exception& error) {
    throw Exception(error.status(), fmt::format("{}: {}", file.native(), error.what()).c_str());
  }
}

}  // namespace

Model::Model(const std::filesystem::path& file)
    : file_(file),
      proto_(std::make_unique<::onnx::ModelProto>()),
      weights_(std::make_unique<RawWeights>()) {
  naming_the_file(file, [&] {
    parse(file, *proto_, *weights_);
    if (const auto names = unsupported_operators(*proto_); !names.empty()) {
      unsupported("these operators are not supported: {}", fmt::join(names, ", "));
    }
    std::set<std::string_view> stored;
    for (const auto& tensor : proto_->graph().initializer()) stored.insert(tensor.name());
    for (const auto& port : proto_->graph().input()) {
      if (!stored.contains(port.name())) inputs_.push_back(declare(port));
    }
  });
}

Model::~Model() = default;

const DeclaredInput& Model::input(const std::string& name) const {
  const auto found = std::ranges::find(inputs_, name, &DeclaredInput::name);
  if (found != inputs_.end()) return *found;
  for (const auto& tensor : proto_->graph().initializer()) {
    if (tensor.name() == name)
      unsupported("\"{}\" has its value stored in the model, and cannot be given another", name);
  }
  std::vector<std::string_view> names;
  for (const DeclaredInput& other : inputs_) names.push_back(other.name);
  invalid("the model has no input \"{}\"; its inputs are: {}", name, fmt::join(names, ", "));
}

Lowered Model::lower(const GivenInputs& given, const std::string& function) const {
  return naming_the_file(file_, [&] {
    Symbols symbols;
    for (const auto& [name, value] : given) symbols.learn(input(name), value.shape);
    Builder builder;
    Scope scope{.opset = opset_in(proto_->opset_import(), 0)};
    std::vector<Port> inputs;
    for (const DeclaredInput& declared : inputs_) {
      const GivenInput* value = given.contains(declared.name) ? &given.at(declared.name) : nullptr;
      const Port port{declared.name, declared.type,
                      value ? value->shape : symbols.shape_of(declared)};
      if ((scope.symbols[port.name] = add_input(builder, port, value)).value)
        inputs.push_back(port);
    }
    const std::vector<Symbol> results =
        GraphReader(*proto_, file_, *weights_, builder).read(proto_->graph(), scope);
    std::vector<Port> outputs;
    std::vector<std::pair<std::string, Value>> named;
    std::set<std::string_view> seen;
    for (size_t i = 0; i < results.size(); ++i) {
      const auto& port = proto_->graph().output(i);
      if (!seen.insert(port.name()).second) continue;
      if (!results[i].value)
        unsupported("the output \"{}\" is an empty tensor, which is not supported", port.name());
      if (port.has_type() && type_of(port, "output") != results[i].type) {
        invalid("the output \"{}\" is declared as {}, and computed as {}", port.name(),
                name_of(type_of(port, "output")), name_of(results[i].type));
      }
      outputs.push_back({port.name(), results[i].type, results[i].shape});
      named.emplace_back(port.name(), results[i].value);
    }
    builder.function(function, named);
    return Lowered{std::move(builder), std::move(inputs), std::move(outputs)};
  });
}

}  // namespace tenon::onnx
