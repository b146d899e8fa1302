#include "hal/src/program/load.hpp"

#include <algorithm>
#include <future>
#include <set>

#include "hal/src/ops/candidates.hpp"
#include "hal/src/ops/problem.hpp"
#include "hal/src/program/passes.hpp"
#include "hal/src/tuning/tuner.hpp"
#include "support/bytes.hpp"
#include "support/thread.hpp"

namespace tenon::program {
namespace {

// What matrix libraries ask for, whatever the size of the problem.
constexpr uint64_t kLibraryWorkspace = 32 * kMiB;

// Room for a candidate to keep each operand of a step a second time, in a wider type.
uint64_t default_workspace_cap(const Plan& plan) {
  uint64_t cap = 0;
  for (const Step& step : plan.steps) {
    const tenon_op op = step.attributes.op;
    const bool streams_through =
        op == TENON_OP_ELEMENTWISE || op == TENON_OP_GATHER || op == TENON_OP_COPY;
    uint64_t bytes = streams_through ? 0 : kLibraryWorkspace;
    for_each_operand(step, [&](tenon_operand, const View& view) {
      bytes += 2 * round_up(span_bytes(view.layout), kAlignment);
    });
    if (op == TENON_OP_ATTENTION) {
      const tenon_layout& keys = step.operands[TENON_B].layout;
      const double scores =
          1.0 * element_count(keys) / keys.shape[3] * step.operands[TENON_A].layout.shape[2];
      bytes += static_cast<uint64_t>(std::min(scores * sizeof(float), double{kGiB}));
    }
    cap = std::max(cap, bytes);
  }
  return cap;
}

// The lowest cap, from this one up, that leaves each problem a candidate.
uint64_t sufficient_cap(Device& device, std::span<const tenon_problem> problems, uint64_t cap) {
  for (const tenon_problem& problem : problems) {
    std::optional<uint64_t> least;
    list_candidates(device, canonical(problem), [&](const Candidate& candidate) {
      least = std::min(least.value_or(UINT64_MAX), candidate.workspace_bytes);
      return *least > cap;
    });
    cap = std::max(cap, least.value_or(0));
  }
  return cap;
}

// What packing may add to the weights on a CPU, which computes narrow types in f32 and keeps the
// filters of a convolution transformed, four times as large.
uint64_t packing_allowance(const Plan& plan) {
  uint64_t allowance = 0;
  for (const Step& step : plan.steps) {
    const Attributes& how = step.attributes;
    const tenon_layout& weights = step.operands[TENON_B].layout;
    if (!plan.devices[kHome]->is_cpu() || step.side != kHome || how.op > TENON_OP_MATMUL ||
        !(weights.flags & TENON_LAYOUT_CONSTANT))
      continue;
    const bool may_transform = how.op == TENON_OP_CONVOLUTION &&
                               how.stride == Attributes().stride &&
                               count_of(shape_of(weights).subspan(2)) > 1;
    allowance +=
        span_elements(weights) * sizeof(float) * (may_transform ? 4 : 1) - span_bytes(weights);
  }
  return allowance;
}

uint64_t charged_bytes(const PlannedBuffer& buffer) {
  return buffer.side == kHome ? round_up(buffer.bytes(), kAlignment) : 0;
}

// Names what packing one operand for one candidate gives.
std::string packing_key(const PreparedOperation& operation, const Step& step,
                        tenon_operand operand) {
  const auto* problem = reinterpret_cast<const char*>(&operation.problem());
  return fmt::format("{} {} {} ", operand, step.operands[operand].offset, operation.id())
      .append(problem, TENON_PROBLEM_SIZE);
}

// Calls visit(step's index, operand, buffer's index) for each use of a constant.
template <class Visit>
void for_each_constant_use(const Plan& plan, const Visit& visit) {
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    for_each_operand(plan.steps[index], [&](tenon_operand operand, const View& view) {
      if (plan.buffers[view.buffer].role == Role::kConstant) visit(index, operand, view.buffer);
    });
  }
}

void side_by_side(const std::function<void()>& on_this_thread, std::function<void()> on_another) {
  std::packaged_task<void()> here(on_this_thread);
  std::packaged_task<void()> there(std::move(on_another));
  std::thread thread = start_thread("tenon-load", std::ref(there));
  here();
  thread.join();
  here.get_future().get();
  there.get_future().get();
}

}  // namespace

Load::Load(Device& device, uint32_t lanes, std::vector<Function> functions,
           const std::shared_ptr<SharedValues>& module, LoadSettings settings)
    : device_(device), lanes_(lanes), settings_(std::move(settings)), parts_(functions.size()) {
  for (size_t index = 0; index < parts_.size(); ++index) {
    auto& [function, program, workspace_cap, growth] = parts_[index];
    function = std::move(functions[index]);
    optimise(function, settings_.computed_as);
    Plan& plan = program.plan = lower(function);
    plan.math = settings_.math;
    plan.flags = settings_.is_deterministic ? TENON_PROBLEM_DETERMINISTIC : 0;
    forward_copies(plan);
    place_steps(plan, device);
    plan_memory(plan);
    workspace_cap = settings_.workspace_cap ? settings_.workspace_cap : default_workspace_cap(plan);
    program.name = function.name;
    program.module = module;
    program.shared = module->find_or_add(function.flow, plan);
    program.constants.resize(plan.buffers.size());
    program.steps.resize(plan.steps.size());
  }
}

uint64_t Load::own_cost(const Part& part) const {
  const Plan& plan = part.program.plan;
  return lanes_ * (plan.working_bytes[kHome] + part.workspace_cap) + packing_allowance(plan);
}

uint64_t Load::cost() const {
  uint64_t total = 0;
  const auto add = [&](uint64_t bytes) { total += std::min(bytes, UINT64_MAX - total); };
  std::set<const SharedValue*> seen;
  for (const Part& part : parts_) {
    add(own_cost(part));
    const Program& program = part.program;
    for (size_t index = 0; index < program.shared.size(); ++index) {
      const SharedValue* value = program.shared[index].get();
      if (!value || value->is_charged || !seen.insert(value).second) continue;
      add(charged_bytes(program.plan.buffers[index]));
    }
  }
  return total;
}

void Load::charge(Ledger& ledger) {
  Ledger::Charge total = ledger.take(cost());
  for (Part& part : parts_) {
    Program& program = part.program;
    program.charge = total.split(own_cost(part));
    for (size_t index = 0; index < program.shared.size(); ++index) {
      SharedValue* value = program.shared[index].get();
      if (!value || value->is_charged.exchange(true)) continue;
      value->charge = total.split(charged_bytes(program.plan.buffers[index]));
    }
  }
}

std::vector<std::shared_ptr<const Choice>> Load::choose_within(
    uint64_t cap, Device& device, std::span<const tenon_problem> problems) {
  TuningOptions options{.effort = settings_.tuning.effort, .workspace_limit = cap};
  options.progress = [&, before = problems_done_](uint32_t done, uint32_t total) {
    problems_done_ = before + done;
    if (settings_.tuning.progress) settings_.tuning.progress(before + done, before + total);
  };
  try {
    return choose(device, problems, options);
  } catch (const Error& error) {
    // The default is a guess, which cannot know of a workspace that grows with a CPU's threads.
    if (error.status() != TENON_UNSUPPORTED || settings_.workspace_cap != 0) throw;
    const uint64_t raised = sufficient_cap(device, problems, cap);
    if (raised == cap) throw;
    return choose_within(raised, device, problems);
  }
}

void Load::choose_candidates(Side side) {
  // Functions go together unless their caps differ, so that each problem is counted once.
  std::map<uint64_t, std::vector<Program*>> by_cap;
  for (Part& part : parts_) {
    if (!part.program.plan.devices[side]) continue;
    by_cap[side == kHome ? part.workspace_cap : UINT64_MAX].push_back(&part.program);
  }
  for (const auto& [cap, programs] : by_cap) {
    std::vector<tenon_problem> problems;
    std::vector<std::pair<Program*, size_t>> owners;
    for (Program* program : programs) {
      for (size_t index = 0; index < program->steps.size(); ++index) {
        const Step& step = program->plan.steps[index];
        if (step.side != side || step.is_transfer) continue;
        problems.push_back(problem_of(program->plan, step));
        owners.emplace_back(program, index);
      }
    }
    if (problems.empty()) continue;
    const auto choices = choose_within(cap, *programs[0]->plan.devices[side], problems);
    std::set<std::pair<Program*, const Choice*>> counted;
    for (size_t index = 0; index < choices.size(); ++index) {
      const auto [program, step] = owners[index];
      const Choice& choice = *(program->steps[step].choice = choices[index]);
      uint64_t& workspace = program->workspace_bytes[side];
      workspace = std::max(workspace, choice.operation->workspace_bytes());
      if (!counted.emplace(program, &choice).second) continue;
      program->tuned += choice.report.source == TENON_CHOICE_RACED;
      program->cache_hits += choice.report.source == TENON_CHOICE_CACHED;
    }
  }
}

void Load::charge_raised_caps(Ledger& ledger) {
  for (auto& [function, program, workspace_cap, growth] : parts_) {
    const uint64_t needed = program.workspace_bytes[kHome];
    if (needed <= workspace_cap) continue;
    program.workspace_charge = ledger.take(lanes_ * (needed - workspace_cap));
    workspace_cap = needed;
  }
}

void Load::upload_constants(Part& part, const std::vector<bool>& wanted) {
  Program& program = part.program;
  std::vector<ConstantTarget> targets;
  for (size_t index = 0; index < wanted.size(); ++index) {
    if (!wanted[index]) continue;
    const PlannedBuffer& buffer = program.plan.buffers[index];
    std::shared_ptr<const Buffer>& copy = program.constants[index];
    copy = program.shared[index]->plain.lock();
    if (copy) continue;
    Device* device = program.plan.devices[buffer.side];
    program.shared[index]->plain = copy = std::make_shared<Buffer>(*device, buffer.bytes());
    targets.push_back({&buffer, device, copy->address()});
    const auto is_live = [](const auto& packed) { return !packed.second.expired(); };
    if (std::ranges::any_of(program.shared[index]->packed, is_live)) {
      part.growth += charged_bytes(buffer);
    }
  }
  write_constants(part.function.flow, targets);
}

void Load::pack_constants(Part& part) {
  Program& program = part.program;
  const Plan& plan = program.plan;
  // How many uses still need each constant as it is. One that is never packed needs it for good.
  std::vector<uint32_t> needs(plan.buffers.size());
  for_each_constant_use(plan, [&](size_t step, tenon_operand operand, uint32_t buffer) {
    ReadyStep& ready = program.steps[step];
    const PreparedOperation& operation = *ready.choice->operation;
    if (operation.packed_bytes(operand)) {
      ready.packed[operand] =
          program.shared[buffer]->packed[packing_key(operation, plan.steps[step], operand)].lock();
    }
    needs[buffer] += !ready.packed[operand];
  });
  upload_constants(part, std::vector<bool>(needs.begin(), needs.end()));

  const auto drop_plain = [&](uint32_t buffer) {
    std::shared_ptr<const Buffer>& plain = program.constants[buffer];
    if (plain.use_count() == 1) part.growth -= charged_bytes(plan.buffers[buffer]);
    plain.reset();
  };
  // An earlier function of this load may have packed what was uploaded during tuning.
  for (uint32_t buffer = 0; buffer < needs.size(); ++buffer) {
    if (needs[buffer] == 0) drop_plain(buffer);
  }

  Lane lane(0);
  for_each_constant_use(plan, [&](size_t step, tenon_operand operand, uint32_t buffer) {
    const PreparedOperation& operation = *program.steps[step].choice->operation;
    std::shared_ptr<const Buffer>& packed = program.steps[step].packed[operand];
    if (packed || !operation.packed_bytes(operand)) return;
    const Side side = plan.steps[step].side;
    std::weak_ptr<const Buffer>& known =
        program.shared[buffer]->packed[packing_key(operation, plan.steps[step], operand)];
    packed = known.lock();
    if (!packed) {
      Stream& stream = lane.stream(side, operation.device());
      known = packed =
          std::make_shared<Buffer>(operation.device(), operation.packed_bytes(operand));
      const uint64_t offset = plan.steps[step].operands[operand].offset_bytes();
      operation.pack(stream, operand, packed->address(),
                     program.constants[buffer]->address() + offset);
      stream.synchronize();
      if (side == kHome) part.growth += packed->bytes();
    }
    if (--needs[buffer] == 0) drop_plain(buffer);
  });
}

// Padded or repeated packing comes out of the caps that the workspaces left unused.
void Load::charge_growth(Ledger& ledger) {
  int64_t excess = 0;
  for (const auto& [function, program, workspace_cap, growth] : parts_) {
    const int64_t spare =
        packing_allowance(program.plan) + lanes_ * (workspace_cap - program.workspace_bytes[kHome]);
    // The floor keeps the sum of vast caps from wrapping.
    excess = std::max(excess + growth - spare, INT64_MIN / 2);
  }
  if (excess > 0)
    std::ranges::max_element(parts_, {}, &Part::growth)->program.packing_charge =
        ledger.take(excess);
}

std::vector<Program> Load::finish(Ledger& ledger) {
  const auto upload_new_constants = [&] {
    for (Part& part : parts_) {
      const Program& program = part.program;
      std::vector<bool> is_new(program.shared.size());
      for_each_constant_use(program.plan, [&](size_t, tenon_operand, uint32_t buffer) {
        is_new[buffer] = program.shared[buffer]->packed.empty();
      });
      upload_constants(part, is_new);
    }
  };
  charge(ledger);
  // On a CPU the overlap would only take cores from the tuner, and spoil its timings.
  if (device_.is_cpu()) {
    choose_candidates(kHome);
  } else {
    side_by_side([&] { choose_candidates(kHome); }, upload_new_constants);
  }
  charge_raised_caps(ledger);
  choose_candidates(kFallback);
  for (Part& part : parts_) pack_constants(part);
  charge_growth(ledger);
  std::vector<Program> programs;
  for (Part& part : parts_) programs.push_back(std::move(part.program));
  return programs;
}

}  // namespace tenon::program
