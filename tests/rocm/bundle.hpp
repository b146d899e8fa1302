#pragma once

#include <utility>

#include "plugins/gpu/driver.hpp"

namespace tenon::rocm {

// An offload bundle of code objects by target, after the empty entry for the host that hipcc adds.
inline gpu::Image bundle_of(std::vector<std::pair<std::string, gpu::Image>> entries) {
  for (auto& [target, code] : entries) target.insert(0, "hipv4-amdgcn-amd-amdhsa--");
  entries.insert(entries.begin(), {"host-x86_64-unknown-linux", {}});
  constexpr uint64_t kAlignment = 4096;
  gpu::Image header;
  gpu::Image body;
  const auto add = [&](const auto& items) {
    const auto bytes = std::as_bytes(std::span(items));
    header.insert(header.end(), bytes.begin(), bytes.end());
  };
  add(std::string_view("__CLANG_OFFLOAD_BUNDLE__"));
  add(std::array<uint64_t, 1>{entries.size()});
  for (const auto& [name, code] : entries) {
    add(std::array<uint64_t, 3>{kAlignment + body.size(), code.size(), name.size()});
    add(name);
    body.insert(body.end(), code.begin(), code.end());
    body.resize(body.size() + -body.size() % kAlignment);
  }
  header.resize(kAlignment);
  add(body);
  return header;
}

}  // namespace tenon::rocm
