// oneDNN computes the bare sums, into f32 or i32. The epilogue is ours, because its own drops NaN
// and rounds integers.
#include "plugins/host/onednn/plans.hpp"

#include <algorithm>
#include <utility>

#include "plugins/host/machine.hpp"
#include "plugins/host/onednn/primitive.hpp"
#include "plugins/host/ops/staging.hpp"
#include "support/error.hpp"

namespace tenon::host::onednn {
namespace {

constexpr double kLeastSharedProducts = 4e6;
// Its i8 kernels shift the input to 0..255 and pass the sums through f32.
constexpr int64_t kLongestExactSum = (1 << 24) / (255 * 128);

struct Role {
  tenon_operand operand;
  int argument;
};

// Which operand is the input, the weights and the output of the forward operation.
struct Roles {
  Role source, weights, destination;
};

Roles roles_in(tenon_op op) {
  if (op == TENON_OP_CONVOLUTION_DATA_GRADIENT) {
    return {
        {TENON_OUT, DNNL_ARG_DIFF_SRC}, {TENON_B, DNNL_ARG_WEIGHTS}, {TENON_A, DNNL_ARG_DIFF_DST}};
  }
  if (op == TENON_OP_CONVOLUTION_FILTER_GRADIENT) {
    return {
        {TENON_A, DNNL_ARG_SRC}, {TENON_OUT, DNNL_ARG_DIFF_WEIGHTS}, {TENON_B, DNNL_ARG_DIFF_DST}};
  }
  return {{TENON_A, DNNL_ARG_SRC}, {TENON_B, DNNL_ARG_WEIGHTS}, {TENON_OUT, DNNL_ARG_DST}};
}

// The length of each sum in the forward operation.
int64_t depth_of(const tenon_problem& problem) {
  const tenon_layout& weights = problem.operands[roles_in(problem.op).weights.operand];
  return problem.op == TENON_OP_MATMUL ? weights.shape[weights.rank - 2]
                                       : element_count(weights) / weights.shape[0];
}

// Many of its kernels keep offsets in an int.
bool fits_32_bits(const tenon_problem& problem) {
  constexpr int64_t kMost = INT32_MAX / sizeof(float);
  const auto fits = [](const tenon_layout& layout) { return element_count(layout) <= kMost; };
  const tenon_layout& source = problem.operands[roles_in(problem.op).source.operand];
  return std::ranges::all_of(problem.operands, fits) &&
         (problem.op == TENON_OP_MATMUL || padded_elements(problem, source) <= kMost);
}

// Without VNNI, pairs of products saturate at 16 bits.
bool is_exact_in_integers(const tenon_problem& problem) {
  constexpr auto kVnni = dnnl_cpu_isa_avx512_core_vnni;
  const auto isa = TENON_DNNL(get_effective_cpu_isa)();
  return ((isa & kVnni) == kVnni || isa == dnnl_cpu_isa_avx2_vnni) &&
         depth_of(problem) <= kLongestExactSum;
}

tenon_problem in_library_layouts(const tenon_problem& problem, tenon_type type) {
  tenon_problem inner = without_epilogue(problem);
  for (tenon_operand operand : {TENON_OUT, TENON_A, TENON_B}) {
    tenon_layout& layout = inner.operands[operand];
    const uint32_t last = layout.rank - 1;
    uint32_t fastest = 1;
    if (problem.op == TENON_OP_MATMUL) {
      for (uint32_t axis = 0; axis + 1 < last; ++axis) {
        if (operand != TENON_OUT && layout.strides[axis] == 0) layout.shape[axis] = 1;
      }
      fastest = operand == TENON_B && layout.strides[last - 1] == 1 && layout.shape[last - 1] > 1
                    ? last - 1
                    : last;
    } else if (operand == roles_in(problem.op).weights.operand && layout.strides[1] != 1) {
      fastest = last;
    }
    const tenon_type sums = type == TENON_I8 ? TENON_I32 : TENON_F32;
    layout = compacted(layout, operand == TENON_OUT ? sums : type, fastest, false);
  }
  return inner;
}

Tensor tensor_of(const tenon_layout& layout, int64_t groups = 1) {
  const dnnl_data_type_t type = layout.type == TENON_F32    ? dnnl_f32
                                : layout.type == TENON_BF16 ? dnnl_bf16
                                : layout.type == TENON_I8   ? dnnl_s8
                                                            : dnnl_s32;
  Tensor tensor{type,
                {layout.shape, layout.shape + layout.rank},
                {layout.strides, layout.strides + layout.rank}};
  if (groups > 1) {
    tensor.shape[0] /= groups;
    tensor.strides.insert(tensor.strides.begin(), tensor.shape[0] * tensor.strides[0]);
    tensor.shape.insert(tensor.shape.begin(), groups);
  }
  return tensor;
}

// Weights are moved between their plain layout and the one that the primitive chose.
void add_reorder(Plan& plan, const std::shared_ptr<Primitive>& reorder, bool is_output) {
  plan.compile = [reorder, compile = std::move(plan.compile)] {
    compile();
    reorder->compile();
  };
  const auto move = [reorder](std::byte* to, const std::byte* from) {
    std::vector<std::byte> scratch(reorder->bytes_of(DNNL_ARG_SCRATCHPAD));
    reorder->run({{DNNL_ARG_TO, to},
                  {DNNL_ARG_FROM, const_cast<std::byte*>(from)},
                  {DNNL_ARG_SCRATCHPAD, scratch.data()}});
  };
  if (!is_output) {
    plan.packed_bytes = reorder->bytes_of(DNNL_ARG_TO);
    plan.pack = move;
    return;
  }
  plan.run = [move, offset = plan.reserve(reorder->bytes_of(DNNL_ARG_FROM)),
              run = std::move(plan.run)](Buffers buffers) {
    std::byte* out = std::exchange(buffers.operands[TENON_OUT], buffers.workspace + offset);
    run(buffers);
    move(out, buffers.workspace + offset);
  };
}

Plans plan_in(const tenon_problem& problem, tenon_type type) {
  const tenon_problem inner = in_library_layouts(problem, type);
  const Roles roles = roles_in(problem.op);
  const bool is_matmul = problem.op == TENON_OP_MATMUL;
  const tenon_layout& weights = inner.operands[roles.weights.operand];
  const tenon_layout& destination = inner.operands[roles.destination.operand];
  const int threads = 1.0 * element_count(destination) * depth_of(problem) < kLeastSharedProducts
                          ? 1
                          : machine().threads;

  // With constant f32 weights and no groups, the plugin's own kernels are seldom beaten, and not by
  // what it can cost to wake OpenMP's threads between their runs, which a race does not see.
  const bool is_forward = roles.destination.operand == TENON_OUT;
  const bool has_groups = !is_matmul && problem.groups > 1 && weights.shape[1] > 1;
  const bool is_long_shot = is_forward && type == TENON_F32 && is_constant(weights) && !has_groups;
  if (is_long_shot && threads > 1) return {};

  const Tensor plain = tensor_of(weights, is_matmul ? 1 : problem.groups);
  const bool packs = !is_matmul || is_constant(weights);
  const auto primitive = Primitive::make(problem, tensor_of(inner.operands[roles.source.operand]),
                                         packs ? Tensor{plain.type, plain.shape} : plain,
                                         tensor_of(destination), threads);
  if (!primitive || primitive->name().find("ref") != std::string_view::npos) return {};

  Plan plan{.id = fmt::format("{} {}", primitive->name(), type_name(type)),
            .workspace_bytes = primitive->bytes_of(DNNL_ARG_SCRATCHPAD),
            .compile = [primitive] { primitive->compile(); }};
  plan.run = [primitive, roles](const Buffers& buffers) {
    const auto bind = [&](const Role& role) {
      return Primitive::Argument{role.argument, buffers.operands[role.operand]};
    };
    primitive->run({bind(roles.source),
                    bind(roles.weights),
                    bind(roles.destination),
                    {DNNL_ARG_SCRATCHPAD, buffers.workspace}});
  };
  if (primitive->name().find("amx") != std::string_view::npos)
    plan.flags |= TENON_CANDIDATE_MATRIX_UNITS;
  if (packs) {
    const bool is_output = roles.weights.operand == TENON_OUT;
    const SharedDescriptor ours = describe(plain);
    const MemoryDescriptor theirs = primitive->layout_of(roles.weights.argument);
    const auto reorder = is_output ? Primitive::make_reorder(ours.get(), theirs, threads)
                                   : Primitive::make_reorder(theirs, ours.get(), threads);
    if (!reorder) return {};
    add_reorder(plan, reorder, is_output);
  }
  if (is_long_shot) plan.flags |= TENON_CANDIDATE_THOROUGH;
  return staged(problem, inner, {plan});
}

}  // namespace

Plans plan(const tenon_problem& problem) {
  if (problem.op > TENON_OP_MATMUL || !fits_32_bits(problem) || !is_usable()) return {};
  const tenon_type type = problem.operands[TENON_A].type;
  if (type == TENON_I8) return is_exact_in_integers(problem) ? plan_in(problem, type) : Plans();
  if (type == TENON_BF16) {
    if (Plans native = plan_in(problem, type); !native.empty()) return native;
  }
  return plan_in(problem, TENON_F32);
}

std::string version() {
  if (!is_usable()) return "no oneDNN";
  const dnnl_version_t* found = TENON_DNNL(version)();
  return fmt::format("oneDNN {}.{}.{}", found->major, found->minor, found->patch);
}

}  // namespace tenon::host::onednn
