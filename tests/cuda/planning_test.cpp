// The parts of the CUDA plugin that need no GPU.
#include <gmock/gmock.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <random>

#include "hal/reference/reference.hpp"
#include "plugins/cuda/api.hpp"
#include "plugins/cuda/libraries/gemm.hpp"
#include "plugins/cuda/libraries/recipe.hpp"
#include "plugins/cuda/nvrtc.hpp"
#include "plugins/gpu/image_bounds.hpp"
#include "support/error.hpp"

namespace tenon::cuda {
namespace {

using Shape = std::vector<int64_t>;

TEST(CudaRecipes, SurviveTheirIds) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 200; ++round) {
    Recipe recipe{"nhwc-c4-fused", Shape(1 + random() % 12), random() % 2 == 0};
    for (int64_t& number : recipe.numbers) number = static_cast<int64_t>(random()) >> random() % 64;
    const auto parsed = Recipe::parse(recipe.id());
    ASSERT_TRUE(parsed) << recipe.id();
    EXPECT_EQ(std::tie(parsed->form, parsed->numbers, parsed->long_shot),
              std::tie(recipe.form, recipe.numbers, recipe.long_shot));
  }
}

TEST(CudaRecipes, HaveOneSpelling) {
  for (const char* id : {"", "+", "gemm", "gemm:", "gemm:+", "gemm:1.", "gemm:01", "gemm:1,2",
                         "gemm:1x", "gemm:1++", "gemm:99999999999999999999"}) {
    EXPECT_FALSE(Recipe::parse(id)) << id;
  }
}

TEST(CudaImages, AreRefusedWhenCutShort) {
  const gpu::Image image =
      gpu::driver::compile("extern \"C\" __global__ void set(int* p) { *p = 1; }", "sm_80");
  EXPECT_TRUE(gpu::is_whole_image(image));
  for (size_t bytes = 0; bytes < image.size(); ++bytes) {
    ASSERT_FALSE(gpu::is_whole_image(std::span(image).first(bytes))) << bytes;
  }
}

TEST(CudaImages, InAnOffloadBundleAreRefusedWhenCutShort) {
  // One entry: its offset, its size, the size of its name, the name and the code.
  const uint64_t rest[] = {1, 64, 8, 8, 0, 0};
  gpu::Image image(24 + sizeof rest);
  std::memcpy(image.data(), "__CLANG_OFFLOAD_BUNDLE__", 24);
  std::memcpy(image.data() + 24, rest, sizeof rest);
  EXPECT_TRUE(gpu::is_whole_image(image));
  for (size_t bytes = 24; bytes < image.size(); ++bytes) {
    ASSERT_FALSE(gpu::is_whole_image(std::span(image).first(bytes))) << bytes;
  }
}

TEST(CudaCompiler, HasAWorkerThatGivesTheSameImage) {
  const std::string source = "extern \"C\" __global__ void set(int* p) { *p = 1; }";
  const auto options = nvrtc_options("sm_80", {});
  const auto worker =
      std::filesystem::read_symlink("/proc/self/exe").parent_path() / "../lib/tenon/tenon-nvrtc";
  EXPECT_EQ(compile_in_worker(worker, source, options), compile_in_this_process(source, options));
  EXPECT_EQ(compile_in_worker(worker, "nonsense", options), std::nullopt);
  EXPECT_EQ(compile_in_worker("/nowhere", source, options), std::nullopt);
}

TEST(CudaCompiler, GivesPtxForANewerCardAndRefusesAnOlderOne) {
  const std::string source = "extern \"C\" __global__ void set(int* p) { *p = 1; }";
  const gpu::Image image = gpu::driver::compile(source, "sm_88888");
  EXPECT_THAT(reinterpret_cast<const char*>(image.data()), ::testing::HasSubstr(".entry set("));
  EXPECT_TRUE(can_compile_for({.compute_capability = 88888}));
  EXPECT_FALSE(can_compile_for({.compute_capability = 30}));
  EXPECT_THAT(
      [&] { gpu::driver::compile(source, "sm_30"); },
      ::testing::ThrowsMessage<Error>(::testing::HasSubstr("no longer compiles for sm_30")));
}

TEST(CudaErrors, ThatTheHeaderCallsFatalLoseTheDevice) {
  std::ifstream header(TENON_CUDA_HEADER);
  std::string comment;
  int fatal = 0;
  for (std::string word; header >> word && word != "CUresult;";) {
    if (word == "/**") comment.clear();
    if (word != "*") comment += word + " ";
    if (!word.starts_with("CUDA_ERROR_") ||
        comment.find("terminated and relaunched") == comment.npos)
      continue;
    char equals = 0;
    int number = 0;
    ASSERT_TRUE(header >> equals >> number) << word;
    EXPECT_EQ(status_of(static_cast<CUresult>(number)), TENON_DEVICE_LOST) << word;
    ++fatal;
  }
  EXPECT_GE(fatal, 10);
}

class RandomProblems {
 public:
  tenon_problem next() {
    tenon_problem problem;
    tenon_problem_init(&problem, below(2) ? TENON_OP_MATMUL : TENON_OP_CONVOLUTION);
    const int64_t p = extent(), q = extent(), m = extent(), n = extent(), k = extent();
    const bool matmul = problem.op == TENON_OP_MATMUL;
    const Shape out = matmul ? Shape{p, q, m, n} : Shape{p, n, q, m};
    problem.operands[TENON_OUT] = layout(out, false);
    problem.operands[TENON_A] = layout(matmul ? Shape{p, q, m, k} : Shape{p, k, q, m}, true);
    problem.operands[TENON_B] = layout(matmul ? Shape{p, q, k, n} : Shape{n, k, 1, 1}, true);
    if (below(2)) problem.operands[TENON_BIAS] = layout(out, true);
    if (below(2)) problem.operands[TENON_SIDE] = layout(out, true);
    return problem;
  }

  int64_t below(int64_t end) { return static_cast<int64_t>(random_() % end); }

 private:
  int64_t extent() { return 1 + below(3); }

  tenon_layout layout(const Shape& shape, bool may_broadcast) {
    tenon_layout laid = dense_layout(TENON_F32, shape);
    std::array<int, 4> fastest_first{3, 2, 1, 0};
    if (below(3) == 0) std::ranges::shuffle(fastest_first, random_);
    int64_t stride = 1;
    for (const int axis : fastest_first) {
      laid.strides[axis] = may_broadcast && below(4) == 0 ? 0 : stride;
      if (laid.strides[axis] != 0) stride = stride * shape[axis] + (below(6) == 0);
    }
    return laid;
  }

  std::mt19937 random_{2};
};

using Tensors = std::array<std::vector<float>, TENON_OPERAND_COUNT>;

// What BLAS does with these arguments.
void multiply(const Gemm& gemm, Tensors& tensors) {
  for (int64_t index = 0; index < gemm.batches * gemm.m * gemm.n; ++index) {
    const int64_t row = index % gemm.m;
    const int64_t column = index / gemm.m % gemm.n;
    const auto at = [&](const Gemm::Matrix& matrix, int64_t i, int64_t j) -> float& {
      if (matrix.transposed) std::swap(i, j);
      const int64_t batch = index / gemm.m / gemm.n;
      return tensors[matrix.operand].at(batch * matrix.batch_stride + j * matrix.leading + i);
    };
    float sum = gemm.bias_per_row ? tensors[TENON_BIAS].at(row) : 0;
    if (gemm.addend) sum += at(*gemm.addend, row, column);
    for (int64_t k = 0; k < gemm.k; ++k) sum += at(gemm.left, row, k) * at(gemm.right, k, column);
    at(gemm.out, row, column) = sum;
  }
}

TEST(CudaGemms, ComputeWhatTheProblemMeans) {
  RandomProblems problems;
  int expressed = 0;
  for (int round = 0; round < 5000; ++round) {
    const tenon_problem problem = problems.next();
    const auto gemm = as_gemm(problem);
    if (!gemm) continue;
    ++expressed;
    Tensors tensors;
    reference::Inputs inputs;
    for (tenon_operand operand = 0; operand < TENON_OPERAND_COUNT; ++operand) {
      tensors[operand].resize(span_elements(problem.operands[operand]));
      for (float& value : tensors[operand]) value = static_cast<float>(problems.below(100));
      inputs[operand].data = tensors[operand].data();
    }
    multiply(*gemm, tensors);
    const tenon_layout& out = problem.operands[TENON_OUT];
    for (int64_t element = 0; element < element_count(out); ++element) {
      ASSERT_EQ(tensors[TENON_OUT][offset_of(out, index_of(out, element))],
                reference::evaluate(problem, inputs, element).real)
          << "round " << round;
    }
  }
  EXPECT_GT(expressed, 500);
}

}  // namespace
}  // namespace tenon::cuda
