find_package(GTest REQUIRED)

# tenon_add_test(<topic> <source>...) builds bin/<topic>_test on the public API and registers it.
function(tenon_add_test topic)
  add_executable(${topic}_test ${ARGN})
  target_link_libraries(${topic}_test PRIVATE tenon_test_support)
  # Optimising GoogleTest's macros triples the time to compile them.
  target_compile_options(${topic}_test PRIVATE -O0)
  set_target_properties(${topic}_test PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  # tests/vulkan runs the rest, under the validation layers.
  add_test(NAME ${topic} COMMAND ${topic}_test --gtest_filter=-*/vulkan)
  set_tests_properties(${topic} PROPERTIES TIMEOUT 600)
endfunction()

tenon_add_subfolders()
