// Every one of Tenon's own kernels on an NVIDIA GPU, which sanitize.sh runs, and huge problems.
#include <gtest/gtest.h>

#include <algorithm>
#include <list>

#include "conformance/operations/inputs.hpp"
#include "conformance/operations/names.hpp"
#include "plugins/cuda/kernels/hopper.hpp"
#include "plugins/cuda/libraries/providers.hpp"
#include "plugins/gpu/kernels/providers.hpp"
#include "plugins/gpu/scatter.hpp"
#include "tests/kernels/problems.hpp"
#include "tests/kernels/rig.hpp"

namespace tenon::gpu::kernels {
namespace {

using conformance::Bytes;
using conformance::Case;

class OnGpu : public testing::Test {
  void SetUp() override {
    if (!test_device()) GTEST_SKIP() << "needs an NVIDIA GPU";
  }
};

class OfCase : public OnGpu, public testing::WithParamInterface<Case> {};

std::string name_of(const testing::TestParamInfo<Case>& info) {
  return fmt::format("{}_{}", conformance::suite_name(info.param.problem.op), info.param.name);
}

std::vector<Case> as_cases(const Problems& problems) {
  std::vector<Case> cases;
  for (const auto& [name, problem] : problems) cases.push_back({name, problem});
  return cases;
}

// The portable kernel for these takes racecheck minutes, and the other cases show it the same code.
bool is_long_product(const Case& test) {
  return test.problem.op <= TENON_OP_MATMUL && !conformance::is_small(test.problem);
}

std::vector<Case> long_products() {
  std::vector<Case> cases;
  std::ranges::copy_if(conformance::all_cases(), std::back_inserter(cases), is_long_product);
  return cases;
}

class Cases : public OfCase {};
TEST_P(Cases, AreRightWithEveryKernel) {
  Rig rig(GetParam());
  rig.run_plans(cuda::plan_hopper);
  if (!is_long_product(GetParam())) {
    EXPECT_GT(rig.run_plans(plan_portable), 0);
  }
}
INSTANTIATE_TEST_SUITE_P(, Cases, testing::ValuesIn(conformance::all_cases()), name_of);

class LongProducts : public OfCase {};
TEST_P(LongProducts, AreRightWithEveryPortableKernel) {
  EXPECT_GT(Rig(GetParam()).run_plans(plan_portable), 0);
}
INSTANTIATE_TEST_SUITE_P(, LongProducts, testing::ValuesIn(long_products()), name_of);

class Layers : public OfCase {};
TEST_P(Layers, AreRightWithEveryHopperKernel) {
  if (Rig(GetParam()).run_plans(cuda::plan_hopper) == 0) GTEST_SKIP() << "needs a Hopper GPU";
}
INSTANTIATE_TEST_SUITE_P(, Layers, testing::ValuesIn(as_cases(network_layers())), name_of);

// Each has more than 2^31 elements, and a third of them lie past that.
class HugeProblems : public OfCase {};
TEST_P(HugeProblems, AreRightPast32Bits) {
  if (driver::available_bytes() < 32 * kGiB) GTEST_SKIP() << "needs 32 GiB of GPU memory";
  Rig rig(GetParam());
  const std::string& kernel = GetParam().name;
  if (rig.run_plans(cuda::plan_hopper, kernel) + rig.run_plans(plan_portable, kernel) == 0) {
    GTEST_SKIP() << "needs a Hopper GPU";
  }
}
INSTANTIATE_TEST_SUITE_P(, HugeProblems,
                         testing::ValuesIn(as_cases(problem_for_each_kernel(TENON_F16, 900001))),
                         name_of);

// A grid has at most 65535 blocks along y and z, and a library may count in 32 bits.
class HugeProblemsOfLibraries : public OfCase {};
TEST_P(HugeProblemsOfLibraries, AreRightOrNotOffered) {
  if (driver::available_bytes() < 32 * kGiB) GTEST_SKIP() << "needs 32 GiB of GPU memory";
  Rig rig(GetParam());
  int count = 0;
  for (const auto make : {cuda::make_cublaslt, cuda::make_cudnn}) {
    const auto library = make(*test_device(), [](const tenon_problem&) { return false; });
    if (library) count += rig.run_first_of(*library);
  }
  if (count == 0) GTEST_SKIP() << "no library offers it";
}
INSTANTIATE_TEST_SUITE_P(, HugeProblemsOfLibraries,
                         testing::ValuesIn(as_cases(problems_past_a_grid())), name_of);

// A pass finishes a library's bare result. Multiplying by the identity means the same.
TEST_F(OnGpu, APassAppliesAnEpilogue) {
  for (tenon_type type : conformance::kFloats) {
    for (int64_t columns : {1, 37, 48}) {
      const tenon_layout rows = laid_out(type, {53, columns});
      Case test{"pass",
                problem_of(TENON_OP_MATMUL,
                           {rows, rows, laid_out(type, {columns, columns}), {}, rows, rows})};
      test.problem.operands[TENON_BIAS].strides[0] = 0;
      test.problem.activation = TENON_ACTIVATION_SILU;
      Bytes identity(span_bytes(test.problem.operands[TENON_B]));
      for (int64_t i = 0; i < columns; ++i) store_real(type, identity.data(), i * (columns + 1), 1);
      Rig rig(test);
      rig.set_input(TENON_B, identity);
      tenon_problem pass = test.problem;
      pass.operands[TENON_B] = {};
      rig.run(*make_pass(*test_device(), pass), "pass");
    }
  }
}

TEST_F(OnGpu, ScatterCopiesRangesThatEndTheirAllocations) {
  std::list<Buffer> buffers;
  std::vector<tenon_copy_range> ranges;
  const Bytes contents = conformance::random_bytes(40000);
  for (uint64_t bytes : {1, 3, 15, 16, 17, 4097, 8191, 8192, 8193, 30001}) {
    for (uint64_t from : {0, 1, 4, 19}) {
      for (uint64_t to : {0, 3, 4, 16, 17}) {
        const Buffer& source = buffers.emplace_back(from + bytes);
        source.write(contents);
        ranges.push_back(
            {buffers.emplace_back(to + bytes).address + to, source.address + from, bytes});
      }
    }
  }
  fmt::print("kernel scatter\n");
  test_device()->scatter().copy(test_stream(), TENON_ON_DEVICE, ranges);
  auto buffer = buffers.begin();
  for (const tenon_copy_range& range : ranges) {
    const auto start = contents.begin() + static_cast<ptrdiff_t>(range.from - buffer++->address);
    const Buffer& target = *buffer++;
    ASSERT_TRUE(std::ranges::equal(target.read(range.to - target.address, range.bytes),
                                   std::span(start, range.bytes)));
  }
}

}  // namespace
}  // namespace tenon::gpu::kernels
