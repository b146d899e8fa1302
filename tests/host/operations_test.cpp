// Problems large enough to be cut into slices, blocks and panels.
#include <gtest/gtest.h>

#include <algorithm>

#include "tests/host/host.hpp"

namespace tenon::testing {
namespace {

void expect_every_candidate_right(const tenon_problem& problem, double low = -1, double high = 1) {
  Host host;
  const auto candidates = host.candidates(problem);
  SCOPED_TRACE(describe(problem.operands[TENON_A]) + " to " +
               describe(problem.operands[TENON_OUT]));
  EXPECT_FALSE(candidates.empty());
  for (const tenon_candidate& candidate : candidates) {
    EXPECT_FALSE(candidate.flags & TENON_CANDIDATE_LAST_RESORT) << candidate.id;
    EXPECT_EQ(std::string(candidate.id).find("ref"), std::string::npos) << candidate.id;
    EXPECT_EQ(host.wrong_outputs(problem, candidate, low, high), 0) << candidate.id;
  }
}

TEST(HostOperations, LayersOfRealNetworksAreRightInEveryFloatType) {
  for (const tenon_type type : {TENON_F32, TENON_F16, TENON_BF16}) {
    for (const ConvolutionShape& shape :
         std::vector<ConvolutionShape>{{1, 3, 64, 75, 7, 2},
                                       {1, 64, 64, 38, 3},
                                       {2, 128, 80, 19, 3},
                                       {1, 1100, 200, 7, 1},
                                       {1, 128, 96, 15, 3, 2},
                                       {6, 96, 96, 57, 3, 2, 96},
                                       {1, 40, 40, 19, 5, 1, 40},
                                       {1, 128, 128, 14, 3, 1, 32}}) {
      expect_every_candidate_right(convolution(shape, type));
    }
  }
}

TEST(HostOperations, RandomConvolutionsAreRight) {
  std::mt19937 random(7);
  const auto up_to = [&](int most) { return static_cast<int32_t>(random() % most) + 1; };
  for (int round = 0; round < 40; ++round) {
    const int32_t unit = round % 2 ? 16 : up_to(5);
    const int32_t groups = round % 4 ? 1 : up_to(20);
    tenon_problem problem =
        convolution({up_to(3), groups * unit * up_to(3), groups * unit * up_to(5), up_to(26),
                     round % 2 ? 3 : 2 * up_to(3) - 1, round % 2 ? 1 : up_to(3), groups});
    problem.activation = up_to(TENON_ACTIVATION_HARD_SWISH);
    problem.alpha = 0.25F;
    problem.beta = problem.scale = 0.5F;
    expect_every_candidate_right(problem);
  }
}

TEST(HostOperations, RandomDepthwiseConvolutionsAreRightUnderAnyPadding) {
  std::mt19937 random(11);
  const auto up_to = [&](int most) { return static_cast<int32_t>(random() % most) + 1; };
  for (int round = 0; round < 60; ++round) {
    const int32_t channels = 1 + up_to(70);
    const int32_t window = 2 * up_to(3) + 1;
    const int32_t stride = up_to(2);
    tenon_problem problem =
        convolution({up_to(2), channels, channels, 6 + up_to(24), window, stride, channels});
    // The padding moves, and may grow past the window, while the output keeps its shape.
    const int32_t cut = up_to(2) == 1 ? 0 : up_to(5);
    for (int axis = 0; axis < 2; ++axis) {
      problem.operands[TENON_A].shape[2 + axis] -= cut;
      problem.pad_before[axis] = up_to(window + cut) - 1;
      problem.pad_after[axis] = window - 1 + cut - problem.pad_before[axis];
    }
    problem.activation = up_to(TENON_ACTIVATION_HARD_SWISH);
    problem.beta = 0.5F;
    expect_every_candidate_right(problem, -4, 4);
  }
}

TEST(HostOperations, WinogradIsOfferedAsTransformedAndNeverAlone) {
  const auto candidates = Host().candidates(convolution({1, 64, 64, 56, 3}));
  const auto is_transformed = [](const tenon_candidate& candidate) {
    return (candidate.flags & TENON_CANDIDATE_TRANSFORMED) != 0;
  };
  for (const tenon_candidate& candidate : candidates) {
    EXPECT_EQ(is_transformed(candidate), std::string(candidate.id).starts_with("tenon/winograd"));
  }
  EXPECT_TRUE(std::ranges::any_of(candidates, is_transformed));
  EXPECT_FALSE(std::ranges::all_of(candidates, is_transformed));
}

TEST(HostOperations, IntegerSumsAreExactBeyondWhatAFloatHolds) {
  for (const int64_t channels : {56, 512}) {
    expect_every_candidate_right(convolution({1, channels, 40, 6, 3}, TENON_I8), 120, 128);
    expect_every_candidate_right(convolution({1, channels, 40, 6, 3}, TENON_I8), -129, -120);
  }
}

TEST(HostOperations, WorkspaceDoesNotGrowWithTheBatch) {
  const Host host;
  const auto workspace = [&](int64_t batch) {
    return host.candidates(convolution({batch, 3, 64, 224, 7, 2}))[0].workspace_bytes;
  };
  EXPECT_LE(workspace(1024), host.info.cores * workspace(1));
}

TEST(HostOperations, PaddingTooWideToHoldFallsToTheReference) {
  tenon_problem problem = convolution({1, 8, 8, 3, 1});
  for (int axis = 0; axis < 2; ++axis) {
    problem.stride[axis] = problem.pad_before[axis] = problem.pad_after[axis] = INT32_MAX;
  }
  Host host;
  const auto candidates = host.candidates(problem);
  ASSERT_EQ(candidates.size(), 1U);
  EXPECT_TRUE(candidates[0].flags & TENON_CANDIDATE_LAST_RESORT);
  EXPECT_EQ(host.wrong_outputs(problem, candidates[0]), 0);
}

TEST(HostOperations, AttentionOverManyKeysIsRight) {
  for (const tenon_problem_flags flags : {0, int{TENON_PROBLEM_CAUSAL}}) {
    tenon_problem problem;
    tenon_problem_init(&problem, TENON_OP_ATTENTION);
    problem.flags = flags;
    for (tenon_operand operand : {TENON_OUT, TENON_A, TENON_B, TENON_C}) {
      problem.operands[operand] = dense_layout(TENON_F32, std::vector<int64_t>{1, 3, 530, 24});
    }
    expect_every_candidate_right(problem);
  }
}

TEST(HostOperations, LongReductionsAreRight) {
  for (const int64_t channels : {1, 3, 32, 96, 700}) {
    for (const tenon_reduction reduction : {TENON_REDUCTION_MEAN, TENON_REDUCTION_MAX}) {
      tenon_problem problem;
      tenon_problem_init(&problem, TENON_OP_REDUCE);
      problem.reduction = reduction;
      problem.operands[TENON_A] =
          channels_last_layout(TENON_F32, std::vector<int64_t>{2, channels, 23, 29});
      problem.operands[TENON_OUT] =
          dense_layout(TENON_F32, std::vector<int64_t>{2, channels, 1, 1});
      expect_every_candidate_right(problem);
    }
  }
}

}  // namespace
}  // namespace tenon::testing
