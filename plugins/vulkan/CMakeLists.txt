# Headers only: volk opens the Vulkan loader at run time.
find_path(TENON_VULKAN_INCLUDE_DIR vulkan/vulkan_core.h HINTS ENV VULKAN_SDK PATH_SUFFIXES include)
find_path(TENON_VOLK_DIR volk.c HINTS ENV VULKAN_SDK PATH_SUFFIXES include include/volk)
find_program(TENON_GLSLANG glslangValidator HINTS ENV VULKAN_SDK PATH_SUFFIXES bin)
if(NOT TENON_VULKAN_INCLUDE_DIR OR NOT TENON_VOLK_DIR OR NOT TENON_GLSLANG)
  message(STATUS "Tenon: the vulkan plugin is left out: it needs Vulkan's headers, volk and glslang")
  return()
endif()

tenon_add_plugin(vulkan
  adapter.cpp api.cpp buffer.cpp copy.cpp gpu.cpp kernel_slots.cpp matrix_units.cpp
  memory_slots.cpp pipeline.cpp plan.cpp plugin.cpp product_plans.cpp shader_provider.cpp shapes.cpp
  spirv.cpp stream.cpp stream_slots.cpp virtual_memory_slots.cpp
  NO_CONFORMANCE_TEST)  # tests/vulkan runs it, under the validation layers
# Their slots share names with those of other groups.
set_source_files_properties(stream_slots.cpp virtual_memory_slots.cpp PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(tenon_vulkan SYSTEM PRIVATE
  ${TENON_VULKAN_INCLUDE_DIR} ${TENON_VOLK_DIR} ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(tenon_vulkan PRIVATE tenon_plugin_common ${CMAKE_DL_LIBS})
include(shaders/Shaders.cmake)
