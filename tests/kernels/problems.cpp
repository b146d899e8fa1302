#include "tests/kernels/problems.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tenon::gpu::kernels {
namespace {

struct Layer {
  int64_t images;
  int64_t channels;
  int64_t side;  // of an image
  int64_t filters;
  int64_t taps = 3;  // along each axis
  int64_t stride = 1;
  int32_t groups = 1;
};

tenon_problem convolution(tenon_type type, const Layer& layer) {
  const auto [images, channels, side, filters, taps, stride, groups] = layer;
  const int64_t made = (side - 1) / stride + 1;
  tenon_problem problem =
      problem_of(TENON_OP_CONVOLUTION, {laid_out(type, {images, filters, made, made}, true),
                                        laid_out(type, {images, channels, side, side}, true),
                                        laid_out(type, {filters, channels / groups, taps, taps})});
  problem.operands[TENON_B].flags = TENON_LAYOUT_CONSTANT;
  problem.groups = groups;
  for (int axis : {0, 1}) {
    problem.pad_before[axis] = problem.pad_after[axis] = taps / 2;
    problem.stride[axis] = stride;
  }
  return problem;
}

tenon_problem with_epilogue(tenon_problem problem) {
  problem.operands[TENON_SIDE] = problem.operands[TENON_OUT];
  problem.activation = TENON_ACTIVATION_GELU;
  return problem;
}

tenon_problem matmul(tenon_type type, int64_t batches, int64_t m, int64_t k, int64_t n) {
  tenon_layout bias = laid_out(type, {batches, m, n});
  bias.strides[0] = bias.strides[1] = 0;
  return problem_of(TENON_OP_MATMUL, {laid_out(type, {batches, m, n}),
                                      laid_out(type, {batches, m, k}),
                                      laid_out(type, {batches, k, n}),
                                      {},
                                      bias});
}

tenon_problem attention(tenon_type type, const Shape& shape) {
  const tenon_layout heads = laid_out(type, shape);
  return problem_of(TENON_OP_ATTENTION, {heads, heads, heads, heads});
}

}  // namespace

tenon_layout laid_out(tenon_type type, const Shape& shape, bool channels_last) {
  tenon_layout layout =
      channels_last ? channels_last_layout(type, shape) : dense_layout(type, shape);
  layout.alignment = 256;
  return layout;
}

tenon_problem problem_of(tenon_op op, const std::vector<tenon_layout>& operands) {
  tenon_problem problem;
  tenon_problem_init(&problem, op);
  std::ranges::copy(operands, problem.operands);
  if (op == TENON_OP_REDUCE) problem.reduction = TENON_REDUCTION_MAX;
  return problem;
}

Problems problem_for_each_kernel(tenon_type type, int64_t count) {
  const tenon_layout rows = laid_out(type, {count, 64, 56});
  return {
      {"elements", problem_of(TENON_OP_COPY, {rows, laid_out(TENON_I8, {count, 64, 56})})},
      {"transpose", problem_of(TENON_OP_COPY, {rows, laid_out(type, {count, 64, 56}, true)})},
      {"gather", problem_of(TENON_OP_GATHER, {rows, rows, laid_out(TENON_I64, {64})})},
      {"reduce", problem_of(TENON_OP_REDUCE, {laid_out(type, {1, 64, 56}), rows})},
      {"rows", problem_of(TENON_OP_LAYER_NORM, {rows, rows, rows})},
      {"attention", attention(type, {count, 3, 37, 32})},
      {"flash", attention(type, {count, 3, 37, 32})},
      {"window", with_epilogue(convolution(type, {count, 64, 8, 64, 3, 1, 64}))},
      {"product", with_epilogue(convolution(type, {count, 64, 8, 64}))},
      {"gemm", with_epilogue(convolution(type, {count, 64, 8, 64}))},
      {"stem", with_epilogue(convolution(type, {count, 3, 8, 64}))},
  };
}

Problems network_layers() {
  return {
      {"stem_7x7", convolution(TENON_F16, {9, 3, 221, 64, 7, 2})},
      {"same_3x3", convolution(TENON_F16, {17, 64, 55, 64})},
      {"strided_3x3", convolution(TENON_BF16, {15, 128, 55, 128, 3, 2})},
      {"deep_3x3", convolution(TENON_F16, {1, 512, 7, 512})},
      {"deeper_3x3", convolution(TENON_F16, {1, 256, 14, 250})},
      {"expand_1x1", with_epilogue(convolution(TENON_F16, {11, 64, 55, 256, 1}))},
      {"narrow_1x1", convolution(TENON_BF16, {15, 24, 55, 144, 1})},
      {"reduce_1x1", convolution(TENON_F16, {31, 1024, 14, 512, 1})},
      {"deep_1x1", convolution(TENON_F16, {1, 2048, 7, 512, 1})},
      {"attention", attention(TENON_F16, {7, 12, 131, 32})},
  };
}

Problems problems_past_a_grid() {
  Problems problems{{"elements_f16", matmul(TENON_F16, 1, 50000001, 64, 64)},
                    {"pixels_f16", convolution(TENON_F16, {800001, 64, 8, 64})}};
  for (tenon_type type : {TENON_F32, TENON_F16}) {
    const std::string suffix = fmt::format("_{}", type_name(type));
    problems["batches" + suffix] = matmul(type, 70001, 8, 16, 8);
    problems["vectors" + suffix] = matmul(type, 70001, 1, 3, 5);
    problems["rows" + suffix] = matmul(type, 1, 17000001, 8, 8);
    problems["columns" + suffix] = matmul(type, 1, 3, 3, 17000001);
    problems["images" + suffix] = convolution(type, {70001, 8, 4, 8});
    problems["groups" + suffix] = convolution(type, {1, 70000, 4, 70000, 3, 1, 70000});
  }
  return problems;
}

}  // namespace tenon::gpu::kernels
