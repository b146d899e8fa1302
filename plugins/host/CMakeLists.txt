find_path(TENON_HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED)

set(kernels simd/depthwise.cpp simd/product.cpp simd/row.cpp simd/window.cpp)
tenon_add_plugin(host
  device.cpp kernel_slots.cpp machine.cpp mapping.cpp memory_slots.cpp operation_slots.cpp
  page_slots.cpp parallel.cpp queue.cpp stream.cpp stream_slots.cpp
  ops/convolution.cpp ops/copy.cpp ops/elementwise.cpp ops/lanes.cpp ops/loop.cpp ops/matmul.cpp
  ops/normalization.cpp ops/product.cpp ops/sliding.cpp ops/staging.cpp ops/winograd.cpp
  simd/instruction_set.cpp ${kernels})
# Highway has each kernel file include itself, and slots of different groups share names.
set_source_files_properties(${kernels} device.cpp page_slots.cpp stream_slots.cpp PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(tenon_host SYSTEM PRIVATE ${TENON_HIGHWAY_INCLUDE_DIR})
target_link_libraries(tenon_host PRIVATE tenon_plugin_common ${CMAKE_DL_LIBS})
# At -O2, GCC vectorises only loops whose length it knows.
if(NOT TENON_SANITIZE)
  set_source_files_properties(ops/elementwise.cpp ops/lanes.cpp ops/winograd.cpp PROPERTIES
    COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
endif()

option(TENON_USE_ONEDNN "Offer oneDNN's candidates on the host, if its headers are found" ON)
find_path(TENON_ONEDNN_INCLUDE_DIR oneapi/dnnl/dnnl.h)
if(TENON_USE_ONEDNN AND TENON_ONEDNN_INCLUDE_DIR)
  target_sources(tenon_host PRIVATE
    onednn/descriptors.cpp onednn/library.cpp onednn/plans.cpp onednn/primitive.cpp)
  target_include_directories(tenon_host SYSTEM PRIVATE ${TENON_ONEDNN_INCLUDE_DIR})
else()
  message(STATUS "Tenon: the host plugin is built without oneDNN")
  target_sources(tenon_host PRIVATE onednn/absent.cpp)
endif()
