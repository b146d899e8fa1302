// Which shader serves a problem, and with which constants. Nothing here calls the driver.
#pragma once

#include <array>
#include <span>

#include "plugins/vulkan/adapter.hpp"
#include "plugins/vulkan/shapes.hpp"

namespace tenon::vulkan {

enum class ShaderKind { kElementwise, kWindow, kRows, kAttention, kScalarProduct, kMatrixProduct };
inline constexpr size_t kShaderKinds = 6;

struct Plan {
  std::string id;
  ShaderKind shader;
  // As the shader sees it. Where A or B differs from the caller's, a copy has laid it out anew.
  tenon_problem problem;
  bool copies_a = false;  // into the workspace
  bool packs_b = false;
  tenon_candidate_flags flags = 0;
  uint32_t threads;  // in a group
  uint64_t groups;
  uint64_t items;
  bool items_are_rows = false;     // they leave out OUT's last axis
  std::array<uint32_t, 12> own{};  // the shader's own constants
  std::array<Access, TENON_OPERAND_COUNT> accesses{};
};

// Problems have eight axes, as shapes.hpp gives them. Plans come best guess first.
std::vector<Plan> plans_for(const tenon_problem& problem, const Adapter& adapter);
std::vector<Plan> product_plans_for(const tenon_problem& problem, const Adapter& adapter);

// The copy that lays an operand out anew, with zeros where `to` is the longer.
Plan plan_of_copy(const tenon_layout& to, const tenon_layout& from);

std::vector<uint32_t> specialise(const Plan& plan);

}  // namespace tenon::vulkan
