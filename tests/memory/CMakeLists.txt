tenon_add_test(memory
  arena_test.cpp lifetime_test.cpp mixed_use_test.cpp pool_test.cpp property_test.cpp
  recording_test.cpp trace_test.cpp
  ${PROJECT_SOURCE_DIR}/clients/cli/pool_trace.cpp)
target_link_libraries(memory_test PRIVATE nlohmann_json::nlohmann_json)

add_executable(memory_importer importer.cpp)
target_link_libraries(memory_importer PRIVATE Tenon::tenon)
add_dependencies(memory_test memory_importer)
if(TENON_BUILD_TOOLS AND NOT TENON_SANITIZE)
  add_dependencies(memory_test tenon_cli)
endif()
