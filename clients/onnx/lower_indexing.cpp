// Operators that pick, shift or surround elements by position.
#include <algorithm>

#include "clients/onnx/node.hpp"

namespace tenon::onnx {
namespace {

struct Run {
  int64_t start;
  int64_t count;
  int64_t step;
};

Run clamp_run(int64_t start, int64_t end, int64_t step, int64_t extent) {
  if (step == 0) invalid("a step is 0");
  if (extent == 0) return {0, 0, 1};
  step = std::clamp(step, -extent, extent);
  const int64_t last = step > 0 ? extent : extent - 1;
  start = std::clamp<int64_t>(start < 0 ? start + extent : start, 0, last);
  end = std::clamp<int64_t>(end < 0 ? end + extent : end, step > 0 ? 0 : -1, last);
  return {start, std::max<int64_t>((end - start + step + (step > 0 ? -1 : 1)) / step, 0), step};
}

void slice(Node& node) {
  Builder& build = node.build;
  const Extents starts = node.list("starts", 1).value_or(Extents());
  const Extents ends = node.list("ends", 2).value_or(Extents());
  const Extents axes = node.list("axes", 3).value_or(first_axes(starts.size()));
  const Extents steps = node.list("steps", 4).value_or(Extents(starts.size(), 1));
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    invalid("starts, ends, axes and steps differ in length");
  }
  Extents shape = node.shape();
  Value x = node.symbol(0).value;
  for (size_t i = 0; i < starts.size(); ++i) {
    const size_t axis = Node::axis(axes[i], node.rank());
    const auto [start, count, step] = clamp_run(starts[i], ends[i], steps[i], shape[axis]);
    shape[axis] = count;
    if (!x || count == 0) {
      x = 0;
    } else if (step > 0) {
      x = build.slice(x, axis, start, count, step);
    } else {
      x = build.gather(x, build.add(build.positions(count, 0, 1, step), build.integer(start)),
                       axis);
    }
  }
  x ? node.give(x) : node.give_empty(node.type(), shape);
}

void split(Node& node) {
  const size_t axis = Node::axis(node.integer("axis", 0), node.rank());
  const int64_t extent = node.shape()[axis];
  const int64_t parts = node.output_count;
  const std::optional<Extents> sizes = node.list("split", 1);
  if (parts == 0 || node.integer("num_outputs", parts) != parts ||
      (sizes && std::ssize(*sizes) != parts)) {
    invalid("the number of parts is not the number of outputs");
  }
  int64_t start = 0;
  for (int64_t part = 0; part < parts; ++part) {
    Extents shape = node.shape();
    shape[axis] = sizes ? (*sizes)[part] : std::min((extent + parts - 1) / parts, extent - start);
    if (count_elements(shape) == 0) {
      node.give_empty(node.type(), shape);
    } else {
      node.give(node.build.slice(node.value(), axis, start, shape[axis]));
    }
    start += shape[axis];
  }
  if (start != extent) invalid("the parts add up to {}, and the axis has {}", start, extent);
}

// The position that each one of the padded axis repeats.
Extents padded_positions(const std::string& mode, int64_t extent, int64_t before, int64_t after) {
  if (mode != "edge" && mode != "wrap" && mode != "reflect") invalid("\"{}\" is not a mode", mode);
  const int64_t period = mode == "wrap" ? extent : std::max<int64_t>(2 * extent - 2, 1);
  Extents positions;
  for (int64_t i = -before; i < extent + after; ++i) {
    const int64_t phase = (i % period + period) % period;
    positions.push_back(mode == "edge"   ? std::clamp<int64_t>(i, 0, extent - 1)
                        : phase < extent ? phase
                                         : period - phase);
  }
  return positions;
}

void pad(Node& node) {
  Builder& build = node.build;
  const std::string mode = node.text("mode", "constant");
  const Extents pads = node.list("pads", 1).value_or(Extents());
  const Extents axes = node.list("axes", 3).value_or(first_axes(node.rank()));
  if (pads.size() != 2 * axes.size())
    invalid("{} pads do not fit {} axes", pads.size(), axes.size());
  const float old_fill = node.real("value", 0);
  const Value fill = node.has(2)     ? node.symbol(2).value
                     : old_fill != 0 ? build.real(old_fill, node.type())
                                     : 0;
  const auto bounded = [](int64_t count) {
    return std::clamp(count, -TENON_MAX_ELEMENTS, TENON_MAX_ELEMENTS);
  };
  Value x = node.value();
  Extents before(node.rank());
  Extents after(node.rank());
  Extents shape = node.shape();
  for (size_t i = 0; i < axes.size(); ++i) {
    const size_t axis = Node::axis(axes[i], node.rank());
    before[axis] = bounded(pads[i]);
    after[axis] = bounded(pads[i + axes.size()]);
    shape[axis] = before[axis] + node.shape()[axis] + after[axis];
  }
  if (count_elements(shape) == 0) return node.give_empty(node.type(), shape);
  // A negative pad crops.
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t first = std::max<int64_t>(-before[axis], 0);
    const int64_t kept = node.shape()[axis] - first + std::min<int64_t>(after[axis], 0);
    if (kept < 1 && mode != "constant") invalid("nothing is left of axis {} to repeat", axis);
    if (kept < 1)
      return node.give(
          build.broadcast(fill ? build.reshape(fill, {}) : build.integer(0, node.type()), shape));
    if (kept != node.shape()[axis]) x = build.slice(x, axis, first, kept);
    before[axis] += first;
    after[axis] = shape[axis] - before[axis] - kept;
    if (mode != "constant" && kept != shape[axis]) {
      build.charge_table(shape[axis]);
      x = build.gather(x, build.integers(padded_positions(mode, kept, before[axis], after[axis])),
                       axis);
    }
  }
  node.give(mode == "constant" ? build.pad(x, before, after, fill) : x);
}

void gather(Node& node) {
  node.give(node.build.gather(node.value(0), node.value(1), node.integer("axis", 0)));
}

// The offset of an index along one axis. One out of range gives an offset past any tensor, so that
// it cannot land in a neighbouring row.
Value offset_along(Builder& build, Value given, int64_t extent, int64_t stride) {
  const Value index = build.as(TENON_I64, given);
  const Value zero = build.integer(0);
  const Value wrapped =
      build.select(build.less(index, zero), build.add(index, build.integer(extent)), index);
  const Value beyond = build.integer(TENON_MAX_ELEMENTS);
  const Value offset = build.select(build.less(wrapped, zero), beyond,
                                    build.multiply(wrapped, build.integer(stride)));
  return build.select(build.less(wrapped, build.integer(extent)), offset, beyond);
}

int64_t elements_between(const Extents& shape, size_t first, size_t end) {
  return count_elements({shape.begin() + first, shape.begin() + end});
}

void gather_elements(Node& node) {
  Builder& build = node.build;
  const Extents& shape = node.shape();
  const size_t rank = shape.size();
  const size_t picked = Node::axis(node.integer("axis", 0), rank);
  if (node.shape(1).size() != rank) invalid("the indices and the data differ in rank");
  Value offsets =
      offset_along(build, node.value(1), shape[picked], elements_between(shape, picked + 1, rank));
  for (size_t axis = 0; axis < rank; ++axis) {
    if (axis == picked) continue;
    if (node.shape(1)[axis] > shape[axis])
      invalid("the indices are larger than the data on axis {}", axis);
    offsets = build.add(offsets, build.positions(node.shape(1)[axis], axis, rank,
                                                 elements_between(shape, axis + 1, rank)));
  }
  node.give(build.gather(build.reshape(node.value(), {count_elements(shape)}), offsets, 0));
}

void gather_nd(Node& node) {
  Builder& build = node.build;
  const Extents& shape = node.shape();
  const int64_t batch_axes = node.integer("batch_dims", 0);
  const size_t last = Node::axis(-1, node.rank(1));
  const Extents listed(node.shape(1).begin(), node.shape(1).end() - 1);
  if (batch_axes < 0 || batch_axes > std::ssize(listed) ||
      node.shape(1)[last] > node.rank() - batch_axes ||
      !std::equal(listed.begin(), listed.begin() + batch_axes, shape.begin())) {
    invalid("indices {} do not fit data {}", text_of(node.shape(1)), text_of(shape));
  }
  const int64_t indexed = batch_axes + node.shape(1)[last];
  const Value indices = node.value(1);
  Value rows = build.integer(0);
  for (int64_t axis = 0; axis < indexed; ++axis) {
    const int64_t stride = elements_between(shape, axis + 1, indexed);
    rows =
        build.add(rows, axis < batch_axes
                            ? build.positions(shape[axis], axis, last + 1, stride)
                            : offset_along(build, build.slice(indices, last, axis - batch_axes, 1),
                                           shape[axis], stride));
  }
  Extents table{elements_between(shape, 0, indexed)};
  table.insert(table.end(), shape.begin() + indexed, shape.end());
  node.give(build.gather(build.reshape(node.value(), table), build.reshape(rows, listed), 0));
}

void triangle(Node& node) {
  Builder& build = node.build;
  const size_t row_axis = Node::axis(-2, node.rank());
  const Value x = node.value();
  const Value distance = build.subtract(build.positions(node.shape()[row_axis + 1], 1, 2),
                                        build.positions(node.shape()[row_axis], 0, 2));
  const Value diagonal = node.has(1) ? node.value(1) : build.integer(0);
  const Value dropped =
      node.integer("upper", 1) ? build.less(distance, diagonal) : build.less(diagonal, distance);
  node.give(build.select(dropped, build.integer(0, node.type()), x));
}

// Adds copies shifted by 1, 2, 4... positions.
void cumulative_sum(Node& node) {
  Builder& build = node.build;
  const size_t axis = Node::axis(node.single_integer(1), node.rank());
  const int64_t extent = node.shape()[axis];
  const bool from_the_end = node.integer("reverse", 0);
  const auto shifted = [&](Value x, int64_t distance) {
    const Extents none(node.rank());
    Extents added = none;
    added[axis] = distance;
    return from_the_end ? build.slice(build.pad(x, none, added), axis, distance, extent)
                        : build.slice(build.pad(x, added, none), axis, 0, extent);
  };
  Value sums = node.integer("exclusive", 0) ? shifted(node.value(), 1) : node.value();
  for (int64_t distance = 1; distance < extent; distance *= 2)
    sums = build.add(sums, shifted(sums, distance));
  node.give(sums);
}

constexpr Operator kIndexingOperators[] = {
    {"CumSum", 2, cumulative_sum}, {"Gather", 2, gather},  {"GatherElements", 2, gather_elements},
    {"GatherND", 2, gather_nd},    {"Pad", 4, pad},        {"Slice", 5, slice},
    {"Split", 2, split},           {"Trilu", 2, triangle},
};

}  // namespace

std::span<const Operator> indexing_operators() { return kIndexingOperators; }

}  // namespace tenon::onnx
