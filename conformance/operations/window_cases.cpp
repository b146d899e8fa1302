// Convolution, its gradients, and pooling.
#include <algorithm>

#include "conformance/operations/cases.hpp"
#include "conformance/operations/names.hpp"

namespace tenon::conformance {
namespace {

using enum Order;

// Each list has one entry for each spatial axis, or one for all.
struct Window {
  Shape extent{1};
  Shape stride{1};
  Shape pad{0};
  Shape dilation{1};
  Shape pad_after = pad;
};

int64_t on_axis(const Shape& values, size_t axis) {
  return values[std::min(axis, values.size() - 1)];
}

// Sets the problem's attributes, and gives the shape that the window leaves of `in`.
Shape slide(tenon_problem& problem, const Window& window, Shape in, bool round_up = false) {
  for (size_t axis = 0; axis + 2 < in.size(); ++axis) {
    const int64_t stride = problem.stride[axis] = on_axis(window.stride, axis);
    const int64_t dilation = problem.dilation[axis] = on_axis(window.dilation, axis);
    const int64_t before = problem.pad_before[axis] = on_axis(window.pad, axis);
    const int64_t after = problem.pad_after[axis] = on_axis(window.pad_after, axis);
    const int64_t room =
        in[axis + 2] + before + after - (on_axis(window.extent, axis) - 1) * dilation - 1;
    in[axis + 2] = (room + (round_up ? stride - 1 : 0)) / stride + 1;
  }
  return in;
}

struct Convolution {
  std::string name;
  Shape in;
  int64_t filters;
  Window window;
  Epilogue epilogue;
  int32_t groups = 1;
  Order order = kChannelsLast;
};

tenon_problem& add(Cases& cases, const Convolution& spec, Precision precision,
                   tenon_op op = TENON_OP_CONVOLUTION, Values values = Values::kOrdinary) {
  tenon_problem& problem = cases.add(op, spec.name, precision, values);
  problem.groups = spec.groups;
  Shape out = slide(problem, spec.window, spec.in);
  out[1] = spec.filters;
  Shape filter{spec.filters, spec.in[1] / spec.groups};
  for (size_t axis = 2; axis < out.size(); ++axis)
    filter.push_back(on_axis(spec.window.extent, axis - 2));
  const bool gives_data = op == TENON_OP_CONVOLUTION_DATA_GRADIENT;
  const bool gives_filter = op == TENON_OP_CONVOLUTION_FILTER_GRADIENT;
  const tenon_type type = precision.type;
  problem.operands[gives_data ? TENON_OUT : TENON_A] = cases.layout(type, spec.in, spec.order);
  problem.operands[gives_filter ? TENON_OUT : TENON_B] = cases.layout(type, filter, spec.order);
  problem.operands[gives_data     ? TENON_A
                   : gives_filter ? TENON_B
                                  : TENON_OUT] =
      cases.layout(type == TENON_I8 ? tenon_type{TENON_I32} : type, out, spec.order);
  if (op != TENON_OP_CONVOLUTION) return problem;
  if (cases.aligned || cases.random.one_in(2))
    problem.operands[TENON_B].flags = TENON_LAYOUT_CONSTANT;
  cases.set_epilogue(problem, spec.epilogue, 1, spec.order);
  return problem;
}

// As a model's weights arrive: filter by filter, whatever the layout of the data.
void use_dense_filter(tenon_problem& problem) {
  tenon_layout& filter = problem.operands[TENON_B];
  std::ranges::copy(dense_layout(filter.type, shape_of(filter)).strides, filter.strides);
}

void use_relu6(tenon_problem& problem) {
  if (problem.activation == TENON_ACTIVATION_CLIP) problem.alpha = 0, problem.beta = 6;
}

constexpr Epilogue kResidualRelu{.bias = true, .side = true, .activation = TENON_ACTIVATION_RELU};
constexpr Epilogue kBiasClip{.bias = true, .activation = TENON_ACTIVATION_CLIP};

void add_network_layers(Cases& cases) {
  const Window same{{3}, {1}, {1}};
  const Window halving{{3}, {2}, {1}};
  const std::pair<Convolution, Precision> layers[] = {
      {{"stem_7x7", {1, 3, 36, 40}, 64, {{7}, {2}, {3}}, kBiasRelu}, TENON_BF16},
      {{"stem_3x3", {2, 3, 32, 30}, 32, halving, kBiasClip}, kTf32},
      {{"patches", {1, 3, 48, 64}, 64, {{16}, {16}}, kBias}, TENON_BF16},
      {{"same_3x3", {1, 64, 13, 14}, 64, same, kBiasRelu}, kTf32},
      {{"batched_3x3", {5, 16, 7, 7}, 64, same, kResidualRelu}, TENON_I8},
      {{"deep_3x3", {1, 256, 4, 5}, 64, same, kBiasRelu}, TENON_BF16},
      {{"strided_3x3", {2, 64, 14, 13}, 64, halving, kBiasRelu}, TENON_I8},
      {{"expand_1x1", {2, 64, 9, 10}, 256, {}, kResidualRelu}, TENON_BF16},
      {{"reduce_1x1", {1, 1024, 7, 7}, 64, {}, kBiasRelu}, kTf32},
      {{"strided_1x1", {2, 128, 14, 13}, 128, {{1}, {2}}, kBias}, TENON_I8},
      {{"narrow_1x1", {3, 24, 28, 28}, 40, {}, {.bias = true, .side = true}}, TENON_BF16},
      {{"depthwise_3x3", {2, 96, 14, 15}, 96, same, kBiasClip, 96}, TENON_BF16},
      {{"depthwise_strided", {1, 144, 28, 27}, 144, halving, kBiasClip, 144}, TENON_BF16},
      {{"depthwise_7x7", {1, 72, 14, 14}, 72, {{7}, {1}, {3}}, kBias, 72}, TENON_BF16},
      {{"grouped_3x3", {1, 64, 10, 10}, 64, same, kBiasRelu, 8}, TENON_BF16}};
  for (const auto& [spec, rarer] : layers) {
    for (Precision precision : {Precision(TENON_F32), Precision(TENON_F16), rarer}) {
      tenon_problem& problem = add(cases, spec, precision);
      use_relu6(problem);
      if (cases.all.size() % 2) use_dense_filter(problem);
    }
  }
  for (tenon_type type : {TENON_F32, TENON_F16}) {
    add(cases, {"planar_3x3", {2, 32, 9, 10}, 32, same, kResidualRelu, 1, kDense}, type);
    tenon_problem& first =
        add(cases, {"planar_image", {2, 3, 20, 24}, 32, {{7}, {2}, {3}}, kBiasRelu}, type);
    first.operands[TENON_A] = cases.layout(type, {2, 3, 20, 24});
    use_dense_filter(first);
    add(cases, {"nan_bias", {1, 64, 6, 6}, 64, {}, type == TENON_F32 ? kBiasRelu : kBiasClip}, type,
        TENON_OP_CONVOLUTION, Values::kSpecial);
  }
  const Convolution ragged[] = {
      {"ragged_strided",
       {3, 128, 19, 23},
       200,
       halving,
       {.bias = true, .activation = TENON_ACTIVATION_SILU}},
      {"ragged_dilated", {3, 40, 11, 11}, 72, {{3}, {1}, {2}, {2}}, kResidualRelu},
      {"ragged_1x1", {5, 72, 9, 9}, 136, {{1}, {2}}, kBias},
      {"deepest_3x3", {1, 512, 7, 7}, 64, same, kBiasRelu},
      {"narrowest_1x1", {2, 16, 9, 9}, 24, {}, kBiasClip},
      {"one_channel", {3, 1, 28, 28}, 40, same, kBiasRelu},
      {"depthwise_5x5",
       {2, 24, 13, 13},
       24,
       {{5}, {1}, {2}},
       {true, true, TENON_ACTIVATION_CLIP},
       24}};
  for (const Convolution& spec : ragged) add(cases, spec, TENON_F16);
  add(cases, {"full_size", {2, 64, 56, 56}, 64, same, kResidualRelu}, TENON_F32);
  add(cases, {"varying_filter", {1, 32, 8, 8}, 32, same, kBias}, TENON_F32)
      .operands[TENON_B]
      .flags = 0;
  for (tenon_activation activation = 0; activation <= TENON_ACTIVATION_HARD_SWISH; ++activation) {
    const Epilogue epilogue{activation != 0, activation % 3 == 1, activation,
                            activation % 4 == 1 ? 0.5F : 1, activation % 2 ? -0.75F : 1};
    add(cases,
        {activation_name(activation),
         {1, 32, 8, 7},
         32,
         activation % 2 ? same : Window{},
         epilogue},
        TENON_F32);
    add(cases,
        {activation_name(activation), {1, 32, 8, 7}, 32, same, epilogue, activation % 3 ? 1 : 32},
        activation % 4 == 3 ? TENON_BF16 : TENON_F16);
  }
  for (tenon_op op : {TENON_OP_CONVOLUTION_DATA_GRADIENT, TENON_OP_CONVOLUTION_FILTER_GRADIENT}) {
    for (Precision precision : {Precision(TENON_F32), Precision(TENON_F16)}) {
      add(cases, {"same_3x3", {2, 32, 8, 9}, 32, same}, precision, op);
    }
    add(cases, {"strided_3x3", {2, 16, 12, 11}, 32, halving}, kTf32, op);
    add(cases, {"pointwise", {2, 64, 7, 7}, 64}, TENON_BF16, op);
    add(cases, {"depthwise", {2, 32, 10, 10}, 32, same, {}, 32}, TENON_F16, op);
  }
}

void add_awkward_convolutions(Cases& cases) {
  cases.aligned = false;
  const Convolution specs[] = {
      {"one_element", {1, 1, 1, 1}, 1, {}, kBias, 1, kDense},
      {"one_axis", {2, 5, 37}, 7, {{4}, {3}, {2}, {2}}, kBiasRelu, 1, kDense},
      {"three_axes", {2, 3, 5, 6, 7}, 5, {{2, 3, 2}, {1, 2, 3}, {1, 0, 1}}, kResidualRelu},
      {"lopsided", {1, 7, 11, 9}, 13, {{3, 2}, {2, 1}, {0, 1}, {1}, {2, 0}}, kBias},
      {"dilated", {1, 8, 13, 12}, 8, {{3}, {1}, {2, 3}, {2, 3}}, kResidualRelu},
      {"all_padding", {1, 3, 2, 3}, 4, {{2}, {1}, {3}}, kBias, 1, kDense},
      {"stride_past_window", {3, 6, 10, 11}, 9, {{2}, {3, 4}}, {}, 3, kPadded},
      {"channel_multiplier", {2, 5, 9, 9}, 15, {{3}, {1}, {1}}, kBiasRelu, 5},
      {"scattered", {2, 6, 7, 5}, 10, {{3}, {1}, {1}}, kResidualRelu, 2, kScattered},
      {"unaligned", {1, 16, 8, 8}, 16, {{3}, {1}, {1}}, kResidualRelu}};
  for (size_t turn = 0; const Convolution& spec : specs) {
    add(cases, spec, TENON_F32);
    add(cases, spec, turn % 4 == 3 ? tenon_type{TENON_I8} : kFloats[1 + turn % 2]);
    add(cases, spec, kFloats[turn % 3], TENON_OP_CONVOLUTION_DATA_GRADIENT);
    add(cases, spec, kFloats[++turn % 3], TENON_OP_CONVOLUTION_FILTER_GRADIENT);
  }
}

// Appends the spatial extents to `in`.
Window any_window(Random& random, Shape& in, bool pads_less_than_window) {
  Window window{{}, {}, {}, {}, {}};
  const int64_t axes = random.pick({1, 2, 2, 2, 3});
  for (int64_t axis = 0; axis < axes; ++axis) {
    const int64_t extent = window.extent.emplace_back(random.between(1, axes == 3 ? 3 : 5));
    const int64_t dilation = window.dilation.emplace_back(random.pick({1, 1, 1, 2}));
    const int64_t most_padding = pads_less_than_window ? extent / 2 : 2;
    window.stride.push_back(random.pick({1, 1, 2, 3}));
    const int64_t pad = window.pad.emplace_back(random.between(0, most_padding));
    window.pad_after.push_back(random.one_in(3) ? random.between(0, most_padding) : pad);
    in.push_back(extent * dilation + random.between(0, axes == 1 ? 60 : axes == 2 ? 9 : 2));
  }
  return window;
}

void add_random_convolution(Cases& cases, const std::string& name, tenon_op op) {
  Random& random = cases.random;
  const Precision precision = cases.any_precision(op == TENON_OP_CONVOLUTION);
  const int32_t groups = random.pick({1, 1, 1, 2, 3, 16});
  const auto channels = [&] {
    if (groups == 16) return int64_t{16};
    return groups *
           (cases.aligned && groups == 1 ? 8 * random.between(1, 3) : random.between(1, 9));
  };
  Convolution spec{name, {random.between(1, 3), channels()}, channels()};
  spec.window = any_window(random, spec.in, false);
  spec.epilogue = cases.any_epilogue(precision.type);
  spec.groups = groups;
  spec.order = cases.aligned ? kChannelsLast : cases.any_order();
  tenon_problem& problem = add(cases, spec, precision, op);
  if (random.one_in(3)) problem.flags = TENON_PROBLEM_DETERMINISTIC;
}

struct Pool {
  std::string name;
  Shape in;
  Window window;
  Order order = kChannelsLast;
  bool round_up = false;
};

void add(Cases& cases, const Pool& spec, tenon_reduction how, tenon_type type,
         Values values = Values::kOrdinary) {
  tenon_problem& problem =
      cases.add(TENON_OP_POOL, spec.name + "_" + reduction_name(how), type, values);
  problem.reduction = how;
  for (size_t axis = 0; axis + 2 < spec.in.size(); ++axis) {
    problem.window[axis] = on_axis(spec.window.extent, axis);
  }
  problem.operands[TENON_A] = cases.layout(type, spec.in, spec.order);
  problem.operands[TENON_OUT] =
      cases.layout(type, slide(problem, spec.window, spec.in, spec.round_up), spec.order);
}

}  // namespace

void add_convolutions(Cases& cases) {
  add_network_layers(cases);
  add_awkward_convolutions(cases);
  for (tenon_op op = TENON_OP_CONVOLUTION; op <= TENON_OP_CONVOLUTION_FILTER_GRADIENT; ++op) {
    cases.add_random(suite_name(op),
                     [&](const std::string& name) { add_random_convolution(cases, name, op); });
  }
}

void add_pools(Cases& cases) {
  constexpr tenon_reduction kKinds[] = {TENON_REDUCTION_MAX, TENON_REDUCTION_MEAN,
                                        TENON_REDUCTION_PADDED_MEAN};
  for (tenon_type type : kFloats) {
    add(cases, Pool{"stem", {2, 64, 22, 21}, {{3}, {2}, {1}}}, TENON_REDUCTION_MAX, type);
    add(cases, Pool{"global", {2, 512, 7, 7}, {{7}}}, TENON_REDUCTION_MEAN, type);
    add(cases, Pool{"nan", {1, 16, 8, 8}, {{2}, {2}}}, TENON_REDUCTION_MAX, type, Values::kSpecial);
  }
  add(cases, Pool{"large_sum", {1, 8, 64, 64}, {{64}}}, TENON_REDUCTION_MEAN, TENON_F16,
      Values::kLarge);
  const Pool specs[] = {
      {"same", {1, 32, 9, 9}, {{3}, {1}, {1}}},
      {"past_the_padding", {2, 8, 8, 10}, {{3}, {2}, {1}}, kChannelsLast, true},
      {"one_axis", {2, 3, 29}, {{4}, {3}, {1}, {2}, {2}}, kDense},
      {"three_axes", {1, 5, 5, 6, 7}, {{2, 3, 2}, {2, 1, 3}, {0, 1, 1}}, kScattered}};
  for (size_t turn = 0; const Pool& spec : specs) {
    cases.aligned = turn < 2;
    for (tenon_reduction how : kKinds) add(cases, spec, how, kFloats[(turn + how / 3) % 3]);
    ++turn;
  }
  cases.add_random("Pool", [&](const std::string& name) {
    Pool spec{name, {cases.random.between(1, 3), cases.random.between(1, 20)}};
    spec.window = any_window(cases.random, spec.in, true);
    spec.order = cases.any_order();
    const tenon_type type = cases.any_float();
    add(cases, spec, kKinds[cases.random.between(0, 2)], type);
  });
}

}  // namespace tenon::conformance
