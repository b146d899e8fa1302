add_subdirectory(onnx)
add_subdirectory(cli)
if(TENON_BUILD_PYTHON)
  add_subdirectory(python)
endif()

# Optimising instrumented CLI11 and JSON takes minutes.
if(TENON_SANITIZE)
  target_compile_options(tenon_cli PRIVATE -O0)
endif()
