#include "clients/onnx/node.hpp"

#include <onnx.pb.h>

#include <algorithm>

#include "clients/onnx/tensor_reader.hpp"

namespace tenon::onnx {
namespace {

using ::onnx::AttributeProto;

const AttributeProto* of_kind(const AttributeProto* attribute, AttributeProto::AttributeType kind) {
  if (attribute && attribute->type() != kind) {
    invalid("the attribute {} is not of type {}", attribute->name(),
            AttributeProto::AttributeType_Name(kind));
  }
  return attribute;
}

template <class Element>
Element only(const std::vector<Element>& elements, size_t input) {
  if (elements.size() != 1)
    invalid("input {} has {} elements, and must have one", input, elements.size());
  return elements[0];
}

}  // namespace

Node::Node(Builder& builder, const TensorReader& tensors, int64_t version,
           std::vector<const Symbol*> inputs, Attributes attributes, size_t outputs)
    : build(builder),
      opset(version),
      output_count(outputs),
      tensors_(tensors),
      inputs_(std::move(inputs)),
      unread_(std::move(attributes)) {}

const Symbol& Node::symbol(size_t input) const {
  if (!has(input)) invalid("input {} is missing", input);
  return *inputs_[input];
}

Value Node::value(size_t input) const {
  if (!symbol(input).value) {
    unsupported("input {} is an empty tensor, {}, which is not supported", input,
                text_of(shape(input)));
  }
  return symbol(input).value;
}

Value Node::known(size_t input) const {
  if (value(input) && !symbol(input).known) {
    unsupported("input {} must be known while loading, and depends on the model's inputs", input);
  }
  return symbol(input).known;
}

Extents Node::integers(size_t input) const {
  return symbol(input).value ? build.read_integers(known(input)) : Extents();
}

int64_t Node::single_integer(size_t input) const { return only(integers(input), input); }

float Node::single_real(size_t input) const { return only(build.read_reals(known(input)), input); }

const AttributeProto* Node::take(std::string_view attribute) {
  const auto found = unread_.find(attribute);
  return found == unread_.end() ? nullptr : unread_.extract(found).mapped();
}

int64_t Node::integer(std::string_view attribute, std::optional<int64_t> otherwise) {
  if (const auto* found = of_kind(take(attribute), AttributeProto::INT)) return found->i();
  if (!otherwise) invalid("the attribute {} is missing", attribute);
  return *otherwise;
}

float Node::real(std::string_view attribute, float otherwise) {
  const auto* found = of_kind(take(attribute), AttributeProto::FLOAT);
  return found ? found->f() : otherwise;
}

std::string Node::text(std::string_view attribute, const std::string& otherwise) {
  const auto* found = of_kind(take(attribute), AttributeProto::STRING);
  return found ? found->s() : otherwise;
}

std::optional<Extents> Node::list(std::string_view attribute) {
  const auto* found = of_kind(take(attribute), AttributeProto::INTS);
  if (!found) return std::nullopt;
  return Extents(found->ints().begin(), found->ints().end());
}

std::optional<Extents> Node::list(std::string_view attribute, size_t input) {
  return has(input) ? integers(input) : list(attribute);
}

std::optional<Symbol> Node::constant(std::string_view attribute) {
  const AttributeProto* found = take(attribute);
  if (!found) return std::nullopt;
  switch (found->type()) {
    case AttributeProto::TENSOR:
      return tensors_.read(build, found->t());
    case AttributeProto::INT:
      return constant_symbol(build, TENON_I64, {}, std::array{found->i()}.data());
    case AttributeProto::FLOAT:
      return constant_symbol(build, TENON_F32, {}, std::array{found->f()}.data());
    case AttributeProto::INTS:
      return constant_symbol(build, TENON_I64, {found->ints_size()}, found->ints().data());
    case AttributeProto::FLOATS:
      return constant_symbol(build, TENON_F32, {found->floats_size()}, found->floats().data());
    default:
      unsupported("the attribute {} does not hold numbers", attribute);
  }
}

size_t Node::axis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) invalid("axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

void Node::give(Value value) {
  const Shape shape = build.shape(value);
  const bool is_known = std::ranges::all_of(
      inputs_, [](const Symbol* input) { return !input || input->known == input->value; });
  const bool is_double =
      shape.type == TENON_F32 &&
      std::ranges::any_of(inputs_, [](const Symbol* input) { return input && input->is_double; });
  give(Symbol{value, shape.type, shape.list(), is_known ? value : 0, is_double});
}

void Node::give_constant(Value value) {
  give(value);
  outputs_.back().known = value;
}

std::vector<Symbol> Node::finish() {
  if (!unread_.empty()) unsupported("the attribute {} is not supported", unread_.begin()->first);
  return std::move(outputs_);
}

}  // namespace tenon::onnx
