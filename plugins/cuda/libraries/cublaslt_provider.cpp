#include <cublasLt.h>

#include <algorithm>
#include <bit>
#include <mutex>
#include <set>

#include "plugins/cuda/api.hpp"
#include "plugins/cuda/libraries/gemm.hpp"
#include "plugins/cuda/libraries/optional_library.hpp"
#include "plugins/cuda/libraries/providers.hpp"
#include "plugins/cuda/libraries/recipe.hpp"
#include "plugins/cuda/libraries/staging.hpp"
#include "support/bytes.hpp"
#include "support/layout.hpp"

#define LT_TRY(name, ...) TENON_VENDOR_ENTRY(*library(), name)(__VA_ARGS__)
#define LT(name, ...) check_status(LT_TRY(name, __VA_ARGS__), #name)

namespace tenon::cuda {
namespace {

constexpr size_t kQuickCandidates = 4;
constexpr int kMostCandidates = 16;
constexpr uint64_t kMostWorkspace = 32 * kMiB;

// The attributes that make an algorithm, with their widths.
constexpr std::pair<cublasLtMatmulAlgoConfigAttributes_t, size_t> kSettings[] = {
    {CUBLASLT_ALGO_CONFIG_ID, 4},
    {CUBLASLT_ALGO_CONFIG_TILE_ID, 4},
    {CUBLASLT_ALGO_CONFIG_STAGES_ID, 4},
    {CUBLASLT_ALGO_CONFIG_SPLITK_NUM, 4},
    {CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME, 4},
    {CUBLASLT_ALGO_CONFIG_CTA_SWIZZLING, 4},
    {CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION, 4},
    {CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID, 2},
    {CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID, 2}};
static_assert(std::endian::native == std::endian::little, "settings are the low bytes of numbers");

const plugin::VendorLibrary* library() {
  static const auto* opened =
      open_optional(fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR), TENON_CUDA_LIBRARY_DIR);
  return opened;
}

bool is_refusal(cublasStatus_t status) {
  return status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE ||
         status == CUBLAS_STATUS_ARCH_MISMATCH;
}

void check_status(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  require_live_device();
  fail(is_refusal(status)                     ? TENON_UNSUPPORTED
       : status == CUBLAS_STATUS_ALLOC_FAILED ? TENON_OUT_OF_MEMORY
                                              : TENON_INTERNAL,
       "{}: {}", call, LT_TRY(cublasLtGetStatusString, status));
}

cudaDataType_t data_type(tenon_type type) {
  constexpr cudaDataType_t kTypes[] = {CUDA_R_32F, CUDA_R_16F, CUDA_R_16BF, CUDA_R_8I, CUDA_R_32I};
  return kTypes[type - TENON_F32];
}

bool can_fuse(const tenon_problem& problem) {
  const tenon_type type = problem.operands[TENON_OUT].type;
  // Its GELU is too rough for f32.
  return is_float(type) &&
         (problem.activation <= TENON_ACTIVATION_RELU ||
          (problem.activation == TENON_ACTIVATION_GELU_TANH && type != TENON_F32));
}

struct Form {
  Staging staging;
  Gemm gemm;
};

std::optional<Form> form_of(const tenon_problem& problem) {
  // The heuristics overlook that the kernels for i8 read whole words.
  const auto is_unaligned = [](const tenon_layout& layout) {
    return layout.type == TENON_I8 && layout.alignment < 4;
  };
  if (std::ranges::any_of(problem.operands, is_unaligned)) return std::nullopt;
  Staging staging(problem);
  std::optional<Gemm> gemm = as_gemm(problem);
  // The heuristics cannot be told of a bias that is badly aligned.
  if (!gemm || !can_fuse(problem) ||
      (gemm->bias_per_row && problem.operands[TENON_BIAS].alignment < 16)) {
    staging.split_epilogue();
    gemm = as_gemm(staging.core());
  }
  if (!gemm) return std::nullopt;
  return Form{staging, *gemm};
}

// A form in cuBLASLt's descriptors, which are plain data.
struct Descriptors {
  explicit Descriptors(const Form& form) : gemm(form.gemm) {
    const tenon_problem& problem = form.staging.core();
    const tenon_type type = problem.operands[TENON_A].type;
    const bool tf32 = type == TENON_F32 && problem.math == TENON_MATH_TF32;
    input_type = data_type(type);
    output_type = data_type(problem.operands[TENON_OUT].type);
    scale_type = type == TENON_I8 ? CUDA_R_32I : CUDA_R_32F;
    compute_type = type == TENON_I8 ? CUBLAS_COMPUTE_32I
                   : tf32           ? CUBLAS_COMPUTE_32F_FAST_TF32
                                    : CUBLAS_COMPUTE_32F;
    alpha = type == TENON_I8 ? 1 : std::bit_cast<uint32_t>(problem.scale);
    if (gemm.addend) {
      beta = std::bit_cast<uint32_t>(gemm.addend->operand == TENON_SIDE ? problem.side_scale : 1);
    }

    LT(cublasLtMatmulDescInit_internal, &product, sizeof product, compute_type, scale_type);
    set(product, CUBLASLT_MATMUL_DESC_TRANSA, gemm.left.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(product, CUBLASLT_MATMUL_DESC_TRANSB, gemm.right.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    uint32_t epilogue = gemm.bias_per_row ? CUBLASLT_EPILOGUE_BIAS : 0;
    if (problem.activation == TENON_ACTIVATION_RELU) epilogue |= CUBLASLT_EPILOGUE_RELU;
    if (problem.activation == TENON_ACTIVATION_GELU_TANH) epilogue |= CUBLASLT_EPILOGUE_GELU;
    if (epilogue != 0) set(product, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
    left = layout_of(gemm.left, input_type, gemm.m, gemm.k);
    right = layout_of(gemm.right, input_type, gemm.k, gemm.n);
    addend = layout_of(added(), output_type, gemm.m, gemm.n);
    out = layout_of(gemm.out, output_type, gemm.m, gemm.n);
  }

  template <class Value>
  static void set(cublasLtMatmulDescOpaque_t& product, cublasLtMatmulDescAttributes_t name,
                  Value value) {
    LT(cublasLtMatmulDescSetAttribute, &product, name, &value, sizeof value);
  }

  Gemm::Matrix added() const { return gemm.addend.value_or(gemm.out); }

  cublasLtMatrixLayoutOpaque_t layout_of(const Gemm::Matrix& matrix, cudaDataType_t type,
                                         int64_t rows, int64_t columns) const {
    if (matrix.transposed) std::swap(rows, columns);
    cublasLtMatrixLayoutOpaque_t layout;
    const auto batches = static_cast<int32_t>(gemm.batches);
    LT(cublasLtMatrixLayoutInit_internal, &layout, sizeof layout, type, rows, columns,
       matrix.leading);
    LT(cublasLtMatrixLayoutSetAttribute, &layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batches,
       sizeof batches);
    LT(cublasLtMatrixLayoutSetAttribute, &layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
       &matrix.batch_stride, sizeof matrix.batch_stride);
    return layout;
  }

  Gemm gemm;
  cudaDataType_t input_type, output_type, scale_type;
  cublasComputeType_t compute_type;
  uint32_t alpha;  // of the scale type, as is beta
  uint32_t beta = 0;
  cublasLtMatmulDescOpaque_t product;
  cublasLtMatrixLayoutOpaque_t left, right, addend, out;
};

cublasLtMatmulPreferenceOpaque_t preferences_for(const tenon_problem& problem,
                                                 const Descriptors& described) {
  cublasLtMatmulPreferenceOpaque_t preferences;
  LT(cublasLtMatmulPreferenceInit_internal, &preferences, sizeof preferences);
  const auto set = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
    LT(cublasLtMatmulPreferenceSetAttribute, &preferences, name, &value, sizeof value);
  };
  const auto alignment = [&](const Gemm::Matrix& matrix) {
    const tenon_layout& layout = problem.operands[matrix.operand];
    uint32_t bytes = std::min(layout.alignment, 256U);
    while (matrix.batch_stride * element_bytes(layout.type) % bytes != 0) bytes /= 2;
    return bytes;
  };
  set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMostWorkspace);
  // The other ways to join the parts of a split sum round each part to OUT's type.
  set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment(described.gemm.left));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment(described.gemm.right));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment(described.added()));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment(described.gemm.out));
  return preferences;
}

tenon_candidate_flags flags_of(const cublasLtMatmulAlgo_t& algorithm, const Recipe& recipe) {
  uint64_t numerics = 0;
  size_t written = 0;
  LT(cublasLtMatmulAlgoCapGetAttribute, &algorithm, CUBLASLT_ALGO_CAP_NUMERICAL_IMPL_FLAGS,
     &numerics, sizeof numerics, &written);
  tenon_candidate_flags flags = TENON_CANDIDATE_DETERMINISTIC | TENON_CANDIDATE_RECORDABLE;
  if (numerics & CUBLASLT_NUMERICAL_IMPL_FLAGS_TENSOR_OP_MASK)
    flags |= TENON_CANDIDATE_MATRIX_UNITS;
  if (recipe.long_shot) flags |= TENON_CANDIDATE_THOROUGH;
  return flags;
}

std::vector<int64_t> numbers_of(const cublasLtMatmulAlgo_t& algorithm) {
  std::vector<int64_t> numbers;
  for (const auto& [name, bytes] : kSettings) {
    size_t written = 0;
    LT(cublasLtMatmulAlgoConfigGetAttribute, &algorithm, name, &numbers.emplace_back(), bytes,
       &written);
  }
  return numbers;
}

// These algorithms' ReLU turns NaN into 0.
bool loses_nan(const tenon_problem& problem, const Recipe& recipe) {
  constexpr int64_t kLossy[] = {20, 24};
  return problem.activation == TENON_ACTIVATION_RELU &&
         std::ranges::count(kLossy, recipe.numbers[0]) != 0;
}

class Matmul final : public gpu::Operation {
 public:
  Matmul(cublasLtHandle_t handle, const Form& form) : handle_(handle), described_(form) {}

  // False if there is no such algorithm for the problem.
  bool choose(const Recipe& recipe) {
    auto& d = described_;
    cublasStatus_t status = LT_TRY(cublasLtMatmulAlgoInit, handle_, d.compute_type, d.scale_type,
                                   d.input_type, d.input_type, d.output_type, d.output_type,
                                   static_cast<int>(recipe.numbers[0]), &algorithm_);
    for (size_t i = 1; i < std::size(kSettings) && status == CUBLAS_STATUS_SUCCESS; ++i) {
      status = LT_TRY(cublasLtMatmulAlgoConfigSetAttribute, &algorithm_, kSettings[i].first,
                      &recipe.numbers[i], kSettings[i].second);
    }
    if (status != CUBLAS_STATUS_SUCCESS) return false;
    cublasLtMatmulHeuristicResult_t checked{};
    LT(cublasLtMatmulAlgoCheck, handle_, &d.product, &d.left, &d.right, &d.addend, &d.out,
       &algorithm_, &checked);
    info.flags = flags_of(algorithm_, recipe);
    info.workspace_bytes = checked.workspaceSize;
    return true;
  }

  void run(gpu::Stream& stream, plugin::Operands operands, tenon_address workspace) override {
    if (is_exiting()) fail(TENON_UNAVAILABLE, "cuBLASLt has shut down");
    auto& d = described_;
    // The bias's address goes into the descriptor, and runs may overlap.
    cublasLtMatmulDescOpaque_t product = d.product;
    if (d.gemm.bias_per_row) {
      Descriptors::set(product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, operands[TENON_BIAS]);
    }
    const auto at = [&](const Gemm::Matrix& matrix) {
      return pointer_at(operands[matrix.operand]);
    };
    LT(cublasLtMatmul, handle_, &product, &d.alpha, at(d.gemm.left), &d.left, at(d.gemm.right),
       &d.right, &d.beta, at(d.added()), &d.addend, at(d.gemm.out), &d.out, &algorithm_,
       pointer_at(workspace), info.workspace_bytes, reinterpret_cast<cudaStream_t>(stream.native));
  }

 private:
  cublasLtHandle_t handle_;
  Descriptors described_;
  cublasLtMatmulAlgo_t algorithm_{};
};

class Provider final : public gpu::Provider {
 public:
  Provider(gpu::Device& device, HasRival has_rival)
      : device_(device), has_rival_(std::move(has_rival)) {}

  std::string_view name() const override { return "cublaslt"; }

  void list(const tenon_problem& problem, plugin::CandidateSink& sink) override {
    const std::optional<Form> form = form_of(problem);
    const cublasLtHandle_t handle = form && form->staging.is_possible(device_) ? open() : nullptr;
    if (!handle) return;
    Descriptors d(*form);
    cublasLtMatmulPreferenceOpaque_t preferences = preferences_for(problem, d);
    cublasLtMatmulHeuristicResult_t results[kMostCandidates];
    int count = 0;
    const cublasStatus_t status =
        LT_TRY(cublasLtMatmulAlgoGetHeuristic, handle, &d.product, &d.left, &d.right, &d.addend,
               &d.out, &preferences, kMostCandidates, results, &count);
    if (is_refusal(status)) return;
    check_status(status, "cublasLtMatmulAlgoGetHeuristic");
    const size_t quick = form->staging.has_passes() && has_rival_(problem) ? 0 : kQuickCandidates;
    std::set<std::vector<int64_t>> offered;
    for (const auto& result : std::span(results, count)) {
      if (result.state != CUBLAS_STATUS_SUCCESS) continue;
      const Recipe recipe{"gemm", numbers_of(result.algo), offered.size() >= quick};
      if (loses_nan(form->staging.core(), recipe) || !offered.insert(recipe.numbers).second)
        continue;
      sink.offer({recipe.id(), flags_of(result.algo, recipe),
                  form->staging.workspace_bytes(result.workspaceSize)});
    }
  }

  std::unique_ptr<gpu::Operation> prepare(const tenon_problem& problem, std::string_view id,
                                          std::span<const std::byte> compiled) override {
    const std::optional<Recipe> recipe = Recipe::parse(id);
    if (!recipe || recipe->form != "gemm" || recipe->numbers.size() != std::size(kSettings)) {
      return nullptr;
    }
    const std::optional<Form> form = form_of(problem);
    const cublasLtHandle_t handle = form && form->staging.is_possible(device_) ? open() : nullptr;
    if (!handle || loses_nan(form->staging.core(), *recipe)) return nullptr;
    return form->staging.prepare(device_, compiled, [&](std::span<const std::byte>) {
      auto matmul = std::make_unique<Matmul>(handle, *form);
      return matmul->choose(*recipe) ? std::move(matmul) : nullptr;
    });
  }

 private:
  // Null without a library that works.
  cublasLtHandle_t open() const {
    if (is_exiting() || !library()) return nullptr;
    struct Opened {
      std::mutex mutex;
      cublasLtHandle_t handle = nullptr;
    };
    auto& [mutex, handle] = gpu::lasting<Opened>(device_.ordinal());
    const std::lock_guard lock(mutex);
    cublasLtHandle_t made = nullptr;
    if (!handle && starts([&] { LT(cublasLtCreate, &made); })) handle = made;
    watch_for_exit();
    return handle;
  }

  gpu::Device& device_;
  HasRival has_rival_;
};

}  // namespace

std::unique_ptr<gpu::Provider> make_cublaslt(gpu::Device& device, const HasRival& has_rival) {
  return std::make_unique<Provider>(device, has_rival);
}

std::string cublaslt_version() {
  if (!library()) return "none";
  const size_t version = LT_TRY(cublasLtGetVersion);
  return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

}  // namespace tenon::cuda
