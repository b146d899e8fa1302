#include "tests/program/patterns.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/layout.hpp"

namespace tenon::testing {
namespace {

constexpr uint64_t kMostElements = 400;
constexpr tenon_combine kAdd = TENON_COMBINE_ADD;
constexpr tenon_combine kMultiply = TENON_COMBINE_MULTIPLY;

}  // namespace

Patterns::Patterns(uint32_t seed, bool inputs_are_constant)
    : random_(seed), inputs_are_constant_(inputs_are_constant) {
  type = below(3) ? TENON_F32
                  : one_of({TENON_F16, TENON_BF16, TENON_I32, TENON_I32, TENON_I8, TENON_I64});
  Extents extents(one_of({1, 2, 3, 3, 4, 4, 4, 5}));
  do {
    std::ranges::generate(extents, [&] { return extent(); });
  } while (Shape(type, extents).elements() > kMostElements);
  Value x = note(leaf(type, extents, true));
  for (int64_t left = 1 + below(5); left > 0; --left) {
    if (below(5) == 0) x = values[below(values.size())];
    if (module.shape(x).elements() > kMostElements) break;
    x = note(grow(shape(x).empty() ? module.reshape(x, {1}) : x));
  }
}

Value Patterns::note(Value x) { return values.emplace_back(x); }

Value Patterns::either_way(tenon_combine how, Value a, Value b) {
  return below(3) ? binary(how, a, b) : binary(how, b, a);
}

Value Patterns::leaf(tenon_type of, const Extents& extents, bool is_input, double size) {
  const Shape described(of, extents);
  const int64_t count = described.elements();
  const int64_t given = is_input && below(6) == 0 ? 1 + below(count) : count;
  std::vector<std::byte> bytes(count * element_bytes(of));
  for (int64_t index = 0; index < given; ++index) {
    if (is_float(of)) {
      store_real(of, bytes.data(), index, (below(129) - 64) * size / 64);
    } else if (of == TENON_BOOL) {
      store_integer(of, bytes.data(), index, below(3) != 0);
    } else {
      store_integer(of, bytes.data(), index,
                    size == 1 ? below(256) - 128 : below(2 * size) - static_cast<int64_t>(size));
    }
  }
  if (!is_input) return module.constant(described, bytes.data(), bytes.size());
  const Input& input = inputs.emplace_back("in" + std::to_string(inputs.size()), described, bytes,
                                           given * element_bytes(of), below(5) == 0);
  return inputs_are_constant_ ? module.constant(described, bytes.data(), bytes.size())
                              : module.input(input.name, described, input.is_static);
}

Value Patterns::number(double value) {
  int64_t element = 0;
  store_real(type, &element, 0, value);
  return module.constant({type, Extents(below(4) == 0, 1)}, &element, element_bytes(type));
}

// A shape that broadcasts to the given one.
Extents Patterns::part_of(Extents extents) {
  const int64_t rank = extents.size();
  const int64_t kept = one_of({int64_t{1}, rank - 1, below(rank + 1), int64_t{-1}, int64_t{-2}});
  for (int64_t axis = 0; axis < rank && kept != -2; ++axis) {
    if (kept == -1 ? below(2) : axis != kept) extents[axis] = 1;
  }
  while (!extents.empty() && extents[0] == 1 && below(4)) extents.erase(extents.begin());
  return extents;
}

Value Patterns::partner(Value x) {
  for (int tries = 0; tries < 2; ++tries) {
    if (const Value other = values[below(values.size())]; shape(other) == shape(x)) return other;
  }
  if (below(5) == 0) return number(one_of({0.0, 1.0, 0.5, -2.0, 1.0 / 2048}));
  Extents extents = part_of(shape(x));
  if (below(12) == 0 && shape(x).size() < 5) (extents = shape(x)).insert(extents.begin(), 1);
  const tenon_type stored =
      below(6) ? type : one_of<tenon_type>({TENON_BOOL, TENON_F16, TENON_F32});
  const Value other = module.convert(leaf(stored, extents, below(3) == 0), type);
  return note(below(6) || extents.size() > shape(x).size() ? other
                                                           : module.broadcast(other, shape(x)));
}

Value Patterns::weights(const Extents& extents, int64_t depth) {
  const double size = std::exp2(-std::floor(std::log2(depth) / 2));
  return is_float(type) ? leaf(type, extents, below(5) == 0, size)
                        : leaf(TENON_I8, extents, below(5) == 0);
}

Value Patterns::grow(Value x) {
  const size_t rank = shape(x).size();
  const bool multiplies = is_float(type) || type == TENON_I32;
  const int64_t kind = below(12);
  if (kind < 3 && multiplies && rank >= 3 && rank <= 5) return epilogue(note(slide(x)));
  if (kind < 5 && multiplies) return epilogue(note(multiply(x)));
  if (kind == 5 && is_float(type)) return epilogue(note(normalise(x)));
  if (kind == 6 && is_float(type) && rank >= 2) return attend(x);
  if (kind == 7) {
    const auto how = one_of({TENON_REDUCTION_MAX, TENON_REDUCTION_MIN,
                             is_float(type) ? TENON_REDUCTION_MEAN : TENON_REDUCTION_SUM});
    const Extents axes{below(rank), below(rank)};
    return module.reduce(how, x, axes, below(2));
  }
  return kind == 8 ? epilogue(x) : rearrange(x);
}

Value Patterns::epilogue(Value x) {
  for (int64_t left = below(6); left > 0 && !shape(x).empty(); --left) {
    if (module.shape(x).elements() > kMostElements) break;
    const int64_t kind = below(12);
    if (kind < 7) {
      const tenon_combine how =
          one_of({kAdd, kAdd, kAdd, kAdd, kMultiply, kMultiply, kMultiply,
                  tenon_combine{TENON_COMBINE_SUBTRACT}, tenon_combine{TENON_COMBINE_MIN}});
      x = either_way(how, x, partner(x));
    } else if (kind == 7) {
      x = binary(TENON_COMBINE_DIVIDE, x, number(one_of({2.0, -3.0, 4096.0})));
    } else {
      x = note(kind < 10 ? activation(x) : rearrange(x));
    }
  }
  return x;
}

Value Patterns::activation(Value x) {
  if (is_float(type) && below(3) == 0) return gate(x);
  if (below(5) == 0) return mask(x);
  const bool bends = is_float(type) && below(2);
  const auto how =
      bends ? one_of({TENON_ACTIVATION_TANH, TENON_ACTIVATION_LEAKY_RELU, TENON_ACTIVATION_GELU,
                      TENON_ACTIVATION_HARD_SIGMOID, TENON_ACTIVATION_ERF})
            : one_of({TENON_ACTIVATION_RELU, TENON_ACTIVATION_CLIP, TENON_ACTIVATION_NEGATE,
                      TENON_ACTIVATION_ABS});
  const float alpha = one_of({0.0F, -0.5F, 0.25F});
  return module.unary(how, x, alpha, one_of({0.125F, 6.0F}));
}

// SiLU, GELU and hard swish, or almost.
Value Patterns::gate(Value x) {
  const auto about = [&](double value) { return number(below(8) ? value : 1.5 * value); };
  const Value gated = below(8) ? x : partner(x);
  if (below(3) == 0) {
    return either_way(kMultiply, gated, note(module.unary(TENON_ACTIVATION_SIGMOID, x)));
  }
  if (below(2)) {
    const Value shifted = either_way(kAdd, x, about(3));
    const Value product =
        either_way(kMultiply, gated, note(module.unary(TENON_ACTIVATION_CLIP, shifted, 0, 6)));
    return binary(TENON_COMBINE_DIVIDE, product, about(6));
  }
  const Value curve = note(
      module.unary(TENON_ACTIVATION_ERF, binary(TENON_COMBINE_DIVIDE, x, about(std::sqrt(2)))));
  const Value product = either_way(kMultiply, gated, either_way(kAdd, curve, about(1)));
  return either_way(kMultiply, product, about(0.5));
}

Value Patterns::slide(Value x) {
  Extents before(shape(x).size());
  Extents after = before;
  for (size_t axis = below(6) ? 2 : 1; axis < before.size() && below(2); ++axis) {
    before[axis] = below(3);
    after[axis] = below(2);
  }
  x = note(module.pad(x, before, after, below(4) ? 0 : leaf(type, {}, below(2))));
  const Extents in = shape(x);
  const bool pools = is_float(type) && below(4) == 0;
  Window window;
  window.groups = below(3) ? 1 : in[1];
  Extents filter{window.groups * (window.groups == 1 ? extent() : 1 + below(2)),
                 in[1] / window.groups};
  for (size_t axis = 0; axis + 2 < in.size(); ++axis) {
    window.extents[axis] = filter.emplace_back(1 + below(std::min<int64_t>(in[axis + 2], 3)));
    window.stride[axis] = 1 + below(2);
    window.pad_before[axis] = below(window.extents[axis]);
    window.pad_after[axis] = below(window.extents[axis]);
  }
  if (pools) {
    window.round_up = below(2);
    return module.pool(
        x, one_of({TENON_REDUCTION_MAX, TENON_REDUCTION_MEAN, TENON_REDUCTION_PADDED_MEAN}),
        window);
  }
  const Value kernel = weights(filter, Shape(type, filter).elements() / filter[0]);
  const Value bias = below(2) ? 0 : leaf(type, {filter[0]}, below(3) == 0);
  if (!is_float(type)) x = module.convert(x, TENON_I8);
  const Value y = module.convolution(x, kernel, bias, window);
  if (!is_float(type) || below(6)) return y;
  return module.convolution_data_gradient(note(y), kernel, window, {in.begin() + 2, in.end()});
}

Value Patterns::multiply(Value x) {
  const Extents in = shape(x);
  const Value a = is_float(type) ? x : module.convert(x, TENON_I8);
  if (below(3) == 0) {
    const auto sibling = [&] {
      const Value product = note(module.matmul(a, weights({in.back(), 8}, in.back())));
      return below(2) ? product : either_way(kAdd, product, partner(product));
    };
    const Value first = sibling();
    const Value second = below(2) ? sibling() : note(activation(sibling()));
    return below(2) ? either_way(kAdd, first, second) : module.concat({first, first}, -1);
  }
  if (in.size() >= 2 && below(5) == 0) {
    const int64_t depth = in[in.size() - 2];
    return module.matmul(weights({extent(), depth}, depth), a);
  }
  Extents other = below(3) || in.size() < 3 ? Extents() : part_of({in.begin(), in.end() - 2});
  other.push_back(in.back());
  if (other.size() > 1 || below(8)) other.push_back(extent());
  return module.matmul(a, weights(other, in.back()));
}

Value Patterns::normalise(Value x) {
  const Extents in = shape(x);
  if (below(2)) x = either_way(kAdd, x, partner(x));
  const int64_t axis = below(3) ? -1 : below(in.size());
  if (below(4) == 0) return module.softmax(x, axis, below(2) ? TENON_PROBLEM_LOGARITHM : 0);
  if (below(2)) {
    const Value scale = below(2) ? 0 : leaf(type, part_of(in), below(3) == 0);
    const Value bias = below(2) ? 0 : leaf(type, part_of(in), below(3) == 0);
    return module.layer_norm(x, scale, bias, axis, 0.5F);
  }
  const auto mean = [&](Value of) {
    return note(module.reduce(TENON_REDUCTION_MEAN, of, {axis}, true));
  };
  const Value centred = binary(TENON_COMBINE_SUBTRACT, x, mean(x));
  const Value variance = mean(binary(TENON_COMBINE_POWER, centred, number(2)));
  const Value root = note(module.unary(TENON_ACTIVATION_SQRT, binary(kAdd, variance, number(0.5))));
  return binary(TENON_COMBINE_DIVIDE, below(6) ? centred : x, root);
}

Value Patterns::mask(Value scores) {
  const Extents extents = part_of(shape(scores));
  Value keeps = leaf(TENON_BOOL, extents, below(3));
  if (below(3) == 0) {
    const Value tested = leaf(type, extents, true);
    const Value is_negative = module.binary(TENON_COMBINE_LESS, tested, number(0));
    keeps = module.binary(below(2) ? TENON_COMBINE_MAX : TENON_COMBINE_MIN, keeps, is_negative);
  }
  if (below(3) == 0) keeps = module.unary(TENON_ACTIVATION_NOT, keeps);
  const Value fill = partner(scores);
  return below(2) ? module.select(keeps, scores, fill) : module.select(keeps, fill, scores);
}

Value Patterns::attend(Value x) {
  const Extents in = shape(x);
  const int64_t keys = extent();
  const auto matrices = [&](int64_t rows, int64_t columns) {
    Extents extents(in.begin(), in.end() - 2);
    if (below(2)) extents = part_of(extents);
    extents.insert(extents.end(), {rows, columns});
    return note(leaf(type, extents, below(4)));
  };
  if (in.size() == 4 && below(3) == 0) {
    const Value key = module.broadcast(matrices(keys, in[3]), {in[0], in[1], keys, in[3]});
    const Value bias = below(2) ? 0 : leaf(type, part_of({in[0], in[1], in[2], keys}), true);
    return module.attention(x, key, key, bias, 0.5F, below(2) ? TENON_PROBLEM_CAUSAL : 0);
  }
  const Value query = below(3) ? x : binary(kMultiply, x, number(0.5));
  Value scores = note(module.matmul(query, matrices(in.back(), keys)));
  const Extents whole = shape(scores);
  for (int64_t left = below(4); left > 0; --left) {
    const int64_t kind = below(5);
    if (kind == 0) scores = either_way(kMultiply, scores, number(one_of({0.25, -0.5})));
    if (kind == 1) scores = either_way(kAdd, scores, partner(scores));
    if (kind == 2) {
      scores =
          note(module.reshape(scores, {element_count(dense_layout(type, whole)) / keys, keys}));
    }
    // These are kept from the outputs, whose tolerance they would swamp.
    if (kind >= 3 && type != TENON_F16) {
      const Value keeps = leaf(TENON_BOOL, {keys}, below(3));
      const Value first = module.concat({module.constant({TENON_BOOL, {1}}, "\1", 1), keeps}, 0);
      const Value fill = number(one_of({-1e9, -3e38, -HUGE_VAL}));
      scores = module.select(module.slice(first, 0, 0, keys), scores, fill);
      if (below(2)) scores = module.binary(kAdd, scores, leaf(type, {keys}, below(2)));
      break;
    }
  }
  const Value shares = note(module.softmax(module.reshape(scores, whole)));
  return module.matmul(shares, matrices(keys, extent()));
}

Value Patterns::rearrange(Value x) {
  Extents list = shape(x);
  const int64_t axis = below(list.size());
  const int64_t length = list[axis];
  switch (below(9)) {
    case 0:
    case 1:
      std::iota(list.begin(), list.end(), 0);
      std::swap(list[axis], list[below(list.size())]);
      return module.transpose(x, list);
    case 2:
      if (axis > 0) list[axis - 1] *= length;
      if (axis > 0) list.erase(list.begin() + axis);
      return module.reshape(x, list);
    case 3:
      if (list.size() < 5) list.insert(list.begin() + axis, length % 2 ? 1 : 2);
      if (list.size() > shape(x).size()) list[axis + 1] /= list[axis];
      return module.reshape(x, list);
    case 4: {
      const int64_t start = below(length);
      const int64_t step = 1 + below(2);
      return module.slice(x, axis, start, 1 + below((length - 1 - start) / step + 1), step);
    }
    case 5:
    case 6: {
      const Value other = partner(x);
      const Value second = shape(other).size() > list.size() ? x : module.broadcast(other, list);
      const Value pair = note(module.concat({x, second}, axis));
      return below(2) ? pair : module.concat({x, second, module.slice(pair, axis, 0, 1)}, axis);
    }
    case 7: {
      const Value indices = leaf(TENON_I64, {1 + below(3)}, below(2), length == 1 ? 0.5 : length);
      return module.gather(x, indices, axis);
    }
    default:
      std::ranges::replace(list, 1, 2);
      return module.broadcast(x, list);
  }
}

}  // namespace tenon::testing
