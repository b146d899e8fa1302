#include <algorithm>
#include <utility>

#include "hal/src/device/runtime.hpp"
#include "hal/src/ops/problem.hpp"
#include "hal/src/program/plan.hpp"
#include "hal/src/tuning/tuner.hpp"

namespace tenon::program {
namespace {

std::vector<Support> support_for(const Plan& plan, const std::vector<Step>& steps) {
  if (!plan.devices[kHome]->has(TENON_FEATURE_OPERATIONS)) {
    return std::vector(steps.size(), Support::kNone);
  }
  std::vector<tenon_problem> problems;
  problems.reserve(steps.size());
  for (const Step& step : steps) problems.push_back(problem_of(plan, step));
  return have_candidates(*plan.devices[kHome], problems);
}

// The layout that any plugin with the operation takes, if the operand has another.
std::optional<tenon_layout> plainer_layout(const Step& step, const View& view) {
  const tenon_layout& layout = view.layout;
  const bool slides = slides_window(step.attributes.op);
  const bool is_plain = (slides ? is_channels_last(layout) : is_dense(layout)) &&
                        view.offset_bytes() % kAlignment == 0;
  if (is_plain || step.attributes.op == TENON_OP_COPY || repeats_elements(layout)) {
    return std::nullopt;
  }
  return (slides ? channels_last_layout : dense_layout)(layout.type, shape_of(layout));
}

// Puts copies around each step that the device does better with plain operands, and marks those
// that it lacks even then. Returns one of these, if there are any.
std::optional<Step> assign_sides(Plan& plan) {
  const std::vector<Support> support = support_for(plan, plan.steps);
  std::vector<Step> plain;
  for (size_t index = 0; index < support.size(); ++index) {
    if (support[index] == Support::kFast) continue;
    Step& step = plain.emplace_back(plan.steps[index]);
    for_each_operand(step, [&](tenon_operand, View& view) {
      if (const auto layout = plainer_layout(step, view))
        view = plan.add_buffer({.layout = *layout});
    });
  }
  const std::vector<Support> plain_support = support_for(plan, plain);

  std::vector<Step> steps;
  std::vector<size_t> copies;
  for (size_t index = 0, retried = 0; index < support.size(); ++index) {
    Step& step = plan.steps[index];
    if (support[index] == Support::kFast || plain_support[retried++] <= support[index]) {
      if (support[index] == Support::kNone) step.side = kFallback;
      steps.push_back(step);
      continue;
    }
    const Step& better = plain[retried - 1];
    const auto copy_if_moved = [&](const View& to, const View& from) {
      if (to.buffer == from.buffer) return;
      copies.push_back(steps.size());
      steps.push_back(copy_step(to, from));
    };
    for_each_operand(better, [&](tenon_operand operand, const View& view) {
      if (operand != TENON_OUT) copy_if_moved(view, step.operands[operand]);
    });
    steps.push_back(better);
    copy_if_moved(step.operands[TENON_OUT], better.operands[TENON_OUT]);
  }
  for (const size_t index : copies) {
    if (support_for(plan, {steps[index]})[0] == Support::kNone) steps[index].side = kFallback;
  }
  plan.steps = std::move(steps);
  const auto lacking = std::ranges::find(plan.steps, kFallback, &Step::side);
  return lacking == plan.steps.end() ? std::nullopt : std::optional(*lacking);
}

Device& stand_in_for(Device& home, const tenon_problem& lacking) {
  for (Device* device : home.runtime().devices()) {
    if (device != &home && device->has(TENON_FEATURE_HOST_ADDRESSABLE | TENON_FEATURE_OPERATIONS)) {
      return *device;
    }
  }
  fail(TENON_UNSUPPORTED, "{} cannot run {}, and there is no host device to fall back on",
       home.name(), describe(lacking));
}

// Gives each buffer a twin on the other side, and brings it up to date before a step uses it.
class Transfers {
 public:
  explicit Transfers(Plan& plan) : plan_(plan), states_(plan.buffers.size()) {
    for (const Port& input : plan.inputs) states_[input.buffer].is_stale[kFallback] = true;
    for (Step step : std::exchange(plan.steps, {})) {
      State& written = states_[step.operands[TENON_OUT].buffer];
      // The result too, since other steps may have written other parts of its buffer.
      for_each_operand(
          step, [&](tenon_operand, View& view) { view.buffer = bring(view.buffer, step.side); });
      written.is_stale[other(step.side)] = true;
      plan.steps.push_back(step);
    }
    for (const Port& output : plan.outputs) bring(output.buffer, kHome);
  }

 private:
  struct State {
    std::optional<uint32_t> twin;
    std::array<bool, kSides> is_stale{};
  };

  static Side other(Side side) { return side == kHome ? kFallback : kHome; }

  uint32_t on(Side side, uint32_t buffer) {
    std::optional<uint32_t>& twin = states_[buffer].twin;
    if (side == kHome) return buffer;
    if (!twin) {
      PlannedBuffer like = plan_.buffers[buffer];
      like.side = kFallback;
      if (like.role != Role::kConstant) like.role = Role::kWorking;
      twin = plan_.add_buffer(like).buffer;
    }
    return *twin;
  }

  uint32_t bring(uint32_t buffer, Side side) {
    if (std::exchange(states_[buffer].is_stale[side], false)) {
      const tenon_layout layout = plan_.buffers[buffer].layout;
      Step transfer =
          copy_step({layout, 0, on(side, buffer)}, {layout, 0, on(other(side), buffer)});
      transfer.side = side;
      transfer.is_transfer = true;
      plan_.steps.push_back(transfer);
    }
    return on(side, buffer);
  }

  Plan& plan_;
  std::vector<State> states_;
};

}  // namespace

tenon_problem problem_of(const Plan& plan, const Step& step) {
  tenon_problem problem = problem_of(step.attributes, step.operands);
  problem.math = plan.math;
  problem.flags |= plan.flags;
  for_each_operand(step, [&](tenon_operand operand, const View& view) {
    const uint64_t bits = view.offset_bytes() | kAlignment;
    problem.operands[operand].alignment = bits & -bits;
  });
  return problem;
}

void place_steps(Plan& plan, Device& home) {
  plan.devices = {&home, &home};
  const std::optional<Step> lacking = assign_sides(plan);
  plan.devices[kFallback] = lacking ? &stand_in_for(home, problem_of(plan, *lacking)) : nullptr;
  if (lacking) const Transfers transfers(plan);
}

}  // namespace tenon::program
