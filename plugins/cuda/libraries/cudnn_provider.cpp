#include <algorithm>
#include <mutex>
#include <set>

#include "plugins/common/log.hpp"
#include "plugins/cuda/libraries/cudnn_graph.hpp"
#include "plugins/cuda/libraries/cudnn_handles.hpp"
#include "plugins/cuda/libraries/gemm.hpp"
#include "plugins/cuda/libraries/optional_library.hpp"
#include "plugins/cuda/libraries/providers.hpp"
#include "plugins/cuda/libraries/recipe.hpp"
#include "support/layout.hpp"

namespace tenon::cuda::cudnn {
namespace {

constexpr size_t kQuickPerForm = 3;
constexpr size_t kMostPerForm = 16;
// Newer versions know more notes and knobs than this build's header.
constexpr size_t kMostNotes = 32;
constexpr size_t kMostKnobs = 24;

struct Traits {
  tenon_candidate_flags flags = TENON_CANDIDATE_RECORDABLE;
  bool compiles = false;
  bool allowed = true;
};

bool is_exact_f32(const tenon_problem& problem) {
  return problem.operands[TENON_A].type == TENON_F32 && problem.math == TENON_MATH_EXACT;
}

int64_t number_of(const Descriptor& engine) {
  return engine.get<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64);
}

Traits traits_of(const Descriptor& engine, const tenon_problem& problem) {
  const auto numerical = engine.get_array<cudnnBackendNumericalNote_t>(
      CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, kMostNotes);
  const auto behaviour = engine.get_array<cudnnBackendBehaviorNote_t>(
      CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, kMostNotes);
  const auto is = [&](auto note) { return std::ranges::count(numerical, note) != 0; };
  const auto does = [&](auto note) { return std::ranges::count(behaviour, note) != 0; };

  Traits traits;
  const bool matrix_units = is(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
  const bool deterministic = !is(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC);
  if (matrix_units) traits.flags |= TENON_CANDIDATE_MATRIX_UNITS;
  if (deterministic) traits.flags |= TENON_CANDIDATE_DETERMINISTIC;
  if (is(CUDNN_NUMERICAL_NOTE_FFT) || is(CUDNN_NUMERICAL_NOTE_WINOGRAD) ||
      is(CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4) || is(CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6) ||
      is(CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13)) {
    traits.flags |= TENON_CANDIDATE_TRANSFORMED;
  }
  // This engine rounds as Winograd's do, and has no note to say so.
  if (problem.op == TENON_OP_CONVOLUTION_FILTER_GRADIENT && number_of(engine) == 17) {
    traits.flags |= TENON_CANDIDATE_TRANSFORMED;
  }
  traits.compiles = does(CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION);
  // The precompiled engines accept an i32 result and then write bytes.
  const bool writes_result = traits.compiles || problem.operands[TENON_OUT].type != TENON_I32;
  traits.allowed = writes_result && !is(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) &&
                   !is(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION) &&
                   !does(CUDNN_BEHAVIOR_NOTE_REQUIRES_FILTER_INT8x32_REORDER) &&
                   !(matrix_units && is_exact_f32(problem)) &&
                   (deterministic || !(problem.flags & TENON_PROBLEM_DETERMINISTIC));
  return traits;
}

// The engine's number, then the type and value of each knob.
std::vector<int64_t> numbers_of(const Descriptor& engine, const Descriptor& configuration) {
  std::set<std::pair<int64_t, int64_t>> knobs;
  for (const Descriptor& knob : configuration.get_parts(
           CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, kMostKnobs)) {
    knobs.emplace(knob.get<int32_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE),
                  knob.get<int64_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, CUDNN_TYPE_INT64));
  }
  std::vector<int64_t> numbers{number_of(engine)};
  for (const auto& [type, value] : knobs) numbers.insert(numbers.end(), {type, value});
  return numbers;
}

Descriptor configure(const Descriptor& engine, std::span<const int64_t> knob_numbers) {
  std::vector<Descriptor> knobs;
  for (size_t i = 0; i < knob_numbers.size(); i += 2) {
    knobs.push_back(
        Descriptor(CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR)
            .set(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE,
                 static_cast<int32_t>(knob_numbers[i]))
            .set(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, CUDNN_TYPE_INT64, knob_numbers[i + 1])
            .finalize());
  }
  Descriptor configuration(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  configuration.set(CUDNN_ATTR_ENGINECFG_ENGINE, engine);
  if (!knobs.empty()) configuration.set(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, knobs);
  return configuration.finalize();
}

// Gives nothing where cuDNN refuses.
template <class Call>
auto unless_refused(Call call) -> std::optional<decltype(call())> {
  try {
    return call();
  } catch (const Error& error) {
    if (error.status() != TENON_UNSUPPORTED) throw;
    plugin::log(TENON_LOG_DEBUG, error.what());
    return std::nullopt;
  }
}

uint64_t workspace_of(const Descriptor& plan) {
  return plan.get<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64);
}

class Convolution final : public gpu::Operation {
 public:
  Convolution(Handles& handles, Descriptor plan, std::vector<int64_t> operands,
              const Traits& traits)
      : handles_(handles), plan_(std::move(plan)), operands_(std::move(operands)) {
    info.flags = traits.flags;
    info.workspace_bytes = workspace_of(plan_);
    if (!traits.compiles) return;
    constexpr auto kText = CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION;
    serialised_ =
        unless_refused([&] {
          return plan_.get_array<char>(kText, CUDNN_TYPE_CHAR, plan_.count(kText, CUDNN_TYPE_CHAR));
        }).value_or(std::vector<char>());
    info.compiled = serialised_.data();
    info.compiled_bytes = serialised_.size();
  }

  void run(gpu::Stream& stream, plugin::Operands operands, tenon_address workspace) override {
    if (is_exiting()) fail(TENON_UNAVAILABLE, "cuDNN has shut down");
    std::array<tenon_address, TENON_OPERAND_COUNT> used{};
    std::ranges::transform(operands_, used.begin(), [&](int64_t id) { return operands[id]; });
    Descriptor addresses(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    addresses.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, operands_)
        .set_array(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, operands_.size(),
                   used.data())
        .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
        .finalize();
    const cudnnHandle_t handle = handles_.for_stream(stream);
    const std::lock_guard lock(executing_);
    CUDNN(cudnnBackendExecute, handle, plan_.raw(), addresses.raw());
  }

 private:
  Handles& handles_;
  Descriptor plan_;
  std::mutex executing_;  // not every engine's plan may be executed by two threads at once
  std::vector<int64_t> operands_;
  std::vector<char> serialised_;
};

class Provider final : public gpu::Provider {
 public:
  Provider(gpu::Device& device, HasRival has_rival)
      : device_(device),
        has_rival_(std::move(has_rival)),
        handles_(gpu::lasting<Handles>(device.ordinal())) {}

  std::string_view name() const override { return "cudnn"; }

  void list(const tenon_problem& problem, plugin::CandidateSink& sink) override {
    const std::vector<ConvolutionForm> forms = possible_forms(problem);
    const Handles::Loan handle = forms.empty() ? nullptr : borrow_handle();
    if (!handle) return;
    // Each candidate that is tried costs milliseconds to load, and cuBLASLt has better guesses for
    // a matmul. Only Winograd's saving in f32 can make up for a second pass over the result.
    const bool is_matmul = as_gemm(problem) && cublaslt_version() != "none";
    const bool passes_may_pay = is_exact_f32(problem) && problem.groups == 1;
    bool is_beaten = has_rival_(problem);
    for (const ConvolutionForm& form : forms) {
      if (!sink.wants_more()) break;
      const bool long_shots =
          is_matmul || (form.staging.has_passes() && is_beaten && !passes_may_pay);
      const std::vector<plugin::Candidate> candidates =
          list_form(handle.get(), form, long_shots ? 0 : kQuickPerForm);
      for (const plugin::Candidate& candidate : candidates) {
        is_beaten |= !(candidate.flags & TENON_CANDIDATE_THOROUGH);
        sink.offer(candidate);
      }
      watch_for_exit();
    }
  }

  std::unique_ptr<gpu::Operation> prepare(const tenon_problem& problem, std::string_view id,
                                          std::span<const std::byte> compiled) override {
    const std::optional<Recipe> recipe = Recipe::parse(id);
    if (!recipe || recipe->numbers.size() % 2 == 0) return nullptr;
    const std::vector<ConvolutionForm> forms = possible_forms(problem);
    const auto form = std::ranges::find(forms, recipe->form, &ConvolutionForm::name);
    if (form == forms.end()) return nullptr;
    auto operation = form->staging.prepare(device_, compiled, [&](std::span<const std::byte> own) {
      const Handles::Loan handle = borrow_handle();
      return handle ? prepare_core(handle.get(), *form, *recipe, own) : nullptr;
    });
    watch_for_exit();
    return operation;
  }

 private:
  std::vector<ConvolutionForm> possible_forms(const tenon_problem& problem) const {
    std::vector<ConvolutionForm> forms = convolution_forms(problem);
    std::erase_if(forms, [&](const auto& form) { return !form.staging.is_possible(device_); });
    return forms;
  }

  // Null without a library that works.
  Handles::Loan borrow_handle() {
    return !is_exiting() && library() ? handles_.for_planning() : nullptr;
  }

  static std::vector<plugin::Candidate> list_form(cudnnHandle_t handle, const ConvolutionForm& form,
                                                  size_t most_quick) {
    std::vector<plugin::Candidate> candidates;
    for (const auto mode : {CUDNN_HEUR_MODE_INSTANT, CUDNN_HEUR_MODE_FALLBACK}) {
      if (!candidates.empty()) break;
      candidates = unless_refused([&] {
                     return ask_heuristics(handle, form, mode, most_quick);
                   }).value_or(candidates);
    }
    return candidates;
  }

  static std::vector<plugin::Candidate> ask_heuristics(cudnnHandle_t handle,
                                                       const ConvolutionForm& form,
                                                       cudnnBackendHeurMode_t mode,
                                                       size_t most_quick) {
    const OperationGraph graph(handle, form);
    Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph.descriptor)
        .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
        .finalize();
    const size_t ranked =
        heuristics.count(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR);
    std::set<std::vector<int64_t>> offered;
    std::vector<plugin::Candidate> candidates;
    size_t quick = 0;
    for (const Descriptor& configuration : heuristics.get_parts(
             CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, ranked)) {
      if (candidates.size() == kMostPerForm) break;
      const Descriptor engine =
          configuration.get_parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1)
              .at(0);
      const Traits traits = traits_of(engine, form.staging.core());
      if (!traits.allowed) continue;
      // In i8 nothing else uses the matrix units, so one engine is worth compiling.
      const bool worth_compiling =
          quick == 0 && form.staging.core().operands[TENON_A].type == TENON_I8;
      const Recipe recipe{form.name, numbers_of(engine, configuration),
                          (traits.compiles && !worth_compiling) || quick == most_quick};
      const auto workspace = unless_refused([&] { return workspace_for(handle, configuration); });
      if (!workspace || !offered.insert(recipe.numbers).second) continue;
      quick += !recipe.long_shot;
      candidates.push_back({recipe.id(),
                            traits.flags | (recipe.long_shot ? TENON_CANDIDATE_THOROUGH : 0),
                            form.staging.workspace_bytes(*workspace)});
    }
    return candidates;
  }

  static uint64_t workspace_for(cudnnHandle_t handle, const Descriptor& configuration) {
    // Before 9.2 only a plan tells, and the header has no name for the attribute.
    constexpr auto kWorkspaceSize = static_cast<Descriptor::Name>(303);
    if (CUDNN_TRY(cudnnGetVersion) < 90200) return workspace_of(plan_for(handle, configuration));
    return configuration.get<int64_t>(kWorkspaceSize, CUDNN_TYPE_INT64);
  }

  static Descriptor start_plan(cudnnHandle_t handle) {
    return Descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
        .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle);
  }

  static Descriptor plan_for(cudnnHandle_t handle, const Descriptor& configuration) {
    return start_plan(handle)
        .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration)
        .finalize();
  }

  static std::optional<Descriptor> restore_plan(cudnnHandle_t handle,
                                                std::span<const std::byte> serialised) {
    if (serialised.empty()) return std::nullopt;
    try {
      return start_plan(handle)
          .set_array(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                     serialised.size(), serialised.data())
          .finalize();
    } catch (const Error& error) {
      plugin::log(TENON_LOG_INFO, fmt::format("compiling a kept plan again: {}", error.what()));
      return std::nullopt;
    }
  }

  std::unique_ptr<gpu::Operation> prepare_core(cudnnHandle_t handle, const ConvolutionForm& form,
                                               const Recipe& recipe,
                                               std::span<const std::byte> serialised) {
    const OperationGraph graph(handle, form);
    const auto engine = unless_refused([&] {
      return Descriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR)
          .set(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, graph.descriptor)
          .set(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, recipe.numbers[0])
          .finalize();
    });
    if (!engine) return nullptr;
    Traits traits = traits_of(*engine, form.staging.core());
    if (!traits.allowed) return nullptr;
    if (recipe.long_shot) traits.flags |= TENON_CANDIDATE_THOROUGH;
    std::optional<Descriptor> plan = restore_plan(handle, serialised);
    if (!plan) plan = plan_for(handle, configure(*engine, std::span(recipe.numbers).subspan(1)));
    return std::make_unique<Convolution>(handles_, *plan, graph.operands, traits);
  }

  gpu::Device& device_;
  HasRival has_rival_;
  Handles& handles_;
};

}  // namespace
}  // namespace tenon::cuda::cudnn

namespace tenon::cuda {

std::unique_ptr<gpu::Provider> make_cudnn(gpu::Device& device, const HasRival& has_rival) {
  return std::make_unique<cudnn::Provider>(device, has_rival);
}

std::string cudnn_version() {
  if (!cudnn::library()) return "none";
  const size_t version = CUDNN_TRY(cudnnGetVersion);
  return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

}  // namespace tenon::cuda
