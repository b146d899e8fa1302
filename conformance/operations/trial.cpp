#include "conformance/operations/trial.hpp"

#include <algorithm>
#include <atomic>
#include <optional>

#include "conformance/driver/threads.hpp"
#include "conformance/operations/fence.hpp"
#include "conformance/operations/inputs.hpp"
#include "conformance/operations/names.hpp"
#include "conformance/runner/options.hpp"
#include "support/operand_name.hpp"

namespace tenon::conformance {
namespace {

constexpr uint8_t kNanPoison = 0xFF;
constexpr uint8_t kLargePoison = 0x7B;  // finite in every type, so that no RELU or MAX hides it

uint64_t guard_bytes(const Device& device) { return std::max(kGuardBytes, device.info.alignment); }

}  // namespace

PackedConstants::PackedConstants(Device& device, const tenon_problem& problem, const Answer& answer,
                                 const Prepared& prepared)
    : device_(device) {
  const uint64_t guard = guard_bytes(device);
  for (tenon_operand operand = 0; operand < TENON_OPERAND_COUNT; ++operand) {
    const uint64_t bytes = prepared.info.packed_bytes[operand];
    if (bytes == 0) continue;
    Bytes before = random_bytes(bytes + 2 * guard);
    memset(&before[guard], kNanPoison, bytes);
    memory_[operand] = device.allocate(before);
    addresses_[operand] = memory_[operand] + guard;

    const Bytes block = answer.before(0);
    const Memory source = device.allocate(block.size() + kGuardBytes);
    const tenon_address start = round_up(source.get(), kGuardBytes);
    device.write(start, block);
    const Stream stream = device.stream();
    CALL(device, operations.pack, stream, prepared.operation, operand, addresses_[operand],
         start + answer.offset(operand));
    device.synchronize(stream);
    device.demand_contents(start, block, "the source of operations.pack");
    // The caller may free the source now.
    device.queue_fill(stream, start + answer.offset(operand), span_bytes(problem.operands[operand]),
                      kNanPoison);

    contents_[operand] = device.read(memory_[operand], before.size());
    memcpy(&before[guard], &contents_[operand][guard], bytes);
    demand_bytes(before, contents_[operand],
                 fmt::format("the guard bands of {} bytes around the {} bytes of packed {}", guard,
                             bytes, operand_name(operand)));
  }
}

void PackedConstants::demand_unchanged() const {
  for (tenon_operand operand = 0; operand < TENON_OPERAND_COUNT; ++operand) {
    if (addresses_[operand] == 0) continue;
    device_.demand_contents(memory_[operand], contents_[operand],
                            "a packed input must be left unchanged");
  }
}

Trial::Trial(Device& device, const tenon_problem& problem, const Answer& answer,
             uint64_t most_workspace)
    : device_(device),
      problem_(problem),
      answer_(answer),
      before_(answer.before(0)),
      memory_(device.allocate(before_.size() + most_workspace + 4 * guard_bytes(device))),
      block_(round_up(memory_.get(), kGuardBytes)),
      workspace_(round_up(block_ + before_.size(), guard_bytes(device))),
      stream_(device.stream()) {}

void Trial::reset(const Prepared& prepared, uint8_t poison) {
  before_ = answer_.before(poison);
  device_.write(block_, before_);
  workspace_bytes_ = prepared.info.workspace_bytes;
  if (workspace_bytes_ == 0) return;
  device_.write(workspace_ + workspace_bytes_, guard_);
  device_.queue_fill(stream_, workspace_, workspace_bytes_, poison);
}

void Trial::reset_behind(Delay& delay) {
  spare_ = device_.allocate(before_);
  device_.write(block_, Bytes(before_.size()));
  delay.queue(stream_);
  device_.queue_copy(stream_, TENON_ON_DEVICE, block_, spare_, before_.size());
}

void Trial::run(const Prepared& prepared, const PackedConstants& packed) {
  tenon_address operands[TENON_OPERAND_COUNT] = {};
  for (tenon_operand operand = 0; operand < TENON_OPERAND_COUNT; ++operand) {
    if (!is_present(problem_.operands[operand])) continue;
    operands[operand] =
        packed.address(operand) ? packed.address(operand) : block_ + answer_.offset(operand);
  }
  CALL(device_, operations.run, stream_, prepared.operation, &operands[0],
       workspace_bytes_ ? workspace_ : 0);
  explicit_bzero(operands, sizeof operands);  // only borrowed
}

void Trial::run_fenced(const Prepared& prepared, const PackedConstants& packed) {
  device_.synchronize(stream_);
  const Fence fence(device_, block_, workspace_ + workspace_bytes_ + guard_.size() - block_);
  for (tenon_operand operand = 0; operand < TENON_OPERAND_COUNT; ++operand) {
    const tenon_layout& layout = problem_.operands[operand];
    if (is_present(layout)) fence.allow(block_ + answer_.offset(operand), span_bytes(layout));
  }
  fence.allow(workspace_, workspace_bytes_);
  run(prepared, packed);
  device_.synchronize(stream_);
}

Bytes Trial::download() {
  device_.synchronize(stream_);
  return device_.read(block_, before_.size());
}

Bytes Trial::finish() {
  const Bytes after = download();
  if (workspace_bytes_ > 0) {
    device_.demand_contents(
        workspace_ + workspace_bytes_, guard_,
        fmt::format("the guard band after {} bytes of workspace", workspace_bytes_));
  }
  return answer_.demand_only_out_changed(after);
}

void Trial::demand_untouched() {
  demand(download() == before_, "a run must be kept while its stream records, and this one ran");
}

namespace {

// The ways to run one candidate. Each compares with the reference, or with the first run's bits.
class Examination {
 public:
  Examination(Device& device, const Case& test, uint64_t most_workspace)
      : device_(device),
        problem_(test.problem),
        seed_(test_random().next()),
        answer_(test, seed_, 0),
        other_answer_(is_small(problem_) ? std::make_optional<Answer>(test, seed_, 1)
                                         : std::nullopt),
        trial_(device, problem_, answer_, most_workspace),
        other_trial_(device, problem_, other_answer(), most_workspace) {}

  void examine(const Candidate& candidate, const Prepared& prepared) {
    flags_ = candidate.flags;
    first_out_.clear();
    begin(candidate, "packing");
    const PackedConstants packed(device_, problem_, answer_, prepared);
    // Recording comes first, since a recordable run may not put off any of its preparation.
    if ((flags_ & TENON_CANDIDATE_RECORDABLE) && device_.has(TENON_FEATURE_GRAPHS)) {
      begin(candidate, "its first run, recorded and replayed");
      run_recorded(prepared, packed);
    }
    begin(candidate, "a plain run");
    run_plainly(prepared, packed);
    begin(candidate, "two runs at once, on two streams");
    run_side_by_side(prepared, packed);
    packed.demand_unchanged();
    if (compiled_of(prepared).empty()) return;
    begin(candidate, "a run after preparing from `compiled`");
    const Prepared again = prepare(device_, problem_, candidate, compiled_of(prepared));
    run_plainly(again, PackedConstants(device_, problem_, answer_, again));
  }

  std::string stage;

 private:
  const Answer& other_answer() const { return other_answer_ ? *other_answer_ : answer_; }

  void begin(const Candidate& candidate, const char* what) {
    stage = fmt::format("candidate \"{}\" (flags {:#x}, workspace {}), in {}", candidate.id,
                        candidate.flags, candidate.workspace_bytes, what);
    set_subject(describe_problem(problem_) + "\n" + stage);
  }

  void judge(const Bytes& out) {
    if (out == first_out_) return;
    answer_.demand_right(out, flags_);
    if (first_out_.empty()) first_out_ = out;
    if (flags_ & TENON_CANDIDATE_DETERMINISTIC) answer_.demand_same_bits(first_out_, out);
  }

  void run_recorded(const Prepared& prepared, const PackedConstants& packed) {
    trial_.reset(prepared, kLargePoison);
    const Graph graph = device_.record(trial_.stream(), [&] { trial_.run(prepared, packed); });
    trial_.demand_untouched();
    for (int replay = 0; replay < 2; ++replay) CALL(device_, graphs.replay, trial_.stream(), graph);
    judge(trial_.finish());
  }

  void run_plainly(const Prepared& prepared, const PackedConstants& packed) {
    trial_.reset(prepared, kNanPoison);
    trial_.run_fenced(prepared, packed);
    judge(trial_.finish());
  }

  void run_side_by_side(const Prepared& prepared, const PackedConstants& packed) {
    trial_.reset(prepared, kLargePoison);
    other_trial_.reset(prepared, 0);
    on_threads(2, [&](unsigned thread) { (thread ? other_trial_ : trial_).run(prepared, packed); });
    const Bytes other_out = other_trial_.finish();
    judge(trial_.finish());
    other_answer_ ? other_answer_->demand_right(other_out, flags_) : judge(other_out);
  }

  Device& device_;
  const tenon_problem& problem_;
  uint64_t seed_;
  Answer answer_;
  std::optional<Answer> other_answer_;
  Trial trial_;
  Trial other_trial_;
  tenon_candidate_flags flags_ = 0;
  Bytes first_out_;
};

// The first few faults in full, and the other candidates by name.
class Faults {
 public:
  void add(const std::string& id, const std::string& text) {
    constexpr int kInFull = 4;
    text_ += count_++ < kInFull ? "\n" + text : fmt::format("\nalso \"{}\"", id);
  }

  void demand_none(const tenon_problem& problem, size_t candidates) const {
    demand(count_ == 0, "{}\n{} of {} candidates failed{}", describe_problem(problem), count_,
           candidates, text_);
  }

 private:
  int count_ = 0;
  std::string text_;
};

std::vector<Prepared> prepare_in_parallel(Device& device, const tenon_problem& problem,
                                          const std::vector<Candidate>& candidates,
                                          Faults& faults) {
  std::vector<Prepared> prepared(candidates.size());
  std::vector<std::string> errors(candidates.size());
  std::atomic<size_t> next = 0;
  const size_t threads = std::max(2U, 2 * usable_cores() / options.jobs);
  on_threads(std::min(threads, candidates.size()), [&](unsigned) {
    for (size_t index = 0; (index = next++) < candidates.size();) {
      set_subject(fmt::format("{}\npreparing, last of all \"{}\"", describe_problem(problem),
                              candidates[index].id));
      try {
        prepared[index] = prepare(device, problem, candidates[index]);
      } catch (const Violation& violation) {
        errors[index] = fmt::format("candidate \"{}\": {}", candidates[index].id, violation.what());
      }
    }
  });
  for (size_t index = 0; index < errors.size(); ++index) {
    if (!errors[index].empty()) faults.add(candidates[index].id, errors[index]);
  }
  return prepared;
}

std::vector<Candidate> list_or_explain(Device& device, const tenon_problem& problem) {
  set_subject(describe_problem(problem));
  try {
    return list_candidates(device, problem);
  } catch (const Violation& violation) {
    throw Violation(describe_problem(problem) + "\n" + violation.what());
  }
}

}  // namespace

void try_every_candidate(Device& device, const Case& test) {
  std::vector<Candidate> candidates = list_or_explain(device, test.problem);
  if (candidates.empty()) throw NotOffered("no candidates");
  if (sampling_step(test.problem) > 1) {
    std::erase_if(candidates,
                  [](const Candidate& slow) { return slow.flags & TENON_CANDIDATE_LAST_RESORT; });
  }
  if (candidates.empty())
    throw NotOffered("only last resorts, too slow for a problem of this size");
  Faults faults;
  const std::vector<Prepared> prepared =
      prepare_in_parallel(device, test.problem, candidates, faults);
  uint64_t most_workspace = 0;
  size_t accepted = 0;
  for (const Prepared& one : prepared) {
    most_workspace = std::max(most_workspace, one.info.workspace_bytes);
    accepted += one.operation != nullptr;
  }
  if (accepted > 0) {
    Examination examination(device, test, most_workspace);
    for (size_t index = 0; index < candidates.size(); ++index) {
      try {
        if (prepared[index].operation) examination.examine(candidates[index], prepared[index]);
      } catch (const Violation& violation) {
        faults.add(candidates[index].id, examination.stage + ": " + violation.what());
        // A lost device would put the blame on the candidates that follow.
        if (std::string_view(violation.what()).find(status_name(TENON_DEVICE_LOST)) !=
            std::string_view::npos) {
          faults.demand_none(test.problem, candidates.size());
        }
      }
    }
  }
  faults.demand_none(test.problem, candidates.size());
  if (accepted == 0) throw NotOffered("every listed candidate was refused by prepare");
  note(fmt::format("{} candidates, {} refused by prepare", candidates.size(),
                   candidates.size() - accepted));
}

}  // namespace tenon::conformance
