#pragma once

#include <functional>

#include "plugins/gpu/device.hpp"

namespace tenon::cuda {

// Turns a problem into one that a library takes, with passes of our own before and after it.
class Staging {
 public:
  using MakeCore = std::function<std::unique_ptr<gpu::Operation>(std::span<const std::byte>)>;

  explicit Staging(const tenon_problem& problem) : problem_(problem), core_(problem) {}

  // What the library is asked.
  const tenon_problem& core() const { return core_; }
  tenon_problem& core() { return core_; }

  // The library gets OUT, A or B in other memory, with a gapless layout. That may be larger than
  // the operand, which then starts `origin` elements in; the rest of an input is zero. A constant
  // is packed, and anything else lies in the workspace.
  void relocate(tenon_operand operand, const tenon_layout& layout, int64_t origin = 0);
  // Leaves the library only the scale.
  void split_epilogue();

  bool has_passes() const;
  // False if there are passes, and no compiler for them.
  bool is_possible(const gpu::Device& device) const;
  uint64_t workspace_bytes(uint64_t cores_own) const;

  // `make_core` gets its own part of `compiled`. Null if it gives null.
  std::unique_ptr<gpu::Operation> prepare(gpu::Device& device, std::span<const std::byte> compiled,
                                          const MakeCore& make_core) const;

 private:
  class StagedOperation;

  struct Relocation {
    uint64_t bytes = 0;   // 0 if the operand stays where it is
    uint64_t offset = 0;  // in the workspace
    uint64_t origin_bytes = 0;
    bool packed = false;
    bool padded = false;
  };
  static constexpr tenon_operand kMovable = TENON_B + 1;

  bool needs_pass(tenon_operand operand) const;
  tenon_problem pass_for(tenon_operand operand) const;

  tenon_problem problem_;
  tenon_problem core_;
  std::array<Relocation, kMovable> relocations_{};
  uint64_t staged_bytes_ = 0;
  bool split_ = false;
};

// Whether there is more to do than scaling.
bool has_epilogue(const tenon_problem& problem);

}  // namespace tenon::cuda
