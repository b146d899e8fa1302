#pragma once

#include <array>

#include "conformance/driver/delay.hpp"
#include "conformance/operations/answer.hpp"
#include "conformance/operations/candidates.hpp"

namespace tenon::conformance {

// An operation's packed constants, each between guard bands.
class PackedConstants {
 public:
  PackedConstants(Device& device, const tenon_problem& problem, const Answer& answer,
                  const Prepared& prepared);

  // 0 for an operand that is not packed.
  tenon_address address(tenon_operand operand) const { return addresses_[operand]; }
  void demand_unchanged() const;

 private:
  Device& device_;
  std::array<Memory, TENON_OPERAND_COUNT> memory_;
  std::array<Bytes, TENON_OPERAND_COUNT> contents_;
  std::array<tenon_address, TENON_OPERAND_COUNT> addresses_{};
};

// An answer's block on the device, with a workspace and a stream of its own.
class Trial {
 public:
  Trial(Device& device, const tenon_problem& problem, const Answer& answer,
        uint64_t most_workspace);

  // Uploads the inputs afresh, and poisons OUT and the workspace.
  void reset(const Prepared& prepared, uint8_t poison);
  // Spoils the inputs, and queues their repair behind a delay: a run out of turn goes wrong.
  void reset_behind(Delay& delay);
  void run(const Prepared& prepared, const PackedConstants& packed);
  // Also waits, with all but the operands and the workspace behind a Fence.
  void run_fenced(const Prepared& prepared, const PackedConstants& packed);
  // Waits, checks that nothing but OUT and the workspace changed, and returns OUT's span.
  Bytes finish();
  // Fails the test if anything has run since `reset`.
  void demand_untouched();

  tenon_plugin_stream* stream() const { return stream_; }

 private:
  Bytes download();

  Device& device_;
  const tenon_problem& problem_;
  const Answer& answer_;
  Bytes before_;
  const Bytes guard_ = random_bytes(kGuardBytes);
  uint64_t workspace_bytes_ = 0;
  Memory memory_;
  Memory spare_;
  tenon_address block_;
  tenon_address workspace_;
  Stream stream_;
};

// Tries every candidate of the case against the reference.
void try_every_candidate(Device& device, const Case& test);

}  // namespace tenon::conformance
