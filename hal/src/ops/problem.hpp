#pragma once

#include <tenon/plugin.h>

#include <string>

namespace tenon {

inline bool slides_window(tenon_op op) {
  return op <= TENON_OP_CONVOLUTION_FILTER_GRADIENT || op == TENON_OP_POOL;
}

// A caller's problem, of any minor version, in this build's form.
tenon_problem read_problem(const tenon_problem* given);

// Validates a problem, and resets all that cannot change its meaning or its candidates. Problems
// that ask for the same thing then have the same bytes. Plugins see only this form.
tenon_problem canonical(const tenon_problem& problem);

// As "convolution f16[1x64x56x56] f16[64x64x3x3] -> f16[1x64x56x56] pad 1x1 +bias relu".
std::string describe(const tenon_problem& problem);

}  // namespace tenon
