#include "tests/kernels/rig.hpp"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "conformance/operations/inputs.hpp"

namespace tenon::gpu {

// The tests make their own providers.
std::unique_ptr<Providers> make_providers(Device&) { return nullptr; }

}  // namespace tenon::gpu

namespace tenon::gpu::kernels {
namespace {

using conformance::Bytes;
using conformance::Random;

constexpr int64_t kPeriod = 262139;  // a prime, so that an offset that wraps finds another value
constexpr uint64_t kMostReadAtOnce = 64 * kMiB;

Bytes values_for(const conformance::Case& test, tenon_operand operand) {
  const tenon_layout& layout = test.problem.operands[operand];
  Random random(operand, test.name);
  if (span_bytes(layout) <= 2 * kMiB) {
    Bytes whole(span_bytes(layout));
    conformance::fill_input(test, operand, random, whole.data());
    return whole;
  }
  Bytes pattern(kPeriod * element_bytes(layout.type));
  for (int64_t i = 0; i < kPeriod; ++i) {
    is_float(layout.type) ? store_real(layout.type, pattern.data(), i, random.real(-1, 1))
                          : store_integer(layout.type, pattern.data(), i, random.between(0, 99));
  }
  return pattern;
}

// With TENON_TEST_IMAGES naming a folder, one process compiles a kernel and later ones load it.
std::unique_ptr<Operation> prepare(Provider& provider, const tenon_problem& problem,
                                   const Plan& plan) {
  const char* folder = std::getenv("TENON_TEST_IMAGES");
  if (!folder) return provider.prepare(problem, plan.candidate.id, {});
  const std::string path = fmt::format("{}/{:x}", folder, std::hash<std::string>()(plan.source()));
  const Bytes kept = std::filesystem::exists(path) ? conformance::read_file(path) : Bytes();
  auto operation = provider.prepare(problem, plan.candidate.id, std::as_bytes(std::span(kept)));
  if (kept.empty()) {
    std::ofstream(path, std::ios::binary)
        .write(static_cast<const char*>(operation->info.compiled),
               static_cast<std::streamsize>(operation->info.compiled_bytes));
  }
  return operation;
}

}  // namespace

Device* test_device() {
  static Device* const device = []() -> Device* {
    try {
      if (driver::start() == 0) return nullptr;
    } catch (const Error&) {
      return nullptr;
    }
    auto* first = new Device(0);
    driver::make_current(first->context());
    return first;
  }();
  return device;
}

Stream& test_stream() {
  static Stream stream{driver::create_stream()};
  return stream;
}

// The next buffer may get the same memory, and must not find a right result in it.
Buffer::~Buffer() {
  if (bytes == 0) return;
  EXPECT_NO_THROW(driver::fill(test_stream().native, address, bytes, 0xFF, 1);
                  driver::synchronize(test_stream().native));
  driver::free(address);
}

void Buffer::write(conformance::ByteView pattern) const {
  const driver::Stream stream = test_stream().native;
  driver::copy(stream, TENON_TO_DEVICE, address, address_of(pattern.data()),
               std::min(pattern.size(), bytes));
  for (uint64_t done = pattern.size(); done < bytes; done *= 2) {
    driver::copy(stream, TENON_ON_DEVICE, address + done, address, std::min(done, bytes - done));
  }
}

Bytes Buffer::read(uint64_t offset, uint64_t count) const {
  Bytes contents(count);
  driver::copy(test_stream().native, TENON_TO_HOST, address_of(contents.data()), address + offset,
               count);
  driver::synchronize(test_stream().native);
  return contents;
}

Rig::Rig(const conformance::Case& test) : problem_(test.problem) {
  for (tenon_operand operand = TENON_A; operand < TENON_OPERAND_COUNT; ++operand) {
    buffers_[operand].emplace(span_bytes(problem_.operands[operand]));
    if (is_present(problem_.operands[operand])) set_input(operand, values_for(test, operand));
  }
}

void Rig::set_input(tenon_operand operand, Bytes contents) {
  const Bytes& kept = contents_[operand] = std::move(contents);
  buffers_[operand]->write(kept);
  inputs_[operand] = {kept.data(),
                      std::ssize(kept) / element_bytes(problem_.operands[operand].type)};
}

int Rig::run_plans(Planner planner, std::string_view prefix) {
  const std::unique_ptr<Provider> provider = make_provider(*test_device(), "", planner);
  int count = 0;
  for (const Plan& plan : planner(problem_, test_device()->limits())) {
    if (!plan.candidate.id.starts_with(prefix)) continue;
    run(*prepare(*provider, problem_, plan), plan.candidate.id);
    ++count;
  }
  return count;
}

int Rig::run_first_of(Provider& library) {
  std::vector<std::string> ids;
  const tenon_candidate_sink keep = [](void* list, const tenon_candidate* candidate) -> uint32_t {
    auto& kept = *static_cast<std::vector<std::string>*>(list);
    if (candidate->workspace_bytes <= 8 * kGiB) kept.emplace_back(candidate->id);
    return kept.size() < 3;
  };
  plugin::CandidateSink sink(problem_, keep, &ids);
  sink.start(library.name());
  library.list(problem_, sink);
  for (const std::string& id : ids) {
    run(*library.prepare(problem_, id.substr(id.find('/') + 1), {}), id);
  }
  return static_cast<int>(ids.size());
}

void Rig::run(Operation& operation, const std::string& id) {
  SCOPED_TRACE(id);
  // A sanitizer's report names only `tenon_run`, and follows this line.
  fmt::print("kernel {}\n", id);
  std::fflush(stdout);
  const tenon_layout& layout = problem_.operands[TENON_OUT];
  const Buffer out(span_bytes(layout));
  const Buffer workspace(operation.info.workspace_bytes);
  const Buffer packed(operation.info.packed_bytes[TENON_B]);
  std::array<tenon_address, TENON_OPERAND_COUNT> operands{out.address};
  for (tenon_operand operand = TENON_A; operand < TENON_OPERAND_COUNT; ++operand) {
    operands[operand] = buffers_[operand]->address;
  }
  if (packed.bytes != 0) {
    operation.pack(test_stream(), TENON_B, packed.address, operands[TENON_B]);
    operands[TENON_B] = packed.address;
  }
  operation.run(test_stream(), operands, workspace.address);
  compare(out, operation.info.flags);
}

void Rig::compare(const Buffer& out, tenon_candidate_flags flags) {
  const tenon_layout& layout = problem_.operands[TENON_OUT];
  const int64_t count = element_count(layout);
  if (samples_.empty()) {
    Random random(count);
    for (int i = 0; i < 24; ++i) {
      const int64_t element = i == 0 ? 0 : i == 1 ? count - 1 : random.between(0, count - 1);
      samples_[element] = reference::evaluate(problem_, inputs_, element);
    }
  }
  // Reading all of OUT lets initcheck find an element that was never written.
  const bool at_once = span_elements(layout) == count && out.bytes <= kMostReadAtOnce;
  const Bytes whole = at_once ? out.read(0, out.bytes) : Bytes();
  const uint32_t width = element_bytes(layout.type);
  for (const auto& [element, expected] : samples_) {
    const uint64_t offset = offset_of(layout, index_of(layout, element)) * width;
    const Bytes one = at_once ? Bytes() : out.read(offset, width);
    ASSERT_TRUE(
        reference::matches(problem_, flags, expected, at_once ? &whole[offset] : one.data(), 0))
        << "element " << element << " of " << describe(layout);
  }
}

}  // namespace tenon::gpu::kernels
