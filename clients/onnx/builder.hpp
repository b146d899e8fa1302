#pragma once

#include <span>
#include <tenon/cpp/module.hpp>

#include "clients/onnx/refuse.hpp"

namespace tenon::onnx {

// Refuses a negative extent, too high a rank or too many elements.
int64_t count_elements(const Extents& shape);

// 0, 1, 2...
Extents first_axes(size_t count);

size_t bytes_per_element(tenon_type type);
bool is_floating(tenon_type type);
const char* name_of(tenon_type type);
std::string text_of(const Extents& shape);

// A module, with shorthands for what lowerings spell often.
class Builder : public Module {
 public:
  Value as(tenon_type type, Value x) { return shape(x).type == type ? x : convert(x, type); }
  // For the steps within an operator, which could overflow 16 bits where its result does not.
  Value widened(Value x) { return is_floating(shape(x).type) ? as(TENON_F32, x) : x; }
  Value integers(const Extents& values);
  Value integer(int64_t value, tenon_type type = TENON_I64);
  Value real(float value, tenon_type type) { return as(type, scalar(value)); }
  // Comes before making a table of positions, since a few bytes of a model can ask for any size.
  void charge_table(int64_t elements);
  // `extent` positions along one axis of a value of this rank: 0, step, 2 * step...
  Value positions(int64_t extent, size_t axis, size_t rank, int64_t step = 1);

  Value add(Value a, Value b) { return binary(TENON_COMBINE_ADD, a, b); }
  Value subtract(Value a, Value b) { return binary(TENON_COMBINE_SUBTRACT, a, b); }
  Value multiply(Value a, Value b) { return binary(TENON_COMBINE_MULTIPLY, a, b); }
  Value less(Value a, Value b) { return binary(TENON_COMBINE_LESS, a, b); }
  Value equal(Value a, Value b) { return binary(TENON_COMBINE_EQUAL, a, b); }
  Value differ(Value a, Value b) { return unary(TENON_ACTIVATION_NOT, equal(a, b)); }
  Value scaled(Value x, float factor);

  // The elements of a value that depends on constants alone.
  Extents read_integers(Value x) { return read<int64_t>(as(TENON_I64, x)); }
  std::vector<float> read_reals(Value x) { return read<float>(as(TENON_F32, x)); }

 private:
  template <class Element>
  std::vector<Element> read(Value x) {
    const int64_t count = shape(x).elements();
    constexpr int64_t kLongestList = 1 << 16;
    if (count > kLongestList) {
      unsupported("a list of {} elements is above the limit of {}", count, kLongestList);
    }
    std::vector<Element> elements(count);
    check(tenon_module_evaluate(get(), x, elements.data(), count * sizeof(Element)));
    return elements;
  }

  int64_t table_elements_ = 0;
};

}  // namespace tenon::onnx
