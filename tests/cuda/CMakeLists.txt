if(NOT TARGET tenon_cuda)
  return()
endif()

tenon_add_test(cuda guest_test.cpp planning_test.cpp)
target_link_libraries(cuda_test PRIVATE tenon_cuda_libraries tenon_loader)
target_compile_definitions(cuda_test PRIVATE TENON_CUDA_HEADER="${TENON_CUDA_INCLUDE_DIR}/cuda.h")
add_dependencies(cuda_test tenon_cuda)

file(STRINGS ${TENON_CUDA_INCLUDE_DIR}/cuda.h version REGEX "^#define CUDA_VERSION ")
string(REGEX MATCH "[0-9][0-9]" major "${version}")
foreach(soname libcudnn.so.9 libcublasLt.so.${major} libnvrtc.so.${major})
  string(REGEX MATCH "^lib([A-Za-z]+)" name ${soname})
  set(target unfit_${CMAKE_MATCH_1})
  add_library(${target} MODULE unfit_library.c)
  target_link_options(${target} PRIVATE LINKER:-soname,${soname})
  set_target_properties(${target} PROPERTIES
    C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(cuda_test ${target})
endforeach()

add_test(NAME cuda_beside_pytorch
  COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/beside_pytorch.py $<TARGET_FILE:cuda_client>)
set_tests_properties(cuda_beside_pytorch PROPERTIES SKIP_RETURN_CODE 77)
add_library(cuda_client MODULE client.cpp)
target_link_libraries(cuda_client PRIVATE tenon_loader ${CMAKE_DL_LIBS})
add_dependencies(cuda_client tenon_cuda)
