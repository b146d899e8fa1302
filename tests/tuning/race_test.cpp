#include <atomic>
#include <cstring>
#include <tenon/cpp/copy.hpp>
#include <tenon/cpp/memory.hpp>
#include <thread>

#include "support/bytes.hpp"
#include "tests/tuning/problems.hpp"

namespace tenon::testing {
namespace {

using Spoil = decltype(FakeCandidate::afterwards);
constexpr tenon_candidate_flags kUsual = TENON_CANDIDATE_DETERMINISTIC | TENON_CANDIDATE_RECORDABLE;

float* floats(void* const* operands, tenon_operand operand = TENON_OUT) {
  return static_cast<float*>(operands[operand]);
}
int64_t out_span(const tenon_problem& problem) {
  return span_elements(problem.operands[TENON_OUT]);
}

void add_a_little(const tenon_problem& problem, void* const* operands, void*) {
  for (int64_t i = 0; i < out_span(problem); ++i) floats(operands)[i] += 0.01F;
}

FakeCandidate counted(FakeCandidate candidate, std::atomic<int>& runs) {
  candidate.afterwards = [&runs](auto&&...) { ++runs; };
  return candidate;
}

bool mentions(const char* text, const std::string& part) { return std::strstr(text, part.c_str()); }

TEST(Race, TheFastestWinsAndIsReportedBesideTheFirstGuess) {
  Process process(offering(
      {{"guess", kUsual, 0, 9000}, {"best", kUsual, 64, 2000}, {"lean", kUsual, 0, 3000}}));
  const Operation operation(process.device, matmul());
  const tenon_tuning_report report = operation.report();
  EXPECT_EQ(report.source, TENON_CHOICE_RACED);
  EXPECT_STREQ(report.problem, "matmul f32[5x3] f32[3x4] -> f32[5x4]");
  EXPECT_STREQ(report.winner, "best");
  EXPECT_STREQ(report.first_guess, "guess");
  EXPECT_EQ(report.winner_nanoseconds, 2000U);
  EXPECT_EQ(report.first_guess_nanoseconds, 9000U);
  EXPECT_EQ(report.workspace_bytes, 64U);
  EXPECT_EQ(report.candidates_tried, 3U);
  EXPECT_STREQ(report.rejections, "");
  EXPECT_GT(process.fake.calls("graphs.replay"), 0U);

  CacheEntry entry;
  ASSERT_TRUE(TuningCache::find(process.device, matmul(), entry));
  EXPECT_STREQ(entry.winner, "best");
  EXPECT_STREQ(entry.fallback, "lean");
  EXPECT_EQ(entry.fallback_nanoseconds, 3000U);
  EXPECT_EQ(process.device.memory_usage().held, 0U);
}

TEST(Race, ClearLosersDropOutAndCloseOnesGetMoreSamples) {
  std::atomic<int> best = 0, close = 0, behind = 0, hopeless = 0, last_resort = 0;
  Process process(
      offering({counted({"best", kUsual, 0, 10'000'000}, best),
                counted({"close", kUsual, 0, 10'030'000}, close),
                counted({"behind", kUsual, 0, 14'000'000}, behind),
                counted({"hopeless", kUsual, 0, 900'000'000}, hopeless),
                counted({"last", kUsual | TENON_CANDIDATE_LAST_RESORT, 0, 1}, last_resort)}));
  EXPECT_EQ(process.winner(matmul(), TuningOptions(TENON_EFFORT_THOROUGH)), "best");
  EXPECT_EQ(last_resort, 0);
  EXPECT_LT(hopeless, behind);
  EXPECT_LT(behind, close);
}

TEST(Race, StopsAtItsBudget) {
  std::atomic<int> runs = 0;
  std::vector<FakeCandidate> slow;
  for (int i = 0; i < 10; ++i)
    slow.push_back(counted({std::to_string(i), kUsual, 0, 600'000'000}, runs));
  EXPECT_EQ(Process(offering(slow)).winner(matmul()), "0");
  EXPECT_LE(runs, 6);
}

TEST(Race, EachEffortSupersedesTheOneBelow) {
  Process process(offering({{"guess", kUsual, 0, 3000},
                            {"quick", kUsual, 0, 2000},
                            {"costly", kUsual | TENON_CANDIDATE_THOROUGH, 0, 1000}}));
  const TuningOptions none(TENON_EFFORT_NONE);
  EXPECT_EQ(process.source(matmul(), TENON_EFFORT_NONE), TENON_CHOICE_CHECKED);
  EXPECT_EQ(process.fake.calls("streams.elapsed"), 0U);
  EXPECT_EQ(process.winner(matmul(), none), "guess");
  EXPECT_EQ(process.winner(matmul()), "quick");
  EXPECT_EQ(process.winner(matmul(), none), "quick");
  EXPECT_EQ(process.winner(matmul(), TuningOptions(TENON_EFFORT_THOROUGH)), "costly");
  EXPECT_EQ(process.winner(matmul()), "costly");
  EXPECT_EQ(process.cache.count(), 1U);
}

TEST(Race, WorksWithoutStreamsOrGraphs) {
  for (const tenon_features more : {0, int{TENON_FEATURE_STREAMS}}) {
    FakeOptions options =
        offering({{.id = "wrong", .afterwards = add_a_little}, {"right", kUsual, 0, 5000}});
    options.features = TENON_FEATURE_OPERATIONS | more;
    EXPECT_EQ(Process(options).winner(matmul()), "right");
  }
}

TEST(Race, BatchesOneTwoFourTwiceTuneThreeTimes) {
  Process process;
  int tunings = 0;
  for (const int batch : {1, 2, 4, 1, 2, 4})
    tunings += process.source(convolution(batch)) == TENON_CHOICE_RACED;
  EXPECT_EQ(tunings, 3);
}

TEST(Race, AListTunesEachDistinctProblemOnceAndReportsProgress) {
  Process process;
  std::vector<std::pair<uint32_t, uint32_t>> steps;
  TuningOptions options;
  options.progress_user = &steps;
  options.progress = [](void* user, uint32_t done, uint32_t total) -> tenon_status {
    static_cast<decltype(steps)*>(user)->emplace_back(done, total);
    return TENON_OK;
  };
  EXPECT_EQ(Operation::many(process.device, {matmul(1), matmul(2), matmul(1)}, options).size(), 3U);
  EXPECT_EQ(steps, (decltype(steps){{1, 2}, {2, 2}}));
  EXPECT_EQ(process.fake.calls("operations.list"), 2U);
}

TEST(Race, ProgressCanStopAListAndWhatWasSettledIsKept) {
  Process process;
  TuningOptions options;
  options.progress = [](void*, uint32_t done, uint32_t) -> tenon_status {
    return done < 3 ? TENON_OK : TENON_CANCELLED;
  };
  std::vector<Problem> problems;
  for (int rows = 1; rows <= 40; ++rows) problems.push_back(matmul(rows));
  EXPECT_TRUE(throws([&] { Operation::many(process.device, problems, options); }, TENON_CANCELLED,
                     "after 3 of 40"));
  EXPECT_EQ(process.cache.count(), 3U);
  EXPECT_EQ(Operation::many(process.device, problems).size(), 40U);
}

TEST(Race, ThreadsThatAskForTheSameProblemsTuneThemOnce) {
  Process process;
  std::atomic<int> raced = 0;
  std::vector<std::jthread> threads;
  for (int i = 0; i < 8; ++i) {
    threads.emplace_back([&, i] {
      for (const Operation& operation :
           Operation::many(process.device, {matmul(1 + i % 2), matmul(2 - i % 2)})) {
        raced += operation.report().source == TENON_CHOICE_RACED;
      }
    });
  }
  threads.clear();
  EXPECT_EQ(raced, 2);
  EXPECT_EQ(process.fake.calls("operations.list"), 2U);
}

TEST(Check, TheOnlyRightCandidateWinsThoughItIsSlowestAndOutvoted) {
  const std::vector<std::pair<std::string, Spoil>> liars{
      {"element [0, 0] is", add_a_little},
      {"element [0, 0] is", add_a_little},
      {"it leaves element [4, 0] unwritten",
       [](auto&, void* const* operands, void*) { std::memset(floats(operands) + 16, 0xFF, 16); }},
      {"it writes outside its output",
       [](auto&, void* const* operands, void*) { floats(operands)[20] = 0; }},
      {"it writes outside its output",
       [](auto&, void* const* operands, void*) { floats(operands)[-1] = 0; }},
      {"it writes outside its workspace",
       [](auto&, auto*, void* workspace) { static_cast<char*>(workspace)[100] = 0; }},
      {"it changes an input",
       [](auto&, void* const* operands, void*) { floats(operands, TENON_A)[14] = 9; }}};
  std::vector<FakeCandidate> candidates;
  for (const auto& [reason, spoil] : liars) {
    candidates.push_back(
        {"liar" + std::to_string(candidates.size()), kUsual, 100, 10, false, spoil});
  }
  candidates.push_back({"right", kUsual, 0, 1'000'000});
  for (const tenon_effort effort : {TENON_EFFORT_NONE, TENON_EFFORT_QUICK, TENON_EFFORT_THOROUGH}) {
    Process process(offering(candidates));
    const Operation operation(process.device, matmul(), TuningOptions(effort));
    EXPECT_STREQ(operation.report().winner, "right");
    for (size_t i = 0; i < liars.size(); ++i) {
      EXPECT_PRED2(mentions, operation.report().rejections,
                   candidates[i].id + ": " + liars[i].first);
    }
  }
}

TEST(Check, AWrongFallbackIsNotStored) {
  Process process(offering({{"best", kUsual, 8, 10},
                            {"wrong", kUsual, 0, 20, false, add_a_little},
                            {"lean", kUsual, 0, 30}}));
  EXPECT_EQ(process.winner(matmul()), "best");
  CacheEntry entry;
  ASSERT_TRUE(TuningCache::find(process.device, matmul(), entry));
  EXPECT_STREQ(entry.fallback, "lean");
}

TEST(Check, ALastResortServesWhenAllElseIsWrong) {
  Process process(offering({{"last", kUsual | TENON_CANDIDATE_LAST_RESORT},
                            {.id = "wrong", .afterwards = add_a_little}}));
  EXPECT_EQ(process.winner(matmul()), "last");
}

// What the check says of the only candidate.
::testing::AssertionResult refuses(const tenon_problem& problem, const Spoil& spoil,
                                   const std::string& reason) {
  Process process(offering({{.afterwards = spoil}}));
  const auto result =
      throws([&] { process.source(problem, TENON_EFFORT_NONE); }, TENON_UNSUPPORTED, reason);
  EXPECT_EQ(process.cache.count(), 0U);
  return result;
}

TEST(Check, FindsSmallFaultsInALargeTensor) {
  Problem large(TENON_OP_COPY);
  large.operands[TENON_OUT] = large.operands[TENON_A] = Layout(TENON_F32, {1100, 500});
  EXPECT_TRUE(refuses(
      large,
      [](auto&, void* const* operands, void*) {
        std::memset(floats(operands) + 1060 * 500 + 77, 0xFF, 4);
      },
      "element [1060, 77] unwritten"));
  EXPECT_TRUE(refuses(
      large,
      [](auto&, void* const* operands, void*) {
        for (int row = 100; row < 1000; ++row) floats(operands)[row * 500 + 499] += 1;
      },
      ", 499] is"));
}

TEST(Check, FindsWritesBetweenTheElementsOfAnOutput) {
  Problem padded = matmul();
  padded.operands[TENON_OUT].strides[0] = 6;
  EXPECT_EQ(Process().winner(padded), "plain");
  EXPECT_TRUE(refuses(
      padded, [](auto&, void* const* operands, void*) { floats(operands)[10] = 0; },
      "between the elements"));
}

TEST(Check, FindsAReadPastAnInput) {
  EXPECT_TRUE(refuses(
      matmul(),
      [](auto&, void* const* operands, void*) {
        floats(operands)[19] += 0 * floats(operands, TENON_A)[15];
      },
      "element [4, 3]"));
}

TEST(Check, FindsAReluThatSwallowsNan) {
  Problem problem = matmul();
  problem.activation = TENON_ACTIVATION_RELU;
  EXPECT_TRUE(refuses(
      problem,
      [](auto&, void* const* operands, void*) {
        for (float& value : std::span(floats(operands), 20)) value = value > 0 ? value : 0;
      },
      "turns NaN into a number"));
}

TEST(Check, FindsAnUnwrittenInteger) {
  EXPECT_TRUE(refuses(
      matmul(40, 3, 90, TENON_I8),
      [](auto&, void* const* operands, void*) {
        std::memset(floats(operands) + 20 * 90 + 41, 0xA5, 4);
      },
      "element [20, 41] unwritten"));
}

TEST(Check, TakesTf32OnlyOnRequestAndUnderItsOwnKey) {
  const Spoil truncate = [](const tenon_problem& problem, void* const* operands, void*) {
    for (int64_t i = 0; i < out_span(problem); ++i)
      static_cast<uint32_t*>(operands[TENON_OUT])[i] &= ~0x1FFFU;
  };
  Process process(offering({{"tf32", kUsual, 0, 10, false, truncate}, {"exact", kUsual, 0, 20}}));
  Problem problem = matmul(2, 512, 2);
  problem.math = TENON_MATH_TF32;
  EXPECT_EQ(process.winner(problem), "tf32");
  EXPECT_EQ(process.winner(matmul(2, 512, 2)), "exact");
}

FakeOptions with_memory(uint64_t bytes) {
  FakeOptions options = offering(
      {{"huge", kUsual, kGiB, 10}, {"medium", kUsual, 32 * kMiB, 20}, {"lean", kUsual, 0, 30}});
  options.memory_bytes = bytes;
  return options;
}

TEST(Workspace, ARaceNarrowedByFreeMemoryTakesWhatFitsAndIsNotStored) {
  Process process(with_memory(64 * kMiB));
  const Operation operation(process.device, matmul());
  EXPECT_STREQ(operation.report().winner, "medium");
  EXPECT_PRED2(mentions, operation.report().rejections, "huge: too little memory");
  EXPECT_EQ(process.cache.count(), 0U);
}

TEST(Workspace, ACachedWinnerThatDoesNotFitFallsBack) {
  Process process(with_memory(64 * kMiB));
  CacheEntry entry;
  std::strcpy(entry.winner, "huge");
  std::strcpy(entry.fallback, "lean");
  entry.workspace_bytes = kGiB;
  TuningCache::insert(process.device, matmul(), entry);
  EXPECT_EQ(process.winner(matmul()), "lean");
  EXPECT_EQ(process.fake.calls("operations.run"), 0U);
}

TEST(Workspace, ALimitIsRespectedAndItsResultServesOnlyThatLimit) {
  Process process(
      offering({{"large", kUsual, 4096, 10}, {"small", kUsual, 512, 20}, {"lean", kUsual, 0, 30}}));
  TuningOptions limited;
  limited.workspace_limit = 1000;
  EXPECT_EQ(process.winner(matmul(), limited), "small");
  EXPECT_TRUE(Operation::is_supported(process.device, matmul()));
  EXPECT_EQ(process.winner(matmul(), limited), "small");
  EXPECT_EQ(process.fake.calls("operations.list"), 1U);
  EXPECT_EQ(process.winner(matmul()), "large");
  EXPECT_EQ(process.winner(matmul(), limited), "small");
  limited.workspace_limit = 1;
  EXPECT_EQ(process.winner(matmul(), limited), "lean");
}

TEST(Determinism, TakesTheFirstThatPassesWhateverTimingsAndTheCacheSay) {
  Process process(offering({{"atomics", TENON_CANDIDATE_RECORDABLE, 0, 1},
                            {.id = "wrong", .afterwards = add_a_little},
                            {"first", kUsual, 0, 9000},
                            {"faster", kUsual, 0, 10}}));
  Problem problem = matmul();
  EXPECT_EQ(process.winner(problem), "atomics");
  problem.flags = TENON_PROBLEM_DETERMINISTIC;
  CacheEntry entry;
  std::strcpy(entry.winner, "faster");
  TuningCache::insert(process.device, problem, entry);
  for (const tenon_effort effort : {TENON_EFFORT_NONE, TENON_EFFORT_QUICK, TENON_EFFORT_THOROUGH}) {
    EXPECT_EQ(process.winner(problem, TuningOptions(effort)), "first");
  }
}

TEST(Determinism, FailsRatherThanLetFreeMemoryChoose) {
  Process process(with_memory(64 * kMiB));
  Problem problem = matmul();
  problem.flags = TENON_PROBLEM_DETERMINISTIC;
  EXPECT_TRUE(throws([&] { process.winner(problem); }, TENON_OUT_OF_MEMORY, "huge"));
}

TEST(Faults, AnyFailingCallLeavesTheTunerUsable) {
  Problem problem = matmul();
  problem.operands[TENON_B].flags = TENON_LAYOUT_CONSTANT;
  const FakeOptions options =
      offering({{"packs", kUsual, 8, 100'000, true}, {"lean", kUsual, 0, 150'000}});
  for (uint64_t nth = 1, calls = 2; nth < calls; ++nth) {
    Process process(options);
    const uint64_t before = process.fake.calls();
    process.fake.fail("", nth, TENON_INTERNAL);
    tenon_operation* operation = nullptr;
    const tenon_status status =
        tenon_operation_create(process.device.get(), &problem, nullptr, &operation);
    EXPECT_TRUE(status == TENON_OK || status == TENON_INTERNAL)
        << nth << ": " << tenon_last_error();
    tenon_operation_destroy(operation);
    calls = std::max(calls, process.fake.calls() - before);
    if (status == TENON_OK) continue;
    EXPECT_EQ(process.winner(problem), "packs") << nth;
  }
}

TEST(Faults, ALostDeviceEndsTuning) {
  Process process;
  process.fake.lose_devices();
  EXPECT_TRUE(throws([&] { process.winner(matmul()); }, TENON_DEVICE_LOST));
}

Problem dense_copy() {
  Problem problem(TENON_OP_COPY);
  problem.operands[TENON_OUT] = problem.operands[TENON_A] = Layout(TENON_F32, {64});
  return problem;
}

OwnCandidate copier(const char* id, uint64_t bytes) {
  OwnCandidate own;
  own.id = id;
  own.flags = TENON_CANDIDATE_RECORDABLE;
  own.user = pointer_at(bytes);
  own.run = [](void* user, tenon_stream* stream, const tenon_address* operands, tenon_address) {
    return tenon_stream_copy(stream, operands[TENON_OUT], operands[TENON_A], address_of(user));
  };
  return own;
}

TEST(OwnCandidates, RaceThePluginsAreCheckedAndAreKeptUnderTheirOwnKey) {
  Process process(offering({{"plain", kUsual, 0, 1'000'000}}));
  const Problem problem = dense_copy();
  const std::vector<OwnCandidate> own{copier("half", 128), copier("whole", 256)};
  const Operation operation = Operation::with_own(process.device, &problem, "my \xFF copy\n", own);
  EXPECT_STREQ(operation.report().winner, "whole");
  EXPECT_PRED2(mentions, operation.report().rejections, "half: it leaves element [32] unwritten");
  EXPECT_EQ(Operation::with_own(process.device, &problem, "my \xFF copy\n", own).report().source,
            TENON_CHOICE_CACHED);
  EXPECT_EQ(Operation::with_own(process.device, &problem, "another", own).report().source,
            TENON_CHOICE_RACED);
  EXPECT_EQ(process.winner(problem), "plain");
}

TEST(Race, LaunchesThatAreHeldUpDoNotCostTheRace) {
  Process process(offering({{"plain", kUsual, 0, 1'000'000}}));
  const Problem problem = dense_copy();
  const Buffer scratch(process.device, 512);
  struct Delay {
    Operation millisecond;  // shows the wait on the device's simulated clock
    tenon_address scratch;
    int left = 3;
  } delay{Operation(process.device, problem), scratch.address()};
  OwnCandidate held_up = copier("held up", 256);
  held_up.user = &delay;
  held_up.run = [](void* user, tenon_stream* stream, const tenon_address* operands, tenon_address) {
    Delay& wait = *static_cast<Delay*>(user);
    const Operation::Operands aside{wait.scratch, wait.scratch + 256};
    for (int i = wait.left-- > 0 ? 3 : 0; i > 0; --i) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      tenon_operation_run(wait.millisecond.get(), stream, aside.data(), 0);
    }
    return tenon_stream_copy(stream, operands[TENON_OUT], operands[TENON_A], 256);
  };
  OwnCandidate rival = held_up;
  rival.id = "first guess";
  rival.run = [](void* user, tenon_stream* stream, const tenon_address* operands, tenon_address) {
    return tenon_operation_run(static_cast<Delay*>(user)->millisecond.get(), stream, operands, 0);
  };
  const Operation operation =
      Operation::with_own(process.device, &problem, "key", {rival, held_up});
  EXPECT_STREQ(operation.report().winner, "held up");
}

TEST(OwnCandidates, RaceAloneWithTheirOwnCheck) {
  Process process;
  std::vector<OwnCandidate> own(2);
  std::vector<tenon_address> seen;
  own[0].id = "wrong";
  own[1].id = "right";
  for (OwnCandidate& candidate : own) {
    candidate.user = &seen;
    candidate.run = [](void* user, tenon_stream*, const tenon_address* operands, tenon_address) {
      static_cast<decltype(seen)*>(user)->push_back(operands[TENON_A]);
      return tenon_status{TENON_OK};
    };
  }
  const auto tune = [&] { return Operation::with_own(process.device, nullptr, "sort", own); };
  EXPECT_TRUE(throws(tune, TENON_INVALID_ARGUMENT, "needs `check`"));
  own[0].check = [](void*, tenon_stream*, tenon_address) { return "not sorted"; };
  own[1].check = [](void*, tenon_stream*, tenon_address) -> const char* { return nullptr; };
  const Operation operation = tune();
  EXPECT_STREQ(operation.report().winner, "right");
  EXPECT_STREQ(operation.report().rejections, "wrong: not sorted\n");
  operation.run(Stream(process.device), {0, 4242});
  EXPECT_EQ(seen.back(), 4242U);
  own[0].id = "right";
  EXPECT_TRUE(throws(tune, TENON_INVALID_ARGUMENT, "two candidates"));
}

}  // namespace
}  // namespace tenon::testing
