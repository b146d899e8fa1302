// Products, reductions, normalisations and attention.
#include <cmath>
#include <limits>

#include "clients/onnx/node.hpp"

namespace tenon::onnx {
namespace {

constexpr float kDefaultEpsilon = 1e-5F;

void matmul(Node& node) { node.give(node.build.matmul(node.value(0), node.value(1))); }

void gemm(Node& node) {
  Builder& build = node.build;
  if (node.rank(1) != 2) invalid("the second factor must be a matrix");
  const auto factor = [&](size_t input, const char* attribute) {
    if (!node.integer(attribute, 0) || node.rank(input) < 2) return node.value(input);
    Extents order = first_axes(node.rank(input));
    std::swap(order.end()[-1], order.end()[-2]);
    return build.transpose(node.value(input), order);
  };
  const Value product =
      build.scaled(build.matmul(factor(0, "transA"), factor(1, "transB")), node.real("alpha", 1));
  const float beta = node.real("beta", 1);
  node.give(node.has(2) && beta != 0 ? build.add(product, build.scaled(node.value(2), beta))
                                     : product);
}

Value reduced(Node& node, tenon_reduction reduction, Value x) {
  Extents axes = node.list("axes", 1).value_or(Extents());
  if (!node.integer("noop_with_empty_axes", 0) && axes.empty()) axes = first_axes(node.rank());
  return node.build.reduce(reduction, x, axes, node.integer("keepdims", 1));
}

template <tenon_reduction Reduction>
void reduce(Node& node) {
  node.give(reduced(node, Reduction, node.value()));
}

void reduce_l1(Node& node) {
  node.give(
      reduced(node, TENON_REDUCTION_SUM, node.build.unary(TENON_ACTIVATION_ABS, node.value())));
}

void reduce_mean(Node& node) {
  if (is_floating(node.type())) return reduce<TENON_REDUCTION_MEAN>(node);
  Builder& build = node.build;
  const Value sums = reduced(node, TENON_REDUCTION_SUM, build.as(TENON_I64, node.value()));
  const Value count = build.integer(count_elements(node.shape()) / build.shape(sums).elements());
  node.give(build.as(node.type(), build.binary(TENON_COMBINE_DIVIDE, sums, count)));
}

Value sum_of_squares(Node& node) {
  const Value x = node.build.widened(node.value());
  return reduced(node, TENON_REDUCTION_SUM, node.build.multiply(x, x));
}

void reduce_sum_square(Node& node) { node.give(node.build.as(node.type(), sum_of_squares(node))); }

void reduce_l2(Node& node) {
  node.give(
      node.build.as(node.type(), node.build.unary(TENON_ACTIVATION_SQRT, sum_of_squares(node))));
}

template <tenon_problem_flags Flags>
void softmax(Node& node) {
  Builder& build = node.build;
  const bool flattens = node.opset < 13;
  const int64_t axis = Node::axis(node.integer("axis", flattens ? 1 : -1), node.rank());
  if (!flattens || axis == node.rank() - 1)
    return node.give(build.softmax(node.value(), axis, Flags));
  const Extents& shape = node.shape();
  const Value rows =
      build.reshape(node.value(), {count_elements({shape.begin(), shape.begin() + axis}),
                                   count_elements({shape.begin() + axis, shape.end()})});
  node.give(build.reshape(build.softmax(rows, 1, Flags), shape));
}

void batch_norm(Node& node) {
  node.ignore("momentum");
  if (node.integer("training_mode", 0) || node.output_count > 1)
    unsupported("training mode is not supported");
  if (!node.integer("spatial", 1)) unsupported("statistics per position are not supported");
  node.give(node.build.batch_norm(node.value(), node.value(1), node.value(2), node.value(3),
                                  node.value(4), node.real("epsilon", kDefaultEpsilon)));
}

void layer_norm(Node& node) {
  node.ignore("stash_type");  // statistics are always kept in f32 or better
  node.give(node.build.layer_norm(node.value(), node.value(1), node.value_or_none(2),
                                  node.integer("axis", -1), node.real("epsilon", kDefaultEpsilon)));
}

void instance_norm(Node& node) {
  Builder& build = node.build;
  Extents per_channel(Node::axis(-1, node.rank()), 1);
  if (per_channel.size() < 2) invalid("the input has no spatial axis");
  per_channel[0] = node.shape()[1];
  node.give(build.layer_norm(node.value(), build.reshape(node.value(1), per_channel),
                             build.reshape(node.value(2), per_channel), 2,
                             node.real("epsilon", kDefaultEpsilon)));
}

// As [batch, heads, tokens, depth].
Value split_heads(Node& node, size_t input, int64_t heads) {
  const Extents& shape = node.shape(input);
  if (shape.size() == 4) return node.value(input);
  if (shape.size() != 3 || heads < 1)
    invalid("input {} needs rank 4, or rank 3 and a number of heads", input);
  const Value split =
      node.build.reshape(node.value(input), {shape[0], shape[1], heads, shape[2] / heads});
  return node.build.transpose(split, {0, 2, 1, 3});
}

Value repeat_heads(Builder& build, Value x, int64_t heads) {
  const Extents own = build.shape(x).list();
  if (own[1] == heads) return x;
  const Value apart = build.reshape(x, {own[0], own[1], 1, own[2], own[3]});
  return build.reshape(build.broadcast(apart, {own[0], own[1], heads / own[1], own[2], own[3]}),
                       {own[0], heads, own[2], own[3]});
}

Value attention_bias(Node& node, int64_t keys) {
  if (!node.has(3)) return 0;
  Builder& build = node.build;
  const Value hidden = build.real(-std::numeric_limits<float>::infinity(), node.type());
  const Value bias = node.type(3) == TENON_BOOL
                         ? build.select(node.value(3), build.real(0, node.type()), hidden)
                         : build.as(node.type(), node.value(3));
  // Since opset 24, a mask that is too short hides the last keys.
  if (node.opset < 24 || node.rank(3) == 0 || node.shape(3).back() >= keys) return bias;
  Extents after(node.rank(3));
  after.back() = keys - node.shape(3).back();
  return build.pad(bias, Extents(after.size()), after, hidden);
}

void attention(Node& node) {
  Builder& build = node.build;
  node.ignore("softmax_precision");
  node.ignore("qk_matmul_output_mode");  // of an output that is not given
  if (node.real("softcap", 0) != 0) unsupported("softcap is not supported");
  const Value query = split_heads(node, 0, node.integer("q_num_heads", 0));
  const Extents shape = build.shape(query).list();
  const int64_t shared_heads = node.integer("kv_num_heads", 0);
  const Value key = repeat_heads(build, split_heads(node, 1, shared_heads), shape[1]);
  const Value value = repeat_heads(build, split_heads(node, 2, shared_heads), shape[1]);
  const Value result =
      build.attention(query, key, value, attention_bias(node, build.shape(key).extents[2]),
                      node.real("scale", 1 / std::sqrt(static_cast<float>(shape[3]))),
                      node.integer("is_causal", 0) ? TENON_PROBLEM_CAUSAL : 0);
  if (node.rank() == 4) return node.give(result);
  const int64_t width = shape[1] * build.shape(value).extents[3];
  node.give(build.reshape(build.transpose(result, {0, 2, 1, 3}), {shape[0], shape[2], width}));
}

constexpr Operator kLayerOperators[] = {
    {"Attention", 4, attention},
    {"BatchNormalization", 5, batch_norm},
    {"Gemm", 3, gemm},
    {"InstanceNormalization", 3, instance_norm},
    {"LayerNormalization", 3, layer_norm},
    {"LogSoftmax", 1, softmax<TENON_PROBLEM_LOGARITHM>},
    {"MatMul", 2, matmul},
    {"ReduceL1", 2, reduce_l1},
    {"ReduceL2", 2, reduce_l2},
    {"ReduceMax", 2, reduce<TENON_REDUCTION_MAX>},
    {"ReduceMean", 2, reduce_mean},
    {"ReduceMin", 2, reduce<TENON_REDUCTION_MIN>},
    {"ReduceProd", 2, reduce<TENON_REDUCTION_PRODUCT>},
    {"ReduceSum", 2, reduce<TENON_REDUCTION_SUM>},
    {"ReduceSumSquare", 2, reduce_sum_square},
    {"Softmax", 1, softmax<0>},
};

}  // namespace

std::span<const Operator> layer_operators() { return kLayerOperators; }

}  // namespace tenon::onnx
