#pragma once

#include <map>
#include <optional>
#include <string_view>

#include "clients/onnx/builder.hpp"

namespace onnx {
class AttributeProto;
}

namespace tenon::onnx {

class TensorReader;

// A value of the ONNX graph. A module has no empty values, so an empty tensor has only its shape.
struct Symbol {
  Value value = 0;
  tenon_type type = TENON_TYPE_NONE;
  Extents shape;
  Value known = 0;         // the same as a constant, if its elements are known while loading
  bool is_double = false;  // float64 in the model, and so rounded here
};

using Attributes = std::map<std::string, const ::onnx::AttributeProto*, std::less<>>;

// One node, as a lowering sees it. Reading an attribute marks it as understood.
class Node {
 public:
  Node(Builder& builder, const TensorReader& tensors, int64_t version,
       std::vector<const Symbol*> inputs, Attributes attributes, size_t outputs);

  Builder& build;
  const int64_t opset;
  const size_t output_count;

  size_t input_count() const { return inputs_.size(); }
  bool has(size_t input) const { return input < inputs_.size() && inputs_[input]; }
  const Symbol& symbol(size_t input) const;
  const Extents& shape(size_t input = 0) const { return symbol(input).shape; }
  int64_t rank(size_t input = 0) const { return std::ssize(shape(input)); }
  tenon_type type(size_t input = 0) const { return symbol(input).type; }
  // Refuses an empty tensor.
  Value value(size_t input = 0) const;
  Value value_or_none(size_t input) const { return has(input) ? value(input) : 0; }

  // Whether it is the same on every run.
  bool is_constant(size_t input) const { return symbol(input).known == symbol(input).value; }
  // These refuse an input whose elements are not known while loading.
  Extents integers(size_t input) const;
  int64_t single_integer(size_t input) const;
  float single_real(size_t input) const;

  int64_t integer(std::string_view attribute, std::optional<int64_t> otherwise = {});
  float real(std::string_view attribute, float otherwise);
  std::string text(std::string_view attribute, const std::string& otherwise);
  std::optional<Extents> list(std::string_view attribute);
  // For a list that later opsets moved from an attribute to an input.
  std::optional<Extents> list(std::string_view attribute, size_t input);
  // The attribute as a constant, whether it holds a tensor, a number or a list.
  std::optional<Symbol> constant(std::string_view attribute);
  void ignore(std::string_view attribute) { take(attribute); }

  // An axis of a value of this rank, counted from the front.
  static size_t axis(int64_t axis, int64_t rank);

  // Each call gives the next output.
  void give(Value value);
  void give(Symbol symbol) { outputs_.push_back(std::move(symbol)); }
  void give_empty(tenon_type type, Extents shape) { give(Symbol{0, type, std::move(shape)}); }
  // An output that is constant whatever the inputs are.
  void give_constant(Value value);

  // Refuses attributes that nothing read: ignoring one could give a wrong answer.
  std::vector<Symbol> finish();

 private:
  const ::onnx::AttributeProto* take(std::string_view attribute);
  Value known(size_t input) const;

  const TensorReader& tensors_;
  std::vector<const Symbol*> inputs_;
  Attributes unread_;
  std::vector<Symbol> outputs_;
};

using Lowering = void (*)(Node&);

struct Operator {
  std::string_view name;
  size_t most_inputs;
  Lowering lower;
};

inline constexpr size_t kAnyNumber = SIZE_MAX;

std::span<const Operator> elementwise_operators();
std::span<const Operator> shape_operators();
std::span<const Operator> indexing_operators();
std::span<const Operator> layer_operators();
std::span<const Operator> window_operators();

// Refuses a type that Tenon lacks, by name.
tenon_type type_from_onnx(int64_t element_type);

inline constexpr int64_t kOnnxDouble = 11;

}  // namespace tenon::onnx
