#pragma once

#include "plugins/gpu/driver.hpp"

namespace tenon::cuda {

// As "13.0", or "none".
std::string nvrtc_version();

// False without NVRTC, and for a card that is older than any it knows.
bool can_compile_for(const gpu::Limits& limits);

// The file that the library was loaded from.
std::string nvrtc_path();

// NVRTC's options for an architecture, followed by the caller's.
std::vector<std::string> nvrtc_options(std::string_view architecture,
                                       std::span<const std::string> more);

gpu::Image compile_in_this_process(const std::string& source, std::span<const std::string> options);

// Runs the program built from nvrtc_worker.cpp. Nothing, whatever goes wrong.
std::optional<gpu::Image> compile_in_worker(const std::string& worker, const std::string& source,
                                            std::span<const std::string> options);

}  // namespace tenon::cuda
