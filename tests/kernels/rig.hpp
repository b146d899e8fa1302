// Runs kernels so that a sanitizer sees their mistakes. Each operand is an allocation of exactly
// its size, and nothing writes a result, a workspace or packed weights before the kernel does.
#pragma once

#include "conformance/operations/cases.hpp"
#include "hal/reference/reference.hpp"
#include "plugins/gpu/kernels/plan.hpp"

namespace tenon::gpu::kernels {

// Null without a GPU. Its context is current from then on.
Device* test_device();
Stream& test_stream();

class Buffer {
 public:
  explicit Buffer(uint64_t bytes) : address(bytes ? driver::allocate(bytes) : 0), bytes(bytes) {}
  Buffer(const Buffer&) = delete;
  ~Buffer();

  // Repeats `pattern` up to the end.
  void write(conformance::ByteView pattern) const;
  conformance::Bytes read(uint64_t offset, uint64_t count) const;

  const tenon_address address;
  const uint64_t bytes;
};

// A problem's inputs on the device.
class Rig {
 public:
  explicit Rig(const conformance::Case& test);

  // Runs each plan whose id starts with `prefix`, and gives their count.
  int run_plans(Planner planner, std::string_view prefix = "");
  // Runs the first few candidates of a library, and gives their count.
  int run_first_of(Provider& library);
  // Compares some elements, the first and the last among them, with the reference.
  void run(Operation& operation, const std::string& id);

  // For a test that needs particular values, before the first run.
  void set_input(tenon_operand operand, conformance::Bytes contents);

 private:
  void compare(const Buffer& out, tenon_candidate_flags flags);

  const tenon_problem& problem_;
  std::array<conformance::Bytes, TENON_OPERAND_COUNT> contents_;
  std::array<std::optional<Buffer>, TENON_OPERAND_COUNT> buffers_;
  reference::Inputs inputs_;
  std::map<int64_t, reference::Expected> samples_;
};

}  // namespace tenon::gpu::kernels
