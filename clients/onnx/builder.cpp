#include "clients/onnx/builder.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tenon::onnx {

int64_t count_elements(const Extents& shape) {
  if (shape.size() > TENON_MAX_RANK) {
    unsupported("rank {} is above the limit of {}", shape.size(), TENON_MAX_RANK);
  }
  int64_t count = 1;
  for (const int64_t extent : shape) {
    if (extent < 0) invalid("the shape {} has a negative extent", text_of(shape));
    if (extent > TENON_MAX_ELEMENTS / count) {
      unsupported("the shape {} is above the limit of 2^40 elements", text_of(shape));
    }
    count *= std::max<int64_t>(extent, 1);
  }
  return std::ranges::count(shape, 0) ? 0 : count;
}

Extents first_axes(size_t count) {
  Extents axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

size_t bytes_per_element(tenon_type type) {
  constexpr size_t kBytes[] = {0, 4, 2, 2, 1, 4, 8, 1};
  return kBytes[type];
}

bool is_floating(tenon_type type) {
  return type == TENON_F32 || type == TENON_F16 || type == TENON_BF16;
}

const char* name_of(tenon_type type) {
  constexpr const char* kNames[] = {"none", "float32", "float16", "bfloat16",
                                    "int8", "int32",   "int64",   "bool"};
  return kNames[type];
}

std::string text_of(const Extents& shape) {
  return shape.empty() ? "()" : fmt::format("{}", fmt::join(shape, "x"));
}

Value Builder::integers(const Extents& values) {
  return constant(Shape(TENON_I64, {std::ssize(values)}), values);
}

Value Builder::integer(int64_t value, tenon_type type) {
  return as(type, constant(Shape(TENON_I64, {}), &value, sizeof value));
}

void Builder::charge_table(int64_t elements) {
  constexpr int64_t kMostTableElements = 1 << 22;
  if ((table_elements_ += elements) > kMostTableElements) {
    unsupported("ranges and tables of positions are above the limit of {} elements in all",
                kMostTableElements);
  }
}

Value Builder::positions(int64_t extent, size_t axis, size_t rank, int64_t step) {
  charge_table(extent);
  Extents values(extent);
  for (int64_t i = 0; i < extent; ++i) values[i] = static_cast<uint64_t>(i) * step;
  Extents extents(rank, 1);
  extents.at(axis) = extent;
  return constant(Shape(TENON_I64, extents), values);
}

Value Builder::scaled(Value x, float factor) {
  if (factor == 1) return x;
  const tenon_type type = shape(x).type;
  if (!is_floating(type)) unsupported("scaling {} is not supported", name_of(type));
  constexpr float kLeastNormalHalf = 0x1p-14F, kLargestHalf = 65504;
  const bool fits = type != TENON_F16 ||
                    (std::abs(factor) >= kLeastNormalHalf && std::abs(factor) <= kLargestHalf);
  return fits ? multiply(x, real(factor, type)) : as(type, multiply(widened(x), scalar(factor)));
}

}  // namespace tenon::onnx
