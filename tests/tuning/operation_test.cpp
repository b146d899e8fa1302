#include <algorithm>
#include <numeric>
#include <tenon/cpp/copy.hpp>
#include <tenon/cpp/memory.hpp>

#include "tests/tuning/problems.hpp"

namespace tenon::testing {
namespace {

using Floats = std::vector<float>;

Buffer uploaded(Device device, const Floats& values) {
  Buffer buffer(device, values.size() * sizeof(float));
  upload(device, buffer.address(), values.data(), buffer.bytes());
  return buffer;
}

Floats downloaded(const Stream& stream, const Buffer& buffer) {
  stream.synchronize();
  Floats values(buffer.bytes() / sizeof(float));
  download(stream.device(), values.data(), buffer.address(), buffer.bytes());
  return values;
}

class Operations : public OnEveryDevice {
 protected:
  void SetUp() override {
    OnEveryDevice::SetUp();
    if (IsSkipped()) return;
    SKIP_WITHOUT(TENON_FEATURE_OPERATIONS);
    stream = Stream(device);
  }

  Stream stream;
};
TENON_ON_EVERY_DEVICE(Operations);

TEST_P(Operations, AFusedConvolutionWithConstantsGivesTheKnownAnswer) {
  Problem problem = convolution(1, 1, 2, 3);
  problem.operands[TENON_B].flags = TENON_LAYOUT_CONSTANT;
  problem.operands[TENON_BIAS] = Layout(TENON_F32, {1, 2, 3, 3}).along(1).constant();
  problem.activation = TENON_ACTIVATION_RELU;
  const Buffer image = uploaded(device, {1, 2, 3, 4, 5, 6, 7, 8, 9});
  const Buffer filters = uploaded(device, {1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, -1, 0, 0, 0, 0});
  const Buffer bias = uploaded(device, {100, 4});
  const Buffer out = uploaded(device, Floats(18));
  const Operation operation(device, problem);
  const Operation::Operands operands{out.address(), image.address(), filters.address(), 0,
                                     bias.address()};
  EXPECT_TRUE(throws([&] { operation.run(stream, operands); }, TENON_FAILED_PRECONDITION, "pack"));
  operation.pack(stream, operands);
  operation.run(stream, operands);
  const Floats expected{112, 121, 116, 127, 145, 133, 124, 139, 128, 3, 2, 1, 0, 0, 0, 0, 0, 0};
  const Floats seen = downloaded(stream, out);
  for (size_t i = 0; i < seen.size(); ++i) EXPECT_NEAR(seen[i], expected[i], 1e-3) << i;
}

TEST_P(Operations, DefaultF32KeepsEveryBit) {
  // The fake's operations are the reference, which is too slow for the full size.
  const int64_t n = GetParam() == "fake" ? 8 : 512;
  const Floats values(n * n, 1 + 0x1p-12F);
  Floats identity(n * n);
  for (int64_t i = 0; i < n; ++i) identity[i * n + i] = 1;
  const Buffer a = uploaded(device, values), b = uploaded(device, identity), out(device, a.bytes());
  Problem relaxed = matmul(n, n, n);
  relaxed.math = TENON_MATH_TF32;
  const Operation tuned_first(device, relaxed);
  Operation(device, matmul(n, n, n)).run(stream, {out.address(), a.address(), b.address()});
  EXPECT_TRUE(downloaded(stream, out) == values);
}

TEST_P(Operations, AnOutputThatIsAlsoAnInputIsUntouchedByTuningAndThenRight) {
  const Buffer a = uploaded(device, {1, 2, 3, 4});
  Problem problem = matmul(2, 2, 2);
  problem.operands[TENON_SIDE] = problem.operands[TENON_OUT];
  const Operation operation(device, problem);
  EXPECT_EQ(downloaded(stream, a), (Floats{1, 2, 3, 4}));
  operation.run(stream, {a.address(), a.address(), a.address(), 0, 0, a.address()});
  EXPECT_EQ(downloaded(stream, a), (Floats{8, 12, 18, 26}));
}

TEST_P(Operations, DeterministicResultsHaveTheSameBitsInTenFreshRuntimes) {
  const TemporaryFolder folder;
  const int64_t channels = GetParam() == "fake" ? 2 : 32;
  Problem problem = convolution(2, channels, channels, 6);
  Floats numbers(channels * channels * 72);
  std::ranges::generate(numbers, [i = 0]() mutable { return 1.0F / (++i % 97 + 3); });
  std::vector<Floats> results;
  for (int i = 0; i <= 10; ++i) {
    const Runtime fresh = GetParam() == "fake" ? runtime_with({}, {&fake}, folder.path())
                                               : runtime_with({GetParam()}, {}, folder.path());
    const Stream queue(device_named(fresh, device.name()));
    const Buffer in = uploaded(queue.device(), numbers), out = uploaded(queue.device(), numbers);
    Operation(queue.device(), problem).run(queue, {out.address(), in.address(), in.address()});
    if (i > 0) results.push_back(downloaded(queue, out));
    problem.flags = TENON_PROBLEM_DETERMINISTIC;
  }
  EXPECT_EQ(std::ranges::count(results, results[0]), 10);
}

Problem of_one_shape(tenon_op op, tenon_type type, std::initializer_list<tenon_operand> inputs) {
  Problem problem(op);
  problem.operands[TENON_OUT] = Layout(type, {2, 2, 8, 8});
  for (const tenon_operand input : inputs) problem.operands[input] = problem.operands[TENON_OUT];
  return problem;
}

std::vector<Problem> problems_of_every_kind(tenon_type type) {
  std::vector<Problem> all{
      matmul(7, 40, 9, type), of_one_shape(TENON_OP_SOFTMAX, type, {TENON_A}),
      of_one_shape(TENON_OP_LAYER_NORM, type, {TENON_A, TENON_B, TENON_BIAS, TENON_SIDE}),
      of_one_shape(TENON_OP_ATTENTION, type, {TENON_A, TENON_B, TENON_C, TENON_BIAS})};
  for (const tenon_op op : {TENON_OP_CONVOLUTION, TENON_OP_CONVOLUTION_DATA_GRADIENT,
                            TENON_OP_CONVOLUTION_FILTER_GRADIENT}) {
    Problem& problem = all.emplace_back(convolution());
    problem.op = op;
    for (const tenon_operand operand : {TENON_OUT, TENON_A, TENON_B})
      problem.operands[operand].type = type;
  }
  std::swap(all.back().operands[TENON_OUT], all.back().operands[TENON_B]);
  for (tenon_activation activation = 1; activation < TENON_ACTIVATION_NOT; ++activation) {
    Problem& problem =
        all.emplace_back(of_one_shape(TENON_OP_ELEMENTWISE, type, {TENON_A, TENON_B}));
    problem.combine = TENON_COMBINE_ADD + (activation + type) % TENON_COMBINE_MIN;
    problem.activation = activation;
    problem.beta = 0.5;
  }
  for (tenon_reduction reduction = 1; reduction <= TENON_REDUCTION_PRODUCT; ++reduction) {
    Problem& problem = all.emplace_back(of_one_shape(TENON_OP_REDUCE, type, {TENON_A}));
    problem.operands[TENON_OUT] = Layout(type, {2, 2, 1, 1});
    problem.reduction = reduction;
  }
  all.push_back(of_one_shape(TENON_OP_POOL, type, {TENON_A}));
  all.back().reduction = TENON_REDUCTION_MAX;
  all.back().window[0] = 2;
  all.back().pad_before[0] = 1;
  all.emplace_back(TENON_OP_GATHER);
  all.back().operands[TENON_A] = Layout(type, {2, 9, 3});
  all.back().operands[TENON_B] = Layout(TENON_I64, {20});
  all.back().operands[TENON_OUT] = Layout(type, {2, 20, 3});
  for (const tenon_type other : {TENON_I8, TENON_I64, TENON_BOOL}) {
    all.push_back(of_one_shape(TENON_OP_COPY, type, {TENON_A}));
    all.back().operands[TENON_OUT].type = other;
  }
  return all;
}

TEST_P(Operations, TheCheckRejectsNoCandidateOfAnyKindOfOperation) {
  std::vector<Problem> problems{matmul(8, 32, 16, TENON_I8)};
  for (const tenon_type type : {TENON_F32, TENON_F16, TENON_BF16}) {
    std::ranges::copy(problems_of_every_kind(type), std::back_inserter(problems));
  }
  std::erase_if(problems,
                [&](const Problem& problem) { return !Operation::is_supported(device, problem); });
  ASSERT_FALSE(problems.empty());
  for (const Operation& operation :
       Operation::many(device, problems, TuningOptions(TENON_EFFORT_NONE))) {
    EXPECT_STREQ(operation.report().rejections, "") << operation.report().problem;
  }
}

// Data that made an operation's output constant, or NaN, would let this through.
TEST(TestData, ShowsAnOutputOfZerosForEveryKindOfOperation) {
  Process process(
      offering({{.afterwards = [](const tenon_problem& problem, void* const* operands, void*) {
        std::memset(operands[TENON_OUT], 0, span_bytes(problem.operands[TENON_OUT]));
      }}}));
  for (const Problem& problem : problems_of_every_kind(TENON_F16)) {
    EXPECT_TRUE(throws([&] { process.source(problem, TENON_EFFORT_NONE); }, TENON_UNSUPPORTED,
                       "is 0, and should be"));
    EXPECT_EQ(std::strstr(tenon_last_error(), "nan"), nullptr) << tenon_last_error();
  }
}

struct PackedMatmul : ::testing::Test, Process {
  PackedMatmul() : Process(offering({{.workspace_bytes = 4096, .packs_b = true}})) {
    Problem problem = matmul(1, 2, 1);
    problem.operands[TENON_B].flags = TENON_LAYOUT_CONSTANT;
    operation = Operation(device, problem);
    operation.pack(stream, operands);
  }

  Stream stream{device};
  Buffer a = uploaded(device, {1, 2}), b = uploaded(device, {10, 100}), out = uploaded(device, {0});
  Operation::Operands operands{out.address(), a.address(), b.address()};
  Operation operation;
};

TEST_F(PackedMatmul, PackingAgainTakesNewConstants) {
  operation.run(stream, operands);
  EXPECT_EQ(downloaded(stream, out), Floats{210});
  const Buffer other = uploaded(device, {3, 4});
  operands[TENON_B] = other.address();
  operation.pack(stream, operands);
  operation.run(stream, operands);
  EXPECT_EQ(downloaded(stream, out), Floats{11});
}

TEST_F(PackedMatmul, AGraphOutlivesTheOperationThatItRecorded) {
  stream.begin_recording();
  operation.run(stream, operands);
  const Graph graph = stream.end_recording();
  operation = Operation();
  const Buffer reuses_freed_memory = uploaded(device, Floats(128, -1));
  EXPECT_EQ(downloaded(stream, out), Floats{0});
  stream.replay(graph);
  EXPECT_EQ(downloaded(stream, out), Floats{210});
}

TEST_F(PackedMatmul, BadOperandsAreRefusedByName) {
  const auto refused = [&](Operation::Operands given, const char* part) {
    return throws([&] { operation.run(stream, given); }, TENON_INVALID_ARGUMENT, part);
  };
  EXPECT_TRUE(refused({out.address(), 0, b.address()}, "operand A is null"));
  EXPECT_TRUE(refused({out.address() + 4, a.address(), b.address()}, "alignment of 256"));
  EXPECT_TRUE(
      refused({out.address(), a.address(), b.address(), 0, b.address()}, "no operand BIAS"));
  Process other;
  EXPECT_TRUE(throws([&] { operation.run(Stream(other.device), operands); }, TENON_INVALID_ARGUMENT,
                     "cannot run on"));
}

TEST(Operation, BadRequestsAreRefusedWithTheirCause) {
  Process process(offering({}));
  EXPECT_FALSE(Operation::is_supported(process.device, matmul()));
  EXPECT_TRUE(
      throws([&] { process.winner(matmul()); }, TENON_UNSUPPORTED, "no candidate for matmul"));
  EXPECT_TRUE(throws([&] { process.source(matmul(), 3); }, TENON_UNSUPPORTED, "effort 3"));
  Problem problem = matmul();
  problem.operands[TENON_B].shape[0] = 9;
  EXPECT_TRUE(throws([&] { process.winner(problem); }, TENON_INVALID_ARGUMENT, "B is f32[9x4]"));
  EXPECT_TRUE(
      throws([] { Process().winner(matmul(1 << 20, 1 << 20, 1 << 20)); }, TENON_OUT_OF_MEMORY));
  EXPECT_TRUE(failed(tenon_operation_create(process.device.get(), &problem, nullptr, nullptr),
                     TENON_INVALID_ARGUMENT));
}

// Test values that repeat along a reduction round the same way each time.
TEST(Operation, ALongReductionPassesTheCheck) {
  const Runtime runtime = runtime_with({"host"});
  const auto check = [&](Problem problem, tenon_reduction how, const Layout& in,
                         const Layout& out) {
    problem.reduction = how;
    problem.operands[TENON_A] = in;
    problem.operands[TENON_OUT] = out;
    const TuningOptions untimed(TENON_EFFORT_NONE);
    EXPECT_NO_THROW(Operation(device_named(runtime, "host:0"), problem, untimed));
  };
  const Problem reduce(TENON_OP_REDUCE);
  for (const int64_t length : {4000, 10'000, 1'000'000}) {
    check(reduce, TENON_REDUCTION_PRODUCT, Layout(TENON_F32, {length}), Layout(TENON_F32, {1}));
  }
  check(reduce, TENON_REDUCTION_SUM, Layout(TENON_F32, {3000, 4093}), Layout(TENON_F32, {1, 4093}));
  Problem pool(TENON_OP_POOL);
  pool.window[0] = pool.window[1] = 2048;
  check(pool, TENON_REDUCTION_MEAN, Layout(TENON_F32, {1, 1, 2048, 2048}),
        Layout(TENON_F32, {1, 1, 1, 1}));
}

TEST(Operation, ACandidateThatCannotBeRecordedSaysSo) {
  Process process(offering({{.flags = 0}}));
  const Operation operation(process.device, matmul());
  const Buffer in(process.device, 256), out(process.device, 256);
  const Stream stream(process.device);
  stream.begin_recording();
  EXPECT_TRUE(throws([&] { operation.run(stream, {out.address(), in.address(), in.address()}); },
                     TENON_FAILED_PRECONDITION, "cannot be recorded"));
}

}  // namespace
}  // namespace tenon::testing
