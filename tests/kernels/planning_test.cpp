// The planners of the GPU kernels, and that what they plan compiles. The conformance suite runs it.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>

#include "hal/reference/reference.hpp"
#include "plugins/cuda/kernels/hopper.hpp"
#include "plugins/cuda/kernels/tiling.hpp"
#include "plugins/cuda/nvrtc.hpp"
#include "plugins/gpu/kernels/product.hpp"
#include "tests/kernels/problems.hpp"

namespace tenon::gpu::kernels {
namespace {

const Limits kHopper{"sm_90", 90, 132, 32, 2048, 227 * 1024};
const Limits kAmpere{"sm_86", 86, 82, 32, 1536, 99 * 1024};
const Limits kBlackwell{"sm_120", 120, 170, 32, 1536, 99 * 1024};
const Limits kTuring{"sm_75", 75, 40, 32, 1024, 64 * 1024};

int64_t between(std::mt19937& random, int64_t low, int64_t high) {
  return std::uniform_int_distribution(low, high)(random);
}

// With its axes in any order, and now and then a gap.
tenon_layout scattered(std::mt19937& random, const Shape& shape) {
  tenon_layout layout = dense_layout(TENON_F32, shape);
  layout.alignment = 4 << between(random, 0, 3);
  Order order = axis_range(0, layout.rank);
  std::ranges::shuffle(order, random);
  int64_t stride = 1;
  for (uint32_t axis : order) {
    layout.strides[axis] = stride;
    stride = stride * shape[axis] + (between(random, 0, 3) ? 0 : between(random, 1, 4));
  }
  return layout;
}

int64_t offset_at(const Axes& axes, int64_t position) {
  int64_t offset = 0;
  for (auto axis = axes.rbegin(); axis != axes.rend(); position /= axis++->extent) {
    offset += position % axis->extent * axis->stride;
  }
  return offset;
}

TEST(KernelViews, PromiseOnlyRunsThatAreWholeAndAligned) {
  std::mt19937 random(1);
  int wide = 0;
  for (int round = 0; round < 2000; ++round) {
    const tenon_layout layout =
        scattered(random, {between(random, 1, 3), between(random, 1, 4), between(random, 1, 8)});
    const Order order = by_stride(layout, {0, 1, 2});
    const auto cut = order.begin() + between(random, 0, 2);
    const Axes rows = axes_of(layout, {order.begin(), cut});
    const Axes columns = axes_of(layout, {cut, order.end()});
    const int run = run_of(layout, rows, columns);
    wide += run > 1;
    ASSERT_EQ(layout.alignment % (run * sizeof(float)), 0U);
    for (int64_t i = 0; i < element_count(layout); ++i) {
      const int64_t in_run = i % count_of(columns) % run;
      const int64_t offset = offset_at(rows + columns, i);
      ASSERT_EQ(offset_at(merged(rows + columns), i), offset);
      ASSERT_EQ(offset % run, in_run) << "round " << round;
      ASSERT_EQ(offset - in_run, offset_at(rows + columns, i - in_run)) << "round " << round;
    }
  }
  EXPECT_GT(wide, 200);
}

// Without padding, so that no window leaves the input.
tenon_problem any_convolution(std::mt19937& random) {
  tenon_problem problem;
  tenon_problem_init(&problem,
                     between(random, TENON_OP_CONVOLUTION, TENON_OP_CONVOLUTION_FILTER_GRADIENT));
  const bool of_data = problem.op == TENON_OP_CONVOLUTION_DATA_GRADIENT;
  problem.groups = between(random, 1, 2);
  Shape filter{problem.groups * between(random, 1, 3), between(random, 1, 3)};
  Shape in{between(random, 1, 2), problem.groups * filter[1]};
  Shape out{in[0], filter[0]};
  for (int64_t axis = 0, rank = between(random, 1, 3); axis < rank; ++axis) {
    problem.stride[axis] = of_data ? 1 : between(random, 1, 2);
    problem.dilation[axis] = between(random, 1, 2);
    filter.push_back(of_data ? 1 : between(random, 1, 2));
    out.push_back(between(random, 1, 2));
    in.push_back((out.back() - 1) * problem.stride[axis] +
                 (filter.back() - 1) * problem.dilation[axis] + 1);
  }
  if (of_data) std::swap(in, out);
  if (problem.op == TENON_OP_CONVOLUTION_FILTER_GRADIENT) std::swap(filter, out);
  problem.operands[TENON_A] = scattered(random, in);
  problem.operands[TENON_B] = scattered(random, filter);
  problem.operands[TENON_OUT] = scattered(random, out);
  return problem;
}

TEST(KernelProducts, ComputeWhatAConvolutionOrItsGradientMeans) {
  std::mt19937 random(2);
  for (int round = 0; round < 300; ++round) {
    const tenon_problem problem = any_convolution(random);
    reference::validate(problem);
    std::vector<float> data[TENON_C];
    reference::Inputs inputs;
    for (tenon_operand operand = 0; operand < TENON_C; ++operand) {
      data[operand].resize(span_elements(problem.operands[operand]));
      for (float& value : data[operand]) value = between(random, 1, 50);
      inputs[operand].data = data[operand].data();
    }
    const tenon_layout& out = problem.operands[TENON_OUT];
    const Product product(problem);
    const Product::Result result = product.result(out);
    for (int64_t i = 0; i < product.batches * product.m * product.n; ++i) {
      const auto factor = [&](tenon_operand operand, const Product::Factor& axes, int64_t own,
                              int64_t k) {
        return data[operand].at(offset_at(axes.batch, i / product.n / product.m) +
                                offset_at(axes.own, own) + offset_at(axes.k, k));
      };
      float& sum = data[TENON_OUT].at(offset_at(result.batch + result.m + result.n, i)) = 0;
      for (int64_t k = 0; k < product.k; ++k) {
        sum += factor(TENON_A, product.a, i / product.n, k) * factor(TENON_B, product.b, i, k);
      }
    }
    for (int64_t i = 0; i < element_count(out); ++i) {
      ASSERT_EQ(data[TENON_OUT][offset_of(out, index_of(out, i))],
                reference::evaluate(problem, inputs, i).real)
          << "round " << round;
    }
  }
}

TEST(KernelTilings, ExistForEveryShapeAndFitTheDevice) {
  std::mt19937 random(3);
  const auto any_size = [&](int bits) {
    return between(random, 1, int64_t{1} << between(random, 0, bits));
  };
  for (int round = 0; round < 300; ++round) {
    cuda::GemmShape shape{any_size(24), any_size(16), any_size(9), 16 << between(random, 0, 2),
                          round % 2 == 0};
    if (round % 3 == 0) {
      shape.images = {any_size(6), any_size(8), any_size(8), 2, 2, 9};
      shape.m = shape.images->count * shape.images->height * shape.images->width;
      shape.steps *= 9;
    }
    if (round % 5 == 0) shape.largest_split = 1;
    const std::vector<cuda::Tiling> tilings = cuda::choose_tilings(shape, kHopper.multiprocessors);
    ASSERT_FALSE(tilings.empty()) << "round " << round;
    std::set<std::string> ids;
    for (const cuda::Tiling& tiling : tilings) {
      SCOPED_TRACE(tiling.id());
      EXPECT_TRUE(ids.insert(tiling.id()).second);
      EXPECT_LE(tiling.shared_bytes, kHopper.shared_bytes);
      EXPECT_LE(tiling.split, shape.largest_split);
      EXPECT_LE(tiling.threads(), 1024);
      EXPECT_EQ(tiling.blocks % (tiling.split * divide_up(shape.n, tiling.tile_n)), 0);
    }
  }
}

void expect_to_compile(tenon_type type, int64_t count, const Limits& limits,
                       const std::set<std::string>& absent = {}) {
  for (const auto& [kernel, problem] : problem_for_each_kernel(type, count)) {
    SCOPED_TRACE(kernel);
    reference::validate(problem);
    const Plans plans = cuda::plan_hopper(problem, limits) + plan_portable(problem, limits);
    const auto plan = std::ranges::find_if(plans, [&, &kernel = kernel](const Plan& each) {
      return each.candidate.id.starts_with(kernel);
    });
    ASSERT_EQ(plan == plans.end(), absent.contains(kernel));
    if (plan == plans.end()) continue;
    EXPECT_LE(plan->steps[0].launch.shared_bytes, limits.shared_bytes);
    EXPECT_FALSE(compile(plan->source(), limits).empty());
  }
}

TEST(Kernels, LayersReachEveryVariantOfTheHopperKernels) {
  if (cuda::nvrtc_version() == "12.0") GTEST_SKIP() << "this NVRTC cannot split a sum";
  std::string sources;
  for (const auto& [name, problem] : network_layers()) {
    reference::validate(problem);
    for (const Plan& plan : cuda::plan_hopper(problem, kHopper)) {
      sources += plan.source().substr(0, plan.source().find("#define LAUNCH_BOUNDS"));
    }
  }
  for (const char* variant :
       {"SLABS (2)",    "GROUPS (2)",  "GROUPS (3)",   "TEAMS (2)",     "TEAMS (3)",
        "SPLIT (2)",    "SPLIT (3)",   "SPLIT (4)",    "SPLIT (6)",     "SPLIT (8)",
        "RESIDENT (1)", "PATCHED (1)", "WINDOWED (1)", "BACKWARDS (1)", "CHUNK (32)",
        "TILE_Y (8)",   "TILE_Y (16)", "TILE (32)",    "TILE (64)",     "TILE (128)"}) {
    EXPECT_NE(sources.find(fmt::format("#define {}", variant)), std::string::npos) << variant;
  }
}

TEST(Kernels, CompileForHopper) { expect_to_compile(TENON_F16, 2, kHopper); }

TEST(Kernels, CompileForBillionsOfElements) { expect_to_compile(TENON_BF16, 1 << 23, kHopper); }

TEST(Kernels, CompileForAnOlderCard) {
  expect_to_compile(TENON_BF16, 2, kTuring, {"flash", "gemm", "stem"});
}

TEST(Kernels, CompileForAmpereAndBlackwell) {
  expect_to_compile(TENON_BF16, 2, kAmpere, {"gemm", "stem"});
  expect_to_compile(TENON_F16, 2, kBlackwell, {"gemm", "stem"});
}

// Of the cards that get `flash`, those of 8.6, 8.9 and 12.0 have the least.
TEST(Kernels, ForAttentionFitTheSharedMemoryOfEveryCard) {
  for (int64_t depth = 8; depth <= 128; depth += 8) {
    const tenon_layout heads = laid_out(TENON_F16, {4, 8, 1000, depth});
    const Plans plans =
        cuda::plan_hopper(problem_of(TENON_OP_ATTENTION, {heads, heads, heads, heads}), kAmpere);
    ASSERT_FALSE(plans.empty());
    for (const Plan& plan : plans)
      EXPECT_LE(plan.steps[0].launch.shared_bytes, kAmpere.shared_bytes);
  }
}

}  // namespace
}  // namespace tenon::gpu::kernels
