if(NOT TARGET tenon_cuda)
  return()
endif()

add_library(tenon_kernel_problems STATIC problems.cpp)
# tenon_gpu calls into the driver layer, so that comes last.
target_link_libraries(tenon_kernel_problems PUBLIC
  tenon_cuda_kernels tenon_gpu_kernels tenon_gpu tenon_cuda_driver)

tenon_add_test(kernels planning_test.cpp)
target_link_libraries(kernels_test PRIVATE tenon_kernel_problems)

set(cases driver/data operations/cases operations/inputs operations/matrix_cases operations/names
  operations/simple_cases operations/window_cases)
list(TRANSFORM cases REPLACE ".+" "${PROJECT_SOURCE_DIR}/conformance/\\0.cpp")
tenon_add_test(running_kernels running_test.cpp rig.cpp ${cases})
target_link_libraries(running_kernels_test PRIVATE tenon_cuda_libraries tenon_kernel_problems)
