#include "hal/src/ops/runner.hpp"

#include <algorithm>

#include "hal/src/copy/copy.hpp"
#include "hal/src/device/validator.hpp"
#include "support/layout.hpp"
#include "support/operand_name.hpp"

namespace tenon {
namespace {

bool is_constant(const tenon_layout& layout) { return layout.flags & TENON_LAYOUT_CONSTANT; }

void drain(const std::vector<std::weak_ptr<StreamLink>>& streams) {
  for (const auto& stream : streams) {
    if (const auto link = stream.lock()) link->drain();
  }
}

}  // namespace

Runner::Runner(std::shared_ptr<const PreparedOperation> operation)
    : operation_(std::move(operation)) {
  std::ranges::transform(operation_->problem().operands, spans_.begin(), span_bytes);
  has_constants_ = std::ranges::any_of(operation_->problem().operands, is_constant);
}

Runner::~Runner() { drain(users_); }

void Runner::require_operand(tenon_operand operand, tenon_address address) const {
  const tenon_layout& layout = operation_->problem().operands[operand];
  const char* name = operand_name(operand);
  if (!is_present(layout)) return require(address == 0, "the problem has no operand {}", name);
  require(address != 0, "operand {} is null", name);
  require((address & (layout.alignment - 1)) == 0,
          "operand {} at {:#x} lacks the alignment of {} that the problem states", name, address,
          layout.alignment);
  if (const Validator* validator = operation_->device().validator()) [[unlikely]] {
    try {
      validator->check_range(address, spans_[operand], true);
    } catch (const Error& error) {
      fail(error.status(), "operand {}: {}", name, error.what());
    }
  }
}

void Runner::pack(Stream& stream, const OperandAddresses& operands) {
  operation_->require_stream(stream);
  if (stream.is_recording()) {
    fail(TENON_FAILED_PRECONDITION, "{}: cannot pack while the stream records",
         stream.device().name());
  }
  auto fresh = std::make_shared<Packed>();
  for (tenon_operand operand = TENON_A; operand < TENON_OPERAND_COUNT; ++operand) {
    if (!is_constant(operation_->problem().operands[operand])) continue;
    require_operand(operand, operands[operand]);
    Buffer& copy = (*fresh)[operand] = Buffer(stream.device(), operation_->packed_bytes(operand));
    if (!copy.address()) continue;
    operation_->pack(stream, operand, copy.address(), operands[operand]);
    stream.synchronize();
  }
  // Runs in flight may read the earlier copy.
  const std::lock_guard lock(mutex_);
  if (packed_) drain(users_);
  packed_ = std::move(fresh);
}

void Runner::run(Stream& stream, OperandAddresses operands, tenon_address workspace) {
  const PreparedOperation& operation = *operation_;
  operation.require_stream(stream);
  for (tenon_operand operand = 0; operand < TENON_OPERAND_COUNT; ++operand) {
    if (operation.problem().op) require_operand(operand, operands[operand]);
  }
  require(workspace % stream.device().info().alignment == 0,
          "the workspace at {:#x} is not aligned as an allocation is", workspace);
  if (!(operation.flags() & TENON_CANDIDATE_RECORDABLE) && stream.is_recording() &&
      stream.device().has(TENON_FEATURE_GRAPHS)) {
    fail(TENON_FAILED_PRECONDITION, "{}: the candidate {} cannot be recorded",
         stream.device().name(), operation.id());
  }
  // Queuing under the lock keeps `pack` from freeing what this run is about to use.
  std::unique_lock lock(mutex_);
  if (has_constants_ && !packed_) {
    fail(TENON_FAILED_PRECONDITION, "the problem has constants: call tenon_operation_pack first");
  }
  note_use(stream);
  if (!has_constants_) lock.unlock();

  std::vector<Buffer> scratch;
  const tenon_address out = operands[TENON_OUT];
  for (tenon_operand operand = TENON_A; operand < TENON_OPERAND_COUNT; ++operand) {
    tenon_address& in = operands[operand];
    if (operation.packed_bytes(operand) != 0 && has_constants_) {
      in = (*packed_)[operand].address();
    } else if (in < out + spans_[TENON_OUT] && out < in + spans_[operand]) {
      const tenon_address copy = scratch.emplace_back(stream, spans_[operand]).address();
      copy_directly(stream, TENON_ON_DEVICE, copy, in, spans_[operand]);
      in = copy;
    }
  }
  if (workspace == 0 && operation.workspace_bytes() != 0) {
    workspace = scratch.emplace_back(stream, operation.workspace_bytes()).address();
  }
  operation.run(stream, operands, workspace);
}

void Runner::note_use(Stream& stream) {
  if (stream.recording() && packed_) stream.recording()->retain(packed_);
  const auto is_it = [&](const auto& user) {
    return !user.owner_before(stream.link()) && !stream.link().owner_before(user);
  };
  if (std::ranges::any_of(users_, is_it)) return;
  std::erase_if(users_, [](const auto& user) { return user.expired(); });
  users_.push_back(stream.link());
}

}  // namespace tenon
