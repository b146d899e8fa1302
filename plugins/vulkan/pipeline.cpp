#include "plugins/vulkan/pipeline.hpp"

namespace tenon::vulkan {

Shader::Shader(Gpu& gpu, std::span<const uint32_t> code) : module_(gpu) {
  const VkShaderModuleCreateInfo request{VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, nullptr, 0,
                                         code.size_bytes(), code.data()};
  VK_CREATE(module_, vkCreateShaderModule, gpu, &request, nullptr);
}

Pipeline::Pipeline(Gpu& gpu, const Shader& shader, const char* entry,
                   std::span<const uint32_t> constants, VkPipelineShaderStageCreateFlags flags)
    : layout_(gpu.layout()), pipeline_(gpu) {
  std::vector<VkSpecializationMapEntry> entries;
  for (uint32_t id = 0; id < constants.size(); ++id) entries.push_back({id, id * 4, 4});
  const VkSpecializationInfo values{static_cast<uint32_t>(entries.size()), entries.data(),
                                    constants.size_bytes(), constants.data()};
  const VkComputePipelineCreateInfo request{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO, nullptr, flags,
                VK_SHADER_STAGE_COMPUTE_BIT, shader.handle(), entry, &values},
      .layout = layout_};
  VK_CREATE(pipeline_, vkCreateComputePipelines, gpu, VK_NULL_HANDLE, 1, &request, nullptr);
}

void Pipeline::dispatch(VkCommandBuffer commands, const std::array<uint32_t, 3>& groups,
                        std::span<const std::byte> arguments) const {
  vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline_);
  if (!arguments.empty()) {
    vkCmdPushConstants(commands, layout_, VK_SHADER_STAGE_COMPUTE_BIT, 0, arguments.size(),
                       arguments.data());
  }
  vkCmdDispatch(commands, groups[0], groups[1], groups[2]);
}

}  // namespace tenon::vulkan
