// A function as a list of steps over buffers, before any candidate is chosen or memory taken.
#pragma once

#include "hal/src/program/dataflow.hpp"

namespace tenon {
class Device;
}

namespace tenon::program {

// The manager's device, and the one that stands in for it.
enum Side : uint8_t { kHome, kFallback };
inline constexpr size_t kSides = 2;

enum class Role : uint8_t { kWorking, kInput, kStatic, kOutput, kConstant };

// Each element of a buffer is written once in a run.
struct PlannedBuffer {
  Role role = Role::kWorking;
  Side side = kHome;
  Value constant = 0;
  tenon_layout layout{};
  uint64_t offset = 0;  // in its side's working memory, unless it is static or constant

  uint64_t bytes() const { return span_bytes(layout); }
};

struct Step {
  Attributes attributes;
  Operands operands;
  Side side = kHome;
  bool is_transfer = false;  // all of buffer A to buffer OUT, which lies on `side`
};

struct Port {
  std::string name;
  uint32_t buffer = 0;  // dense, with the declared type and shape
};

// Elements of an input that a gather takes as indices into an axis.
struct IndexUse {
  size_t input = 0;
  View indices;
  int64_t extent = 0;
};

struct Plan {
  std::vector<PlannedBuffer> buffers;
  std::vector<Step> steps;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<IndexUse> index_uses;

  std::array<Device*, kSides> devices{};
  tenon_math math = TENON_MATH_EXACT;
  tenon_problem_flags flags = 0;
  std::array<uint64_t, kSides> working_bytes{};

  View add_buffer(const PlannedBuffer& buffer) {
    buffers.push_back(buffer);
    return {buffer.layout, 0, static_cast<uint32_t>(buffers.size() - 1)};
  }
};

inline Step copy_step(const View& to, const View& from) {
  return {{.op = TENON_OP_COPY}, {to, from}};
}

// Calls visit(operand, view) for each operand that the step has.
template <class AnyStep, class Visit>
void for_each_operand(AnyStep& step, const Visit& visit) {
  for (tenon_operand operand = 0; operand < TENON_OPERAND_COUNT; ++operand) {
    if (is_present(step.operands[operand].layout)) visit(operand, step.operands[operand]);
  }
}

// The stages of planning, in order.

// Gives each value a layout, with a copy wherever a reader needs another.
Plan lower(const Function& function);

// Removes each copy whose source can be produced at its destination instead.
void forward_copies(Plan& plan);

// Gives each step to a device that has it, and adds the transfers between them.
void place_steps(Plan& plan, Device& home);

// Sets the offsets of buffers, so that those that are never live together share memory.
void plan_memory(Plan& plan);

// As the step's device will see it.
tenon_problem problem_of(const Plan& plan, const Step& step);

// Whether channels are innermost, with evenly spaced pixels that may have room for more of them.
bool has_pixel_rows(const View& view);

// The power of two, up to the width of a vector load, at which each row of the view starts.
uint64_t row_alignment(const View& view);

}  // namespace tenon::program
