tenon_add_test(tuning cache_test.cpp format_test.cpp operation_test.cpp race_test.cpp)
set_source_files_properties(format_test.cpp PROPERTIES
  COMPILE_DEFINITIONS TENON_FIRST_FORMAT="${CMAKE_CURRENT_SOURCE_DIR}/first_format")
