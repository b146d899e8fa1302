#include <algorithm>

#include "hal/src/ops/problem.hpp"
#include "hal/src/program/plan.hpp"

namespace tenon::program {
namespace {

// Below this, an elementwise step costs its launch, whatever its strides.
constexpr int64_t kSmallStep = 1 << 14;

// Where a copy takes each element of its source buffer. It reads an offset as digits, one for each
// run of axes that stays together.
class Relocation {
 public:
  Relocation(const View& to, const View& from) : to_(to) {
    const Extents order = order_of(from.layout);
    for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
      const Digit digit{from.layout.shape[*axis], to.layout.strides[*axis]};
      if (digit.base == 1) continue;
      if (!digits_.empty() && digit.stride == digits_.back().stride * digits_.back().base) {
        digits_.back().base *= digit.base;
      } else {
        digits_.push_back(digit);
      }
    }
  }

  // Nothing if a digit would carry, since then no strides can express the result.
  std::optional<View> apply(View view) const {
    Index highest{};
    const auto relocate = [&](int64_t offset, int64_t times) {
      int64_t relocated = 0;
      for (size_t place = 0; place < digits_.size(); ++place) {
        const int64_t digit = offset % digits_[place].base;
        offset /= digits_[place].base;
        highest[place] += digit * times;
        relocated += digit * digits_[place].stride;
      }
      return relocated;
    };
    view.buffer = to_.buffer;
    view.offset = to_.offset + relocate(view.offset, 1);
    for (uint32_t axis = 0; axis < view.layout.rank; ++axis) {
      view.layout.strides[axis] = relocate(view.layout.strides[axis], view.layout.shape[axis] - 1);
    }
    for (size_t place = 0; place < digits_.size(); ++place) {
      if (highest[place] >= digits_[place].base) return std::nullopt;
    }
    return view;
  }

 private:
  struct Digit {
    int64_t base;
    int64_t stride;
  };

  View to_;
  std::vector<Digit> digits_;
};

// Whether the step is about as fast with the operand moved.
bool tolerates(const Step& step, tenon_operand operand, const View& moved) {
  const tenon_op op = step.attributes.op;
  const View& before = step.operands[operand];
  if (op == TENON_OP_COPY) return true;
  if (op == TENON_OP_ELEMENTWISE && element_count(moved.layout) <= kSmallStep) return true;
  if (slides_window(op) && operand != TENON_BIAS && !has_pixel_rows(moved)) return false;
  return innermost_axis(moved.layout) == innermost_axis(before.layout) &&
         row_alignment(moved) >= row_alignment(before);
}

bool copies_a_whole_buffer(const Plan& plan, const Step& step) {
  const View& from = step.operands[TENON_A];
  const PlannedBuffer& source = plan.buffers[from.buffer];
  return step.attributes.op == TENON_OP_COPY && source.role == Role::kWorking &&
         from.layout.type == step.operands[TENON_OUT].layout.type && is_compact(from.layout) &&
         span_bytes(from.layout) == source.bytes();
}

}  // namespace

void forward_copies(Plan& plan) {
  struct Access {
    Step* step;
    tenon_operand operand;
  };
  std::vector<std::vector<Access>> accesses(plan.buffers.size());
  for (Step& step : plan.steps) {
    for_each_operand(step, [&](tenon_operand operand, const View& view) {
      accesses[view.buffer].push_back({&step, operand});
    });
  }

  // From the last copy back, so that a destination is final and each buffer moves at most once.
  constexpr int kMostAttempts = 8;
  std::vector<int> attempts(plan.buffers.size());
  std::vector<View> moved;
  for (auto copy = plan.steps.rbegin(); copy != plan.steps.rend(); ++copy) {
    const uint32_t source = copy->operands[TENON_A].buffer;
    if (!copies_a_whole_buffer(plan, *copy) || ++attempts[source] > kMostAttempts) continue;
    const Relocation relocation(copy->operands[TENON_OUT], copy->operands[TENON_A]);
    moved.clear();
    for (const auto& [step, operand] : accesses[source]) {
      const std::optional<View> view = relocation.apply(step->operands[operand]);
      if (!view || !tolerates(*step, operand, *view)) break;
      moved.push_back(*view);
    }
    // A buffer that others were moved into stays where it is.
    if (moved.size() != accesses[source].size() || moved.empty()) continue;
    for (size_t index = 0; index < moved.size(); ++index) {
      const auto& [step, operand] = accesses[source][index];
      step->operands[operand] = moved[index];
    }
    accesses[moved[0].buffer].clear();
    copy->attributes.op = 0;
  }
  std::erase_if(plan.steps, [](const Step& step) { return step.attributes.op == 0; });
}

}  // namespace tenon::program
