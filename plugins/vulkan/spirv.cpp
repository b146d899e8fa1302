#include "plugins/vulkan/spirv.hpp"

#include <map>
#include <set>
#include <utility>

namespace tenon::vulkan {
namespace {

constexpr uint32_t kMagic = 0x07230203;
constexpr size_t kHeaderWords = 5;
constexpr size_t kBoundWord = 3;

constexpr uint32_t kOpExtension = 10;
constexpr uint32_t kOpEntryPoint = 15;
constexpr uint32_t kOpExecutionMode = 16;
constexpr uint32_t kOpCapability = 17;
constexpr uint32_t kOpTypeInt = 21;
constexpr uint32_t kOpConstantTrue = 41;
constexpr uint32_t kOpConstant = 43;
constexpr uint32_t kOpFunctionEnd = 56;
constexpr uint32_t kOpDecorate = 71;
constexpr uint32_t kComputeModel = 5;
constexpr uint32_t kDescriptorSet = 34;

struct Renamed {
  uint32_t nv, khr;
};

constexpr Renamed kMatrixCapability{5357, 6022};
constexpr Renamed kOpMatrixType{5358, 4456};
constexpr Renamed kOpMatrixLoad{5359, 4457};
constexpr Renamed kOpMatrixStore{5360, 4458};
constexpr Renamed kOpMatrixMulAdd{5361, 4459};

constexpr FloatControl kDenormPreserve{4464, 4459};
constexpr FloatControl kSignedZeroInfNanPreserve{4466, 4461};
constexpr FloatControl kRoundingModeRte{4467, 4462};

template <class Visit>
void for_each_instruction(std::span<const uint32_t> code, const Visit& visit) {
  for (code = code.subspan(kHeaderWords); !code.empty(); code = code.subspan(code[0] >> 16)) {
    const size_t words = code[0] >> 16;
    require(words != 0 && words <= code.size(), "the SPIR-V is damaged or cut short");
    visit(code[0] & 0xFFFF, code.first(words));
  }
}

void append(std::vector<uint32_t>& code, uint32_t opcode, const std::vector<uint32_t>& operands) {
  code.push_back((operands.size() + 1) << 16 | opcode);
  code.insert(code.end(), operands.begin(), operands.end());
}

std::vector<uint32_t> as_words(std::string_view text) {
  std::vector<uint32_t> words(text.size() / 4 + 1);
  memcpy(words.data(), text.data(), text.size());
  return words;
}

}  // namespace

std::vector<std::string> compute_entry_points(std::span<const uint32_t> code, uint32_t version) {
  require(code.size() > kHeaderWords && code[0] == kMagic, "the image is not SPIR-V");
  const uint32_t newest = version >= VK_API_VERSION_1_3 ? 6 : 5;
  require(code[1] >> 16 == 1 && (code[1] >> 8 & 0xFF) <= newest,
          "the image is SPIR-V {}.{}, and the device takes up to 1.{}", code[1] >> 16,
          code[1] >> 8 & 0xFF, newest);
  std::vector<std::string> names;
  uint32_t last = 0;
  for_each_instruction(code, [&](uint32_t opcode, std::span<const uint32_t> words) {
    last = opcode;
    if (words.size() <= 3) return;
    require(opcode != kOpDecorate || words[2] != kDescriptorSet,
            "the SPIR-V uses descriptors; pass buffer addresses as push constants instead");
    if (opcode == kOpEntryPoint && words[1] == kComputeModel) {
      names.emplace_back(
          read_text({reinterpret_cast<const char*>(&words[3]), (words.size() - 3) * 4}));
    }
  });
  require(last == kOpFunctionEnd, "the SPIR-V is cut short");
  return names;
}

// Some devices need one mode for several widths, and then offer it for all of those or none.
std::vector<FloatControl> float_controls_of(const VkPhysicalDeviceVulkan12Properties& device) {
  std::vector<FloatControl> controls;
  const auto add = [&](FloatControl control, std::initializer_list<VkBool32> by_width) {
    control.bits = 16;
    for (const VkBool32 is_offered : by_width) {
      if (is_offered) controls.push_back(control);
      control.bits *= 2;
    }
  };
  add(kDenormPreserve, {device.shaderDenormPreserveFloat16, device.shaderDenormPreserveFloat32,
                        device.shaderDenormPreserveFloat64});
  add(kSignedZeroInfNanPreserve,
      {device.shaderSignedZeroInfNanPreserveFloat16, device.shaderSignedZeroInfNanPreserveFloat32});
  add(kRoundingModeRte, {device.shaderRoundingModeRTEFloat16, device.shaderRoundingModeRTEFloat32,
                         device.shaderRoundingModeRTEFloat64});
  return controls;
}

std::vector<uint32_t> with_float_controls(std::span<const uint32_t> code,
                                          std::span<const FloatControl> controls) {
  std::vector<uint32_t> changed(code.begin(), code.begin() + kHeaderWords);
  for (const FloatControl& control : controls) {
    if (changed.back() != control.capability) append(changed, kOpCapability, {control.capability});
  }
  for_each_instruction(code, [&](uint32_t opcode, std::span<const uint32_t> words) {
    changed.insert(changed.end(), words.begin(), words.end());
    if (opcode != kOpEntryPoint) return;
    for (const FloatControl& control : controls)
      append(changed, kOpExecutionMode, {words[2], control.mode, control.bits});
  });
  return changed;
}

std::vector<uint32_t> with_portable_matrices(std::span<const uint32_t> code) {
  std::map<uint32_t, uint32_t> rows_of_type;
  std::set<uint32_t> truths;
  uint32_t sums_type = 0;
  for_each_instruction(code, [&](uint32_t opcode, std::span<const uint32_t> words) {
    if (opcode == kOpMatrixType.nv) rows_of_type[words[1]] = words[4];
    if (opcode == kOpMatrixMulAdd.nv) sums_type = words[1];
    if (opcode == kOpConstantTrue) truths.insert(words[2]);
  });
  // New constants 0 to 2 name the uses (left, right, sums) and the layouts (by rows, by columns).
  const uint32_t zero = code[kBoundWord];
  std::vector<uint32_t> changed(code.begin(), code.begin() + kHeaderWords);
  changed[kBoundWord] += 3;
  for_each_instruction(code, [&](uint32_t opcode, std::span<const uint32_t> words) {
    std::vector<uint32_t> operands(words.begin() + 1, words.end());
    const auto change_access = [&](size_t stride) {
      const uint32_t layout = zero + truths.contains(operands[stride + 1]);
      operands[stride + 1] = std::exchange(operands[stride], layout);
    };
    if (opcode == kOpCapability && operands[0] == kMatrixCapability.nv)
      operands[0] = kMatrixCapability.khr;
    if (opcode == kOpExtension && operands == as_words("SPV_NV_cooperative_matrix"))
      operands = as_words("SPV_KHR_cooperative_matrix");
    if (opcode == kOpMatrixType.nv)
      operands.push_back(zero + (words[1] == sums_type ? 2 : words[4] != rows_of_type[sums_type]));
    if (opcode == kOpMatrixLoad.nv) change_access(3);
    if (opcode == kOpMatrixStore.nv) change_access(2);
    for (const Renamed& one : {kOpMatrixType, kOpMatrixLoad, kOpMatrixStore, kOpMatrixMulAdd}) {
      if (opcode == one.nv) opcode = one.khr;
    }
    append(changed, opcode, operands);
    if (opcode == kOpTypeInt && operands[1] == 32 && operands[2] == 0) {
      for (const uint32_t value : {0, 1, 2})
        append(changed, kOpConstant, {operands[0], zero + value, value});
    }
  });
  return changed;
}

}  // namespace tenon::vulkan
