#include "conformance/operations/answer.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "conformance/driver/call.hpp"
#include "conformance/operations/inputs.hpp"
#include "conformance/operations/names.hpp"
#include "support/bytes.hpp"
#include "support/operand_name.hpp"

namespace tenon::conformance {
namespace {

constexpr uint8_t kNanByte = 0xFF;
constexpr tenon_operand kInputs[] = {TENON_A, TENON_B, TENON_C, TENON_BIAS, TENON_SIDE};

std::string value_at(tenon_type type, const void* data, int64_t offset) {
  if (is_float(type)) return fmt::format("{:.9g}", load_real(type, data, offset));
  return std::to_string(load_integer(type, data, offset));
}

// Calls visit(first byte, bytes) for runs that together hold exactly the elements of OUT.
template <class Visit>
void for_each_run(const tenon_layout& out, const Visit& visit) {
  const uint32_t width = element_bytes(out.type);
  if (span_elements(out) == element_count(out)) return visit(0, span_bytes(out));
  for_each_element(out, [&](int64_t, int64_t offset) { visit(offset * width, width); });
}

}  // namespace

int64_t sampling_step(const tenon_problem& problem) {
  constexpr int64_t kMostTerms = 12'000'000;
  const int64_t elements = element_count(problem.operands[TENON_OUT]);
  const int64_t terms = elements * reduction_length(problem);
  if (terms <= kMostTerms) return 1;
  // A step that shares no factor with an extent visits every position on that axis.
  int64_t step = 2 * terms / kMostTerms;
  while (std::gcd(step, elements) != 1) ++step;
  return step;
}

Answer::Answer(const Case& test, uint64_t seed, uint64_t draw)
    : problem_(test.problem), out_(problem_.operands[TENON_OUT]), step_(sampling_step(problem_)) {
  const auto place = [&](tenon_operand operand) {
    const tenon_layout& layout = problem_.operands[operand];
    offsets_[operand] = block_.size() + kGuardBytes + layout.alignment;
    block_.resize(round_up(offsets_[operand] + span_bytes(layout) + kGuardBytes, kGuardBytes),
                  kNanByte);
  };
  for (tenon_operand operand : kInputs) {
    if (!is_present(problem_.operands[operand])) continue;
    place(operand);
    Random random(seed + (problem_.operands[operand].flags ? 0 : draw), operand_name(operand));
    fill_input(test, operand, random, &block_[offsets_[operand]]);
  }
  // Around OUT lies noise, which no stray write leaves as it was.
  const uint64_t inputs_end = block_.size();
  place(TENON_OUT);
  std::ranges::copy(random_bytes(block_.size() - inputs_end), block_.begin() + inputs_end);

  reference::Inputs inputs;
  for (tenon_operand operand : kInputs) inputs[operand].data = &block_[offsets_[operand]];
  expected_.resize(divide_up(element_count(out_), step_));
  for (size_t element = 0; element < expected_.size(); ++element) {
    if (element % 256 == 0) enter("the reference");
    expected_[element] = reference::evaluate(problem_, inputs, element * step_);
  }
}

Bytes Answer::before(uint8_t poison) const {
  Bytes block = block_;
  for_each_run(out_, [&](uint64_t first, uint64_t bytes) {
    memset(&block[offsets_[TENON_OUT] + first], poison, bytes);
  });
  return block;
}

Bytes Answer::demand_only_out_changed(const Bytes& after) const {
  Bytes allowed = block_;
  for_each_run(out_, [&](uint64_t first, uint64_t bytes) {
    memcpy(&allowed[offsets_[TENON_OUT] + first], &after[offsets_[TENON_OUT] + first], bytes);
  });
  if (allowed != after) {
    const uint64_t at = std::ranges::mismatch(allowed, after).in1 - allowed.begin();
    tenon_operand nearest = TENON_A;
    for (tenon_operand operand : {TENON_B, TENON_C, TENON_BIAS, TENON_SIDE, TENON_OUT}) {
      if (offsets_[operand] != 0 &&
          at >= offsets_[operand] / kGuardBytes * kGuardBytes - kGuardBytes) {
        nearest = operand;
      }
    }
    demand(false, "{}: byte {} of {}, which spans {} bytes, was {:#04x} and is now {:#04x}",
           nearest == TENON_OUT ? "only OUT's elements may be written, and no gap or guard band"
                                : "inputs must be left unchanged",
           static_cast<int64_t>(at - offsets_[nearest]), operand_name(nearest),
           span_bytes(problem_.operands[nearest]), allowed[at], after[at]);
  }
  const auto start = after.begin() + offsets_[TENON_OUT];
  return {start, start + span_bytes(out_)};
}

std::string Answer::name_element(int64_t element) const {
  const Index index = index_of(out_, element);
  std::string name = "OUT[";
  for (uint32_t axis = 0; axis < out_.rank; ++axis)
    name += (axis ? ", " : "") + std::to_string(index[axis]);
  name += "]";
  if (problem_.op != TENON_OP_ELEMENTWISE && problem_.op != TENON_OP_COPY) return name;
  for (tenon_operand operand : kInputs) {
    const tenon_layout& layout = problem_.operands[operand];
    if (!is_present(layout)) continue;
    name +=
        fmt::format(", {} = {}", operand_name(operand),
                    value_at(layout.type, &block_[offsets_[operand]], offset_of(layout, index)));
  }
  return name;
}

void Answer::demand_right(const Bytes& out, tenon_candidate_flags flags) const {
  constexpr int64_t kShown = 3;
  int64_t wrong = 0;
  int64_t last = 0;
  std::string shown;
  for_each_element(out_, [&](int64_t element, int64_t offset) {
    if (element % step_ != 0) {
      if (std::isnan(load_real(out_.type, out.data(), offset)))
        demand(false, "{}: expected a number, saw NaN", name_element(element));
      return;
    }
    const reference::Expected& expected = expected_[element / step_];
    if (reference::matches(problem_, flags, expected, out.data(), offset)) return;
    last = element;
    if (wrong++ >= kShown) return;
    int64_t stored = 0;
    reference::store(expected, out_.type, &stored, 0);
    shown += fmt::format("\n{}: expected {} within {:.3g}, saw {}", name_element(element),
                         value_at(out_.type, &stored, 0),
                         reference::tolerance(problem_, flags, expected),
                         value_at(out_.type, out.data(), offset));
  });
  demand(wrong == 0, "{} of {} elements are wrong, up to {}{}", wrong, expected_.size(),
         name_element(last), shown);
}

void Answer::demand_same_bits(const Bytes& first_out, const Bytes& out) const {
  const uint32_t width = element_bytes(out_.type);
  for_each_element(out_, [&](int64_t element, int64_t offset) {
    if (memcmp(&first_out[offset * width], &out[offset * width], width) == 0) return;
    demand(false, "a deterministic candidate must give the same bits: {} was {}, and is now {}",
           name_element(element), value_at(out_.type, first_out.data(), offset),
           value_at(out_.type, out.data(), offset));
  });
}

}  // namespace tenon::conformance
