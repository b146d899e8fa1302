add_library(tenon_plugin_header INTERFACE)
add_library(Tenon::plugin ALIAS tenon_plugin_header)
target_include_directories(tenon_plugin_header INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/hal/include>)

# What the core, the loader, the plugins and the conformance suite all need.
add_library(tenon_support STATIC
  cores.cpp element.cpp error.cpp fork.cpp layout.cpp reduction_length.cpp system_files.cpp
  thread.cpp waiting.cpp)
target_include_directories(tenon_support PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(tenon_support PUBLIC TENON_VERSION_TEXT="${PROJECT_VERSION}")
target_link_libraries(tenon_support PUBLIC Tenon::plugin fmt::fmt Threads::Threads)
