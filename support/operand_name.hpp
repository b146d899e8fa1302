#pragma once

#include <tenon/plugin.h>

namespace tenon {

constexpr const char* operand_name(tenon_operand operand) {
  constexpr const char* kNames[TENON_OPERAND_COUNT] = {"OUT", "A", "B", "C", "BIAS", "SIDE"};
  return kNames[operand];
}

}  // namespace tenon
