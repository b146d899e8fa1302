// Rewritten graphs, under every way to load and bind them, against their folding by the reference.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include "support/layout.hpp"
#include "tests/program/patterns.hpp"
#include "tests/program/twin.hpp"

namespace tenon::testing {
namespace {

std::vector<double> numbers_in(const Shape& shape, const void* data) {
  std::vector<double> numbers(shape.elements());
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = load_real(shape.type, data, i);
  return numbers;
}

// Two functions of one module, which share inputs, constants and some of their outputs.
class Trial {
 public:
  Trial(Manager& manager, uint32_t seed) : manager_(manager), graph_(seed, false), random_(~seed) {
    Patterns plain(seed, true);
    for (const Value value : plain.values) {
      const Shape shape = plain.module.shape(value);
      std::vector<std::byte> bytes(shape.elements() * element_bytes(shape.type));
      check(tenon_module_evaluate(plain.module.get(), value, bytes.data(), bytes.size()));
      for (const double number : wanted_.emplace_back(numbers_in(shape, bytes.data()))) {
        largest_ = std::max(largest_, std::abs(number));
      }
    }
    for (const char* name : {"f", "g"}) {
      std::vector<std::pair<std::string, Value>> named;
      std::vector<size_t>& outputs = outputs_[name];
      do {
        outputs.push_back(outputs.empty() ? wanted_.size() - 1 : random_() % wanted_.size());
        named.emplace_back("out" + std::to_string(named.size()), graph_.values[outputs.back()]);
      } while (random_() % 3 < (*name == 'f' ? 1 : 2) && named.size() < 5);
      graph_.module.function(name, named);
    }
  }

  void run() {
    LoadOptions options = untuned(random_() % 2 ? 0 : random_() % 4);
    const bool is_bf16 = graph_.type == TENON_BF16 || options.precision == TENON_PRECISION_BF16;
    const bool is_exact = graph_.type == TENON_F32 && options.precision == TENON_PRECISION_F32;
    tolerance_ = !is_float(graph_.type) ? 0 : largest_ * (is_exact ? 1e-4 : is_bf16 ? 0.1 : 0.015);
    const char* names[] = {"f", "g"};
    options.function_count = 1 + random_() % 2;
    for (size_t first = 0; first < 2; first += options.function_count) {
      options.functions = names + first;
      manager_.load(graph_.module, options);
    }
    for (Patterns::Input& input : graph_.inputs) {
      Tensor tensor(input.shape, input.bytes.data(), input.given_bytes);
      if (random_() % 3 == 0) manager_.upload(tensor);
      for (const char* name : names) {
        // Either function may lack it.
        const tenon_status status = tenon_manager_upload_static(
            manager_.get(), name, input.name.c_str(), tensor.get(), nullptr, nullptr);
        if (status == TENON_NOT_FOUND) continue;
        EXPECT_OK(status);
        break;
      }
      tensors_.push_back(std::move(tensor));
    }
    if (random_() % 2) std::swap(names[0], names[1]);
    for (const char* name : names) {
      check_runs(name);
      manager_.evict(name);
    }
    EXPECT_EQ(manager_.memory().available, manager_.memory().maximum);
  }

 private:
  // A first run, a recorded one and a replayed one.
  void check_runs(const std::string& name) {
    const std::vector<size_t>& outputs = outputs_[name];
    Bindings bindings;
    for (size_t index = 0; index < tensors_.size(); ++index) {
      if (!graph_.inputs[index].is_static) bindings.set(graph_.inputs[index].name, tensors_[index]);
    }
    const bool are_resident = random_() % 2;
    std::vector<Tensor> results;
    for (const size_t output : outputs) {
      results.emplace_back(graph_.module.shape(graph_.values[output]));
      bindings.set("out" + std::to_string(results.size() - 1), results.back());
    }
    std::string steps;
    const Report report = manager_.report(name);
    for (const tenon_step& step : report.steps()) steps += std::string("\n  ") + step.description;
    for (int run = 0; run < 3 && !::testing::Test::HasFailure(); ++run) {
      for (const Tensor& result : results) {
        std::memset(result.data(), 0xFF, result.info().bytes);
        if (are_resident) manager_.upload(result);
      }
      manager_.run(name, bindings);
      for (size_t index = 0; index < outputs.size(); ++index) {
        manager_.download(results[index], TENON_DOWNLOAD_KEEP);
        const std::vector<double> seen = numbers_in(results[index].shape(), results[index].data());
        const auto [wrong, right] = std::ranges::mismatch(
            seen, wanted_[outputs[index]],
            [&](double first, double second) { return std::abs(first - second) <= tolerance_; });
        ASSERT_TRUE(wrong == seen.end())
            << name << ", run " << run << ", output " << index << ", element "
            << wrong - seen.begin() << ": " << *wrong << " is not " << *right << steps;
      }
    }
  }

  Manager& manager_;
  Patterns graph_;
  std::mt19937 random_;
  std::vector<std::vector<double>> wanted_;  // by the graph's values
  std::map<std::string, std::vector<size_t>> outputs_;
  std::vector<Tensor> tensors_;
  double largest_ = 1;
  double tolerance_ = 0;
};

void check_patterns(const Runtime& runtime, const char* device, uint32_t first, uint32_t count) {
  // TENON_TEST_SCALE multiplies the number of graphs, for a longer search.
  if (const char* scale = std::getenv("TENON_TEST_SCALE")) count *= std::atoi(scale);
  for (uint32_t seed = first; seed < first + count && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Manager manager = started(runtime, device_named(runtime, device));
    EXPECT_NO_THROW(Trial(manager, seed).run());
  }
}

TEST(RandomPatterns, MatchTheReferenceOnTheHost) {
  check_patterns(runtime_with({"host"}), "host:0", 1, 25);
}

TEST(RandomPatterns, MatchTheReferenceOnADiscreteDevice) {
  const FakePlugin fake;
  check_patterns(runtime_with({}, {&fake}), "fake:0", 100000, 25);
}

TEST(RandomPatterns, MatchTheReferenceWhicheverStepsTheDeviceLacks) {
  FakeOptions options;
  options.candidates = [](const tenon_problem& problem) {
    const tenon_layout& out = problem.operands[TENON_OUT];
    const bool refuses = (problem.op + element_count(out)) % 3 == 0 ||
                         (problem.op % 2 == 0 && !is_dense(problem.operands[TENON_A]));
    return std::vector<FakeCandidate>(refuses ? 0 : 1, {.workspace_bytes = 64, .packs_b = true});
  };
  const FakePlugin fake(options);
  check_patterns(runtime_with({"host"}, {&fake}), "fake:0", 200000, 25);
}

}  // namespace
}  // namespace tenon::testing
