#pragma once

#include <cstring>
#include <fstream>
#include <tenon/cpp/operation.hpp>

#include "support/layout.hpp"
#include "tests/support/devices.hpp"

namespace tenon::testing {

inline Problem matmul(int64_t rows = 5, int64_t depth = 3, int64_t columns = 4,
                      tenon_type type = TENON_F32) {
  Problem problem(TENON_OP_MATMUL);
  problem.operands[TENON_A] = Layout(type, {rows, depth});
  problem.operands[TENON_B] = Layout(type, {depth, columns});
  problem.operands[TENON_OUT] =
      Layout(type == TENON_I8 ? tenon_type{TENON_I32} : type, {rows, columns});
  return problem;
}

// A 3 by 3 filter over a padded image.
inline Problem convolution(int64_t batch = 1, int64_t channels = 2, int64_t filters = 2,
                           int64_t extent = 4) {
  Problem problem(TENON_OP_CONVOLUTION);
  problem.operands[TENON_A] = Layout(TENON_F32, {batch, channels, extent, extent});
  problem.operands[TENON_B] = Layout(TENON_F32, {filters, channels, 3, 3});
  problem.operands[TENON_OUT] = Layout(TENON_F32, {batch, filters, extent, extent});
  for (const int axis : {0, 1}) problem.pad_before[axis] = problem.pad_after[axis] = 1;
  return problem;
}

inline FakeOptions offering(const std::vector<FakeCandidate>& candidates) {
  FakeOptions options;
  options.candidates = [candidates](const tenon_problem&) { return candidates; };
  return options;
}

inline std::string contents(const std::filesystem::path& path) {
  std::ifstream file(path);
  return {std::istreambuf_iterator<char>(file), {}};
}

// A fresh runtime over a fake device: what a new process would have.
struct Process {
  explicit Process(const FakeOptions& options = {}, const std::string& cache_dir = {})
      : fake(options), runtime(runtime_with({}, {&fake}, cache_dir)) {}

  std::string winner(const tenon_problem& problem, const TuningOptions& options = TuningOptions()) {
    return Operation(device, problem, options).report().winner;
  }
  tenon_choice_source source(const tenon_problem& problem,
                             tenon_effort effort = TENON_EFFORT_QUICK) {
    return Operation(device, problem, TuningOptions(effort)).report().source;
  }

  FakePlugin fake;
  Runtime runtime;
  Device device = runtime.devices().at(0);
  TuningCache cache{runtime};
};

}  // namespace tenon::testing
