#include "plugins/vulkan/plan.hpp"

#include <algorithm>
#include <bit>

#include "support/bytes.hpp"
#include "support/layout.hpp"

namespace tenon::vulkan {
namespace {

constexpr uint32_t kThreads = 128;  // every device takes this many

Plan thread_for_each(const tenon_problem& problem, std::string id, ShaderKind shader,
                     uint64_t items, uint32_t threads = kThreads) {
  return {.id = std::move(id),
          .shader = shader,
          .problem = problem,
          .threads = threads,
          .groups = divide_up(items, threads),
          .items = items};
}

// How many of `extent` neighbours one thread takes.
uint32_t width_for(int64_t extent) {
  return extent % 8 == 0 ? 8 : extent % 4 == 0 ? 4 : extent < 4 ? extent : 1;
}

// One thread for each `width` elements along OUT's fastest axis.
Plan thread_for_each_run(const tenon_problem& problem, std::string id, ShaderKind shader,
                         uint32_t width) {
  const tenon_layout& out = problem.operands[TENON_OUT];
  const uint32_t axis = fastest_axis(out);
  Plan plan = thread_for_each(problem, std::move(id), shader, element_count(out) / width);
  plan.own = {width, static_cast<uint32_t>(out.shape[axis]),
              static_cast<uint32_t>(problem.operands[TENON_A].shape[axis])};
  for (tenon_operand operand = 0; operand < TENON_OPERAND_COUNT; ++operand)
    plan.accesses[operand] = access_along(problem.operands[operand], axis, width);
  return plan;
}

Plan elementwise_plan(const tenon_problem& problem) {
  const tenon_layout& out = problem.operands[TENON_OUT];
  const bool has_only_floats = std::ranges::all_of(problem.operands, [](const tenon_layout& one) {
    return !is_present(one) || is_float(one.type);
  });
  return thread_for_each_run(problem, "elementwise", ShaderKind::kElementwise,
                             has_only_floats ? width_for(out.shape[fastest_axis(out)]) : 1);
}

Plan pool_plan(const tenon_problem& problem) {
  const tenon_layout& out = problem.operands[TENON_OUT];
  return thread_for_each_run(problem, "pool", ShaderKind::kWindow,
                             fastest_axis(out) == 1 ? width_for(out.shape[1]) : 1);
}

// A thread's filters either belong to one group or each have a channel of their own.
Plan direct_plan(const tenon_problem& problem) {
  const tenon_layout& out = problem.operands[TENON_OUT];
  const bool is_depthwise =
      out.shape[1] == problem.groups && problem.operands[TENON_A].shape[1] == problem.groups;
  const uint32_t width =
      fastest_axis(out) == 1 ? width_for(out.shape[1] / (is_depthwise ? 1 : problem.groups)) : 1;
  Plan plan = thread_for_each_run(problem, "direct", ShaderKind::kWindow, width);
  tenon_layout& filters = plan.problem.operands[TENON_B];
  plan.packs_b = width > 1 && (filters.flags & TENON_LAYOUT_CONSTANT) && filters.strides[0] != 1;
  if (plan.packs_b) filters = laid_out_along(filters, 0, filters.shape[0]);
  plan.accesses[TENON_B] = access_along(filters, 0, width);
  if (!is_depthwise) plan.accesses[TENON_A] = {};
  return plan;
}

std::vector<Plan> row_plans(const tenon_problem& problem) {
  const tenon_layout& in = problem.operands[TENON_A];
  const tenon_layout& out = problem.operands[TENON_OUT];
  const bool reduces = problem.op == TENON_OP_REDUCE;
  const uint64_t length = reduces ? element_count(in) / element_count(out) : in.shape[kLastAxis];
  const uint64_t rows = element_count(in) / length;
  bool is_contiguous = !reduces;
  for (uint32_t axis = 0; axis <= kLastAxis; ++axis)
    is_contiguous |= out.shape[axis] < in.shape[axis] && in.strides[axis] == 1;
  const auto lanes_for = [&](uint64_t each) {
    return std::clamp<uint64_t>(std::bit_floor(length / each), 1, kThreads);
  };
  std::vector<Plan> plans;
  for (const uint32_t lanes :
       {lanes_for(is_contiguous ? 8 : 64), lanes_for(is_contiguous ? 2 : 8)}) {
    if (!plans.empty() && plans.back().own[0] == lanes) continue;
    Plan& plan = plans.emplace_back(
        thread_for_each(problem, fmt::format("rows-{}", lanes), ShaderKind::kRows, rows * lanes));
    plan.items = rows;
    plan.items_are_rows = !reduces;
    plan.own = {lanes, static_cast<uint32_t>(length)};
  }
  return plans;
}

std::vector<Plan> attention_plans(const tenon_problem& problem) {
  constexpr int64_t kDeepest = 512;  // a thread holds its query
  constexpr uint32_t kWidest = 32;
  if (problem.operands[TENON_A].shape[kLastAxis] > kDeepest) return {};
  const tenon_layout& out = problem.operands[TENON_OUT];
  const uint32_t width = std::min<int64_t>(out.shape[kLastAxis], kWidest);
  Plan plan = thread_for_each(
      problem, "attention", ShaderKind::kAttention,
      element_count(out) / out.shape[kLastAxis] * divide_up(out.shape[kLastAxis], width), 64);
  const uint32_t key_run = width_for(problem.operands[TENON_A].shape[kLastAxis]);
  const uint32_t value_run = width_for(out.shape[kLastAxis]);
  plan.own = {width, key_run, value_run};
  for (const tenon_operand operand : {TENON_A, TENON_B})
    plan.accesses[operand] = access_along(problem.operands[operand], kLastAxis, key_run);
  for (const tenon_operand operand : {TENON_C, TENON_OUT})
    plan.accesses[operand] = access_along(problem.operands[operand], kLastAxis, value_run);
  return {plan};
}

std::vector<Plan> convolution_plans(const tenon_problem& problem, const Adapter& adapter) {
  constexpr int64_t kFewestTiledFilters = 8;
  const tenon_layout& out = problem.operands[TENON_OUT];
  if (out.shape[1] / problem.groups >= kFewestTiledFilters)
    return product_plans_for(problem, adapter);
  return {direct_plan(problem)};
}

// What each axis counts for in an item's number, so that items follow OUT through memory.
Index place_values(const tenon_layout& out, bool leaves_out_last) {
  Index places{};
  int64_t place = 1;
  for (const uint32_t axis : axes_by_stride(out)) {
    places[axis] = place;
    if (axis != kLastAxis || !leaves_out_last) place *= out.shape[axis];
  }
  return places;
}

}  // namespace

Plan plan_of_copy(const tenon_layout& to, const tenon_layout& from) {
  tenon_problem copy;
  tenon_problem_init(&copy, TENON_OP_COPY);
  copy.operands[TENON_A] = from;
  copy.operands[TENON_OUT] = to;
  for (uint32_t axis = 0; axis <= kLastAxis; ++axis) {
    if (to.strides[axis] == 0) copy.operands[TENON_OUT].shape[axis] = 1;
  }
  return elementwise_plan(copy);
}

std::vector<Plan> plans_for(const tenon_problem& problem, const Adapter& adapter) {
  const bool has_floats = is_float(problem.operands[TENON_A].type);
  switch (problem.op) {
    case TENON_OP_ELEMENTWISE:
    case TENON_OP_COPY:
    case TENON_OP_GATHER:
      return {elementwise_plan(problem)};
    case TENON_OP_POOL:
      return {pool_plan(problem)};
    case TENON_OP_REDUCE:
    case TENON_OP_SOFTMAX:
    case TENON_OP_LAYER_NORM:
      return row_plans(problem);
    case TENON_OP_ATTENTION:
      return attention_plans(problem);
    case TENON_OP_CONVOLUTION:
      return has_floats ? convolution_plans(problem, adapter) : std::vector<Plan>();
    case TENON_OP_MATMUL:
      return has_floats ? product_plans_for(problem, adapter) : std::vector<Plan>();
    default:
      return {};
  }
}

std::vector<uint32_t> specialise(const Plan& plan) {
  const tenon_problem& problem = plan.problem;
  std::vector<uint32_t> constants{
      plan.threads,      plan.threads,      static_cast<uint32_t>(plan.items),
      problem.op,        problem.flags,     problem.combine,
      problem.reduction, problem.activation};
  const auto append = [&](const auto& values) {
    constants.insert(constants.end(), std::begin(values), std::end(values));
  };
  for (const float value :
       {problem.alpha, problem.beta, problem.scale, problem.side_scale, problem.epsilon}) {
    constants.push_back(std::bit_cast<uint32_t>(value));
  }
  constants.push_back(problem.groups);
  for (const auto* values : {&problem.window, &problem.stride, &problem.dilation,
                             &problem.pad_before, &problem.pad_after}) {
    constants.push_back(0);
    append(*values);
  }
  append(place_values(problem.operands[TENON_OUT], plan.items_are_rows));
  append(plan.own);
  for (tenon_operand operand = 0; operand < TENON_OPERAND_COUNT; ++operand) {
    const tenon_layout& layout = problem.operands[operand];
    append(std::array{layout.type, plan.accesses[operand].run, plan.accesses[operand].step});
    append(layout.shape);
    append(layout.strides);
  }
  return constants;
}

}  // namespace tenon::vulkan
