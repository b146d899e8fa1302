#include <algorithm>

#include "plugins/cuda/api.hpp"
#include "plugins/cuda/kernels/planners.hpp"
#include "plugins/cuda/kernels/tiling.hpp"
#include "plugins/cuda/nvrtc.hpp"

namespace tenon::cuda {

extern const char gemm_cuh[];

namespace {

// `GemmOperands` in gemm.cuh.
struct alignas(128) GemmArguments {
  CUtensorMap a;
  Arguments arguments;
};

// Operand A as the copy engine sees it: a matrix, or images whose windows it lays out as rows.
// Axes are listed fastest first.
struct Input {
  // Null if the engine cannot read it.
  static std::optional<Input> of(const tenon_problem& problem, const Product& product) {
    const tenon_layout& in = problem.operands[TENON_A];
    const Axis channels = product.a.k.back();
    if (channels.stride != 1 || channels.extent < 8 || in.alignment < 16) return std::nullopt;
    Input input{.bytes = span_bytes(in)};
    Axes axes = merged(product.a.own);
    input.windowed = channels.extent != product.k || !product.a.stepped.empty() || axes.size() > 1;
    if (input.windowed) {
      if (problem.op != TENON_OP_CONVOLUTION || in.rank != 4 || !input.set_window(problem))
        return std::nullopt;
      axes = axes_of(in, {3, 2, 0});
    }
    if (axes.empty()) axes = {{1, 0}};
    input.extents[0] = channels.extent;
    int64_t least_stride = channels.extent;
    for (size_t i = 0; i < axes.size(); ++i) {
      const int64_t stride =
          axes[i].extent == 1 ? round_up<int64_t>(least_stride, 8) : axes[i].stride;
      if (stride % 8 != 0 || stride < least_stride || stride >= int64_t{1} << 38 ||
          axes[i].extent >= 1 << 30)
        return std::nullopt;
      input.extents[i + 1] = axes[i].extent;
      input.strides[i] = stride * kElementBytes;
      least_stride = stride * axes[i].extent;
    }
    return input;
  }

  bool set_window(const tenon_problem& problem) {
    for (int axis = 0; axis < 2; ++axis) {
      const int64_t reach = halo_of(problem, axis);
      if (std::max<int64_t>({reach, problem.pad_before[axis], problem.pad_after[axis]}) > 127 ||
          problem.stride[axis] > 8)
        return false;
      first_corner[1 - axis] = -problem.pad_before[axis];
      last_corner[1 - axis] = problem.pad_after[axis] - reach;
      steps[2 - axis] = problem.stride[axis];
    }
    return true;
  }

  // `box` is what one step brings: channels and rows, or the channels, width and height of a patch.
  CUtensorMap map(tenon_address address, const std::array<uint32_t, 4>& box) const {
    const uint32_t chunk = box[0];
    const bool patched = box[2] != 0;
    const CUtensorMapSwizzle swizzle = chunk == 64   ? CU_TENSOR_MAP_SWIZZLE_128B
                                       : chunk == 32 ? CU_TENSOR_MAP_SWIZZLE_64B
                                                     : CU_TENSOR_MAP_SWIZZLE_32B;
    CUtensorMap map;
    if (windowed && !patched) {
      TENON_CU(cuTensorMapEncodeIm2col, &map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 4,
               pointer_at(address), extents, strides, first_corner, last_corner, chunk, box[1],
               steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
               CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    } else {
      TENON_CU(cuTensorMapEncodeTiled, &map, CU_TENSOR_MAP_DATA_TYPE_UINT16, patched ? 4 : 2,
               pointer_at(address), extents, strides, box.data(), steps,
               CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
               CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    }
    // Drivers up to 13.1 set a bit that is wrong for tensors under 128 KiB. CUTLASS clears it too.
    int version = 0;
    TENON_CU(cuDriverGetVersion, &version);
    if (version <= 13010 && bytes < 128 * kKiB) map.opaque[1] &= ~(uint64_t{1} << 21);
    return map;
  }

  uint64_t bytes;
  bool windowed;
  cuuint64_t extents[4];
  cuuint64_t strides[3];
  cuuint32_t steps[4] = {1, 1, 1, 1};
  int first_corner[2];
  int last_corner[2];
};

std::optional<Images> images_of(const tenon_problem& problem, int64_t taps) {
  const int64_t* const out = problem.operands[TENON_OUT].shape;
  const Images images{out[0], out[2], out[3], halo_of(problem, 0), halo_of(problem, 1), taps};
  if (problem.stride[0] != 1 || problem.stride[1] != 1 || taps > 25) return std::nullopt;
  return images;
}

bool is_slow(tenon_activation activation) {
  return activation >= TENON_ACTIVATION_SIGMOID && activation <= TENON_ACTIVATION_SILU;
}

}  // namespace

Plans plan_gemm(const tenon_problem& problem, const Product& product, const Limits& limits) {
  const std::optional<Input> input = Input::of(problem, product);
  if (!input) return {};
  const int64_t channels = input->extents[0];
  const int64_t taps = product.k / channels;
  const int64_t chunk = channels <= 16 ? 16 : channels <= 32 ? 32 : 64;
  GemmShape shape{product.m,
                  product.n,
                  taps * divide_up(channels, chunk),
                  chunk,
                  is_present(problem.operands[TENON_SIDE]),
                  is_slow(problem.activation),
                  chunk == 64 && taps > 1 ? images_of(problem, taps) : std::nullopt};
  // Blocks share their sums with st.async, which came with 12.1.
  if (nvrtc_version() == "12.0") shape.largest_split = 1;
  // What a layer wrote last is still in L2, so neighbouring layers do best to go opposite ways.
  // Windows and the layers that end a residual block go forwards.
  const bool backwards = taps == 1 && !(shape.has_side && product.n > product.k);
  Plans plans;
  for (const Tiling& tiling : choose_tilings(shape, limits.multiprocessors)) {
    Plan& plan = plans.emplace_back(problem, tiling.id(), std::vector{+hopper_cuh, +gemm_cuh},
                                    tiling.blocks, tiling.threads());
    plan.leave_to_thorough(plans.size() > 1);
    use_matrix_units(plan, tiling.shared_bytes);
    define_weights(plan, problem, product, {tiling.tile_n, chunk, shape.steps, taps});
    plan.define("WINDOWED", input->windowed);
    if (input->windowed) define_window(plan, problem);
    plan.define("BACKWARDS", backwards);
    plan.define("PATCHED", tiling.patched);
    plan.define("SLABS", tiling.slabs);
    plan.define("GROUPS", tiling.groups);
    plan.define("TEAMS", tiling.teams);
    plan.define("SPLIT", tiling.split);
    plan.define("STAGES", tiling.stages);
    plan.define("RESIDENT", tiling.resident);
    plan.leave_registers_for(tiling.resident_blocks);
    plan.steps[0].launch.cluster[0] = tiling.split;
    const auto rows = static_cast<uint32_t>(tiling.tile_m());
    std::array<uint32_t, 4> box{static_cast<uint32_t>(chunk), rows, 0, 1};
    if (tiling.patched) {
      box[1] = 8 + shape.images->halo_x;
      box[2] = rows / 8 + shape.images->halo_y;
    }
    plan.launch = [input = *input, box](const gpu::Kernel& kernel, gpu::Stream& stream,
                                        const gpu::Launch& launch, const Arguments& arguments) {
      kernel.launch(stream, launch,
                    GemmArguments{input.map(arguments.operands[TENON_A], box), arguments});
    };
  }
  return plans;
}

}  // namespace tenon::cuda
