// What managers do on a device that stalls, fails or lacks things.
#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <tenon/cpp/memory.hpp>
#include <thread>

#include "tests/program/example.hpp"

namespace tenon::testing {
namespace {

// The fake can stall, fail and count its calls.
class FakeManagers : public ::testing::Test {
 protected:
  FakeManagers() {
    ManagerOptions options;
    options.streams = 2;
    options.queue_capacity = 3;
    manager.emplace(started(runtime, device_named(runtime, "fake:0"), options));
    manager->load(example_module(), untuned());
    manager->upload(x);
    for (Bindings& each : bindings) {
      each = with_x(x);
      each.set("y", tensor_of({0}));
      manager->upload(each.at("y"));
    }
  }

  // Returns once both streams hold a run that cannot end.
  void stall_two_runs() {
    const uint64_t before = fake.calls("operations.run");
    fake.stall();
    for (int run = 0; run < 2; ++run) manager->run("f", bindings[run], outcomes[run].run_done());
    while (fake.calls("operations.run") < before + 4) std::this_thread::yield();
  }

  FakePlugin fake;
  Runtime runtime = runtime_with({}, {&fake});
  std::optional<Manager> manager;
  Tensor x = tensor_of({0.5F});
  Bindings bindings[6];
  Outcome outcomes[6];
};

TEST_F(FakeManagers, OverlapRunsBoundTheQueueAndCancelItOnStop) {
  stall_two_runs();
  for (int run = 2; run < 5; ++run) manager->run("f", bindings[run], outcomes[run].run_done());
  EXPECT_TRUE(
      throws([&] { manager->run("f", bindings[5], outcomes[5].run_done()); }, TENON_QUEUE_FULL));
  std::jthread stopping([&] { manager->stop(); });
  for (int run = 2; run < 5; ++run) EXPECT_EQ(outcomes[run].wait(), TENON_CANCELLED);
  EXPECT_FALSE(outcomes[0].fires_within(0));
  fake.resume();
  stopping.join();
  for (int run = 0; run < 2; ++run)
    EXPECT_TRUE(outcomes[run].fires_within(0) && outcomes[run].wait() == TENON_OK);
  EXPECT_FALSE(outcomes[5].fires_within(0));
}

TEST_F(FakeManagers, EvictOnlyAfterTheRunsInFlight) {
  stall_two_runs();
  manager->run("f", bindings[2], outcomes[2].run_done());
  Outcome evicted;
  manager->evict("f", evicted.done());
  EXPECT_FALSE(evicted.fires_within(30));
  fake.resume();
  EXPECT_EQ(evicted.wait(), TENON_OK);
  for (int run = 0; run < 3; ++run)
    EXPECT_TRUE(outcomes[run].fires_within(0) && outcomes[run].wait() == TENON_OK);
}

TEST_F(FakeManagers, RepeatAResidentRunWithOneReplayAndOneWait) {
  for (int run = 0; run < 2; ++run) manager->run("f", bindings[0]);
  const uint64_t calls = fake.calls(), replays = fake.calls("graphs.replay");
  manager->run("f", bindings[0]);
  EXPECT_EQ(fake.calls("graphs.replay"), replays + 1);
  EXPECT_EQ(fake.calls(), calls + 2);
}

TEST_F(FakeManagers, ReportAFailureAndGoOn) {
  for (int attempt = 0; attempt < 2; ++attempt) {
    fake.fail("operations.run", 2, TENON_INTERNAL);
    EXPECT_TRUE(throws([&] { manager->run("f", bindings[0]); }, TENON_INTERNAL, "fake:0"));
  }
  EXPECT_NEAR(result_of(*manager, "f", 0.5F), 0.462117, 1e-6);
  const uint64_t available = manager->memory().available;
  Module large;
  large.function("g", {{"y", large.unary(TENON_ACTIVATION_EXP,
                                         large.input("x", {TENON_F32, {int64_t{1} << 38}}))}});
  EXPECT_TRUE(throws([&] { manager->load(large); }, TENON_OUT_OF_MEMORY));
  EXPECT_EQ(manager->memory().available, available);
  fake.lose_devices();
  manager->run("f", bindings[0], outcomes[0].run_done());
  EXPECT_EQ(outcomes[0].wait(), TENON_DEVICE_LOST);
}

TEST(ForkedChild, GetsAnErrorFromItsParentsManager) {
  const Runtime runtime = runtime_with({"host"});
  Manager manager = started(runtime, device_named(runtime, "host:0"));
  manager.load(example_module(), untuned());
  Bindings bindings = with_x(tensor_of({0.5F}));
  const pid_t child = fork();
  if (child == 0) {
    const tenon_status status =
        tenon_manager_run(manager.get(), "f", bindings.get(), nullptr, nullptr, nullptr);
    tenon_manager_destroy(manager.release());
    _exit(status);
  }
  int ending = 0;
  waitpid(child, &ending, 0);
  EXPECT_TRUE(WIFEXITED(ending));
  EXPECT_EQ(WEXITSTATUS(ending), TENON_FAILED_PRECONDITION);
}

TEST(Fallback, NamesTheOperationWhenThereIsNoHost) {
  FakeOptions options;
  options.features = 0;
  const FakePlugin fake(options);
  const Runtime runtime = runtime_with({}, {&fake});
  Manager manager = started(runtime, device_named(runtime, "fake:0"));
  EXPECT_TRUE(throws([&] { manager.load(example_module()); }, TENON_UNSUPPORTED, "no host device"));
}

TEST(Packing, KeepsOnlyThePackedCopyOfAConstant) {
  FakeOptions options;
  options.candidates = [](const tenon_problem&) {
    return std::vector<FakeCandidate>{{.packs_b = true}};
  };
  const FakePlugin fake(options);
  const Runtime runtime = runtime_with({}, {&fake});
  Manager manager = started(runtime, device_named(runtime, "fake:0"));
  Twin t;
  const Report report = t.check(manager, {t.matmul(t.input({1, 256}), t.constant({256, 256}))});
  EXPECT_GT(fake.calls("operations.pack"), 0);
  EXPECT_LT(report.summary().constant_bytes, 2 * 256 * 256 * sizeof(float));
}

TEST(WorkspaceCap, RisesFromItsDefaultToTheLeastThatAStepNeeds) {
  constexpr uint64_t kNeeded = 1 << 20;
  const FakePlugin fake({.candidates = [](const tenon_problem&) {
    return std::vector<FakeCandidate>{{.id = "hungry", .workspace_bytes = 2 * kNeeded},
                                      {.id = "modest", .workspace_bytes = kNeeded}};
  }});
  const Runtime runtime = runtime_with({}, {&fake});
  ManagerOptions options;
  options.streams = 2;
  Manager manager = started(runtime, device_named(runtime, "fake:0"), options);
  for (const char* name : {"cold", "warm"}) {
    manager.load(example_module(name));
    EXPECT_NEAR(result_of(manager, name, 0.5F), example(0.5F), 1e-6);
    const tenon_report_summary summary = manager.report(name).summary();
    EXPECT_EQ(summary.workspace_bytes, kNeeded);
    EXPECT_EQ(manager.memory().maximum - manager.memory().available,
              2 * (summary.working_bytes + kNeeded));
    manager.evict(name);
  }
  LoadOptions capped;
  capped.workspace_cap = kNeeded - 1;
  EXPECT_TRUE(throws([&] { manager.load(example_module(), capped); }, TENON_UNSUPPORTED,
                     "workspace limit"));

  options.max_memory = kNeeded;
  Manager small = started(runtime, manager.device(), options);
  EXPECT_TRUE(throws([&] { small.load(example_module()); }, TENON_OUT_OF_MEMORY));
  EXPECT_EQ(small.memory().available, kNeeded);
}

// Functions "f" and "g" multiply inputs of these many rows by one matrix of 1 MiB.
class SharedWeights : public ::testing::Test {
 protected:
  static constexpr int64_t kWidth = 512;
  static constexpr uint64_t kBytes = kWidth * kWidth * sizeof(float);

  static Module module_of(int64_t f_rows, int64_t g_rows) {
    Module module;
    const Value weights =
        module.constant({TENON_F32, {kWidth, kWidth}}, Floats(kWidth * kWidth, 1));
    for (const auto& [name, rows] : {std::pair("f", f_rows), std::pair("g", g_rows)}) {
      const Value x = module.input(std::string("x of ") + name, {TENON_F32, {rows, kWidth}});
      module.function(name, {{"y", module.matmul(x, weights)}});
    }
    return module;
  }

  SharedWeights() { options.workspace_cap = 4096; }

  uint64_t charged() const { return manager.memory().maximum - manager.memory().available; }
  uint64_t live() const { return Pool::default_of(manager.device()).statistics().live_bytes; }

  const FakePlugin fake{{.candidates = [](const tenon_problem&) {
    return std::vector<FakeCandidate>{{.packs_b = true}};
  }}};
  const Runtime runtime = runtime_with({}, {&fake});
  Manager manager = started(runtime, device_named(runtime, "fake:0"));
  LoadOptions options = untuned();
};

TEST_F(SharedWeights, ThatTwoFunctionsPackAlikeAreKeptOnceAndWithinTheQuote) {
  const Module module = module_of(1, 1);
  const uint64_t cost = manager.load_cost(module, options);
  manager.load(module, options);
  EXPECT_LT(live(), kBytes * 3 / 2);
  EXPECT_EQ(charged(), cost);
}

TEST_F(SharedWeights, ThatALaterLoadPacksAgainAreChargedAgain) {
  const Module module = module_of(1, 2);
  options.function_count = 1;
  for (const char* const name : {"f", "g"}) {
    options.functions = &name;
    manager.load(module, options);
    EXPECT_GE(charged(), live());
  }
  EXPECT_GT(live(), 2 * kBytes);
}

}  // namespace
}  // namespace tenon::testing
