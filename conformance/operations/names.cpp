#include "conformance/operations/names.hpp"

#include <fmt/format.h>

#include "support/layout.hpp"
#include "support/operand_name.hpp"

namespace tenon::conformance {

const char* suite_name(tenon_op op) {
  constexpr const char* kNames[] = {"",           "Convolution", "DataGradient", "FilterGradient",
                                    "Matmul",     "Pool",        "Elementwise",  "Reduce",
                                    "Softmax",    "LayerNorm",   "Attention",    "Gather",
                                    "StridedCopy"};
  return kNames[op];
}

const char* activation_name(tenon_activation activation) {
  constexpr const char* kNames[] = {
      "none",      "relu", "leaky_relu",   "clip",       "sigmoid", "tanh", "gelu",
      "gelu_tanh", "silu", "hard_sigmoid", "hard_swish", "negate",  "abs",  "exp",
      "log",       "sqrt", "reciprocal",   "erf",        "floor",   "ceil", "not"};
  return kNames[activation];
}

const char* combine_name(tenon_combine combine) {
  constexpr const char* kNames[] = {"none", "add", "subtract", "multiply", "divide",     "power",
                                    "max",  "min", "equal",    "less",     "less_equal", "select"};
  return kNames[combine];
}

const char* reduction_name(tenon_reduction reduction) {
  constexpr const char* kNames[] = {"none", "sum", "mean", "max", "min", "product", "padded_mean"};
  return kNames[reduction];
}

std::string describe_problem(const tenon_problem& problem) {
  tenon_problem usual;
  tenon_problem_init(&usual, problem.op);
  std::string text = fmt::format("problem: {}", suite_name(problem.op));
  const auto note = [&](const char* name, auto field, const auto& shown) {
    if (memcmp(&(problem.*field), &(usual.*field), sizeof(usual.*field)) == 0) return;
    text += fmt::format(", {} {}", name, shown);
  };
  const auto axes = [&](const int32_t* values) {
    const uint32_t rank = problem.operands[TENON_OUT].rank;
    return fmt::to_string(fmt::join(values, values + (rank > 2 && rank < 6 ? rank - 2 : 0), "x"));
  };
  note("window", &tenon_problem::window, axes(problem.window));
  note("stride", &tenon_problem::stride, axes(problem.stride));
  note("dilation", &tenon_problem::dilation, axes(problem.dilation));
  note("pad_before", &tenon_problem::pad_before, axes(problem.pad_before));
  note("pad_after", &tenon_problem::pad_after, axes(problem.pad_after));
  note("groups", &tenon_problem::groups, problem.groups);
  note("combine", &tenon_problem::combine, combine_name(problem.combine));
  note("reduction", &tenon_problem::reduction, reduction_name(problem.reduction));
  note("activation", &tenon_problem::activation, activation_name(problem.activation));
  note("alpha", &tenon_problem::alpha, problem.alpha);
  note("beta", &tenon_problem::beta, problem.beta);
  note("scale", &tenon_problem::scale, problem.scale);
  note("side_scale", &tenon_problem::side_scale, problem.side_scale);
  note("epsilon", &tenon_problem::epsilon, problem.epsilon);
  note("math", &tenon_problem::math, "tf32");
  if (problem.flags & TENON_PROBLEM_DETERMINISTIC) text += ", deterministic";
  if (problem.flags & TENON_PROBLEM_CAUSAL) text += ", causal";
  if (problem.flags & TENON_PROBLEM_LOGARITHM) text += ", logarithm";
  for (tenon_operand operand = 0; operand < TENON_OPERAND_COUNT; ++operand) {
    const tenon_layout& layout = problem.operands[operand];
    if (!is_present(layout)) continue;
    text +=
        fmt::format("\n{} {}, strides ({}), alignment {}{}", operand_name(operand),
                    describe(layout), fmt::join(layout.strides, layout.strides + layout.rank, ", "),
                    layout.alignment, layout.flags ? ", constant" : "");
  }
  return text;
}

}  // namespace tenon::conformance
