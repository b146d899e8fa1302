// What HIP takes on trust in a code image. Each image here has passed gpu::is_whole_image, and has
// a zero byte after it.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace tenon::rocm {

// The ELF files that may run on the processor, the most specific first: the image itself, or
// entries of an offload bundle. Having none is TENON_INVALID_ARGUMENT.
std::vector<const std::byte*> code_objects_for(std::string_view processor, const std::byte* image);

// For each kernel in a code object's metadata, the size of its own parameters.
std::map<std::string, size_t> parameter_bytes_in(const std::byte* code_object);

}  // namespace tenon::rocm
