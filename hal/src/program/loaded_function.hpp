#pragma once

#include "hal/src/program/constants.hpp"
#include "hal/src/tuning/choice.hpp"

namespace tenon::program {

// What one run in flight has to itself, whichever function it is of.
class Lane {
 public:
  explicit Lane(uint32_t index) : index_(index) {}

  uint32_t index() const { return index_; }
  Stream& stream(Side side, Device& device);
  // Waits for both streams, whatever either reports.
  void drain() noexcept;

 private:
  uint32_t index_;
  std::array<std::optional<Stream>, kSides> streams_;
};

// A step with its candidate, and the constants that the candidate packed.
struct ReadyStep {
  std::shared_ptr<const Choice> choice;  // null for a transfer
  std::array<std::shared_ptr<const Buffer>, TENON_OPERAND_COUNT> packed;
};

// Everything that loading made for a function. It no longer changes.
struct Program {
  std::string name;
  Plan plan;
  std::vector<ReadyStep> steps;
  std::shared_ptr<SharedValues> module;
  // Both by buffer, and null where it is none or is not needed.
  std::vector<std::shared_ptr<SharedValue>> shared;
  std::vector<std::shared_ptr<const Buffer>> constants;
  std::array<uint64_t, kSides> workspace_bytes{};
  Ledger::Charge charge;
  Ledger::Charge packing_charge;
  Ledger::Charge workspace_charge;  // beyond the default cap
  uint64_t tuned = 0;
  uint64_t cache_hits = 0;
};

// The tensors of one run, in the order of the plan's ports. A static input has none.
struct RunTensors {
  std::vector<std::shared_ptr<Tensor>> inputs;
  std::vector<std::shared_ptr<Tensor>> outputs;
  std::vector<std::string> added;  // the outputs that were not bound
};

// Runs a program, on any number of lanes at once.
class LoadedFunction {
 public:
  LoadedFunction(Program program, uint32_t lanes);
  ~LoadedFunction();

  const Program& program() const { return program_; }

  // Checks the bindings, and adds the outputs that they lack.
  RunTensors bind(Bindings& bindings) const;

  void upload_static(const std::string& name, const Tensor& tensor) const;

  // Returns when the outputs are there. With `marks`, it records one before each step and one after
  // the last, and replays no graph.
  void run(Lane& lane, const RunTensors& tensors, std::deque<Event>* marks = nullptr) const;

  // Whether the step usually runs as part of a graph.
  bool is_recorded(size_t step) const;

 private:
  struct Segment {
    size_t begin;
    size_t end;
    bool is_recorded;
  };
  struct Instance;
  class Run;

  void require_shape(const Port& port, const Tensor& tensor) const;

  Program program_;
  std::vector<Segment> segments_;
  // By lane, each made by its first run.
  mutable std::vector<std::unique_ptr<Instance>> instances_;
};

}  // namespace tenon::program
