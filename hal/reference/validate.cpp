#include <algorithm>
#include <bit>
#include <cmath>

#include "hal/reference/reference.hpp"
#include "support/error.hpp"
#include "support/operand_name.hpp"

namespace tenon::reference {
namespace {

constexpr int64_t kMostElements = int64_t{1} << 48;

using OperandSet = std::initializer_list<tenon_operand>;

void require_known(bool known, const char* what, uint32_t value) {
  if (!known) fail(TENON_UNSUPPORTED, "this version of Tenon does not know {} {}", what, value);
}

void check_layout(const tenon_layout& layout, const char* name) {
  require_known(is_known(layout.type), "type", layout.type);
  require_known(layout.flags <= TENON_LAYOUT_CONSTANT, "layout flags", layout.flags);
  require(layout.rank <= TENON_MAX_RANK, "{} has rank {}, above the limit of {}", name, layout.rank,
          TENON_MAX_RANK);
  require(std::has_single_bit(layout.alignment) && layout.alignment >= element_bytes(layout.type),
          "the alignment of {} is {}, not a power of two of at least one element", name,
          layout.alignment);
  double count = 1;
  double span = 1;
  for (uint32_t axis = 0; axis < layout.rank; ++axis) {
    require(layout.shape[axis] >= 1 && layout.strides[axis] >= 0,
            "axis {} of {} has extent {} and stride {}", axis, name, layout.shape[axis],
            layout.strides[axis]);
    count *= layout.shape[axis];
    span += static_cast<double>(layout.shape[axis] - 1) * layout.strides[axis];
  }
  require(std::max(count, span) <= kMostElements, "{} is above the limit of 2^48 elements", name);
}

void require_distinct_elements(const tenon_layout& out) {
  std::array<std::pair<int64_t, int64_t>, TENON_MAX_RANK> axes{};
  for (uint32_t axis = 0; axis < out.rank; ++axis)
    axes[axis] = {out.strides[axis], out.shape[axis]};
  std::ranges::sort(axes);
  int64_t span = 1;
  for (const auto& [stride, extent] : axes) {
    if (extent <= 1) continue;
    require(stride >= span, "the strides of OUT make its elements overlap");
    span += stride * (extent - 1);
  }
}

class Checker {
 public:
  explicit Checker(const tenon_problem& problem) : problem_(problem) {}

  void convolution(tenon_operand data, tenon_operand filter, tenon_operand result) const {
    const tenon_layout& in = at(data);
    const tenon_layout& weights = at(filter);
    require_spatial_rank();
    require_ranks({TENON_A, TENON_B}, out().rank);
    const int32_t groups = problem_.groups;
    require(groups >= 1 && weights.shape[0] % groups == 0 && in.shape[1] % groups == 0 &&
                in.shape[1] / groups == weights.shape[1],
            "a filter {} does not fit an input {} in {} groups", describe(weights), describe(in),
            groups);
    Index shape{in.shape[0], weights.shape[0]};
    for (uint32_t axis = 2; axis < in.rank; ++axis) {
      const int64_t room = room_for_window(in, axis, weights.shape[axis]);
      require(room >= 0, "the filter is larger than the padded input on axis {}", axis);
      shape[axis] = room / problem_.stride[axis - 2] + 1;
    }
    require_shape(result, shape);
  }

  void matmul() const {
    require(out().rank >= 2, "a matmul needs rank 2 or more");
    require_ranks({TENON_A, TENON_B}, out().rank);
    const uint32_t last = out().rank - 1;
    const int64_t depth = at(TENON_A).shape[last];
    require_shape(TENON_A, out_shape_with(last, depth));
    require_shape(TENON_B, out_shape_with(last - 1, depth));
  }

  void epilogue() const {
    require_out_shape({TENON_BIAS, TENON_SIDE});
    require_types({TENON_BIAS, TENON_SIDE}, out().type);
    require(problem_.activation <= TENON_ACTIVATION_HARD_SWISH, "activation {} cannot be fused",
            problem_.activation);
    if (at(TENON_A).type != TENON_I8) return require_floats();
    require_types({TENON_B}, TENON_I8);
    require_types({TENON_OUT}, TENON_I32);
    require(problem_.scale == 1 && problem_.side_scale == 1 &&
                problem_.activation <= TENON_ACTIVATION_RELU,
            "i8 inputs take no scale, and no activation but RELU");
  }

  void pool() const {
    require_spatial_rank();
    require_ranks({TENON_A}, out().rank);
    const tenon_reduction how = problem_.reduction;
    require(how == TENON_REDUCTION_MAX || how == TENON_REDUCTION_MEAN ||
                how == TENON_REDUCTION_PADDED_MEAN,
            "pooling takes the reduction MAX, MEAN or PADDED_MEAN");
    const tenon_layout& in = at(TENON_A);
    require(in.shape[0] == out().shape[0] && in.shape[1] == out().shape[1],
            "pooling cannot turn {} into {}", describe(in), describe(out()));
    double positions = 1;
    for (uint32_t axis = 2; axis < in.rank; ++axis) {
      check_pooled_axis(axis);
      positions *= problem_.window[axis - 2];
    }
    // Padding lets a window be any size, whatever the input's.
    require(positions <= 1 << 24, "the pooling window is above the limit of 2^24 positions");
  }

  void elementwise() const {
    const tenon_combine how = problem_.combine;
    const tenon_type type = at(TENON_A).type;
    const bool compares = how >= TENON_COMBINE_EQUAL && how <= TENON_COMBINE_LESS_EQUAL;
    require(is_present(at(TENON_B)) == (how != TENON_COMBINE_NONE) &&
                is_present(at(TENON_C)) == (how == TENON_COMBINE_SELECT),
            "the operands do not fit combine {}", how);
    require_out_shape({TENON_A, TENON_B, TENON_C});
    require_types({TENON_B}, type);
    require_types({TENON_C}, TENON_BOOL);
    require_types({TENON_OUT}, compares ? tenon_type{TENON_BOOL} : type);
    const bool arithmetic = how >= TENON_COMBINE_ADD && how <= TENON_COMBINE_DIVIDE;
    require(how == TENON_COMBINE_POWER ? is_float(type) : !(arithmetic && type == TENON_BOOL),
            "combine {} does not take {}", how, type_name(type));
    require(activation_fits(), "activation {} does not take {}", problem_.activation,
            type_name(out().type));
  }

  void reduce() const {
    require_ranks({TENON_A}, out().rank);
    require_types({TENON_A}, out().type);
    const tenon_reduction how = problem_.reduction;
    const bool extreme = how == TENON_REDUCTION_MAX || how == TENON_REDUCTION_MIN;
    require(how >= TENON_REDUCTION_SUM && how <= TENON_REDUCTION_PRODUCT &&
                (how != TENON_REDUCTION_MEAN || is_float(out().type)) &&
                (extreme || out().type != TENON_BOOL),
            "reduction {} does not take {}", how, type_name(out().type));
    for (uint32_t axis = 0; axis < out().rank; ++axis) {
      require(out().shape[axis] == 1 || out().shape[axis] == at(TENON_A).shape[axis],
              "axis {} of OUT is neither reduced nor kept", axis);
    }
  }

  void along_last_axis() const {
    require(out().rank >= 1, "the operation needs rank 1 or more");
    require_out_shape({TENON_A, TENON_B, TENON_BIAS, TENON_SIDE});
    require(problem_.epsilon >= 0, "epsilon is {}", problem_.epsilon);
  }

  void attention() const {
    require_ranks({TENON_OUT, TENON_A, TENON_B, TENON_C}, 4);
    const int64_t keys = at(TENON_B).shape[2];
    const int64_t depth = at(TENON_A).shape[3];
    require_shape(TENON_A, out_shape_with(3, depth));
    require_shape(TENON_B, {out().shape[0], out().shape[1], keys, depth});
    require_shape(TENON_C, out_shape_with(2, keys));
    require_shape(TENON_BIAS, out_shape_with(3, keys));
  }

  void gather() const {
    require_ranks({TENON_OUT, TENON_A}, 3);
    require_ranks({TENON_B}, 1);
    require_types({TENON_A}, out().type);
    require(at(TENON_B).type == TENON_I32 || at(TENON_B).type == TENON_I64,
            "indices must be i32 or i64");
    require_shape(TENON_OUT, {at(TENON_A).shape[0], at(TENON_B).shape[0], at(TENON_A).shape[2]});
  }

  void require_operands(OperandSet needed, OperandSet optional = {}) const {
    for (tenon_operand operand = TENON_A; operand < TENON_OPERAND_COUNT; ++operand) {
      const bool is_needed = std::ranges::count(needed, operand) != 0;
      if (std::ranges::count(optional, operand)) continue;
      require(is_present(at(operand)) == is_needed, "the operation {} operand {}",
              is_needed ? "needs" : "takes no", operand_name(operand));
    }
  }

  void require_floats() const {
    require(is_float(out().type), "the operation does not take {}", type_name(out().type));
    require_types({TENON_A, TENON_B, TENON_C, TENON_BIAS, TENON_SIDE}, out().type);
  }

  void require_out_shape(OperandSet operands) const {
    Index shape{};
    std::ranges::copy(shape_of(out()), shape.begin());
    for (tenon_operand operand : operands) require_shape(operand, shape);
  }

 private:
  const tenon_layout& at(tenon_operand operand) const { return problem_.operands[operand]; }
  const tenon_layout& out() const { return at(TENON_OUT); }

  Index out_shape_with(uint32_t axis, int64_t extent) const {
    Index shape = std::to_array(out().shape);
    shape[axis] = extent;
    return shape;
  }

  void require_shape(tenon_operand operand, const Index& shape) const {
    const std::span<const int64_t> wanted(shape.data(), out().rank);
    if (!is_present(at(operand)) || std::ranges::equal(shape_of(at(operand)), wanted)) return;
    fail(TENON_INVALID_ARGUMENT, "{} is {}, and must be {}", operand_name(operand),
         describe(at(operand)), describe(dense_layout(at(operand).type, wanted)));
  }

  void require_types(OperandSet operands, tenon_type type) const {
    for (tenon_operand operand : operands) {
      require(!is_present(at(operand)) || at(operand).type == type, "{} is {}, and must be {}",
              operand_name(operand), type_name(at(operand).type), type_name(type));
    }
  }

  void require_ranks(OperandSet operands, uint32_t rank) const {
    for (tenon_operand operand : operands) {
      require(at(operand).rank == rank, "{} has rank {}, and must have rank {}",
              operand_name(operand), at(operand).rank, rank);
    }
  }

  void require_spatial_rank() const {
    require(out().rank >= 3 && out().rank <= 2 + TENON_MAX_SPATIAL_RANK,
            "the operation takes 1 to 3 spatial axes, and OUT has rank {}", out().rank);
  }

  // The padded input's extent, less the dilated window's.
  int64_t room_for_window(const tenon_layout& in, uint32_t axis, int64_t window) const {
    const uint32_t spatial = axis - 2;
    require(window >= 1 && window <= INT32_MAX && problem_.stride[spatial] >= 1 &&
                problem_.dilation[spatial] >= 1 && problem_.pad_before[spatial] >= 0 &&
                problem_.pad_after[spatial] >= 0,
            "on axis {}, window, stride and dilation must be positive and padding not negative",
            axis);
    return in.shape[axis] + problem_.pad_before[spatial] + problem_.pad_after[spatial] -
           (window - 1) * problem_.dilation[spatial] - 1;
  }

  void check_pooled_axis(uint32_t axis) const {
    const uint32_t spatial = axis - 2;
    const int64_t extent = at(TENON_A).shape[axis];
    const int64_t stride = problem_.stride[spatial];
    const int64_t dilation = problem_.dilation[spatial];
    const int64_t room = room_for_window(at(TENON_A), axis, problem_.window[spatial]);
    const int64_t last = out().shape[axis] - 1;
    require(room > -stride && last >= room / stride && last <= (room + stride - 1) / stride,
            "extent {} of OUT on axis {} does not fit the window", last + 1, axis);
    const auto holds_an_element = [&](int64_t position) {
      const int64_t start = position * stride - problem_.pad_before[spatial];
      const int64_t tap = start >= 0 ? 0 : (dilation - 1 - start) / dilation;
      return tap < problem_.window[spatial] && start + tap * dilation < extent;
    };
    // Between the first and the last, a window misses the input only by stepping over all of it.
    require(holds_an_element(0) && holds_an_element(last) && (dilation <= extent || last <= 1),
            "a window on axis {} holds only padding", axis);
  }

  bool activation_fits() const {
    const tenon_activation activation = problem_.activation;
    if (activation == TENON_ACTIVATION_NONE) return true;
    if (out().type == TENON_BOOL) return activation == TENON_ACTIVATION_NOT;
    if (is_float(out().type)) return activation != TENON_ACTIVATION_NOT;
    return activation == TENON_ACTIVATION_RELU || activation == TENON_ACTIVATION_CLIP ||
           activation == TENON_ACTIVATION_NEGATE || activation == TENON_ACTIVATION_ABS;
  }

  const tenon_problem& problem_;
};

void check_common_rules(const tenon_problem& problem) {
  const tenon_op op = problem.op;
  require_known(op >= TENON_OP_CONVOLUTION && op <= TENON_OP_COPY, "operation", op);
  require_known(problem.math <= TENON_MATH_TF32, "math mode", problem.math);
  require_known(problem.flags < 2 * TENON_PROBLEM_LOGARITHM, "problem flags", problem.flags);
  require_known(problem.combine <= TENON_COMBINE_SELECT, "combine", problem.combine);
  require_known(problem.reduction <= TENON_REDUCTION_PADDED_MEAN, "reduction", problem.reduction);
  require_known(problem.activation <= TENON_ACTIVATION_NOT, "activation", problem.activation);
  require(problem.activation == TENON_ACTIVATION_NONE || op == TENON_OP_CONVOLUTION ||
              op == TENON_OP_MATMUL || op == TENON_OP_ELEMENTWISE,
          "the operation takes no activation");
  require(problem.scale == 1 || op == TENON_OP_CONVOLUTION || op == TENON_OP_MATMUL ||
              op == TENON_OP_ATTENTION,
          "the operation takes no scale; start from tenon_problem_init");
  require(std::isfinite(problem.scale) && std::isfinite(problem.side_scale) &&
              !std::isnan(problem.alpha) && !std::isnan(problem.beta),
          "scales must be finite, and alpha and beta numbers");
  require(is_present(problem.operands[TENON_OUT]), "the operation needs operand OUT");
  for (tenon_operand operand = 0; operand < TENON_OPERAND_COUNT; ++operand) {
    const tenon_layout& layout = problem.operands[operand];
    if (is_present(layout)) check_layout(layout, operand_name(operand));
  }
  require_distinct_elements(problem.operands[TENON_OUT]);
}

}  // namespace

void validate(const tenon_problem& problem) {
  check_common_rules(problem);
  const Checker check(problem);
  switch (problem.op) {
    case TENON_OP_CONVOLUTION:
      check.require_operands({TENON_A, TENON_B}, {TENON_BIAS, TENON_SIDE});
      check.convolution(TENON_A, TENON_B, TENON_OUT);
      return check.epilogue();
    case TENON_OP_CONVOLUTION_DATA_GRADIENT:
      check.require_operands({TENON_A, TENON_B});
      check.convolution(TENON_OUT, TENON_B, TENON_A);
      return check.require_floats();
    case TENON_OP_CONVOLUTION_FILTER_GRADIENT:
      check.require_operands({TENON_A, TENON_B});
      check.convolution(TENON_A, TENON_OUT, TENON_B);
      return check.require_floats();
    case TENON_OP_MATMUL:
      check.require_operands({TENON_A, TENON_B}, {TENON_BIAS, TENON_SIDE});
      check.matmul();
      return check.epilogue();
    case TENON_OP_POOL:
      check.require_operands({TENON_A});
      check.pool();
      return check.require_floats();
    case TENON_OP_ELEMENTWISE:
      check.require_operands({TENON_A}, {TENON_B, TENON_C});
      return check.elementwise();
    case TENON_OP_REDUCE:
      check.require_operands({TENON_A});
      return check.reduce();
    case TENON_OP_SOFTMAX:
      check.require_operands({TENON_A});
      check.along_last_axis();
      return check.require_floats();
    case TENON_OP_LAYER_NORM:
      check.require_operands({TENON_A}, {TENON_B, TENON_BIAS, TENON_SIDE});
      check.along_last_axis();
      return check.require_floats();
    case TENON_OP_ATTENTION:
      check.require_operands({TENON_A, TENON_B, TENON_C}, {TENON_BIAS});
      check.attention();
      return check.require_floats();
    case TENON_OP_GATHER:
      check.require_operands({TENON_A, TENON_B});
      return check.gather();
    default:
      check.require_operands({TENON_A});
      return check.require_out_shape({TENON_A});
  }
}

}  // namespace tenon::reference
