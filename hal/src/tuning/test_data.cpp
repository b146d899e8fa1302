#include "hal/src/tuning/test_data.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

namespace tenon {
namespace {

// Distinct, so that products of two inputs do not repeat.
constexpr int64_t kPeriods[TENON_OPERAND_COUNT] = {0, 4093, 4091, 4079, 4073, 4057};
constexpr int64_t kSparePeriods[TENON_OPERAND_COUNT] = {0, 4051, 4049, 4027, 4021, 4019};

// A stride that is a multiple of the period would give one value all along its axis.
int64_t period_of(const tenon_problem& problem, tenon_operand operand) {
  const tenon_layout& layout = problem.operands[operand];
  for (uint32_t axis = 0; axis < layout.rank; ++axis) {
    const int64_t stride = layout.strides[axis];
    if (stride != 0 && stride % kPeriods[operand] == 0) return kSparePeriods[operand];
  }
  return kPeriods[operand];
}

// Values that keep each operation finite and well conditioned, and that reach its special cases.
class Source {
 public:
  Source(const tenon_problem& problem, tenon_operand operand)
      : problem_(problem),
        operand_(operand),
        type_(problem.operands[operand].type),
        length_(static_cast<double>(reduction_length(problem))),
        random_(operand) {}

  double next() {
    if (problem_.op == TENON_OP_REDUCE) return for_reduction();
    if (type_ == TENON_BOOL) return chance(0.5);
    switch (problem_.op) {
      case TENON_OP_ELEMENTWISE:
        return is_float(type_) ? for_elementwise() : whole(compares() ? 2 : 100);
      case TENON_OP_GATHER:
        if (operand_ == TENON_A) return between(-100, 100);
        return std::floor(between(-1, 1) * problem_.operands[TENON_A].shape[1]);
      case TENON_OP_COPY:
        return chance(0.125) ? 0 : between(-120, 120);
      case TENON_OP_POOL:
        // A long sum that drifts from zero rounds each repeat of a value the same way.
        if (length_ > kPeriods[operand_] && problem_.reduction != TENON_REDUCTION_MAX) {
          return between(-1, 1);
        }
        return between(-3, 1);  // so that padding that is taken for zeros shows
      case TENON_OP_SOFTMAX:
        return between(-4, 4);
      case TENON_OP_LAYER_NORM:
        return between(-1, 3);
      case TENON_OP_ATTENTION:
        if (operand_ == TENON_BIAS && chance(0.125))
          return -std::numeric_limits<double>::infinity();
        return between(-1.5, 1.5);
      default:
        return for_products();
    }
  }

 private:
  double between(double low, double high) {
    return low + (high - low) * (random_() >> 11) * 0x1p-53;
  }
  bool chance(double probability) { return between(0, 1) < probability; }
  double sign() { return chance(0.5) ? 1 : -1; }
  double whole(double most) { return std::floor(between(-most, most + 1)); }

  bool compares() const {
    return problem_.combine >= TENON_COMBINE_EQUAL && problem_.combine <= TENON_COMBINE_LESS_EQUAL;
  }

  // Sums come out near 1, where activations bend, while f16 factors stay normal.
  double for_products() {
    if (!is_float(type_)) return whole(127);
    return between(-1, 1) * (operand_ == TENON_B ? std::max(4 / std::sqrt(length_), 0x1p-6) : 1);
  }

  double for_elementwise() {
    const tenon_activation activation = problem_.activation;
    const bool second = operand_ == TENON_B;
    if (activation >= TENON_ACTIVATION_LOG && activation <= TENON_ACTIVATION_RECIPROCAL) {
      return second ? between(0.5, 1.5) : between(2, 4);
    }
    // Rounding must not carry a result over a step, so these results are exact, or far from one.
    const bool steps = activation == TENON_ACTIVATION_FLOOR || activation == TENON_ACTIVATION_CEIL;
    if (problem_.combine == TENON_COMBINE_POWER) {
      if (steps) return second ? 2 : whole(2) + 2.5;
      return second ? between(-2, 2) : between(0.5, 1.5);
    }
    if (problem_.combine == TENON_COMBINE_DIVIDE && second) {
      return sign() * (steps ? 2 : between(0.5, 2));
    }
    if (steps || compares()) return whole(6) / 4;
    return problem_.combine == TENON_COMBINE_MULTIPLY ? between(-2, 2) : between(-4, 4);
  }

  double for_reduction() {
    if (type_ == TENON_BOOL)
      return chance(0.7 / length_) == (problem_.reduction == TENON_REDUCTION_MAX);
    if (problem_.reduction != TENON_REDUCTION_PRODUCT)
      return is_float(type_) ? between(-1, 1) : whole(100);
    if (!is_float(type_)) return 2 * whole(2) + 1;  // odd numbers never wrap to zero
    // Factors that repeat, or lie within a few bits of 1, round the same way time after time.
    if (length_ > kPeriods[operand_]) return sign();
    return sign() * (1 + between(-1, 1) * std::min(0.5, 2 / length_));
  }

  const tenon_problem& problem_;
  tenon_operand operand_;
  tenon_type type_;
  double length_;
  std::mt19937_64 random_;
};

}  // namespace

TestData::TestData(const tenon_problem& problem) : problem_(problem) {
  for (tenon_operand operand = TENON_A; operand < TENON_OPERAND_COUNT; ++operand) {
    const tenon_layout& layout = problem.operands[operand];
    const int64_t count = std::min(span_elements(layout), period_of(problem, operand));
    patterns_[operand].resize(count * element_bytes(layout.type));
    Source source(problem, operand);
    for (int64_t i = 0; i < count; ++i) {
      store_real(layout.type, patterns_[operand].data(), i, source.next());
    }
  }
}

reference::Inputs TestData::inputs() const {
  reference::Inputs inputs;
  for (tenon_operand operand = TENON_A; operand < TENON_OPERAND_COUNT; ++operand) {
    inputs[operand] = {patterns_[operand].data(), period_of(problem_, operand)};
  }
  return inputs;
}

reference::Expected TestData::answer(int64_t element) const {
  return reference::evaluate(problem_, inputs(), element);
}

bool TestData::takes_nan_from_a(int64_t element) const {
  constexpr uint32_t kNan = 0xFFFFFFFF;
  reference::Inputs spoiled = inputs();
  spoiled[TENON_A] = {&kNan, 1};
  return std::isnan(reference::evaluate(problem_, spoiled, element).real);
}

}  // namespace tenon
