#pragma once

#include <map>
#include <string>
#include <vector>

#include "support/layout.hpp"

namespace tenon::gpu::kernels {

using Shape = std::vector<int64_t>;
using Problems = std::map<std::string, tenon_problem>;

tenon_layout laid_out(tenon_type type, const Shape& shape, bool channels_last = false);
tenon_problem problem_of(tenon_op op, const std::vector<tenon_layout>& operands);

// One problem for each kernel, under its name, with `count` as its slowest extent.
Problems problem_for_each_kernel(tenon_type type, int64_t count);

// Large enough for the tilings in which a block takes several turns. The conformance suite's
// problems are too small for most of those.
Problems network_layers();

// Matmuls and convolutions with more than 65535 of something, or more than 2^31 elements.
Problems problems_past_a_grid();

}  // namespace tenon::gpu::kernels
