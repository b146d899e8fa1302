#pragma once

#include <tenon/plugin.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace tenon {

inline constexpr uint64_t kKiB = 1024;
inline constexpr uint64_t kMiB = 1024 * kKiB;
inline constexpr uint64_t kGiB = 1024 * kMiB;

template <class Integer>
constexpr Integer divide_up(Integer value, std::type_identity_t<Integer> divisor) {
  return value / divisor + (value % divisor != 0);
}

// The caller bounds `value`, so that the result does not wrap.
template <class Integer>
constexpr Integer round_up(Integer value, std::type_identity_t<Integer> multiple) {
  return divide_up(value, multiple) * multiple;
}

// Four bytes of a fill with the low 1, 2 or 4 bytes of a pattern.
constexpr uint32_t fill_word(uint32_t pattern, uint32_t pattern_bytes) {
  return pattern_bytes == 1   ? (pattern & 0xff) * 0x01010101
         : pattern_bytes == 2 ? (pattern & 0xffff) * 0x00010001
                              : pattern;
}

inline tenon_address address_of(const void* pointer) {
  return reinterpret_cast<uintptr_t>(pointer);
}

template <class Element = std::byte>
Element* pointer_at(tenon_address address) {
  return reinterpret_cast<Element*>(static_cast<uintptr_t>(address));
}

}  // namespace tenon
