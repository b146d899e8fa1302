#include "conformance/operations/candidates.hpp"

#include <algorithm>
#include <thread>

#include "conformance/operations/inputs.hpp"
#include "conformance/operations/names.hpp"
#include "support/operand_name.hpp"

namespace tenon::conformance {
namespace {

struct Listing {
  std::vector<tenon_candidate> candidates;
  std::thread::id thread = std::this_thread::get_id();
  bool stayed_on_thread = true;
};

uint32_t collect(void* user, const tenon_candidate* given) {
  auto& listing = *static_cast<Listing*>(user);
  listing.stayed_on_thread &= listing.thread == std::this_thread::get_id();
  tenon_candidate& candidate =
      listing.candidates.emplace_back(tenon_candidate{TENON_CANDIDATE_SIZE});
  tenon_struct_copy(&candidate, given);
  candidate.size = given->size;
  return 1;
}

}  // namespace

std::vector<Candidate> list_candidates(Device& device, const tenon_problem& problem) {
  Listing listing;
  CALL(device, operations.list, &problem, collect, &listing);
  demand(listing.stayed_on_thread, "operations.list must call the sink on the caller's thread");
  std::vector<Candidate> candidates;
  for (const tenon_candidate& given : listing.candidates) {
    demand(given.size >= TENON_SIZE_THROUGH(tenon_candidate, id),
           "a candidate's size is {}, too small to hold its id", given.size);
    const std::string id = checked_text(given.id, "a candidate's id");
    demand(!id.empty() && std::ranges::all_of(id, [](char c) { return c >= ' ' && c <= '~'; }),
           "the id \"{}\" is not printable ASCII", id);
    demand(std::ranges::count(candidates, id, &Candidate::id) == 0, "the id \"{}\" is listed twice",
           id);
    demand(!(problem.flags & TENON_PROBLEM_DETERMINISTIC) ||
               (given.flags & TENON_CANDIDATE_DETERMINISTIC),
           "\"{}\" is not deterministic, and is listed for a problem that asks for it", id);
    candidates.push_back({id, given.flags, given.workspace_bytes});
  }
  return candidates;
}

std::vector<Sample> find_samples(Device& device, size_t most) {
  std::vector<Sample> samples;
  for (const Case& test : all_cases()) {
    const auto same_op = [&](const Sample& sample) {
      return sample.test.problem.op == test.problem.op;
    };
    if (samples.size() == most || !is_small(test.problem) || (test.values != Values::kOrdinary) ||
        std::ranges::any_of(samples, same_op))
      continue;
    set_subject(describe_problem(test.problem));
    std::vector<Candidate> candidates = list_candidates(device, test.problem);
    if (!candidates.empty()) samples.push_back({test, std::move(candidates)});
  }
  if (samples.empty()) throw NotOffered("no candidates for any small problem");
  return samples;
}

Prepared prepare(Device& device, const tenon_problem& problem, const Candidate& candidate,
                 ByteView compiled) {
  Prepared prepared;
  tenon_plugin_operation* operation = nullptr;
  tenon_problem lent_problem = problem;
  std::string lent_id = candidate.id;
  Bytes lent_code(compiled.begin(), compiled.end());
  const Outcome outcome = TRY(device, operations.prepare, &lent_problem, lent_id.c_str(),
                              lent_code.data(), lent_code.size(), &operation, &prepared.info);
  // A plugin that kept a borrowed pointer now finds nothing behind it.
  explicit_bzero(&lent_problem, sizeof lent_problem);
  explicit_bzero(lent_id.data(), lent_id.size());
  std::ranges::fill(lent_code, 0);
  if (outcome.status == TENON_UNSUPPORTED && compiled.empty()) return prepared;
  outcome.expect(TENON_OK, compiled.empty() ? "a listed id" : "its own compiled form");
  demand(operation != nullptr, "operations.prepare gave a null operation");
  prepared.operation = {
      operation, [&device, operation] { CALL_PLAIN(device, operations.release, operation); }};

  const tenon_operation_info& info = prepared.info;
  demand(info.flags == candidate.flags, "prepare: expected the listed flags {:#x}, saw {:#x}",
         candidate.flags, info.flags);
  demand(info.workspace_bytes <= candidate.workspace_bytes,
         "prepare: expected no more than the listed {} bytes of workspace, saw {}",
         candidate.workspace_bytes, info.workspace_bytes);
  for (tenon_operand operand = 0; operand < TENON_OPERAND_COUNT; ++operand) {
    if (info.packed_bytes[operand] == 0) continue;
    demand(problem.operands[operand].flags & TENON_LAYOUT_CONSTANT,
           "prepare asks to pack {}, which is not a constant", operand_name(operand));
    demand(device.table.operations.pack, "prepare asks to pack {}, and the slot pack is absent",
           operand_name(operand));
  }
  return prepared;
}

}  // namespace tenon::conformance
