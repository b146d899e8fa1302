// The operations that work through their operands a row at a time, in any type and layout.
#include "plugins/host/ops/elementwise.hpp"

#include <algorithm>

#include "plugins/host/ops/lanes.hpp"
#include "plugins/host/ops/loop.hpp"
#include "plugins/host/parallel.hpp"

namespace tenon::host {
namespace {

constexpr int64_t kShortestLine = 8;

// Lines of the fastest axis. Short ones are taken several at a time, as one row of lanes.
struct Shape {
  // Takes the last axis, and the one before it if `joins` allows that.
  template <class Joins>
  Shape(Axes& axes, const Joins& joins) : line(take_last(axes), kRowLanes) {
    if (!axes.empty() && joins(axes.back(), line.whole))
      lines = {take_last(axes), kRowLanes / line.size};
    axes.insert(axes.end(), {lines.blocks, line.blocks});
  }

  // How many lines the row has, and their length.
  std::pair<int64_t, int64_t> extents_of(int64_t row) const {
    if (line.blocks.extent > 1) return {1, line.extent_of(row % line.blocks.extent)};
    return {lines.extent_of(row % lines.blocks.extent), line.size};
  }

  Blocked line;
  Blocked lines{{}, 1};
};

bool continues(const Axis& lines, const Axis& line, tenon_operand operand) {
  return lines.strides[operand] == line.extent * line.strides[operand];
}

// One row of every operand.
template <class Lane>
class Rows {
 public:
  Rows(const tenon_problem& problem, const Buffers& buffers, const Shape& shape)
      : problem_(problem), buffers_(buffers), shape_(shape) {}

  Row of(tenon_operand operand, int64_t offset) const {
    return {problem_.operands[operand].type, buffers_.operands[operand], offset,
            shape_.line.whole.strides[operand]};
  }

  const Lane* load(tenon_operand operand, int64_t offset, int64_t lines, int64_t count) {
    Input& input = inputs_[operand - TENON_A];
    // A broadcast operand asks for the same row again and again.
    if (offset == input.offset && lines * count <= input.count) return input.lanes;
    input.offset = offset;
    input.count = lines * count;
    if (lines == 1 || continues(shape_.lines.whole, shape_.line.whole, operand)) {
      return input.lanes = input.buffer.load(of(operand, offset), lines * count);
    }
    for (int64_t line = 0; line < lines; ++line) {
      copy_row(input.buffer.row_at(line * count),
               of(operand, offset + line * shape_.lines.whole.strides[operand]), count);
    }
    return input.lanes = input.buffer.data();
  }

 private:
  struct Input {
    RowBuffer<Lane> buffer;
    const Lane* lanes = nullptr;
    int64_t offset = -1;
    int64_t count = 0;
  };

  const tenon_problem& problem_;
  const Buffers& buffers_;
  const Shape& shape_;
  Input inputs_[TENON_OPERAND_COUNT - TENON_A];
};

// Each formula may use `out`, and returns where its values are.
struct Combination {
  template <class Lane, class Load>
  static const Lane* compute(const tenon_problem& problem, Lane* out, const Load& load,
                             int64_t count) {
    const Lane* a = load(TENON_A);
    if (problem.combine == TENON_COMBINE_NONE) return a;
    const Lane* b = load(TENON_B);
    if (problem.combine == TENON_COMBINE_SELECT) {
      const Lane* condition = load(TENON_C);
      for (int64_t i = 0; i < count; ++i) {
        const Lane yes = a[i];
        const Lane no = b[i];
        out[i] = condition[i] != 0 ? yes : no;
      }
    } else {
      combine(problem.combine, out, a, b, count);
    }
    return out;
  }
};

struct ScaledSum {
  template <class Lane, class Load>
  static const Lane* compute(const tenon_problem& problem, Lane* out, const Load& load,
                             int64_t count) {
    const Lane* sum = load(TENON_A);
    if (problem.scale != 1) {
      for (int64_t i = 0; i < count; ++i) out[i] = sum[i] * static_cast<Lane>(problem.scale);
      sum = out;
    }
    for (const auto& [operand, factor] :
         {std::pair(TENON_SIDE, problem.side_scale), {TENON_BIAS, 1.0F}}) {
      if (!is_present(problem.operands[operand])) continue;
      const Lane* term = load(operand);
      for (int64_t i = 0; i < count; ++i) out[i] = sum[i] + term[i] * static_cast<Lane>(factor);
      sum = out;
    }
    return sum;
  }
};

template <class Lane, class Formula>
std::function<void(const Buffers&)> pass_of(const tenon_problem& problem) {
  Axes outer = merged_in_order_of(TENON_OUT, axes_of(problem, 0, problem.operands[TENON_OUT].rank));
  if (outer.size() > 1 && outer.back().extent < std::min(kShortestLine, outer.end()[-2].extent)) {
    std::swap(outer.back(), outer.end()[-2]);
  }
  const Shape shape(
      outer, [](const Axis& lines, const Axis& line) { return continues(lines, line, TENON_OUT); });
  const Activation activation{problem.activation, problem.alpha, problem.beta};
  const bool is_costly =
      activation.kind > TENON_ACTIVATION_CLIP || problem.combine == TENON_COMBINE_POWER;
  const double nanoseconds =
      count_of(outer) * (20 + shape.lines.size * shape.line.size * (is_costly ? 0.4 : 0.15));
  return [=](const Buffers& buffers) {
    parallel_for(count_of(outer), nanoseconds, [&](int64_t begin, int64_t end, int) {
      Rows<Lane> rows(problem, buffers, shape);
      RowBuffer<Lane> result;
      Cursor at(outer, begin);
      for (int64_t index = begin; index < end; ++index, at.advance()) {
        const auto [lines, length] = shape.extents_of(index);
        const int64_t count = lines * length;
        const Row to = rows.of(TENON_OUT, at[TENON_OUT]);
        Lane* out = result.place_for(to);
        const auto load = [&, lines = lines, length = length](tenon_operand operand) {
          return rows.load(operand, at[operand], lines, length);
        };
        const Lane* values = Formula::compute(problem, out, load, count);
        if (activation.kind != TENON_ACTIVATION_NONE) {
          activate(activation, to.type, out, values, count);
          values = out;
        }
        result.store(to, values, count);
      }
    });
  };
}

template <class Formula>
std::function<void(const Buffers&)> pass_of(const tenon_problem& problem) {
  return is_float(problem.operands[TENON_A].type) ? pass_of<float, Formula>(problem)
                                                  : pass_of<int64_t, Formula>(problem);
}

// Rows run along A's fastest axis. If that axis is kept, each lane is an output. If it is reduced,
// the lanes are folded into one at the end.
template <class Lane>
class Reduction {
 public:
  explicit Reduction(const tenon_problem& problem)
      : Reduction(problem,
                  merged_in_order_of(
                      TENON_A, axes_of(problem, 0, problem.operands[TENON_A].rank, TENON_A))) {}

  void operator()(const Buffers& buffers) const {
    const double nanoseconds =
        count_of(kept_) * count_of(reduced_) * (10 + 0.1 * shape_.lines.size * shape_.line.size);
    parallel_for(count_of(kept_), nanoseconds, [&](int64_t begin, int64_t end, int) {
      Cursor kept(kept_, begin);
      for (int64_t index = begin; index < end; ++index, kept.advance())
        reduce(buffers, kept, index);
    });
  }

 private:
  Reduction(const tenon_problem& problem, Axes axes)
      : problem_(problem),
        shape_(axes,
               [](const Axis& lines, const Axis& line) {
                 return lines.strides[TENON_OUT] == 0 && line.strides[TENON_OUT] != 0 &&
                        continues(lines, line, TENON_A);
               }),
        terms_(element_count(problem.operands[TENON_A]) /
               element_count(problem.operands[TENON_OUT])) {
    for (const Axis& axis : axes) (axis.strides[TENON_OUT] != 0 ? kept_ : reduced_).push_back(axis);
  }

  void reduce(const Buffers& buffers, const Cursor& kept, int64_t index) const {
    constexpr tenon_combine kSteps[] = {0,
                                        TENON_COMBINE_ADD,
                                        TENON_COMBINE_ADD,
                                        TENON_COMBINE_MAX,
                                        TENON_COMBINE_MIN,
                                        TENON_COMBINE_MULTIPLY};
    const tenon_combine step = kSteps[problem_.reduction];
    const Blocked& line = shape_.line;
    const bool folds = line.whole.strides[TENON_OUT] == 0;
    const int64_t outputs = folds ? 1 : line.extent_of(index % line.blocks.extent);
    Rows<Lane> rows(problem_, buffers, shape_);
    RowBuffer<Lane> buffer;
    Lane* totals = buffer.data();
    Cursor reduced(reduced_, 0);
    for (int64_t term = 0, terms = count_of(reduced_); term < terms; ++term, reduced.advance()) {
      const auto [lines, length] = shape_.extents_of(term);
      const int64_t count = lines * (folds ? length : outputs);
      const Lane* values = rows.load(TENON_A, kept[TENON_A] + reduced[TENON_A], 1, count);
      if (term == 0) {
        std::copy_n(values, count, totals);
      } else {
        combine(step, totals, totals, values, count);
      }
    }
    for (int64_t i = 1; i < shape_.lines.size; ++i)
      combine(step, totals, totals, totals + i * outputs, outputs);
    if (folds) totals[0] = fold(step, totals, line.size);
    if (problem_.reduction == TENON_REDUCTION_MEAN) {
      for (int64_t i = 0; i < outputs; ++i) totals[i] /= static_cast<Lane>(terms_);
    }
    buffer.store(rows.of(TENON_OUT, kept[TENON_OUT]), totals, outputs);
  }

  tenon_problem problem_;
  Shape shape_;
  Axes kept_;
  Axes reduced_;
  int64_t terms_;
};

}  // namespace

std::function<void(const Buffers&)> epilogue_pass(const tenon_problem& problem) {
  return pass_of<ScaledSum>(problem);
}

Plans plan_elementwise(const tenon_problem& problem) {
  return {{"rows", pass_of<Combination>(problem)}};
}

Plans plan_reduce(const tenon_problem& problem) {
  if (is_float(problem.operands[TENON_A].type)) return {{"rows", Reduction<float>(problem)}};
  return {{"rows", Reduction<int64_t>(problem)}};
}

}  // namespace tenon::host
