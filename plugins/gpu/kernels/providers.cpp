#include "plugins/gpu/kernels/providers.hpp"

#include <algorithm>
#include <cstring>

#include "plugins/gpu/kernels/planners.hpp"

namespace tenon::gpu::kernels {
namespace {

// One source, compiled and loaded once for all the operations that use it at the same time.
class Code {
 public:
  static std::shared_ptr<Code> of(const Device& device, const std::string& source,
                                  std::span<const std::byte> compiled) {
    const std::shared_ptr<Code> code = find_or_add(device, source);
    const std::lock_guard lock(code->mutex_);
    if (!code->library_) code->load(device, source, compiled);
    return code;
  }

  const Kernel& kernel(const char* entry) { return library_->find(entry); }
  const Image& image() const { return image_; }

 private:
  static std::shared_ptr<Code> find_or_add(const Device& device, const std::string& source) {
    struct Known {
      std::mutex mutex;
      std::map<std::pair<const Device*, std::string>, std::weak_ptr<Code>> codes;
    };
    static auto& known = *new Known;  // operations may be prepared after `main` returns
    const std::lock_guard lock(known.mutex);
    std::erase_if(known.codes, [](const auto& entry) { return entry.second.expired(); });
    std::weak_ptr<Code>& slot = known.codes[{&device, source}];
    std::shared_ptr<Code> code = slot.lock();
    if (!code) slot = code = std::make_shared<Code>();
    return code;
  }

  // An image ends with the hash of its source, so that one kept from another build is never run.
  void load(const Device& device, const std::string& source, std::span<const std::byte> compiled) {
    const size_t hash = std::hash<std::string>()(source);
    const auto mark = std::as_bytes(std::span(&hash, 1));
    if (compiled.size() > mark.size() && std::ranges::equal(compiled.last(mark.size()), mark)) {
      image_.assign(compiled.begin(), compiled.end());
    } else {
      image_ = compile(source, device.limits()) + Image(mark.begin(), mark.end());
    }
    library_.emplace(device, std::span(image_).first(image_.size() - mark.size()));
  }

  std::mutex mutex_;
  Image image_;
  std::optional<Library> library_;
};

class PlannedOperation : public Operation {
 public:
  PlannedOperation(const Device& device, Plan plan, std::span<const std::byte> compiled)
      : plan_(std::move(plan)), code_(Code::of(device, plan_.source(), compiled)) {
    for (Step& step : plan_.steps) {
      step.launch.overlaps_previous = device.limits().overlaps_launches;
      kernels_.push_back(&code_->kernel(step.entry));
    }
    info.flags = plan_.candidate.flags;
    info.workspace_bytes = plan_.candidate.workspace_bytes;
    info.packed_bytes[TENON_B] = plan_.packed_bytes;
    info.compiled = code_->image().data();
    info.compiled_bytes = code_->image().size();
  }

  void run(Stream& stream, plugin::Operands operands, tenon_address workspace) override {
    Arguments arguments{.workspace = workspace};
    std::ranges::copy(operands, arguments.operands.begin());
    for (size_t i = 0; i < kernels_.size(); ++i) {
      if (plan_.launch) {
        plan_.launch(*kernels_[i], stream, plan_.steps[i].launch, arguments);
      } else {
        kernels_[i]->launch(stream, plan_.steps[i].launch, arguments);
      }
    }
  }

  void pack(Stream& stream, tenon_operand operand, tenon_address to, tenon_address from) override {
    require(plan_.pack && operand == TENON_B, "the operation does not pack operand {}", operand);
    const Kernel& kernel = code_->kernel(plan_.pack->entry);
    kernel.launch(stream, plan_.pack->launch, Arguments{{to, from}});
    // A run reads packed weights before it waits for the kernel ahead of it. With no operands this
    // launch does nothing, and starts only when the packing is done, so it may be that kernel.
    kernel.launch(stream, Launch{}, Arguments{});
  }

 private:
  Plan plan_;
  std::shared_ptr<Code> code_;
  std::vector<const Kernel*> kernels_;
};

class PlanningProvider : public Provider {
 public:
  PlanningProvider(Device& device, std::string_view name, Planner planner)
      : device_(device), name_(name), planner_(planner) {}

  std::string_view name() const override { return name_; }

  void list(const tenon_problem& problem, plugin::CandidateSink& sink) override {
    for (const Plan& plan : planner_(problem, device_.limits())) {
      if (!sink.offer(plan.candidate)) return;
    }
  }

  std::unique_ptr<Operation> prepare(const tenon_problem& problem, std::string_view id,
                                     std::span<const std::byte> compiled) override {
    for (Plan& plan : planner_(problem, device_.limits())) {
      if (plan.candidate.id != id) continue;
      return std::make_unique<PlannedOperation>(device_, std::move(plan), compiled);
    }
    return nullptr;
  }

 private:
  Device& device_;
  std::string_view name_;
  Planner planner_;
};

}  // namespace

std::unique_ptr<Provider> make_provider(Device& device, std::string_view name, Planner planner) {
  return std::make_unique<PlanningProvider>(device, name, planner);
}

}  // namespace tenon::gpu::kernels

namespace tenon::gpu {

std::unique_ptr<Provider> make_portable_kernels(Device& device) {
  return kernels::make_provider(device, "tenon", kernels::plan_portable);
}

std::unique_ptr<Operation> make_pass(Device& device, const tenon_problem& problem,
                                     std::span<const std::byte> compiled) {
  return std::make_unique<kernels::PlannedOperation>(
      device, kernels::plan_elementwise(problem).front(), compiled);
}

}  // namespace tenon::gpu
