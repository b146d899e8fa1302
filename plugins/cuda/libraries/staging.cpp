#include "plugins/cuda/libraries/staging.hpp"

#include <algorithm>
#include <cstring>

#include "plugins/common/log.hpp"
#include "plugins/cuda/nvrtc.hpp"
#include "plugins/gpu/kernels/providers.hpp"
#include "support/bytes.hpp"
#include "support/layout.hpp"

namespace tenon::cuda {
namespace {

using Bytes = std::span<const std::byte>;

constexpr uint32_t kStagedAlignment = 256;

// The compiled results of an operation's parts are kept in a row, each after its length.
void append_piece(gpu::Image& whole, const tenon_operation_info& part) {
  const auto length = std::as_bytes(std::span(&part.compiled_bytes, 1));
  const auto* piece = static_cast<const std::byte*>(part.compiled);
  whole.insert(whole.end(), length.begin(), length.end());
  whole.insert(whole.end(), piece, piece + part.compiled_bytes);
}

Bytes take_piece(Bytes& whole) {
  uint64_t length = 0;
  if (whole.size() < sizeof length) return {};
  std::memcpy(&length, whole.data(), sizeof length);
  const Bytes rest = whole.subspan(sizeof length);
  if (length > rest.size()) return {};
  whole = rest.subspan(length);
  return rest.first(length);
}

// A library loads a kernel when it first runs it, which takes milliseconds, allocates and may wait.
// Recording a run that is never replayed moves that here, where many threads share the work.
void load_kernels(gpu::Operation& operation, const tenon_problem& problem) {
  constexpr tenon_address kNowhere = tenon_address{1} << 40;
  std::array<tenon_address, TENON_OPERAND_COUNT> operands{};
  for (tenon_operand operand = 0; operand < TENON_OPERAND_COUNT; ++operand) {
    if (is_present(problem.operands[operand])) operands[operand] = (2 + operand) * kNowhere;
  }
  const std::unique_ptr<gpu::driver::OpaqueStream, decltype(&gpu::driver::destroy_stream)> own(
      gpu::driver::create_stream(), gpu::driver::destroy_stream);
  gpu::Stream stream{own.get()};
  gpu::driver::begin_capture(stream.native);
  try {
    operation.run(stream, operands, operation.info.workspace_bytes ? kNowhere : 0);
  } catch (const Error& error) {
    plugin::log(TENON_LOG_DEBUG, fmt::format("a rehearsal failed: {}", error.what()));
  }
  gpu::driver::destroy_graph(gpu::driver::end_capture(stream.native));
}

}  // namespace

class Staging::StagedOperation final : public gpu::Operation {
 public:
  StagedOperation(gpu::Device& device, const Staging& staging, std::unique_ptr<gpu::Operation> core,
                  Bytes compiled)
      : relocations_(staging.relocations_),
        staged_bytes_(staging.staged_bytes_),
        core_(std::move(core)) {
    append_piece(compiled_, core_->info);
    for (tenon_operand operand = 0; operand < kMovable; ++operand) {
      if (!staging.needs_pass(operand)) continue;
      passes_[operand] = gpu::make_pass(device, staging.pass_for(operand), take_piece(compiled));
      append_piece(compiled_, passes_[operand]->info);
      if (relocations_[operand].packed) info.packed_bytes[operand] = relocations_[operand].bytes;
    }
    info.flags = core_->info.flags;
    info.workspace_bytes = staging.workspace_bytes(core_->info.workspace_bytes);
    info.compiled = compiled_.data();
    info.compiled_bytes = compiled_.size();
  }

  void run(gpu::Stream& stream, plugin::Operands operands, tenon_address workspace) override {
    std::array<tenon_address, TENON_OPERAND_COUNT> staged{};
    std::ranges::copy(operands, staged.begin());
    for (tenon_operand operand = 0; operand < kMovable; ++operand) {
      const Relocation& relocation = relocations_[operand];
      if (relocation.bytes == 0 || relocation.packed) continue;
      staged[operand] = workspace + relocation.offset;
      if (operand != TENON_OUT) copy_in(stream, operand, staged[operand], operands[operand]);
    }
    core_->run(stream, staged, core_->info.workspace_bytes ? workspace + staged_bytes_ : 0);
    if (!passes_[TENON_OUT]) return;
    const tenon_address result = staged[TENON_OUT] + relocations_[TENON_OUT].origin_bytes;
    const std::array<tenon_address, TENON_OPERAND_COUNT> last{
        operands[TENON_OUT], result, 0, 0, operands[TENON_BIAS], operands[TENON_SIDE]};
    passes_[TENON_OUT]->run(stream, last, 0);
  }

  void pack(gpu::Stream& stream, tenon_operand operand, tenon_address to,
            tenon_address from) override {
    require(operand < kMovable && relocations_[operand].packed,
            "the operation does not pack operand {}", operand);
    copy_in(stream, operand, to, from);
  }

 private:
  void copy_in(gpu::Stream& stream, tenon_operand operand, tenon_address to, tenon_address from) {
    const Relocation& relocation = relocations_[operand];
    if (relocation.padded) gpu::driver::fill(stream.native, to, relocation.bytes / 4, 0, 4);
    const std::array<tenon_address, TENON_OPERAND_COUNT> copy{to + relocation.origin_bytes, from};
    passes_[operand]->run(stream, copy, 0);
  }

  std::array<Relocation, kMovable> relocations_;
  uint64_t staged_bytes_;
  std::unique_ptr<gpu::Operation> core_;
  std::array<std::unique_ptr<gpu::Operation>, kMovable> passes_;
  gpu::Image compiled_;
};

bool has_epilogue(const tenon_problem& problem) {
  return is_present(problem.operands[TENON_BIAS]) || is_present(problem.operands[TENON_SIDE]) ||
         problem.activation != TENON_ACTIVATION_NONE;
}

void Staging::relocate(tenon_operand operand, const tenon_layout& layout, int64_t origin) {
  const tenon_layout& given = problem_.operands[operand];
  Relocation& relocation = relocations_[operand];
  relocation = {.bytes = round_up(span_bytes(layout), kStagedAlignment),
                .offset = staged_bytes_,
                .origin_bytes = static_cast<uint64_t>(origin) * element_bytes(layout.type),
                .packed = operand != TENON_OUT && (given.flags & TENON_LAYOUT_CONSTANT),
                .padded = element_count(layout) != element_count(given)};
  if (!relocation.packed) staged_bytes_ += relocation.bytes;
  core_.operands[operand] = layout;
  core_.operands[operand].alignment = kStagedAlignment;
  if (operand == TENON_OUT) split_epilogue();
}

void Staging::split_epilogue() {
  split_ = has_epilogue(problem_);
  core_.operands[TENON_BIAS] = core_.operands[TENON_SIDE] = {};
  core_.activation = TENON_ACTIVATION_NONE;
}

uint64_t Staging::workspace_bytes(uint64_t cores_own) const { return staged_bytes_ + cores_own; }

bool Staging::has_passes() const {
  return needs_pass(TENON_OUT) || needs_pass(TENON_A) || needs_pass(TENON_B);
}

bool Staging::is_possible(const gpu::Device& device) const {
  return !has_passes() || can_compile_for(device.limits());
}

bool Staging::needs_pass(tenon_operand operand) const {
  return relocations_[operand].bytes != 0 || (operand == TENON_OUT && split_);
}

tenon_problem Staging::pass_for(tenon_operand operand) const {
  const tenon_layout& given = problem_.operands[operand];
  tenon_layout staged = core_.operands[operand];
  std::ranges::copy(given.shape, staged.shape);
  while (relocations_[operand].origin_bytes % staged.alignment != 0) staged.alignment /= 2;

  tenon_problem pass = problem_;
  pass.scale = 1;
  if (operand != TENON_OUT || !split_) tenon_problem_init(&pass, TENON_OP_COPY);
  pass.operands[TENON_OUT] = operand == TENON_OUT ? given : staged;
  pass.operands[TENON_A] = operand == TENON_OUT ? staged : given;
  pass.operands[TENON_A].flags = 0;
  pass.operands[TENON_B] = {};
  return pass;
}

std::unique_ptr<gpu::Operation> Staging::prepare(gpu::Device& device, Bytes compiled,
                                                 const MakeCore& make_core) const {
  auto core = make_core(has_passes() ? take_piece(compiled) : compiled);
  if (core) load_kernels(*core, core_);
  if (!core || !has_passes()) return core;
  return std::make_unique<StagedOperation>(device, *this, std::move(core), compiled);
}

}  // namespace tenon::cuda
