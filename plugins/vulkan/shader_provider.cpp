#include "plugins/vulkan/shader_provider.hpp"

#include <algorithm>
#include <utility>

#include "support/bytes.hpp"
#include "support/layout.hpp"
#include "vulkan_shaders.h"

namespace tenon::vulkan {
namespace {

constexpr tenon_candidate_flags kCommonFlags =
    TENON_CANDIDATE_DETERMINISTIC | TENON_CANDIDATE_RECORDABLE;

std::span<const uint32_t> code_of(ShaderKind kind) {
  switch (kind) {
    case ShaderKind::kElementwise:
      return spirv_elementwise;
    case ShaderKind::kWindow:
      return spirv_window;
    case ShaderKind::kRows:
      return spirv_rows;
    case ShaderKind::kAttention:
      return spirv_attention;
    case ShaderKind::kScalarProduct:
      return spirv_product_scalar;
    default:
      return spirv_product_matrix;
  }
}

// One plan, compiled.
class Dispatch {
 public:
  Dispatch(Gpu& gpu, const Shader& shader, const Plan& plan)
      : pipeline_(gpu, shader, "main", specialise(plan),
                  plan.shader == ShaderKind::kMatrixProduct
                      ? VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT
                      : 0) {
    const uint32_t rows =
        divide_up<uint64_t>(plan.groups, gpu.adapter.limits.maxComputeWorkGroupCount[0]);
    groups_ = {static_cast<uint32_t>(divide_up(plan.groups, rows)), rows, 1};
  }

  void launch(Stream& stream, plugin::Operands operands) const {
    pipeline_.launch(stream, groups_, std::as_bytes(operands));
  }

 private:
  Pipeline pipeline_;
  std::array<uint32_t, 3> groups_{};
};

using Addresses = std::array<tenon_address, TENON_OPERAND_COUNT>;

struct ShaderOperation : plugin::Operation<Stream> {
  void run(Stream& stream, plugin::Operands given, tenon_address workspace) override {
    Addresses operands{};
    std::ranges::copy(given, operands.begin());
    if (copying)
      copying->launch(stream, Addresses{workspace, std::exchange(operands[TENON_A], workspace)});
    work->launch(stream, operands);
  }

  void pack(Stream& stream, tenon_operand operand, tenon_address to, tenon_address from) override {
    require(operand == TENON_B && packing, "operand {} is not packed", operand);
    packing->launch(stream, Addresses{to, from});
  }

  std::optional<Dispatch> work;
  std::optional<Dispatch> copying;
  std::optional<Dispatch> packing;
};

uint64_t workspace_bytes(const Plan& plan) {
  return plan.copies_a ? span_bytes(plan.problem.operands[TENON_A]) : 0;
}

}  // namespace

void ShaderProvider::list(const tenon_problem& given, plugin::CandidateSink& sink) {
  const std::optional<tenon_problem> problem = with_eight_axes(given);
  if (!problem) return;
  for (const Plan& plan : plans_for(*problem, gpu_.adapter))
    sink.offer({plan.id, plan.flags | kCommonFlags, workspace_bytes(plan)});
}

std::unique_ptr<plugin::Operation<Stream>> ShaderProvider::prepare(const tenon_problem& given,
                                                                   std::string_view id,
                                                                   std::span<const std::byte>) {
  const std::optional<tenon_problem> problem = with_eight_axes(given);
  if (!problem) return nullptr;
  const std::vector<Plan> plans = plans_for(*problem, gpu_.adapter);
  const auto plan = std::ranges::find(plans, id, &Plan::id);
  if (plan == plans.end()) return nullptr;
  auto operation = std::make_unique<ShaderOperation>();
  operation->info.flags = plan->flags | kCommonFlags;
  operation->info.workspace_bytes = workspace_bytes(*plan);
  operation->work.emplace(gpu_, shader(plan->shader), *plan);
  const auto compile_copy = [&](tenon_operand operand, std::optional<Dispatch>& out_dispatch) {
    const Plan copy = plan_of_copy(plan->problem.operands[operand], problem->operands[operand]);
    out_dispatch.emplace(gpu_, shader(copy.shader), copy);
  };
  if (plan->copies_a) compile_copy(TENON_A, operation->copying);
  if (plan->packs_b) {
    compile_copy(TENON_B, operation->packing);
    operation->info.packed_bytes[TENON_B] = span_bytes(plan->problem.operands[TENON_B]);
  }
  return operation;
}

const Shader& ShaderProvider::shader(ShaderKind kind) {
  const std::lock_guard lock(mutex_);
  std::optional<Shader>& made = shaders_[static_cast<size_t>(kind)];
  if (!made) {
    std::vector<uint32_t> code = with_float_controls(code_of(kind), gpu_.adapter.float_controls);
    if (kind == ShaderKind::kMatrixProduct) code = with_portable_matrices(code);
    made.emplace(gpu_, code);
  }
  return *made;
}

}  // namespace tenon::vulkan
