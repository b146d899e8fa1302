#include <algorithm>
#include <map>

#include "hal/src/ops/problem.hpp"
#include "hal/src/program/plan.hpp"

namespace tenon::program {
namespace {

// What an operation asks of an operand's layout, to be fast on any device.
enum class Need { kAny, kRows, kMatrix, kChannelsLast };

Extents channels_last_order(size_t rank) {
  Extents order = all_axes(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

bool fits(const View& view, Need need) {
  const tenon_layout& layout = view.layout;
  const auto is_unit = [&](uint32_t axis) {
    return layout.shape[axis] == 1 || layout.strides[axis] == 1;
  };
  const auto repeats = [&](uint32_t axis) {
    return layout.shape[axis] > 1 && layout.strides[axis] == 0;
  };
  const uint32_t last = layout.rank - 1;
  switch (need) {
    case Need::kAny:
      return true;
    case Need::kRows:
      return layout.rank == 0 || is_unit(last);
    case Need::kMatrix:
      return (is_unit(last) || is_unit(last - 1)) && !repeats(last) && !repeats(last - 1);
    default:
      const View packed{channels_last_layout(layout.type, shape_of(layout))};
      return has_pixel_rows(view) && row_alignment(view) >= row_alignment(packed);
  }
}

Need need_of(tenon_op op, tenon_operand operand) {
  if (operand == TENON_BIAS) return Need::kAny;
  if (slides_window(op)) return Need::kChannelsLast;
  if (op == TENON_OP_MATMUL) return operand == TENON_SIDE ? Need::kRows : Need::kMatrix;
  const bool by_rows = op >= TENON_OP_SOFTMAX && op <= TENON_OP_ATTENTION;
  return by_rows ? Need::kRows : Need::kAny;
}

// Batches that share one B are the rows of a single matrix.
void flatten_batches(Operands& operands) {
  Operands flat = operands;
  for (tenon_operand operand = 0; operand < TENON_OPERAND_COUNT; ++operand) {
    const tenon_layout& layout = operands[operand].layout;
    if (!is_present(layout)) continue;
    View view = operands[operand];
    for (uint32_t axis = 0; operand == TENON_B && axis + 2 < layout.rank; ++axis) {
      if (layout.shape[axis] > 1 && layout.strides[axis] != 0) return;
      view = sliced(view, axis, 0, 1);
    }
    const int64_t columns = shape_of(layout).back();
    const auto matrix = reshaped(view, {element_count(view.layout) / columns, columns});
    if (!matrix || (operand == TENON_A && !fits(*matrix, Need::kMatrix))) return;
    flat[operand] = *matrix;
  }
  operands = flat;
}

class Lowering {
 public:
  explicit Lowering(const Function& function)
      : flow_(function.flow), views_(flow_.end()), feeds_window_(flow_.end()) {
    const std::vector<Value> live = flow_.reachable(function.outputs);
    std::for_each(live.rbegin(), live.rend(), [&](Value value) { mark_window_inputs(value); });
    for (const Value value : live) {
      if (!flow_[value].is_constant) views_[value] = lower(value);
    }
    for (size_t index = 0; index < function.outputs.size(); ++index) {
      const Value value = function.outputs[index];
      const View out = plan.add_buffer({.role = Role::kOutput, .layout = flow_[value].dense()});
      plan.outputs.push_back({function.output_names[index], out.buffer});
      plan.steps.push_back(copy_step(out, view_of(value, order_of(out.layout))));
    }
  }

  Plan plan;

 private:
  void mark_window_inputs(Value value) {
    const Node& node = flow_[value];
    const bool slides = node.kind == Kind::kOperation && slides_window(node.attributes.op);
    const bool passes_on = feeds_window_[value] && node.kind != Kind::kTranspose &&
                           node.kind != Kind::kReshape && !node.is(TENON_OP_MATMUL);
    for (const Value input : node.inputs) {
      if ((slides || passes_on) && flow_[input].shape.size() == node.shape.size()) {
        feeds_window_[input] = true;
      }
    }
  }

  View lower(Value value) {
    const Node& node = flow_[value];
    if (node.kind == Kind::kInput) {
      const Role role = node.is_static ? Role::kStatic : Role::kInput;
      const View view = plan.add_buffer({.role = role, .layout = node.dense()});
      plan.inputs.push_back({node.name, view.buffer});
      return view;
    }
    if (node.kind == Kind::kOperation) return lower_operation(value);
    if (node.kind == Kind::kConcat) return lower_concat(value);
    const View source = view_of(node.at(TENON_A), all_axes(TENON_MAX_RANK));
    if (const auto view = rearranged(node, source)) return *view;

    tenon_layout layout = channels_last_layout(node.type, node.shape);
    if (!feeds_window_[value] || !reshaped({layout}, source.shape())) layout = node.dense();
    const View out = plan.add_buffer({.layout = layout});
    plan.steps.push_back(copy_step(*reshaped(out, source.shape()), source));
    return out;
  }

  View lower_concat(Value value) {
    const Node& node = flow_[value];
    const Extents order =
        feeds_window_[value] ? channels_last_order(node.shape.size()) : inherited_order(value);
    const View out = plan.add_buffer({.layout = ordered_layout(node.type, node.shape, order)});
    const size_t axis = node.numbers[0];
    int64_t start = 0;
    for (const Value part : std::span(node.inputs).subspan(TENON_A)) {
      const int64_t extent = flow_[part].shape[axis];
      plan.steps.push_back(copy_step(sliced(out, axis, start, extent), view_of(part, order)));
      start += extent;
    }
    return out;
  }

  View lower_operation(Value value) {
    const Node& node = flow_[value];
    const tenon_op op = node.attributes.op;
    const Extents order = result_order(value);
    Step step{node.attributes};
    for (tenon_operand operand = TENON_A; operand < node.inputs.size(); ++operand) {
      if (!node.at(operand)) continue;
      Extents wanted = order;
      // Matrix units and dot products both read weights best along the axis that is summed.
      if (op == TENON_OP_MATMUL && operand == TENON_B && flow_[node.at(operand)].is_constant) {
        std::swap(wanted.back(), wanted[wanted.size() - 2]);
      }
      step.operands[operand] = operand_view(node.at(operand), need_of(op, operand), wanted);
    }
    const View out = plan.add_buffer({.layout = ordered_layout(node.type, node.shape, order)});
    step.operands[TENON_OUT] = out;
    broadcast_operands(op, step.operands);
    if (op == TENON_OP_MATMUL) flatten_batches(step.operands);
    if (op == TENON_OP_GATHER) note_indices(node);
    plan.steps.push_back(step);
    return out;
  }

  Extents result_order(Value value) const {
    const Node& node = flow_[value];
    const size_t rank = node.shape.size();
    if (slides_window(node.attributes.op)) return channels_last_order(rank);
    if (node.is(TENON_OP_MATMUL) || node.is(TENON_OP_ATTENTION) || node.is(TENON_OP_GATHER)) {
      return all_axes(rank);
    }
    if (need_of(node.attributes.op, TENON_A) == Need::kAny) return inherited_order(value);
    return fits(views_[node.at(TENON_A)], Need::kRows) ? with_last(inherited_order(value))
                                                       : all_axes(rank);
  }

  static Extents with_last(Extents order) {
    const auto last = std::ranges::max_element(order);
    std::rotate(last, last + 1, order.end());
    return order;
  }

  // The order of the largest input that has one, so that a layout carries through.
  Extents inherited_order(Value value) const {
    const Node& node = flow_[value];
    Extents order = all_axes(node.shape.size());
    std::pair best{int64_t{0}, false};
    for (const Value input : node.inputs) {
      const tenon_layout& layout = views_[input].layout;
      if (!is_present(layout) || layout.rank != node.shape.size() || repeats_elements(layout))
        continue;
      const std::pair merit{element_count(layout),
                            feeds_window_[value] && has_pixel_rows(views_[input])};
      if (merit <= best) continue;
      best = merit;
      // Where extents of 1 leave the order open, the usual two are taken before any other.
      if (merit.second || (!is_dense(layout) && is_channels_last(layout))) {
        order = channels_last_order(layout.rank);
      } else {
        order = is_dense(layout) ? all_axes(layout.rank) : order_of(layout);
      }
    }
    return order;
  }

  View operand_view(Value value, Need need, const Extents& order) {
    if (flow_[value].is_constant && need != Need::kAny) return constant_view(value, order);
    const View view = view_of(value, order);
    if (fits(view, need)) return view;
    const auto [known, is_new] = arranged_.try_emplace({value, need == Need::kChannelsLast});
    if (is_new) {
      const auto arrange = need == Need::kChannelsLast ? channels_last_layout : dense_layout;
      known->second = plan.add_buffer({.layout = arrange(view.layout.type, view.shape())});
      plan.steps.push_back(copy_step(known->second, view));
    }
    return known->second;
  }

  // `order` applies to a constant, and may have more axes than it.
  View view_of(Value value, const Extents& order) {
    const Node& node = flow_[value];
    if (!node.is_constant) return views_[value];
    if (node.kind != Kind::kBroadcast) return constant_view(value, order);
    return broadcast(constant_view(node.at(TENON_A), order), node.shape);
  }

  View constant_view(Value value, const Extents& order) {
    const Node& node = flow_[value];
    const int64_t missing = order.size() - node.shape.size();
    Extents own;
    for (const int64_t axis : order) {
      if (axis >= missing) own.push_back(axis - missing);
    }
    tenon_layout layout = ordered_layout(node.type, node.shape, own);
    layout.flags = TENON_LAYOUT_CONSTANT;
    const auto [known, is_new] = constants_.try_emplace({value, order_of(layout)});
    if (is_new) {
      known->second =
          plan.add_buffer({.role = Role::kConstant, .constant = value, .layout = layout});
    }
    return known->second;
  }

  void note_indices(const Node& gather) {
    const auto keeps_indices = [&](const Node& node) {
      const tenon_type from = flow_[node.at(TENON_A)].type;
      return (is_view(node) && node.kind != Kind::kSlice) ||
             (node.is(TENON_OP_COPY) && (from == TENON_I32 || from == TENON_I64));
    };
    Value value = gather.at(TENON_B);
    for (int depth = 0; depth < TENON_MAX_RANK && keeps_indices(flow_[value]); ++depth) {
      value = flow_[value].at(TENON_A);
    }
    const View& indices = views_[value];
    const auto input = std::ranges::lower_bound(plan.inputs, indices.buffer, {}, &Port::buffer);
    if (flow_[value].is_constant || input == plan.inputs.end() || input->buffer != indices.buffer)
      return;
    plan.index_uses.push_back({static_cast<size_t>(input - plan.inputs.begin()), indices,
                               flow_[gather.at(TENON_A)].shape[1]});
  }

  const Dataflow& flow_;
  std::vector<View> views_;
  std::vector<bool> feeds_window_;
  std::map<std::pair<Value, bool>, View> arranged_;
  std::map<std::pair<Value, Extents>, View> constants_;
};

}  // namespace

bool has_pixel_rows(const View& view) {
  const tenon_layout& layout = view.layout;
  if (layout.rank < 3) return false;
  const int64_t channels = layout.shape[1];
  const auto rows = reshaped(transposed(view, channels_last_order(layout.rank)),
                             {element_count(layout) / channels, channels});
  return rows && !repeats_elements(layout) && fits(*rows, Need::kRows);
}

uint64_t row_alignment(const View& view) {
  constexpr uint64_t kVectorBytes = 16;
  const tenon_layout& layout = view.layout;
  uint64_t starts = view.offset;
  for (uint32_t axis = 0; axis < layout.rank; ++axis) {
    if (layout.shape[axis] > 1 && layout.strides[axis] != 1) starts |= layout.strides[axis];
  }
  starts = starts * element_bytes(layout.type) | kVectorBytes;
  return starts & -starts;
}

Plan lower(const Function& function) { return std::move(Lowering(function).plan); }

}  // namespace tenon::program
