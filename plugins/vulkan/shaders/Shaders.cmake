# Compiles the shaders into vulkan_shaders.h.
set(contract ${PROJECT_SOURCE_DIR}/hal/include/tenon/plugin.h)
file(GLOB shader_files ${CMAKE_CURRENT_LIST_DIR}/*.comp ${CMAKE_CURRENT_LIST_DIR}/*.glsl)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${contract} ${shader_files})

# The shaders use plugin.h's enumerators by name.
file(READ ${contract} text)
string(REGEX MATCHALL "TENON_[A-Z0-9_]+ = [0-9]+( << [0-9]+)?" enumerators "${text}")
list(TRANSFORM enumerators REPLACE "(.+) = (.+)" "#define \\1 uint(\\2)\n")
string(JOIN "" enumerators ${enumerators})
file(CONFIGURE OUTPUT enums.glsl CONTENT "${enumerators}")

# Tuning results are kept under this, so a changed shader is tuned and checked again.
set(hash "")
foreach(file IN LISTS shader_files)
  file(SHA256 ${file} file_hash)
  string(SHA256 hash "${hash}${file_hash}")
endforeach()
string(SUBSTRING ${hash} 0 12 hash)
set_source_files_properties(plugin.cpp PROPERTIES COMPILE_DEFINITIONS TENON_SHADER_HASH="${hash}")

# Without -Os, NVIDIA's compiler runs the matrix shader at a fraction of its speed.
set(includes "")
foreach(name attention copy elementwise product_matrix product_scalar rows window)
  add_custom_command(
    OUTPUT ${name}.h
    COMMAND ${TENON_GLSLANG} --quiet --target-env vulkan1.2 -g0 -Os -I. --vn spirv_${name}
            -o ${name}.h ${CMAKE_CURRENT_LIST_DIR}/${name}.comp
    DEPENDS ${shader_files} ${CMAKE_CURRENT_BINARY_DIR}/enums.glsl)
  target_sources(tenon_vulkan PRIVATE ${name}.h)
  string(APPEND includes "#include \"${name}.h\"\n")
endforeach()
file(CONFIGURE OUTPUT vulkan_shaders.h CONTENT "${includes}")
