#pragma once

#include "hal/src/program/loaded_function.hpp"
#include "hal/src/program/module.hpp"

namespace tenon::program {

struct LoadSettings {
  tenon_type computed_as = TENON_F32;
  tenon_math math = TENON_MATH_EXACT;
  bool is_deterministic = false;
  uint64_t workspace_cap = 0;  // 0 for the default
  TuningOptions tuning;
};

// Brings functions of one module to a device, all or none.
class Load {
 public:
  // Optimises and plans them. It takes no device memory and tunes nothing.
  Load(Device& device, uint32_t lanes, std::vector<Function> functions,
       const std::shared_ptr<SharedValues>& module, LoadSettings settings);

  uint64_t cost() const;

  // Charges, tunes and uploads, while no other load of the manager does.
  std::vector<Program> finish(Ledger& ledger);

 private:
  struct Part {
    Function function;
    Program program;
    uint64_t workspace_cap = 0;
    int64_t growth = 0;  // of the device's constants, beyond the one plain copy that is charged
  };

  uint64_t own_cost(const Part& part) const;
  void charge(Ledger& ledger);
  std::vector<std::shared_ptr<const Choice>> choose_within(uint64_t cap, Device& device,
                                                           std::span<const tenon_problem> problems);
  void choose_candidates(Side side);
  void charge_raised_caps(Ledger& ledger);
  void upload_constants(Part& part, const std::vector<bool>& wanted);
  void pack_constants(Part& part);
  void charge_growth(Ledger& ledger);

  Device& device_;
  uint32_t lanes_;
  LoadSettings settings_;
  std::vector<Part> parts_;
  uint32_t problems_done_ = 0;
};

}  // namespace tenon::program
