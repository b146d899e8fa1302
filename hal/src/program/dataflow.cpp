#include "hal/src/program/dataflow.hpp"

#include <algorithm>
#include <atomic>
#include <queue>
#include <utility>

#include "hal/src/program/folding.hpp"

namespace tenon::program {
namespace {

// Constants of up to this many elements are computed at once, and known by their contents.
constexpr int64_t kSmallConstant = 16;
// Beyond this much work, the reference is too slow to fold with, and the device does it.
constexpr int64_t kMostFoldingWork = 1 << 22;
// So that a few nodes cannot ask for hours or gigabytes, all of a flow's folding has a budget:
// this, and some work for each element of the constants that it was given.
constexpr int64_t kFoldingBudget = 1 << 24;
constexpr int64_t kBudgetPerGivenElement = 16;
// Arithmetic on shapes is never refused.
constexpr int64_t kFreeWork = 64;

}  // namespace

Node constant_node(tenon_type type, Extents shape, std::shared_ptr<const HostBytes> data) {
  static std::atomic<uint64_t> serials = 0;
  Node node{.kind = Kind::kConstant, .type = type, .shape = std::move(shape)};
  node.data = std::move(data);
  if (node.count() > kSmallConstant) node.serial = ++serials;
  return node;
}

Value Dataflow::add(Node node) {
  const std::optional<int64_t> work = folding_work(node);
  // What an earlier flow folded stays folded, since passes leave it in forms that no device runs.
  // Nor does a device saturate.
  const bool is_promised = node.is_constant || node.attributes.saturates;
  node.is_constant =
      work && (is_promised || *work <= kFreeWork || *work <= kFoldingBudget - budget_spent_);
  const auto is_known = [&](Value input) { return input == 0 || nodes_[input].data; };
  if (node.is_constant && !node.data && node.count() <= kSmallConstant &&
      std::ranges::all_of(node.inputs, is_known)) {
    node = fold_now(*this, node);
    node.is_constant = true;
  }
  const std::string identity = identity_of(node);
  if (const Value found = known_.find(identity)) return found;
  if (node.is_constant) budget_spent_ += *work;
  nodes_.push_back(std::move(node));
  known_.insert(identity, end() - 1);
  return end() - 1;
}

Value Dataflow::find(const Node& node) const { return known_.find(identity_of(node)); }

std::optional<int64_t> Dataflow::folding_work(const Node& node) const {
  if (node.kind == Kind::kInput) return std::nullopt;
  if (node.kind == Kind::kConstant) return -kBudgetPerGivenElement * node.count();
  int64_t given = 0;
  for (const Value input : node.inputs) {
    if (input == 0) continue;
    if (!nodes_[input].is_constant) return std::nullopt;
    given += nodes_[input].count();
  }
  if (node.count() > std::max(given, kMostFoldingWork)) return std::nullopt;
  // Of the views, only a reshape may have to copy.
  if (is_view(node) && node.kind != Kind::kReshape) return 0;
  if (node.kind != Kind::kOperation || node.is(TENON_OP_ELEMENTWISE)) return node.count();
  // The reference computes each element alone, so it reads a row once for each of its elements.
  const bool by_rows =
      node.is(TENON_OP_SOFTMAX) || node.is(TENON_OP_LAYER_NORM) || node.is(TENON_OP_ATTENTION);
  const double work = operation_count(problem_of(node.attributes, dense_operands(node))) *
                      (by_rows ? node.shape.back() : 1);
  if (work > kMostFoldingWork) return std::nullopt;
  return std::max(static_cast<int64_t>(work), node.count());
}

std::vector<Value> Dataflow::reachable(const std::vector<Value>& roots,
                                       const std::function<bool(Value)>& is_done) const {
  // A node comes after its inputs, so from the last one down, the repeats of a value are adjacent.
  std::priority_queue<Value> waiting(roots.begin(), roots.end());
  std::vector<Value> found;
  for (Value previous = 0; !waiting.empty();) {
    const Value value = waiting.top();
    waiting.pop();
    if (value == 0 || std::exchange(previous, value) == value || (is_done && is_done(value)))
      continue;
    found.push_back(value);
    for (const Value input : nodes_[value].inputs) {
      if (input != 0) waiting.push(input);
    }
  }
  std::ranges::reverse(found);
  return found;
}

const HostTensor& Dataflow::evaluate(Value value) { return fold_into(evaluated_, *this, value); }

Operands Dataflow::dense_operands(const Node& node) const {
  Operands operands{View{node.dense()}};
  for (tenon_operand operand = TENON_A; operand < node.inputs.size(); ++operand) {
    if (node.at(operand)) operands[operand].layout = nodes_[node.at(operand)].dense();
  }
  broadcast_operands(node.attributes.op, operands);
  return operands;
}

}  // namespace tenon::program
