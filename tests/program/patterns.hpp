#pragma once

#include <random>
#include <tenon/cpp/module.hpp>

namespace tenon::testing {

// A seeded graph of any element type, made of the patterns that loading rewrites and of their near
// misses. With `inputs_are_constant`, the same graph folds node by node, through the reference.
class Patterns {
 public:
  struct Input {
    std::string name;
    Shape shape;
    std::vector<std::byte> bytes;
    size_t given_bytes;  // the rest are zero
    bool is_static;
  };

  Patterns(uint32_t seed, bool inputs_are_constant);

  Module module;
  tenon_type type;
  std::vector<Input> inputs;
  std::vector<Value> values;  // each of `type`, and any may be an output

 private:
  int64_t below(int64_t count) { return random_() % count; }
  template <class Item>
  Item one_of(std::initializer_list<Item> items) {
    return items.begin()[below(items.size())];
  }
  int64_t extent() { return one_of({1, 1, 2, 3, 4, 8}); }
  Extents shape(Value x) const { return module.shape(x).list(); }
  Value note(Value x);
  Value binary(tenon_combine how, Value a, Value b) { return note(module.binary(how, a, b)); }
  Value either_way(tenon_combine how, Value a, Value b);

  // `size` bounds the magnitude, but integers take 1 to mean all of i8.
  Value leaf(tenon_type of, const Extents& extents, bool is_input, double size = 1);
  Value number(double value);
  Extents part_of(Extents extents);
  Value partner(Value x);
  Value weights(const Extents& extents, int64_t depth);

  Value grow(Value x);
  Value epilogue(Value x);
  Value activation(Value x);
  Value gate(Value x);
  Value slide(Value x);
  Value multiply(Value x);
  Value normalise(Value x);
  Value attend(Value x);
  Value mask(Value scores);
  Value rearrange(Value x);

  std::mt19937 random_;
  bool inputs_are_constant_;
};

}  // namespace tenon::testing
