#include "hal/src/ops/problem.hpp"

#include <algorithm>

#include "hal/reference/reference.hpp"
#include "support/sized_struct.hpp"

namespace tenon {
namespace {

constexpr uint32_t kMostAlignment = 256;

bool has_epilogue(tenon_op op) { return op == TENON_OP_CONVOLUTION || op == TENON_OP_MATMUL; }

bool prefers_channels_last(const tenon_problem& problem) {
  return slides_window(problem.op) &&
         std::any_of(problem.operands, problem.operands + TENON_C, [](const tenon_layout& layout) {
           return is_present(layout) && is_channels_last(layout) && !is_dense(layout);
         });
}

// An axis of extent 1 gets the stride that a vendor's library expects of a packed tensor, else 0.
tenon_layout canonical_layout(const tenon_layout& given, bool packs, bool channels_last) {
  if (!is_present(given)) return {};
  tenon_layout layout = dense_layout(given.type, shape_of(given));
  if (packs && is_channels_last(given) && (channels_last || !is_dense(given))) {
    layout = channels_last_layout(given.type, shape_of(given));
  } else if (!packs || !is_dense(given)) {
    for (uint32_t axis = 0; axis < given.rank; ++axis) {
      layout.strides[axis] = given.shape[axis] == 1 ? 0 : given.strides[axis];
    }
  }
  layout.flags = given.flags;
  layout.alignment = std::min(given.alignment, kMostAlignment);
  return layout;
}

void copy_window(tenon_problem& to, const tenon_problem& from) {
  const uint32_t axes = from.operands[TENON_OUT].rank - 2;
  std::copy_n(from.stride, axes, to.stride);
  std::copy_n(from.dilation, axes, to.dilation);
  std::copy_n(from.pad_before, axes, to.pad_before);
  std::copy_n(from.pad_after, axes, to.pad_after);
  if (from.op == TENON_OP_POOL) {
    std::copy_n(from.window, axes, to.window);
  } else {
    to.groups = from.groups;
  }
}

void copy_activation(tenon_problem& to, const tenon_problem& from) {
  const tenon_activation activation = to.activation = from.activation;
  const bool takes_both =
      activation == TENON_ACTIVATION_CLIP || activation == TENON_ACTIVATION_HARD_SIGMOID;
  // Adding zero turns -0 into 0.
  if (takes_both || activation == TENON_ACTIVATION_LEAKY_RELU) to.alpha = from.alpha + 0.0F;
  if (takes_both) to.beta = from.beta + 0.0F;
}

std::string per_axis(const tenon_problem& problem, const char* name, const int32_t* values,
                     int32_t usual) {
  const uint32_t axes = slides_window(problem.op) ? problem.operands[TENON_OUT].rank - 2 : 0;
  if (std::count(values, values + axes, usual) == axes) return {};
  std::string text = fmt::format(" {} {}", name, values[0]);
  for (uint32_t axis = 1; axis < axes; ++axis) text += fmt::format("x{}", values[axis]);
  return text;
}

}  // namespace

tenon_problem read_problem(const tenon_problem* given) {
  return read_request(given, TENON_SIZE_THROUGH(tenon_problem, variant), TENON_PROBLEM_SIZE,
                      "problem");
}

tenon_problem canonical(const tenon_problem& given) {
  reference::validate(given);
  const tenon_op op = given.op;
  tenon_problem problem;
  tenon_problem_init(&problem, op);
  const bool channels_last = prefers_channels_last(given);
  for (tenon_operand operand = 0; operand < TENON_OPERAND_COUNT; ++operand) {
    const bool packs = operand != TENON_BIAS;
    problem.operands[operand] = canonical_layout(given.operands[operand], packs, channels_last);
  }
  problem.operands[TENON_OUT].flags = 0;

  const bool multiplies = op <= TENON_OP_MATMUL || op == TENON_OP_ATTENTION;
  if (multiplies && given.operands[TENON_A].type == TENON_F32) problem.math = given.math;
  problem.flags = given.flags & TENON_PROBLEM_DETERMINISTIC;
  if (op == TENON_OP_ATTENTION) problem.flags |= given.flags & TENON_PROBLEM_CAUSAL;
  if (op == TENON_OP_SOFTMAX) problem.flags |= given.flags & TENON_PROBLEM_LOGARITHM;
  if (slides_window(op)) copy_window(problem, given);
  if (op == TENON_OP_ELEMENTWISE) problem.combine = given.combine;
  if (op == TENON_OP_POOL || op == TENON_OP_REDUCE) problem.reduction = given.reduction;
  if (op == TENON_OP_LAYER_NORM) problem.epsilon = given.epsilon + 0.0F;
  if (has_epilogue(op) && is_present(given.operands[TENON_SIDE])) {
    problem.side_scale = given.side_scale + 0.0F;
  }
  copy_activation(problem, given);
  problem.scale = given.scale + 0.0F;
  problem.variant = given.variant;
  return problem;
}

std::string describe(const tenon_problem& problem) {
  // clang-format off
  static constexpr const char* kOps[] = {
      "", "convolution", "data gradient", "filter gradient", "matmul", "pool", "elementwise",
      "reduce", "softmax", "layer norm", "attention", "gather", "copy"};
  static constexpr const char* kCombines[] = {
      "", " add", " subtract", " multiply", " divide", " power", " max", " min", " equal", " less",
      " less-equal", " select"};
  static constexpr const char* kReductions[] = {
      "", " sum", " mean", " max", " min", " product", " padded-mean"};
  static constexpr const char* kActivations[] = {
      "", " relu", " leaky-relu", " clip", " sigmoid", " tanh", " gelu", " gelu-tanh", " silu",
      " hard-sigmoid", " hard-swish", " negate", " abs", " exp", " log", " sqrt", " reciprocal",
      " erf", " floor", " ceil", " not"};
  // clang-format on
  std::string text = fmt::format("{}{}{}", kOps[problem.op], kCombines[problem.combine],
                                 kReductions[problem.reduction]);
  for (const tenon_operand operand : {TENON_A, TENON_B, TENON_C}) {
    if (is_present(problem.operands[operand])) text += " " + describe(problem.operands[operand]);
  }
  text += " -> " + describe(problem.operands[TENON_OUT]);
  text += per_axis(problem, "window", problem.window, 1);
  text += per_axis(problem, "stride", problem.stride, 1);
  text += per_axis(problem, "dilation", problem.dilation, 1);
  text += per_axis(problem, "pad", problem.pad_before, 0);
  if (problem.groups != 1) text += fmt::format(" groups {}", problem.groups);
  if (is_present(problem.operands[TENON_BIAS])) text += " +bias";
  if (is_present(problem.operands[TENON_SIDE])) text += " +side";
  text += kActivations[problem.activation];
  if (problem.math == TENON_MATH_TF32) text += " tf32";
  if (problem.flags & TENON_PROBLEM_DETERMINISTIC) text += " deterministic";
  if (problem.variant != 0) text += fmt::format(" variant {}", problem.variant);
  return text;
}

}  // namespace tenon
