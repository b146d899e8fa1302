// Matmul and attention.
#include <cmath>

#include "conformance/operations/cases.hpp"
#include "conformance/operations/names.hpp"

namespace tenon::conformance {
namespace {

using enum Order;

struct Matmul {
  std::string name;
  int64_t m, k, n;
  Epilogue epilogue;
  Order a = kDense;
  Order b = kDense;
  Order out = kDense;
  Shape batch;
  Shape batch_of_a = batch;  // 1 where the operand is broadcast
  Shape batch_of_b = batch;
};

Shape matrices(Shape batch, int64_t rows, int64_t columns) {
  batch.insert(batch.end(), {rows, columns});
  return batch;
}

tenon_problem& add(Cases& cases, const Matmul& spec, Precision precision,
                   Values values = Values::kOrdinary) {
  tenon_problem& problem = cases.add(TENON_OP_MATMUL, spec.name, precision, values);
  const auto factor = [&](const Shape& stored, int64_t rows, int64_t columns, Order order) {
    const Shape shape = matrices(spec.batch, rows, columns);
    if (stored == spec.batch) return cases.layout(precision.type, shape, order);
    return cases.broadcast(precision.type, shape, matrices(stored, rows, columns), order);
  };
  problem.operands[TENON_A] = factor(spec.batch_of_a, spec.m, spec.k, spec.a);
  problem.operands[TENON_B] = factor(spec.batch_of_b, spec.k, spec.n, spec.b);
  problem.operands[TENON_OUT] =
      cases.layout(precision.type == TENON_I8 ? tenon_type{TENON_I32} : precision.type,
                   matrices(spec.batch, spec.m, spec.n), spec.out);
  if (spec.epilogue.bias) problem.operands[TENON_B].flags = TENON_LAYOUT_CONSTANT;
  cases.set_epilogue(problem, spec.epilogue, spec.batch.size() + 1, spec.out);
  return problem;
}

constexpr Epilogue kResidual{.bias = true, .side = true};
constexpr Epilogue kBiasGelu{.bias = true, .activation = TENON_ACTIVATION_GELU};

void add_network_matmuls(Cases& cases) {
  const std::pair<Matmul, Precision> layers[] = {
      {{"classifier", 1, 2048, 1000, kBias, kDense, kTransposed}, TENON_BF16},
      {{"few_rows", 5, 4096, 128, kBias}, TENON_BF16},
      {{"projection", 72, 192, 192, kResidual}, kTf32},
      {{"feed_forward", 136, 64, 264, kBiasGelu, kDense, kTransposed}, TENON_BF16},
      {{"tall", 1100, 32, 64, kBiasRelu, kDense, kTransposed}, TENON_I8},
      {{"shared_weights", 40, 128, 128, kBias, kDense, kDense, kDense, {3}, {3}, {1}}, TENON_I8},
      {{"scores", 48, 32, 56, {.scale = 0.125F}, kPadded, kTransposed, kDense, {2, 3}}, TENON_BF16},
      {{"weight_gradient", 64, 256, 72, {}, kTransposed}, kTf32}};
  for (const auto& [spec, rarer] : layers) {
    for (Precision precision : {Precision(TENON_F32), Precision(TENON_F16), rarer}) {
      add(cases, spec, precision);
    }
  }
  for (tenon_activation activation = 0; activation <= TENON_ACTIVATION_HARD_SWISH; ++activation) {
    const Epilogue epilogue{activation != 0, activation % 3 == 0, activation,
                            activation % 4 == 1 ? -1.5F : 1, activation % 2 ? 1 : 0.25F};
    const Matmul spec{activation_name(activation), 24, 64, 48, epilogue};
    add(cases, spec, TENON_F32);
    add(cases, spec, activation % 4 == 2 ? TENON_BF16 : TENON_F16);
  }
  for (tenon_type type : {TENON_F32, TENON_F16}) {
    add(cases, {"nan_bias", 16, 64, 64, kBiasRelu}, type, Values::kSpecial);
  }
  add(cases, {"ragged", 37, 384, 1000, {true, true, TENON_ACTIVATION_GELU}}, TENON_F16);
  add(cases, {"full_size", 20000, 72, 136, kResidual}, TENON_F16);
  add(cases, {"full_size", 384, 768, 520, kBiasGelu}, TENON_F32);
  add(cases, {"large_sum", 8, 4096, 16, kBias, kDense, kTransposed}, TENON_I8, Values::kLarge);
  add(cases, {"large_sum", 8, 4096, 16, {.scale = 0x1p-12F}}, TENON_F16, Values::kLarge);
}

void add_awkward_matmuls(Cases& cases) {
  cases.aligned = false;
  const Matmul specs[] = {
      {"one_element", 1, 1, 1, kResidual},
      {"outer_product", 19, 1, 23},
      {"one_column", 67, 129, 1, kBias},
      {"primes", 37, 53, 41, kBiasRelu, kPadded, kPadded, kPadded},
      {"all_transposed", 17, 33, 9, kResidual, kTransposed, kTransposed, kTransposed},
      {"crossed_batches", 5, 7, 6, kBias, kDense, kDense, kDense, {3, 4}, {3, 1}, {1, 4}},
      {"rank_8", 3, 5, 2, kResidual, kScattered, kScattered, kScattered, {2, 1, 3, 1, 2, 2}},
      {"unaligned", 32, 64, 32, kResidual}};
  for (size_t turn = 0; const Matmul& spec : specs) {
    add(cases, spec, TENON_F32);
    add(cases, spec, turn % 4 == 3 ? tenon_type{TENON_I8} : kFloats[1 + turn % 2]);
    ++turn;
  }
  cases.aligned = true;
  tenon_problem& by_row = add(cases, {"bias_for_each_row", 32, 32, 32, kBias}, TENON_F32);
  by_row.operands[TENON_BIAS] = cases.along(TENON_F32, {32, 32}, 0);
  tenon_problem& swapped = add(cases, {"full_bias_and_row_side", 16, 32, 24, kResidual}, TENON_F16);
  std::swap(swapped.operands[TENON_BIAS], swapped.operands[TENON_SIDE]);
}

void add_random_matmul(Cases& cases, const std::string& name) {
  Random& random = cases.random;
  const Precision precision = cases.any_precision(true);
  const auto extent = [&] {
    return cases.aligned ? 8 * random.between(1, 9) : random.between(1, 70);
  };
  const auto order = [&] {
    return cases.aligned ? random.pick({kDense, kTransposed, kPadded}) : cases.any_order();
  };
  Matmul spec{name,
              extent(),
              extent(),
              extent(),
              cases.any_epilogue(precision.type),
              order(),
              order(),
              order(),
              cases.any_shape(random.between(0, 2), 6)};
  spec.batch_of_b = cases.any_part_of(spec.batch);
  tenon_problem& problem = add(cases, spec, precision);
  if (random.one_in(3)) problem.flags = TENON_PROBLEM_DETERMINISTIC;
}

enum class Mask { kNone, kKeys, kFull };

struct Attention {
  std::string name;
  int64_t batch, heads, queries, keys, depth;
  Mask mask = Mask::kNone;
  bool causal = false;
  bool interleaved = true;  // views of [N, tokens, 3, H, D], as one projection leaves them
  Order order = kDense;
  int64_t value_depth = depth;
};

tenon_problem& add(Cases& cases, const Attention& spec, Precision precision,
                   Values values = Values::kOrdinary) {
  tenon_problem& problem = cases.add(TENON_OP_ATTENTION, spec.name, precision, values);
  const auto heads = [&](int64_t tokens, int64_t depth, int64_t parts) {
    tenon_layout layout =
        cases.layout(precision.type, {spec.batch, spec.heads, tokens, depth}, spec.order);
    if (!spec.interleaved) return layout;
    layout.strides[1] = depth;
    layout.strides[2] = parts * spec.heads * depth;
    layout.strides[0] = tokens * layout.strides[2];
    return layout;
  };
  problem.operands[TENON_A] = heads(spec.queries, spec.depth, 3);
  problem.operands[TENON_B] = heads(spec.keys, spec.depth, 3);
  problem.operands[TENON_C] = heads(spec.keys, spec.value_depth, 3);
  problem.operands[TENON_OUT] = heads(spec.queries, spec.value_depth, 1);
  if (spec.mask != Mask::kNone) {
    const int64_t rows = spec.mask == Mask::kFull ? spec.queries : 1;
    problem.operands[TENON_BIAS] =
        cases.broadcast(precision.type, {spec.batch, spec.heads, spec.queries, spec.keys},
                        {spec.batch, 1, rows, spec.keys});
  }
  problem.scale = 1 / std::sqrt(static_cast<float>(spec.depth));
  problem.flags = spec.causal ? TENON_PROBLEM_CAUSAL : 0;
  return problem;
}

}  // namespace

void add_matmuls(Cases& cases) {
  add_network_matmuls(cases);
  add_awkward_matmuls(cases);
  cases.add_random("Matmul", [&](const std::string& name) { add_random_matmul(cases, name); });
}

// The reference works out a whole row of scores for each element, so these stay small.
void add_attention(Cases& cases) {
  for (tenon_type type : kFloats) {
    add(cases, Attention{"padded_keys", 2, 2, 16, 72, 32, Mask::kKeys}, type, Values::kSpecial);
    add(cases, Attention{"causal", 1, 1, 72, 72, 32, Mask::kNone, true}, type);
  }
  for (tenon_type type : {TENON_F32, TENON_F16}) {
    add(cases, Attention{"wide_heads", 1, 2, 9, 70, 64}, type);
    add(cases, Attention{"hidden_rows", 1, 2, 24, 40, 32, Mask::kFull}, type, Values::kSpecial);
    add(cases, Attention{"one_query", 1, 1, 1, 200, 128, Mask::kKeys, false, false}, type);
    add(cases, Attention{"large_scores", 1, 2, 8, 80, 16}, type).scale = 24;
  }
  add(cases, Attention{"many_queries", 1, 1, 136, 136, 16, Mask::kFull}, TENON_F16);
  add(cases, Attention{"odd_length", 2, 1, 37, 37, 32, Mask::kKeys}, TENON_F16, Values::kSpecial);
  add(cases, Attention{"full_size_causal", 2, 3, 200, 200, 64, Mask::kNone, true}, TENON_F16);
  add(cases, Attention{"full_size", 1, 2, 70, 512, 128}, TENON_BF16);
  add(cases, Attention{"full_size", 2, 4, 128, 128, 32, Mask::kKeys}, TENON_F32, Values::kSpecial);
  add(cases, Attention{"biased", 1, 2, 16, 32, 32, Mask::kFull}, kTf32);
  tenon_problem& shared = add(cases, Attention{"shared_keys", 1, 3, 8, 16, 32}, TENON_F16);
  shared.operands[TENON_B].strides[1] = shared.operands[TENON_C].strides[1] = 0;
  add(cases, Attention{"causal_few_queries", 1, 2, 8, 24, 32, Mask::kNone, true}, TENON_F16);
  cases.aligned = false;
  add(cases, Attention{"one_element", 1, 1, 1, 1, 1}, TENON_F32);
  add(cases, Attention{"causal_few_keys", 2, 1, 11, 5, 7, Mask::kFull, true}, TENON_F32,
      Values::kSpecial);
  add(cases, Attention{"scattered", 2, 3, 5, 13, 6, Mask::kFull, false, false, kScattered, 9},
      TENON_BF16);
  cases.add_random("Attention", [&](const std::string& name) {
    Random& random = cases.random;
    const auto depth = [&] {
      return cases.aligned ? 8 * random.between(1, 4) : random.between(1, 20);
    };
    const Attention spec{name,
                         random.between(1, 2),
                         random.between(1, 3),
                         random.between(1, 20),
                         random.between(1, 40),
                         depth(),
                         static_cast<Mask>(random.between(0, 2)),
                         random.one_in(3),
                         false,
                         cases.aligned ? kDense : cases.any_order(),
                         depth()};
    add(cases, spec, cases.any_precision(false));
  });
}

}  // namespace tenon::conformance
