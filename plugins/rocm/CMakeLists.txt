# ROCm gives headers only: the runtime and the compiler are opened at run time.
find_path(TENON_HIP_INCLUDE_DIR hip/hip_version.h
  HINTS ${ROCM_PATH} ENV ROCM_PATH ENV HIP_PATH /opt/rocm PATH_SUFFIXES include)
if(NOT EXISTS ${TENON_HIP_INCLUDE_DIR}/hip/hiprtc.h)
  message(STATUS "Tenon: the rocm plugin is left out: it needs the headers of HIP 5.2 or later, "
                 "with hipRTC (install libamdhip64-dev, or set ROCM_PATH)")
  return()
endif()
cmake_path(GET TENON_HIP_INCLUDE_DIR PARENT_PATH rocm)

add_library(tenon_hip_headers INTERFACE)
target_include_directories(tenon_hip_headers SYSTEM INTERFACE ${TENON_HIP_INCLUDE_DIR})
# The second leaves out the templates that overload HIP's functions.
target_compile_definitions(tenon_hip_headers INTERFACE
  __HIP_PLATFORM_AMD__ __HIP_DISABLE_CPP_FUNCTIONS__)

add_library(tenon_rocm_driver STATIC
  api.cpp code_object.cpp driver_compiler.cpp driver_devices.cpp driver_events.cpp
  driver_kernels.cpp driver_memory.cpp driver_paging.cpp driver_streams.cpp probe.cpp)
target_compile_definitions(tenon_rocm_driver PRIVATE TENON_ROCM_LIBRARY_DIR="${rocm}/lib")
target_link_libraries(tenon_rocm_driver
  PUBLIC tenon_gpu tenon_hip_headers PRIVATE nlohmann_json::nlohmann_json)

# A test in tests/rocm compiles the suite's kernel for the card that is present.
tenon_add_plugin(rocm plugin.cpp
  CONFORMANCE_ARGUMENTS --kernel-image ${PROJECT_BINARY_DIR}/test_kernel.hsaco)
target_link_libraries(tenon_rocm PRIVATE tenon_gpu_kernels tenon_gpu tenon_rocm_driver)
if(TENON_BUILD_TOOLS)
  set_tests_properties(conformance_rocm PROPERTIES FIXTURES_REQUIRED rocm_kernels)
endif()
