if(NOT TARGET tenon_rocm)
  return()
endif()

find_program(TENON_CLANG NAMES clang++-19 clang++-20 clang++-18)
set(cases operations/cases operations/matrix_cases operations/names operations/simple_cases
  operations/window_cases driver/data)
list(TRANSFORM cases REPLACE ".+" "${PROJECT_SOURCE_DIR}/conformance/\\0.cpp")
tenon_add_test(rocm hip_test.cpp ${cases})
target_link_libraries(rocm_test PRIVATE tenon_gpu_kernels tenon_gpu tenon_rocm_driver)
target_compile_definitions(rocm_test PRIVATE
  TENON_CLANG="${TENON_CLANG}" TENON_ROCM_PLUGIN="$<TARGET_FILE:tenon_rocm>")
add_dependencies(rocm_test tenon_rocm tenon_host)

tenon_add_test(rocm_driver driver_test.cpp)
target_link_libraries(rocm_driver_test PRIVATE tenon_rocm_driver)

tenon_add_test(rocm_probe probe_test.cpp ${PROJECT_SOURCE_DIR}/plugins/rocm/probe.cpp)
target_link_libraries(rocm_probe_test PRIVATE tenon_plugin_common)

add_executable(rocm_compile_kernel compile_kernel.cpp)
target_link_libraries(rocm_compile_kernel PRIVATE tenon_rocm_driver)
# Other tests' kernels, for the card that is present.
add_test(NAME rocm_test_kernel COMMAND rocm_compile_kernel
  ${PROJECT_SOURCE_DIR}/conformance/kernels/test_kernel.hip ${PROJECT_BINARY_DIR}/test_kernel.hsaco)
add_test(NAME rocm_scale_kernel COMMAND rocm_compile_kernel
  ${PROJECT_SOURCE_DIR}/examples/custom_kernel/scale.cu ${PROJECT_BINARY_DIR}/kernels/scale.hsaco)
set_tests_properties(rocm_test_kernel rocm_scale_kernel PROPERTIES
  FIXTURES_SETUP rocm_kernels SKIP_RETURN_CODE 77)

if(TARGET tenon_cuda AND TENON_BUILD_TOOLS)
  add_subdirectory(hip_on_cuda)
  add_test(NAME rocm_over_cuda COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/over_cuda.sh ${PROJECT_BINARY_DIR})
  set_tests_properties(rocm_over_cuda PROPERTIES SKIP_RETURN_CODE 77 RUN_SERIAL ON)
endif()
