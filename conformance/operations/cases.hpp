// The problems that every candidate is tried on.
#pragma once

#include <string>
#include <vector>

#include "conformance/driver/data.hpp"
#include "support/layout.hpp"

namespace tenon::conformance {

using Shape = std::vector<int64_t>;

enum class Values {
  kOrdinary,
  kSpecial,  // NaN, infinities, the ends of the type's range, indices out of range
  kLarge,    // far from zero, where a careless formula overflows or cancels
};

struct Case {
  std::string name;
  tenon_problem problem;
  Values values = Values::kOrdinary;
};

enum class Order {
  kDense,
  kChannelsLast,
  kTransposed,  // the last two axes swapped
  kPadded,      // dense rows with a gap after each
  kScattered,   // the axes in any order, with gaps
};

struct Epilogue {
  bool bias = false;
  bool side = false;
  tenon_activation activation = TENON_ACTIVATION_NONE;
  float scale = 1;
  float side_scale = 1;
};
inline constexpr Epilogue kBias{.bias = true};
inline constexpr Epilogue kBiasRelu{.bias = true, .activation = TENON_ACTIVATION_RELU};

// A type, with the math mode that its name stands for.
struct Precision {
  Precision(tenon_type its_type, tenon_math its_math = TENON_MATH_EXACT)
      : type(its_type), math(its_math) {}

  tenon_type type;
  tenon_math math;
};
inline const Precision kTf32{TENON_F32, TENON_MATH_TF32};
inline constexpr tenon_type kFloats[] = {TENON_F32, TENON_F16, TENON_BF16};
inline constexpr tenon_type kAllTypes[] = {TENON_F32, TENON_F16, TENON_BF16, TENON_I8,
                                           TENON_I32, TENON_I64, TENON_BOOL};

// Collects cases, and lays their operands out.
class Cases {
 public:
  // Gives the case a name that ends with the precision. Returns its problem, to be filled in.
  tenon_problem& add(tenon_op op, const std::string& name, Precision precision,
                     Values values = Values::kOrdinary);

  // Calls `add_one` with the name of each random problem, and seeds `random` for it.
  template <class AddOne>
  void add_random(const char* kind, const AddOne& add_one) {
    for (unsigned number = 0; start_random(kind, number); ++number) {
      add_one("random_" + std::to_string(number));
    }
  }

  tenon_layout layout(tenon_type type, const Shape& shape, Order order = Order::kDense);
  // Stride 0 on every axis where `stored` has extent 1.
  tenon_layout broadcast(tenon_type type, const Shape& shape, const Shape& stored,
                         Order order = Order::kDense);
  // A constant that varies along one axis.
  tenon_layout along(tenon_type type, const Shape& shape, size_t axis);

  void set_epilogue(tenon_problem& problem, const Epilogue& epilogue, size_t bias_axis,
                    Order order);

  Order any_order();
  Epilogue any_epilogue(tenon_type type);
  Precision any_precision(bool with_i8);
  tenon_type any_float() { return kFloats[random.between(0, 2)]; }
  tenon_type any_type() { return kAllTypes[random.between(0, 6)]; }
  Shape any_shape(int64_t rank, int64_t most_elements);
  // The shape with some extents set to 1.
  Shape any_part_of(Shape shape);

  std::vector<Case> all;
  Random random{0};
  // Whether operands are placed as the core places a network's, or at any element.
  bool aligned = true;

 private:
  bool start_random(const char* kind, unsigned number);
};

// With the alpha and beta that it uses.
void set_activation(tenon_problem& problem, tenon_activation activation);

void add_convolutions(Cases& cases);
void add_pools(Cases& cases);
void add_matmuls(Cases& cases);
void add_attention(Cases& cases);
void add_rows(Cases& cases);
void add_elementwise(Cases& cases);
void add_movement(Cases& cases);

// Every case, made once from the options.
const std::vector<Case>& all_cases();

}  // namespace tenon::conformance
