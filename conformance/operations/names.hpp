#pragma once

#include <tenon/plugin.h>

#include <string>

namespace tenon::conformance {

const char* suite_name(tenon_op op);
const char* activation_name(tenon_activation activation);
const char* combine_name(tenon_combine combine);
const char* reduction_name(tenon_reduction reduction);

// Everything that is needed to build the problem again, one line for each operand.
std::string describe_problem(const tenon_problem& problem);

}  // namespace tenon::conformance
