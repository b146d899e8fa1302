// What the first release wrote, which every later one must read. The files in first_format were
// made from docs/formats.md, not by Tenon. They and the keys below never change.
#include "tests/tuning/problems.hpp"

namespace tenon::testing {
namespace {

namespace fs = std::filesystem;

constexpr char kEntryPath[] = "tuning-v1/2c/2c5bf7986a1e23ec.entry";

std::string stored(const char* name) { return contents(fs::path(TENON_FIRST_FORMAT) / name); }

// A race would choose "plain".
Process process_over(const TemporaryFolder& folder) {
  return Process(offering({{.id = "plain", .nanoseconds = 1},
                           {.id = "roomy", .workspace_bytes = 4096},
                           {.id = "narrow", .workspace_bytes = 512},
                           {.id = "lean"}}),
                 folder.path());
}

TuningOptions limited_to(uint64_t workspace_bytes) {
  TuningOptions options;
  options.workspace_limit = workspace_bytes;
  return options;
}

TEST(FirstFormat, AStoredFolderServesItsWinnerFallbackAndCode) {
  const TemporaryFolder folder;
  fs::copy(TENON_FIRST_FORMAT, folder.path(), fs::copy_options::recursive);
  Process process = process_over(folder);
  EXPECT_EQ(process.cache.count(), 1U);
  const Operation operation(process.device, matmul(), TuningOptions(TENON_EFFORT_THOROUGH));
  const tenon_tuning_report report = operation.report();
  EXPECT_EQ(report.source, TENON_CHOICE_CACHED);
  EXPECT_STREQ(report.winner, "roomy");
  EXPECT_EQ(report.winner_nanoseconds, 700U);
  EXPECT_STREQ(report.first_guess, "plain");
  EXPECT_EQ(report.first_guess_nanoseconds, 900U);
  EXPECT_EQ(process.fake.calls("operations.prepare.compiled"), 1U);
  EXPECT_EQ(process.winner(matmul(), limited_to(1)), "lean");
  EXPECT_EQ(process.cache.count(), 1U);
}

TEST(FirstFormat, AStoredExportServesEachKindOfKey) {
  const TemporaryFolder folder;
  Process process = process_over(folder);
  const TuningCache::Imported imported = process.cache.import_json(stored("export.json"));
  EXPECT_EQ(imported.entries, 4U);
  EXPECT_EQ(imported.for_absent_devices, 1U);
  EXPECT_EQ(process.winner(matmul()), "roomy");
  EXPECT_EQ(process.winner(matmul(), limited_to(1000)), "narrow");

  std::vector<OwnCandidate> own(2);
  own[0].id = "one";
  own[1].id = "two";
  for (OwnCandidate& candidate : own) {
    candidate.run = [](auto...) -> tenon_status { return TENON_OK; };
    candidate.check = [](auto...) -> const char* { return nullptr; };
  }
  const Operation operation = Operation::with_own(process.device, nullptr, "my % \xFF key", own,
                                                  TuningOptions(TENON_EFFORT_NONE));
  EXPECT_STREQ(operation.report().winner, "two");
  EXPECT_EQ(process.fake.calls("operations.list"), 0U);
}

TEST(FirstFormat, IsWhatThisReleaseWrites) {
  const TemporaryFolder folder;
  Process process = process_over(folder);
  process.cache.import_json(stored("export.json"));
  // This adds the winner's code to its file.
  process.winner(matmul());
  EXPECT_EQ(contents(folder.path() / kEntryPath), stored(kEntryPath));
  EXPECT_EQ(process_over(folder).cache.export_json(), stored("export.json"));
}

Problem problem_of(tenon_op op, const std::vector<tenon_layout>& operands) {
  Problem problem(op);
  std::ranges::copy(operands, problem.operands);
  return problem;
}

// A key that changed would turn every stored result for it into a miss.
TEST(FirstFormat, NamesEachOperationTypeAndAttribute) {
  const Process process;
  const auto text_of = [&](const tenon_problem& problem) {
    const std::string key = TuningCache::key(process.device, problem).bytes;
    const size_t start = key.find("fakelib 1\n") + 10;
    return key.substr(start, key.find('\n', start) - start);
  };
  const Layout x(TENON_F32, {1, 2, 9}), filter(TENON_F32, {2, 1, 2}), y(TENON_F32, {1, 2, 5});

  Problem problem =
      problem_of(TENON_OP_CONVOLUTION,
                 {y.channels_last(), x.channels_last(), filter.constant(), {}, y.along(1), y});
  problem.operands[TENON_A].alignment = 16;
  problem.math = TENON_MATH_TF32;
  problem.flags = TENON_PROBLEM_DETERMINISTIC;
  problem.stride[0] = problem.groups = problem.pad_after[0] = 2;
  problem.dilation[0] = 3;
  problem.pad_before[0] = 1;
  problem.activation = TENON_ACTIVATION_CLIP;
  problem.alpha = -1;
  problem.beta = 6;
  problem.scale = 0.5;
  problem.side_scale = 2;
  problem.variant = 7;
  EXPECT_EQ(text_of(problem),
            "convolution out=f32[1,2,5](10,1,2)@256 a=f32[1,2,9](18,1,2)@16 "
            "b=f32[2,1,2](2,1,1)@256c bias=f32[1,2,5](0,1,0)@256 side=f32[1,2,5](10,5,1)@256 "
            "math=1 flags=1 stride=2 dilation=3 pad_before=1 pad_after=2 groups=2 activation=3 "
            "alpha=-1 beta=6 scale=0.5 side_scale=2 variant=7");

  const Layout one(TENON_F16, {1, 1, 1});
  EXPECT_EQ(
      text_of(problem_of(TENON_OP_CONVOLUTION_DATA_GRADIENT, {one, one, one})),
      "data_gradient out=f16[1,1,1](1,1,1)@256 a=f16[1,1,1](1,1,1)@256 b=f16[1,1,1](1,1,1)@256");
  EXPECT_EQ(
      text_of(problem_of(TENON_OP_CONVOLUTION_FILTER_GRADIENT, {one, one, one})),
      "filter_gradient out=f16[1,1,1](1,1,1)@256 a=f16[1,1,1](1,1,1)@256 b=f16[1,1,1](1,1,1)@256");

  problem = problem_of(TENON_OP_POOL, {y, x});
  problem.window[0] = 5;
  problem.reduction = TENON_REDUCTION_MAX;
  EXPECT_EQ(text_of(problem),
            "pool out=f32[1,2,5](10,5,1)@256 a=f32[1,2,9](18,9,1)@256 window=5 reduction=3");

  const Layout bytes(TENON_I8, {3});
  problem = problem_of(TENON_OP_ELEMENTWISE, {bytes, bytes, bytes, Layout(TENON_BOOL, {3})});
  problem.combine = TENON_COMBINE_SELECT;
  EXPECT_EQ(
      text_of(problem),
      "elementwise out=i8[3](1)@256 a=i8[3](1)@256 b=i8[3](1)@256 c=bool[3](1)@256 combine=11");

  problem = problem_of(TENON_OP_REDUCE, {Layout(TENON_I32, {1}), Layout(TENON_I32, {3})});
  problem.reduction = TENON_REDUCTION_SUM;
  EXPECT_EQ(text_of(problem), "reduce out=i32[1](1)@256 a=i32[3](1)@256 reduction=1");

  const Layout row(TENON_BF16, {3});
  problem = problem_of(TENON_OP_SOFTMAX, {row, row});
  problem.flags = TENON_PROBLEM_LOGARITHM;
  EXPECT_EQ(text_of(problem), "softmax out=bf16[3](1)@256 a=bf16[3](1)@256 flags=4");

  problem = problem_of(TENON_OP_LAYER_NORM, {row, row});
  problem.epsilon = 1e-5F;
  EXPECT_EQ(text_of(problem),
            "layer_norm out=bf16[3](1)@256 a=bf16[3](1)@256 epsilon=9.99999975e-06");

  const Layout head(TENON_F16, {1, 1, 1, 2});
  problem = problem_of(TENON_OP_ATTENTION, {head, head, head, head});
  problem.flags = TENON_PROBLEM_CAUSAL;
  EXPECT_EQ(text_of(problem),
            "attention out=f16[1,1,1,2](2,2,2,1)@256 a=f16[1,1,1,2](2,2,2,1)@256 "
            "b=f16[1,1,1,2](2,2,2,1)@256 c=f16[1,1,1,2](2,2,2,1)@256 flags=2");

  EXPECT_EQ(text_of(problem_of(TENON_OP_GATHER, {one, one, Layout(TENON_I64, {1})})),
            "gather out=f16[1,1,1](1,1,1)@256 a=f16[1,1,1](1,1,1)@256 b=i64[1](1)@256");
  EXPECT_EQ(text_of(problem_of(TENON_OP_COPY, {Layout(TENON_F32, {}), Layout(TENON_I64, {})})),
            "copy out=f32[]()@256 a=i64[]()@256");
}

}  // namespace
}  // namespace tenon::testing
