# The plugin and the core's tests under the validation layers, on lavapipe with and without sparse
# binding. The system's drivers serve as the first; `./dev test` installs the second.
if(NOT TARGET tenon_vulkan)
  return()
endif()

set(lavapipe ${PROJECT_SOURCE_DIR}/.lavapipe)
set(sparse_driver ${lavapipe}/share/vulkan/icd.d/lvp_icd.${CMAKE_SYSTEM_PROCESSOR}.json)

add_library(vulkan_least_driver MODULE least_driver.cpp)
target_include_directories(vulkan_least_driver SYSTEM PRIVATE ${TENON_VULKAN_INCLUDE_DIR})
target_link_libraries(vulkan_least_driver PRIVATE tenon_support ${CMAKE_DL_LIBS})
set_target_properties(vulkan_least_driver PROPERTIES
  CXX_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(least_driver ${CMAKE_CURRENT_BINARY_DIR}/least_driver.json)
file(GENERATE OUTPUT ${least_driver} CONTENT [[{"file_format_version": "1.0.0",
  "ICD": {"library_path": "$<TARGET_FILE:vulkan_least_driver>", "api_version": "1.2.0"}}]])

# Debian 12's layers do not know KHR cooperative matrices, which the plugin uses from Vulkan 1.3.
set(sparse ${sparse_driver}
  env TENON_TEST_LAVAPIPE=${lavapipe}/lib/libvulkan_lvp.so VK_DRIVER_FILES=${least_driver})

function(tenon_add_validated_test name driver)
  add_test(NAME vulkan_${name} COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/validated.sh ${driver} ${ARGN})
  set_tests_properties(vulkan_${name} PROPERTIES
    FAIL_REGULAR_EXPRESSION "Validation (Error|Warning)"
    SKIP_RETURN_CODE 77
    TIMEOUT 900)
endfunction()

set(conformance $<TARGET_FILE:tenon-conformance> $<TARGET_FILE:tenon_vulkan>)
tenon_add_validated_test(conformance system ${conformance})
# Sparse binding does not touch the shaders, which take most of the time.
tenon_add_validated_test(sparse_conformance ${sparse} ${conformance}
  --filter "-Convolution*:Matmul*:Attention*:Elementwise*:Reduce*:StridedCopy*:Softmax*:LayerNorm*")

foreach(topic copy memory placement program tuning)
  set(on_vulkan $<TARGET_FILE:${topic}_test> --gtest_filter=*/vulkan)
  tenon_add_validated_test(${topic} system ${on_vulkan})
  tenon_add_validated_test(sparse_${topic} ${sparse} ${on_vulkan})
endforeach()

# A kernel for Vulkan 1.3 gives its group's size by LocalSizeId, which needs a feature of 1.3.
set(kernel ${PROJECT_SOURCE_DIR}/conformance/kernels/test_kernel.comp)
add_custom_command(OUTPUT kernel_1_3.spv DEPENDS ${kernel}
  COMMAND ${TENON_GLSLANG} --quiet --target-env vulkan1.3 -e tenon_test_grid
    --source-entrypoint main -o kernel_1_3.spv ${kernel})
add_custom_target(vulkan_kernel_1_3 ALL DEPENDS kernel_1_3.spv)
tenon_add_validated_test(kernel_1_3 system ${conformance} --filter "Kernels.*"
  --kernel-image ${CMAKE_CURRENT_BINARY_DIR}/kernel_1_3.spv)

tenon_add_validated_test(matrix_conformance ${sparse_driver} env -u VK_INSTANCE_LAYERS ${conformance}
  --filter "Convolution.stem_3x3_f16:Convolution.ragged_dilated_f16:Matmul.projection_f16")

add_executable(vulkan_least_test least_test.cpp)
target_link_libraries(vulkan_least_test PRIVATE tenon_loader GTest::gtest_main)
target_compile_definitions(vulkan_least_test PRIVATE TENON_VULKAN_PLUGIN="$<TARGET_FILE:tenon_vulkan>")
target_compile_options(vulkan_least_test PRIVATE -O0)
add_dependencies(vulkan_least_test tenon_vulkan vulkan_least_driver)

set(least ${sparse} TENON_TEST_LEAST=1)
tenon_add_validated_test(least_slots ${least} $<TARGET_FILE:vulkan_least_test>)
tenon_add_validated_test(least_conformance ${least} ${conformance}
  --filter "Kernels.*:Graphs.*:*.full_size*_f32")
