#include <cmath>
#include <limits>

#include "clients/onnx/node.hpp"

namespace tenon::onnx {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

template <tenon_activation Activation>
void unary(Node& node) {
  node.give(node.build.unary(Activation, node.value()));
}

template <tenon_combine Combine>
void binary(Node& node) {
  node.give(node.build.binary(Combine, node.value(0), node.value(1)));
}

template <tenon_combine Combine>
void swapped(Node& node) {
  node.give(node.build.binary(Combine, node.value(1), node.value(0)));
}

template <tenon_combine Combine>
void variadic(Node& node) {
  Value result = node.value(0);
  for (size_t i = 1; i < node.input_count(); ++i)
    result = node.build.binary(Combine, result, node.value(i));
  node.give(result);
}

void mean(Node& node) {
  Builder& build = node.build;
  Value sum = build.widened(node.value(0));
  for (size_t i = 1; i < node.input_count(); ++i)
    sum = build.add(sum, build.widened(node.value(i)));
  const Value count = build.real(node.input_count(), TENON_F32);
  node.give(build.as(node.type(), build.binary(TENON_COMBINE_DIVIDE, sum, count)));
}

void leaky_relu(Node& node) {
  node.give(node.build.unary(TENON_ACTIVATION_LEAKY_RELU, node.value(), node.real("alpha", 0.01F)));
}

void prelu(Node& node) {
  if (node.opset < 7) unsupported("a slope before opset 7 is not supported");
  Builder& build = node.build;
  const Value x = node.value();
  node.give(build.select(build.less(x, build.integer(0, node.type())),
                         build.multiply(x, node.value(1)), x));
}

void hard_sigmoid(Node& node) {
  node.give(node.build.unary(TENON_ACTIVATION_HARD_SIGMOID, node.value(), node.real("alpha", 0.2F),
                             node.real("beta", 0.5F)));
}

void gelu(Node& node) {
  const std::string form = node.text("approximate", "none");
  if (form != "none" && form != "tanh") invalid("\"{}\" is not an approximation", form);
  node.give(node.build.unary(form == "tanh" ? TENON_ACTIVATION_GELU_TANH : TENON_ACTIVATION_GELU,
                             node.value()));
}

void swish(Node& node) {
  Builder& build = node.build;
  const Value gate =
      build.unary(TENON_ACTIVATION_SIGMOID, build.scaled(node.value(), node.real("alpha", 1)));
  node.give(build.multiply(node.value(), gate));
}

void clip(Node& node) {
  const auto is_fixed = [&](size_t input) { return !node.has(input) || node.is_constant(input); };
  Value x = node.value();
  if (is_floating(node.type()) && is_fixed(1) && is_fixed(2)) {
    x = node.build.unary(TENON_ACTIVATION_CLIP, x,
                         node.has(1) ? node.single_real(1) : node.real("min", -kInfinity),
                         node.has(2) ? node.single_real(2) : node.real("max", kInfinity));
  } else {
    if (node.has(1)) x = node.build.binary(TENON_COMBINE_MAX, x, node.value(1));
    if (node.has(2)) x = node.build.binary(TENON_COMBINE_MIN, x, node.value(2));
  }
  node.give(x);
}

void sign(Node& node) {
  Builder& build = node.build;
  const Value x = node.value();
  const auto number = [&](int64_t value) { return build.integer(value, node.type()); };
  node.give(build.select(build.less(number(0), x), number(1),
                         build.select(build.less(x, number(0)), number(-1), x)));
}

// No operation computes these, but rotary position tables are constants.
template <bool IsSine>
void trigonometric(Node& node) {
  if (!node.is_constant(0)) unsupported("its input must be known while loading");
  std::vector<float> values = node.build.read_reals(node.value());
  for (float& value : values) value = IsSine ? std::sin(value) : std::cos(value);
  node.give(
      node.build.as(node.type(), node.build.constant(Shape(TENON_F32, node.shape()), values)));
}

void power(Node& node) {
  if (!is_floating(node.type()))
    unsupported("a base of type {} is not supported", name_of(node.type()));
  Builder& build = node.build;
  // An exponent that is rounded to 16 bits may even lose its parity.
  const tenon_type common = node.type(1) == node.type() ? node.type() : tenon_type{TENON_F32};
  node.give(build.as(node.type(), build.binary(TENON_COMBINE_POWER, build.as(common, node.value()),
                                               build.as(common, node.value(1)))));
}

void modulo(Node& node) {
  if (is_floating(node.type()))
    unsupported("a remainder of {} is not supported", name_of(node.type()));
  Builder& build = node.build;
  const Value divisor = node.value(1);
  const Value quotient = build.binary(TENON_COMBINE_DIVIDE, node.value(), divisor);
  const Value rest = build.subtract(node.value(), build.multiply(quotient, divisor));
  if (node.integer("fmod", 0)) return node.give(rest);
  const Value zero = build.integer(0, node.type());
  const Value has_wrong_sign =
      build.select(build.less(divisor, zero), build.less(zero, rest), build.less(rest, zero));
  node.give(build.select(has_wrong_sign, build.add(rest, divisor), rest));
}

void exclusive_or(Node& node) { node.give(node.build.differ(node.value(0), node.value(1))); }

void is_nan(Node& node) { node.give(node.build.differ(node.value(), node.value())); }

void is_infinite(Node& node) {
  const auto equals = [&](const char* attribute, float infinity) {
    const float wanted =
        node.integer(attribute, 1) ? infinity : std::numeric_limits<float>::quiet_NaN();
    return node.build.equal(node.value(), node.build.real(wanted, node.type()));
  };
  node.give(node.build.binary(TENON_COMBINE_MAX, equals("detect_negative", -kInfinity),
                              equals("detect_positive", kInfinity)));
}

void where(Node& node) {
  node.give(node.build.select(node.value(0), node.value(1), node.value(2)));
}

void cast_to(Node& node, tenon_type type, bool is_double) {
  // These two concern only 8-bit floats.
  node.ignore("saturate");
  node.ignore("round_mode");
  Symbol result = node.symbol(0);
  if (result.is_double && !is_floating(type))
    unsupported("a cast from float64 to {} is not supported", name_of(type));
  if (result.value && result.type != type) {
    result.value = node.build.convert(result.value, type);
    result.known = node.is_constant(0) ? result.value : 0;
  }
  result.type = type;
  result.is_double = is_double;
  node.give(std::move(result));
}

void cast(Node& node) {
  const int64_t to = node.integer("to");
  // Exporters pass scalars through float64.
  const bool is_double = to == kOnnxDouble && node.is_constant(0);
  cast_to(node, is_double ? tenon_type{TENON_F32} : type_from_onnx(to), is_double);
}

void cast_like(Node& node) { cast_to(node, node.type(1), node.symbol(1).is_double); }

void dropout(Node& node) {
  node.ignore("ratio");
  node.ignore("seed");
  if (node.has(2) && node.single_integer(2)) unsupported("training mode is not supported");
  node.give(node.symbol(0));
  node.give_constant(node.build.broadcast(node.build.integer(1, TENON_BOOL), node.shape()));
}

constexpr Operator kElementwiseOperators[] = {
    {"Abs", 1, unary<TENON_ACTIVATION_ABS>},
    {"Add", 2, binary<TENON_COMBINE_ADD>},
    {"And", 2, binary<TENON_COMBINE_MIN>},
    {"Cast", 1, cast},
    {"CastLike", 2, cast_like},
    {"Ceil", 1, unary<TENON_ACTIVATION_CEIL>},
    {"Clip", 3, clip},
    {"Cos", 1, trigonometric<false>},
    {"Div", 2, binary<TENON_COMBINE_DIVIDE>},
    {"Dropout", 3, dropout},
    {"Equal", 2, binary<TENON_COMBINE_EQUAL>},
    {"Erf", 1, unary<TENON_ACTIVATION_ERF>},
    {"Exp", 1, unary<TENON_ACTIVATION_EXP>},
    {"Floor", 1, unary<TENON_ACTIVATION_FLOOR>},
    {"Gelu", 1, gelu},
    {"Greater", 2, swapped<TENON_COMBINE_LESS>},
    {"GreaterOrEqual", 2, swapped<TENON_COMBINE_LESS_EQUAL>},
    {"HardSigmoid", 1, hard_sigmoid},
    {"HardSwish", 1, unary<TENON_ACTIVATION_HARD_SWISH>},
    {"IsInf", 1, is_infinite},
    {"IsNaN", 1, is_nan},
    {"LeakyRelu", 1, leaky_relu},
    {"Less", 2, binary<TENON_COMBINE_LESS>},
    {"LessOrEqual", 2, binary<TENON_COMBINE_LESS_EQUAL>},
    {"Log", 1, unary<TENON_ACTIVATION_LOG>},
    {"Max", kAnyNumber, variadic<TENON_COMBINE_MAX>},
    {"Mean", kAnyNumber, mean},
    {"Min", kAnyNumber, variadic<TENON_COMBINE_MIN>},
    {"Mod", 2, modulo},
    {"Mul", 2, binary<TENON_COMBINE_MULTIPLY>},
    {"Neg", 1, unary<TENON_ACTIVATION_NEGATE>},
    {"Not", 1, unary<TENON_ACTIVATION_NOT>},
    {"Or", 2, binary<TENON_COMBINE_MAX>},
    {"PRelu", 2, prelu},
    {"Pow", 2, power},
    {"Reciprocal", 1, unary<TENON_ACTIVATION_RECIPROCAL>},
    {"Relu", 1, unary<TENON_ACTIVATION_RELU>},
    {"Sigmoid", 1, unary<TENON_ACTIVATION_SIGMOID>},
    {"Sign", 1, sign},
    {"Sin", 1, trigonometric<true>},
    {"Sqrt", 1, unary<TENON_ACTIVATION_SQRT>},
    {"Sub", 2, binary<TENON_COMBINE_SUBTRACT>},
    {"Sum", kAnyNumber, variadic<TENON_COMBINE_ADD>},
    {"Swish", 1, swish},
    {"Tanh", 1, unary<TENON_ACTIVATION_TANH>},
    {"Where", 3, where},
    {"Xor", 2, exclusive_or},
};

}  // namespace

std::span<const Operator> elementwise_operators() { return kElementwiseOperators; }

}  // namespace tenon::onnx
