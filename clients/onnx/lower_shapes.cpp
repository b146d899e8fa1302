// Operators that make constants, or give the same elements another shape.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "clients/onnx/node.hpp"

namespace tenon::onnx {
namespace {

void give_reshaped(Node& node, const Extents& shape) {
  if (count_elements(shape) != count_elements(node.shape())) {
    invalid("{} cannot be reshaped to {}", text_of(node.shape()), text_of(shape));
  }
  if (!node.symbol(0).value) return node.give_empty(node.type(), shape);
  node.give(node.build.reshape(node.value(), shape));
}

void identity(Node& node) { node.give(node.symbol(0)); }

void constant(Node& node) {
  for (const char* attribute :
       {"value", "value_float", "value_floats", "value_int", "value_ints"}) {
    if (auto symbol = node.constant(attribute)) return node.give(std::move(*symbol));
  }
  unsupported("only dense constants of numbers are supported");
}

void constant_of_shape(Node& node) {
  const Extents shape = node.integers(0);
  const Symbol fill = node.constant("value").value_or(Symbol{node.build.scalar(0), TENON_F32});
  if (count_elements(shape) == 0) return node.give_empty(fill.type, shape);
  const Value filled = node.build.broadcast(node.build.reshape(fill.value, {}), shape);
  node.give(Symbol{filled, fill.type, shape, filled, fill.is_double});
}

void range(Node& node) {
  Builder& build = node.build;
  node.ignore("stash_type");  // narrow floats are always counted in f32
  const bool is_real = is_floating(node.type());
  const auto number = [&](size_t input) -> long double {
    return is_real ? static_cast<long double>(node.single_real(input)) : node.single_integer(input);
  };
  const long double steps = is_real
                                ? (node.single_real(1) - node.single_real(0)) / node.single_real(2)
                                : (number(1) - number(0)) / number(2);
  if (!std::isfinite(steps)) invalid("the range has no end");
  if (steps <= 0) return node.give_empty(node.type(), {0});
  const auto count =
      static_cast<int64_t>(std::min<long double>(std::ceil(steps), TENON_MAX_ELEMENTS));
  const tenon_type wide = is_real ? TENON_F32 : TENON_I64;
  const auto operand = [&](size_t input) { return build.as(wide, node.symbol(input).known); };
  const Value offsets = build.multiply(build.as(wide, build.positions(count, 0, 1)), operand(2));
  node.give_constant(build.as(node.type(), build.add(offsets, operand(0))));
}

void shape(Node& node) {
  const auto bound = [&](const char* attribute, int64_t otherwise) {
    const int64_t axis = node.integer(attribute, otherwise);
    return node.shape().begin() +
           std::clamp<int64_t>(axis < 0 ? axis + node.rank() : axis, 0, node.rank());
  };
  const auto start = bound("start", 0);
  const auto end = bound("end", node.rank());
  if (start >= end) return node.give_empty(TENON_I64, {0});
  node.give_constant(node.build.integers(Extents(start, end)));
}

void size(Node& node) { node.give_constant(node.build.integer(count_elements(node.shape()))); }

void reshape(Node& node) {
  Extents shape = node.integers(1);
  const bool zero_is_zero = node.integer("allowzero", 0);
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 0 && !zero_is_zero)
      shape[axis] = node.shape()[Node::axis(axis, node.rank())];
  }
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    *open = count_elements(node.shape()) / std::max<int64_t>(count_elements(shape), 1);
  }
  give_reshaped(node, shape);
}

void flatten(Node& node) {
  const int64_t axis = node.integer("axis", 1);
  const Extents& shape = node.shape();
  const auto middle = shape.begin() + (axis == node.rank() ? axis : Node::axis(axis, node.rank()));
  give_reshaped(node,
                {count_elements({shape.begin(), middle}), count_elements({middle, shape.end()})});
}

std::vector<bool> mark_axes(const Extents& axes, int64_t rank) {
  std::vector<bool> marked(rank);
  for (const int64_t axis : axes) marked[Node::axis(axis, rank)] = true;
  return marked;
}

void squeeze(Node& node) {
  const std::optional<Extents> axes = node.list("axes", 1);
  // Runtimes differ on whether that squeezes every axis or none.
  if (axes && axes->empty() && std::ranges::count(node.shape(), 1) != 0)
    unsupported("an empty list of axes is not supported");
  const std::vector<bool> named = mark_axes(axes.value_or(Extents()), node.rank());
  Extents shape;
  for (int64_t axis = 0; axis < node.rank(); ++axis) {
    if (axes ? !named[axis] : node.shape()[axis] != 1) shape.push_back(node.shape()[axis]);
  }
  give_reshaped(node, shape);
}

void unsqueeze(Node& node) {
  const Extents axes = node.list("axes", 1).value_or(Extents());
  const std::vector<bool> added = mark_axes(axes, node.rank() + axes.size());
  if (std::ranges::count(added, true) != std::ssize(axes)) invalid("an axis is repeated");
  Extents shape;
  auto next = node.shape().begin();
  for (const bool is_new : added) shape.push_back(is_new ? 1 : *next++);
  give_reshaped(node, shape);
}

void transpose(Node& node) {
  Extents reversed(node.rank());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  node.give(node.build.transpose(node.value(), node.list("perm").value_or(reversed)));
}

void expand(Node& node) {
  Extents shape = node.integers(1);
  if (std::ssize(shape) < node.rank()) shape.insert(shape.begin(), node.rank() - shape.size(), 1);
  std::transform(shape.rbegin(), shape.rbegin() + node.rank(), node.shape().rbegin(),
                 shape.rbegin(),
                 [](int64_t wanted, int64_t own) { return wanted == 1 ? own : wanted; });
  if (count_elements(shape) == 0) return node.give_empty(node.type(), shape);
  node.give(node.build.broadcast(node.value(), shape));
}

void tile(Node& node) {
  const Extents repeats = node.integers(1);
  if (std::ssize(repeats) != node.rank())
    invalid("{} repeats do not fit rank {}", repeats.size(), node.rank());
  Value x = node.value();
  Extents shape = node.shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (repeats[axis] == 1) continue;
    const int64_t outer = count_elements({shape.begin(), shape.begin() + axis});
    const int64_t inner = count_elements({shape.begin() + axis, shape.end()});
    x = node.build.broadcast(node.build.reshape(x, {outer, 1, inner}),
                             {outer, repeats[axis], inner});
    shape[axis] *= repeats[axis];
  }
  node.give(node.build.reshape(x, shape));
}

void concat(Node& node) {
  const int64_t axis = node.integer("axis");
  std::vector<Value> parts;
  for (size_t i = 0; i < node.input_count(); ++i) {
    if (node.shape(i)[Node::axis(axis, node.rank(i))] != 0) parts.push_back(node.value(i));
  }
  parts.empty() ? node.give(node.symbol(0)) : node.give(node.build.concat(parts, axis));
}

constexpr Operator kShapeOperators[] = {
    {"Concat", kAnyNumber, concat},
    {"Constant", 0, constant},
    {"ConstantOfShape", 1, constant_of_shape},
    {"Expand", 2, expand},
    {"Flatten", 1, flatten},
    {"Identity", 1, identity},
    {"Range", 3, range},
    {"Reshape", 2, reshape},
    {"Shape", 1, shape},
    {"Size", 1, size},
    {"Squeeze", 2, squeeze},
    {"Tile", 2, tile},
    {"Transpose", 1, transpose},
    {"Unsqueeze", 2, unsqueeze},
};

}  // namespace

std::span<const Operator> shape_operators() { return kShapeOperators; }

}  // namespace tenon::onnx
