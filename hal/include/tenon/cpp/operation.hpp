#pragma once

#include <array>

#include "../operation.h"
#include "stream.hpp"
#include "tuning.hpp"

namespace tenon {
inline namespace cpp {

// It states the alignment of the pool's blocks; lower it for an address inside a block.
struct Layout : tenon_layout {
  // Row-major.
  Layout(tenon_type element, const std::vector<int64_t>& extents) : tenon_layout() {
    if (extents.size() > TENON_MAX_RANK) {
      throw Exception(TENON_INVALID_ARGUMENT, "the rank is above TENON_MAX_RANK");
    }
    type = element;
    rank = static_cast<uint32_t>(extents.size());
    alignment = TENON_MIN_ALIGNMENT;
    uint64_t stride = 1;
    for (uint32_t axis = rank; axis-- > 0;) {
      shape[axis] = extents[axis];
      strides[axis] = static_cast<int64_t>(stride);
      stride *= static_cast<uint64_t>(extents[axis]);
    }
  }

  // The same shape, packed with axis 1 varying fastest.
  Layout channels_last() const {
    Layout layout(type, std::vector<int64_t>(shape, shape + rank));
    for (uint32_t axis = 2; axis < rank; ++axis) layout.strides[axis] *= shape[1];
    if (rank > 1) layout.strides[1] = 1;
    layout.flags = flags;
    layout.alignment = alignment;
    return layout;
  }

  // The same shape, broadcast from one packed value for each position on the axis, as a bias is.
  Layout along(uint32_t axis) const {
    Layout layout = *this;
    for (uint32_t other = 0; other < rank; ++other) layout.strides[other] = other == axis;
    return layout;
  }

  Layout constant() const {
    Layout layout = *this;
    layout.flags |= TENON_LAYOUT_CONSTANT;
    return layout;
  }
};

struct Problem : tenon_problem {
  explicit Problem(tenon_op operation) { tenon_problem_init(this, operation); }
};

struct OwnCandidate : tenon_own_candidate {
  OwnCandidate() : tenon_own_candidate() { size = TENON_OWN_CANDIDATE_SIZE; }
};

class Operation : public Owner<tenon_operation, tenon_operation_destroy> {
 public:
  // OUT, A, B, C, BIAS, SIDE.
  using Operands = std::array<tenon_address, TENON_OPERAND_COUNT>;

  using Owner::Owner;
  Operation() = default;
  Operation(Device device, const tenon_problem& problem,
            const tenon_tuning_options& options = TuningOptions())
      : Owner(detail::result_of<tenon_operation*>(tenon_operation_create, device.get(), &problem,
                                                  &options)) {}

  static std::vector<Operation> many(Device device, const std::vector<Problem>& problems,
                                     const tenon_tuning_options& options = TuningOptions()) {
    std::vector<tenon_operation*> handles(problems.size());
    std::vector<Operation> operations;
    operations.reserve(problems.size());
    check(tenon_operation_create_many(device.get(), pointers<tenon_problem>(problems).data(),
                                      static_cast<uint32_t>(problems.size()), &options,
                                      handles.data()));
    for (tenon_operation* handle : handles) operations.emplace_back(handle);
    return operations;
  }

  static Operation with_own(Device device, const tenon_problem* problem, const std::string& key,
                            const std::vector<OwnCandidate>& candidates,
                            const tenon_tuning_options& options = TuningOptions()) {
    return Operation(detail::result_of<tenon_operation*>(
        tenon_operation_create_with_own, device.get(), problem, key.c_str(),
        pointers<tenon_own_candidate>(candidates).data(), static_cast<uint32_t>(candidates.size()),
        &options));
  }

  static bool is_supported(Device device, const tenon_problem& problem) {
    return detail::result_of<uint32_t>(tenon_operation_supported, device.get(), &problem) != 0;
  }

  tenon_tuning_report report() const {
    tenon_tuning_report report{};
    report.size = TENON_TUNING_REPORT_SIZE;
    check(tenon_operation_report(get(), &report));
    return report;
  }

  void pack(const Stream& stream, const Operands& operands) const {
    check(tenon_operation_pack(get(), stream.get(), operands.data()));
  }
  void run(const Stream& stream, const Operands& operands, tenon_address workspace = 0) const {
    check(tenon_operation_run(get(), stream.get(), operands.data(), workspace));
  }

 private:
  template <class Base, class Item>
  static std::vector<const Base*> pointers(const std::vector<Item>& items) {
    std::vector<const Base*> result;
    result.reserve(items.size());
    for (const Item& item : items) result.push_back(&item);
    return result;
  }
};

}  // namespace cpp
}  // namespace tenon
