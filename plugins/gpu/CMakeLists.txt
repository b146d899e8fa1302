# Whoever links this defines what driver.hpp and device.hpp declare for a vendor.
add_library(tenon_gpu STATIC
  device.cpp device_slots.cpp graph_slots.cpp guards.cpp image_bounds.cpp kernel_slots.cpp
  library.cpp memory_slots.cpp scatter.cpp sharing_slots.cpp stream_slots.cpp table.cpp
  virtual_memory_slots.cpp)
# Their slots share names with those of other groups.
set_source_files_properties(stream_slots.cpp virtual_memory_slots.cpp PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(tenon_gpu PUBLIC tenon_plugin_common PRIVATE Boost::headers)
tenon_add_subfolders()
