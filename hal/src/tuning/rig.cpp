#include "hal/src/tuning/rig.hpp"

#include <algorithm>
#include <cmath>

#include "hal/src/copy/copy.hpp"
#include "hal/src/memory/buffer.hpp"

namespace tenon {
namespace {

constexpr uint64_t kGuardBytes = 32 * kKiB;
constexpr uint64_t kAlignment = 256;  // the most that a canonical problem states
constexpr uint8_t kScratchPoison = 0xFF;

// Lays ranges one after another, each with guard bands of its own.
class Floor {
 public:
  explicit Floor(uint64_t boundary) : boundary_(boundary) {}

  uint64_t take(uint64_t bytes, uint64_t misalignment = 0) {
    const uint64_t place = round_up(end_ + kGuardBytes, boundary_) + misalignment;
    // A plugin may state any size; no device has this much.
    end_ = std::min(place + std::min(bytes, kEndless) + kGuardBytes, kEndless);
    return place;
  }
  uint64_t end() const { return end_; }

 private:
  static constexpr uint64_t kEndless = uint64_t{1} << 60;
  uint64_t boundary_;
  uint64_t end_ = 0;
};

}  // namespace

Rig::Rig(Device& device, Stream* lent)
    : device_(device), stream_(lent ? *lent : own_stream_.emplace(device)) {}

Rig::~Rig() { stream_.link()->drain(); }

bool Rig::mount(const TestData& data, std::span<const PreparedOperation* const> operations) {
  stream_.synchronize();
  data_ = &data;
  const uint64_t boundary = device_.info().alignment;
  Floor floor(boundary);
  const auto place = [&](tenon_operand operand) {
    const tenon_layout& layout = data.problem().operands[operand];
    if (is_present(layout))
      tensors_[operand] = floor.take(span_bytes(layout), layout.alignment % kAlignment);
  };
  tensors_ = {};
  for (tenon_operand operand = TENON_A; operand < TENON_OPERAND_COUNT; ++operand) place(operand);
  mounted_.clear();
  uint64_t workspace_bytes = 0;
  for (const PreparedOperation* operation : operations) {
    Mounted& added = mounted_.emplace_back(Mounted{operation});
    for (tenon_operand operand = TENON_A; operand < TENON_OPERAND_COUNT; ++operand) {
      if (const uint64_t bytes = operation->packed_bytes(operand))
        added.packed[operand] = floor.take(bytes);
    }
    workspace_bytes = std::max(workspace_bytes, operation->workspace_bytes());
  }
  // Last, so that a candidate that writes far past its output meets only scratch.
  place(TENON_OUT);
  workspace_ = floor.take(workspace_bytes);
  if (!reserve(floor.end() + boundary)) return false;
  base_ = round_up(memory_.address(), boundary);
  write_inputs();
  return true;
}

bool Rig::reserve(uint64_t bytes) {
  if (bytes <= memory_.bytes()) return true;
  if (bytes > device_.info().memory_bytes) return false;
  memory_ = {};
  for (const bool trims : {false, true}) {
    if (trims) trim_default_pool(device_);
    try {
      memory_ = Allocation(device_, bytes);
      return true;
    } catch (const Error& error) {
      if (error.status() != TENON_OUT_OF_MEMORY) throw;
    }
  }
  return false;
}

// Poison lies round the inputs too, so that a read past one spoils the result.
void Rig::write_inputs() {
  stream_.synchronize();
  for (tenon_operand operand = TENON_A; operand < TENON_OPERAND_COUNT; ++operand) {
    const tenon_layout& layout = data_->problem().operands[operand];
    if (!is_present(layout)) continue;
    const tenon_address start = base_ + tensors_[operand];
    const uint64_t bytes = span_bytes(layout);
    const std::span<const std::byte> pattern = data_->pattern(operand);
    upload(device_, start, pattern.data(), pattern.size());
    for (uint64_t done = pattern.size(); done < bytes; done *= 2) {
      copy_directly(stream_, TENON_ON_DEVICE, start + done, start, std::min(done, bytes - done));
    }
    fill(stream_, start - kGuardBytes, kGuardBytes, poison_for(layout.type));
    fill(stream_, start + bytes, kGuardBytes, poison_for(layout.type));
  }
  inputs_are_fresh_ = true;
}

Rig::Mounted& Rig::mounted(const PreparedOperation& operation) {
  return *std::ranges::find(mounted_, &operation, &Mounted::operation);
}

void Rig::run(const PreparedOperation& operation) {
  Mounted& places = mounted(operation);
  OperandAddresses operands{};
  for (tenon_operand operand = 0; operand < TENON_OPERAND_COUNT; ++operand) {
    if (tensors_[operand]) operands[operand] = base_ + tensors_[operand];
    const uint64_t packed = places.packed[operand];
    if (!packed) continue;
    if (!places.is_packed) {
      poison(packed, operation.packed_bytes(operand), kScratchPoison);
      operation.pack(stream_, operand, base_ + packed, operands[operand]);
    }
    operands[operand] = base_ + packed;
  }
  places.is_packed = true;
  inputs_are_fresh_ = false;
  operation.run(stream_, operands, workspace());
}

std::string Rig::find_fault(const PreparedOperation& operation, const Answers& answers) {
  // Another candidate may have spoiled what this one reads.
  if (!inputs_are_fresh_) write_inputs();
  mounted(operation).is_packed = false;
  const tenon_layout& out = data_->problem().operands[TENON_OUT];
  const uint64_t workspace_bytes = operation.workspace_bytes();
  poison(tensors_[TENON_OUT], span_bytes(out), poison_for(out.type));
  poison(workspace_, workspace_bytes, kScratchPoison);
  run(operation);
  stream_.synchronize();
  if (!guards_hold(tensors_[TENON_OUT], span_bytes(out), poison_for(out.type))) {
    return "it writes outside its output";
  }
  if (!guards_hold(workspace_, workspace_bytes, kScratchPoison)) {
    return "it writes outside its workspace";
  }
  for (tenon_operand operand = TENON_A; operand < TENON_OPERAND_COUNT; ++operand) {
    if (!input_holds(operand)) return "it changes an input";
    if (!guards_hold(mounted(operation).packed[operand], operation.packed_bytes(operand),
                     kScratchPoison)) {
      return "it writes outside a packed constant";
    }
  }
  std::string fault = answers.find_fault(operation.flags(), [&](uint64_t offset, uint64_t bytes) {
    return read(tensors_[TENON_OUT] + offset, bytes);
  });
  return fault.empty() && loses_nan(operation) ? "its activation turns NaN into a number" : fault;
}

// A ReLU that is written as a plain maximum hides a diverging network from its user.
bool Rig::loses_nan(const PreparedOperation& operation) {
  const tenon_problem& problem = data_->problem();
  const tenon_layout& a = problem.operands[TENON_A];
  const tenon_type type = problem.operands[TENON_OUT].type;
  if (problem.activation == TENON_ACTIVATION_NONE || !is_float(type) || !data_->takes_nan_from_a(0))
    return false;
  fill(stream_, base_ + tensors_[TENON_A], span_bytes(a), poison_for(a.type));
  mounted(operation).is_packed = operation.packed_bytes(TENON_A) == 0;
  run(operation);
  stream_.synchronize();
  const bool is_lost =
      !std::isnan(load_real(type, read(tensors_[TENON_OUT], element_bytes(type)), 0));
  // Later races must not be timed on NaN.
  if (is_lost) write_inputs();
  return is_lost;
}

void Rig::poison(uint64_t place, uint64_t bytes, uint8_t byte) {
  if (bytes) fill(stream_, base_ + place - kGuardBytes, bytes + 2 * kGuardBytes, byte);
}

bool Rig::guards_hold(uint64_t place, uint64_t bytes, uint8_t byte) {
  return bytes == 0 ||
         std::ranges::all_of(std::array{place - kGuardBytes, place + bytes}, [&](uint64_t guard) {
           const std::byte* seen = read(guard, kGuardBytes);
           return seen[0] == std::byte{byte} && std::memcmp(seen, seen + 1, kGuardBytes - 1) == 0;
         });
}

// Compares its first and its last period.
bool Rig::input_holds(tenon_operand operand) {
  const std::span<const std::byte> pattern = data_->pattern(operand);
  if (pattern.empty()) return true;
  const uint64_t last = span_bytes(data_->problem().operands[operand]) - pattern.size();
  const auto holds_at = [&](uint64_t offset) {
    const std::byte* seen = read(tensors_[operand] + offset, pattern.size());
    const uint64_t phase = offset % pattern.size();
    return std::memcmp(seen, &pattern[phase], pattern.size() - phase) == 0 &&
           std::memcmp(seen + pattern.size() - phase, pattern.data(), phase) == 0;
  };
  return holds_at(0) && (last == 0 || holds_at(last));
}

const std::byte* Rig::read(uint64_t place, uint64_t bytes) {
  if (device_.has(TENON_FEATURE_HOST_ADDRESSABLE)) return pointer_at(base_ + place);
  if (!window_) window_ = allocate_pinned(device_, Answers::kMostBytesRead);
  copy_directly(stream_, TENON_TO_HOST, address_of(window_->data()), base_ + place, bytes);
  stream_.synchronize();
  return window_->data();
}

uint64_t extra_bytes(const PreparedOperation& operation) {
  uint64_t bytes = operation.workspace_bytes();
  for (tenon_operand operand = TENON_A; operand < TENON_OPERAND_COUNT; ++operand) {
    bytes += operation.packed_bytes(operand);
  }
  return bytes;
}

}  // namespace tenon
