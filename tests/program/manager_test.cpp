#include <gmock/gmock.h>

#include <atomic>
#include <cmath>
#include <thread>

#include "tests/program/example.hpp"

namespace tenon::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

class Managers : public OnEveryDevice {
 protected:
  Manager with_example(const ManagerOptions& options = {}, int64_t length = 1) {
    Manager manager = started(runtime, device, options);
    manager.load(example_module("f", length), untuned());
    return manager;
  }
};
TENON_ON_EVERY_DEVICE(Managers);

TEST_P(Managers, AreMadeFromANameThenStartedAndStopped) {
  Manager manager(runtime, device.name());
  EXPECT_EQ(manager.device(), device);
  const auto load = [&] { manager.load(example_module(), untuned()); };
  EXPECT_TRUE(throws(load, TENON_FAILED_PRECONDITION, "not started"));
  manager.start();
  load();
  manager.stop();
  manager.stop();
  EXPECT_TRUE(throws([&] { result_of(manager, "f", 1); }, TENON_FAILED_PRECONDITION));
  manager.start();
  EXPECT_NEAR(result_of(manager, "f", -1), 0.25, 1e-6);
  EXPECT_TRUE(throws([&] { Manager(runtime, GetParam() + ":99"); }, TENON_NOT_FOUND));
  EXPECT_TRUE(throws([&] { Manager(runtime, "no_such_device"); }, TENON_INVALID_ARGUMENT));
}

TEST_P(Managers, FireEachCallbackOnceWithItsStatus) {
  Manager manager = started(runtime, device);
  Outcome loaded, again, uploaded, ran, downloaded, evicted;
  manager.load(example_module(), untuned(), loaded.done());
  manager.load(example_module(), untuned(), again.done());
  EXPECT_EQ(loaded.wait(), TENON_OK);
  EXPECT_EQ(again.wait(), TENON_ALREADY_EXISTS);
  const Tensor x = tensor_of({0.5F});
  manager.upload(x, 0, uploaded.done());
  EXPECT_EQ(uploaded.wait(), TENON_OK);
  Bindings bindings = with_x(x);
  uint64_t given_id = 0;
  const uint64_t id = manager.run(
      "f", bindings,
      [&](uint64_t run, tenon_status status, const char* text, tenon_bindings* given) {
        given_id = run;
        EXPECT_EQ(given, bindings.get());
        EXPECT_TRUE(throws([&] { manager.stop(); }, TENON_FAILED_PRECONDITION, "callback"));
        EXPECT_TRUE(throws([&] { manager.evict("f"); }, TENON_FAILED_PRECONDITION, "callback"));
        manager.download(x, 0, downloaded.done());
        ran.done()(status, text);
      });
  EXPECT_EQ(ran.wait(), TENON_OK);
  EXPECT_EQ(given_id, id);
  EXPECT_EQ(downloaded.wait(), TENON_OK);
  manager.evict("f", evicted.done());
  EXPECT_EQ(evicted.wait(), TENON_OK);
}

TEST_P(Managers, RunALoadedFunctionByName) {
  Manager manager = with_example();
  for (int run = 0; run < 3; ++run) EXPECT_NEAR(result_of(manager, "f", 0.5F), 0.462117, 1e-6);
  Bindings none;
  EXPECT_TRUE(
      throws([&] { manager.run("f", none); }, TENON_INVALID_ARGUMENT, "\"x\" of f is not bound"));
  Bindings wrong = with_x(tensor_of({1, 2}));
  EXPECT_TRUE(throws([&] { manager.run("f", wrong); }, TENON_INVALID_ARGUMENT, "f32[2]"));
}

TEST_P(Managers, KeepRunsInFlightApart) {
  ManagerOptions options;
  options.streams = 3;
  Manager manager = with_example(options);
  std::vector<Bindings> bindings(24);
  std::vector<Outcome> outcomes(bindings.size());
  const auto input = [](size_t run) { return run < 2 ? 2.0F + run : 0.05F * run; };
  for (size_t run = 0; run < bindings.size(); ++run) {
    bindings[run].set("x", tensor_of({input(run)}));
    manager.run("f", bindings[run], outcomes[run].run_done());
  }
  for (size_t run = 0; run < bindings.size(); ++run) {
    ASSERT_EQ(outcomes[run].wait(), TENON_OK);
    EXPECT_NEAR(*bindings[run].at("y").data<float>(), example(input(run)), 1e-6);
  }
}

// x, through fully connected layers of width 1000 and 1.
Value two_layers(Module& module, Value x) {
  Floats ramp(1000);
  for (size_t i = 0; i < ramp.size(); ++i) ramp[i] = i / 1000.0F;
  const Value wide = module.matmul(x, module.constant({TENON_F32, {1, 1000}}, ramp));
  return module.matmul(wide, module.constant({TENON_F32, {1000, 1}}, Floats(1000, 0.002F)));
}

TEST_P(Managers, LoadSeveralFunctionsThatShareAnInput) {
  Module module;
  const Value x = module.input("x", {TENON_F32, {1}});
  const Value y = add_example(module, "small", x);
  module.function("large", {{"y", y}, {"side", two_layers(module, x)}});
  Manager manager = started(runtime, device);
  manager.load(module, untuned());
  EXPECT_NEAR(result_of(manager, "small", 0.5F), 0.462117, 1e-6);
  Bindings bindings = with_x(tensor_of({2}));
  manager.run("large", bindings);
  EXPECT_NEAR(*bindings.at("y").data<float>(), example(2), 1e-6);
  EXPECT_NEAR(*bindings.at("side").data<float>(), 1.998, 1e-4);
  EXPECT_LT(manager.report("small").summary().working_bytes,
            manager.report("large").summary().working_bytes);
}

TEST_P(Managers, ShareAModulesConstantsBetweenLoads) {
  constexpr int64_t kWidth = 1024;
  constexpr uint64_t kBytes = kWidth * kWidth * sizeof(float);
  Module module;
  const Value row = module.broadcast(module.input("x", {TENON_F32, {1}}), {kWidth});
  const Value product = module.matmul(
      row, module.constant({TENON_F32, {kWidth, kWidth}}, Floats(kWidth * kWidth, 1.0F / kWidth)));
  module.function("first", {{"y", product}});
  module.function("second", {{"y", module.unary(TENON_ACTIVATION_NEGATE, product)}});
  const char* names[] = {"first", "second"};
  LoadOptions options[] = {untuned(), untuned()};
  for (int i = 0; i < 2; ++i) {
    options[i].functions = names + i;
    options[i].function_count = 1;
  }
  Manager manager = with_example();
  // Constants that live on the fallback device cost this one nothing.
  const uint64_t charged = device.has(TENON_FEATURE_OPERATIONS) ? kBytes : 0;
  const uint64_t alone = manager.load_cost(module, options[1]);
  manager.load(module, options[0]);
  EXPECT_EQ(manager.load_cost(module, options[1]), alone - charged);
  const uint64_t held = device.memory_usage().held;
  manager.load(module, options[1]);
  EXPECT_LT(device.memory_usage().held, held + kBytes);
  EXPECT_NEAR(result_of(manager, "first", 3), 3, 1e-4);
  manager.evict("first");
  EXPECT_NEAR(result_of(manager, "second", 3), -3, 1e-4);
  EXPECT_NEAR(result_of(manager, "f", 0.5F), 0.462117, 1e-6);
}

TEST_P(Managers, ReadZerosPastAShortInput) {
  Manager manager = with_example({}, 2);
  Bindings full = with_x(tensor_of({3, 3}));
  manager.run("f", full);
  const auto given = std::make_unique<float>(0.5F);
  const Tensor x({TENON_F32, {2}}, given.get(), sizeof(float));
  Bindings bindings = with_x(x);
  for (int run = 0; run < 2; ++run) {
    manager.run("f", bindings);
    EXPECT_THAT(elements_of(bindings.at("y")),
                ElementsAre(::testing::FloatNear(0.462117F, 1e-6F), 0.25F));
    manager.upload(x);
  }
  manager.download(x);
  full.set("y", x);
  EXPECT_TRUE(throws([&] { manager.run("f", full); }, TENON_INVALID_ARGUMENT, "4 of its 8 bytes"));
}

TEST_P(Managers, TakeAStaticInputOnce) {
  Module module;
  const Shape one(TENON_F32, {1});
  const Value exponent = module.input("exponent", one, TENON_INPUT_STATIC);
  module.function("f",
                  {{"y", module.binary(TENON_COMBINE_POWER, module.input("x", one), exponent)}});
  Manager manager = started(runtime, device);
  manager.load(module, untuned());
  EXPECT_TRUE(
      throws([&] { result_of(manager, "f", 2); }, TENON_FAILED_PRECONDITION, "\"exponent\""));
  manager.upload_static("f", "exponent", tensor_of({3}));
  for (int run = 0; run < 3; ++run) EXPECT_NEAR(result_of(manager, "f", 2), 8, 1e-5);
  manager.upload_static("f", "exponent", tensor_of({4}));
  EXPECT_NEAR(result_of(manager, "f", 2), 16, 1e-5);
  EXPECT_TRUE(throws([&] { manager.upload_static("f", "x", tensor_of({3})); }, TENON_NOT_FOUND));
}

TEST_P(Managers, KnowTheirMaximumMemoryBeforeStarting) {
  ManagerOptions options;
  options.max_memory = 32768;
  EXPECT_EQ(Manager(runtime, device.name(), options).memory().maximum, 32768);
  EXPECT_EQ(Manager(runtime, device.name()).memory().maximum, device.info().memory_bytes);
  if (GetParam() == "minimal") {
    EXPECT_EQ(Manager(runtime, device.name()).memory().maximum, 2'000'000'000);
  }
}

TEST_P(Managers, ChargeExactlyTheCostThatTheyQuote) {
  const auto module_named = [](const std::string& name) {
    Module module;
    module.function(name, {{"y", two_layers(module, module.input("x", {TENON_F32, {1}}))}});
    return module;
  };
  ManagerOptions options;
  options.max_memory = Manager(runtime, device.name()).load_cost(module_named("a"));
  Manager manager = started(runtime, device, options);
  EXPECT_EQ(manager.memory().available, options.max_memory);
  manager.load(module_named("a"));
  EXPECT_EQ(manager.memory().available, 0);
  EXPECT_TRUE(throws([&] { manager.load(module_named("b")); }, TENON_OUT_OF_MEMORY));
  EXPECT_EQ(manager.memory().available, 0);
  EXPECT_NEAR(result_of(manager, "a", 1), 0.999, 1e-4);
  manager.evict("a");
  EXPECT_EQ(manager.memory().available, options.max_memory);
  manager.load(module_named("b"));
  EXPECT_NEAR(result_of(manager, "b", 1), 0.999, 1e-4);
  --options.max_memory;
  EXPECT_TRUE(throws([&] { started(runtime, device, options).load(module_named("a")); },
                     TENON_OUT_OF_MEMORY));
}

TEST_P(Managers, StayWithinTheirQuoteWhenFiltersArePacked) {
  constexpr int64_t kChannels = 256;
  Module module;
  const Value filter = module.constant({TENON_F32, {kChannels, kChannels, 3, 3}},
                                       Floats(kChannels * kChannels * 9, 1));
  module.function(
      "f",
      {{"y", module.convolution(module.input("x", {TENON_F32, {1, kChannels, 18, 18}}), filter)}});
  LoadOptions options = untuned();
  options.workspace_cap = 2 << 20;
  if (GetParam() == "fake") GTEST_SKIP() << "the reference is too slow for a filter of this size";
  Manager manager = started(runtime, device);
  const uint64_t cost = manager.load_cost(module, options);
  manager.load(module, options);
  EXPECT_EQ(manager.memory().available, manager.memory().maximum - cost);
  const tenon_report_summary used = manager.report("f").summary();
  if (device.has(TENON_FEATURE_OPERATIONS)) {
    EXPECT_LE(used.constant_bytes + used.working_bytes + used.workspace_bytes, cost);
  }
}

TEST_P(Managers, RefuseANameTwiceAndAnUnknownOne) {
  Manager manager = with_example();
  EXPECT_TRUE(throws([&] { manager.load(example_module()); }, TENON_ALREADY_EXISTS, "\"f\""));
  EXPECT_TRUE(throws([&] { result_of(manager, "g", 1); }, TENON_NOT_FOUND, "\"g\""));
  EXPECT_TRUE(throws([&] { manager.evict("g"); }, TENON_NOT_FOUND, "\"g\""));
  manager.evict("f");
  EXPECT_TRUE(throws([&] { result_of(manager, "f", 1); }, TENON_NOT_FOUND));
}

TEST_P(Managers, WorkInlineOnTheCallersThread) {
  ManagerOptions options;
  options.flags = TENON_MANAGER_INLINE;
  Manager manager = started(runtime, device, options);
  Outcome loaded, evicted;
  manager.load(example_module(), untuned(), loaded.done());
  ASSERT_TRUE(loaded.fires_within(0));
  Bindings bindings = with_x(tensor_of({0.5F}));
  std::thread::id fired_on;
  manager.run("f", bindings, [&](auto...) {
    fired_on = std::this_thread::get_id();
    manager.evict("f", evicted.done());
  });
  EXPECT_EQ(fired_on, std::this_thread::get_id());
  EXPECT_TRUE(evicted.fires_within(0));
  EXPECT_NEAR(*bindings.at("y").data<float>(), 0.462117, 1e-6);
}

TEST_P(Managers, MoveTensorsThatKnowWhereTheyLive) {
  Manager manager = started(runtime, device);
  const Floats elements{1.2F, 12.1F, 51, 1515.2F};
  const Tensor tensor = tensor_of(elements);
  const Tensor other = tensor_of({7});
  EXPECT_FALSE(tensor.device());
  manager.upload(tensor);
  manager.upload(other);
  EXPECT_EQ(tensor.device(), device);
  tensor.data<float>()[3] = 0;
  manager.download(tensor, TENON_DOWNLOAD_KEEP);
  EXPECT_EQ(elements_of(tensor), elements);
  EXPECT_EQ(tensor.device(), device);
  Bindings bindings = with_x(tensor);
  bindings.set("other", other);
  tensor.data<float>()[0] = 0;
  bindings.to_host();
  EXPECT_EQ(elements_of(tensor), elements);
  EXPECT_FALSE(tensor.device() || other.device());
}

TEST_P(Managers, RunOnResidentTensorsEvenWhenOneIsBothInputAndOutput) {
  Module module;
  const Value x = module.input("x", {TENON_F32, {4}});
  const Value turned = module.concat({module.slice(x, 0, 1, 3), module.slice(x, 0, 0, 1)}, 0);
  module.function("f", {{"y", turned}});
  Manager manager = started(runtime, device);
  manager.load(module, untuned());
  const Tensor state = tensor_of({1, 2, 3, 4});
  Bindings bindings = with_x(state);
  bindings.set("y", state);
  manager.run("f", bindings);
  manager.upload(state);
  for (int run = 0; run < 5; ++run) manager.run("f", bindings);
  EXPECT_FALSE(state.info().is_on_host);
  manager.download(state);
  EXPECT_THAT(elements_of(state), ElementsAre(3, 4, 1, 2));
}

TEST_P(Managers, TakeTensorsThatAreResidentOnAnotherDevice) {
  FakeOptions options;
  options.name = "elsewhere";
  const FakePlugin elsewhere(options);
  const Runtime both = runtime_with({GetParam(), "host"}, {&fake, &elsewhere});
  Manager here = started(both, device_named(both, device.name()));
  Manager there = started(both, device_named(both, "elsewhere:0"));
  here.load(example_module(), untuned());
  const Tensor x = tensor_of({0.5F});
  const Tensor y = tensor_of({0});
  there.upload(x);
  there.upload(y);
  *x.data<float>() = 9;
  Bindings bindings = with_x(x);
  bindings.set("y", y);
  here.run("f", bindings);
  EXPECT_EQ(y.device(), there.device());
  here.upload(y);
  here.download(y);
  EXPECT_NEAR(*y.data<float>(), 0.462117, 1e-6);
}

TEST_P(Managers, UploadIntoTheCallersMemory) {
  Manager manager = with_example({}, 10);
  const Tensor block({TENON_F32, {11}});
  manager.upload(block);
  const Tensor tensor = tensor_of(Floats(10, 1));
  manager.upload(tensor, block.info().address + sizeof(float));
  std::fill_n(tensor.data<float>(), 10, 2.0F);
  manager.upload(tensor);
  manager.download(block, TENON_DOWNLOAD_KEEP);
  EXPECT_THAT(elements_of(block), ElementsAre(0, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2));
  Bindings bindings = with_x(tensor);
  manager.run("f", bindings);
  EXPECT_THAT(elements_of(bindings.at("y")), Each(::testing::FloatNear(example(2), 1e-6F)));
  std::fill_n(tensor.data<float>(), 10, 0.0F);
  manager.download(tensor);
  EXPECT_THAT(elements_of(tensor), Each(2));
}

TEST_P(Managers, RunOnDeviceMemoryThatAlreadyHoldsTheElements) {
  Manager manager = with_example({}, 2);
  const Tensor block = tensor_of({-1, 0.5F, 7, 7, 7, 7});
  manager.upload(block);
  const tenon_address start = block.info().address;
  const Shape pair(TENON_F32, {2});
  Bindings bindings = with_x(Tensor(device, pair, start));
  bindings.set("y", Tensor(device, pair, start + 3 * sizeof(float)));
  manager.run("f", bindings);
  bindings.to_host();
  EXPECT_TRUE(throws([&] { manager.download(bindings.at("y")); }, TENON_FAILED_PRECONDITION));
  EXPECT_TRUE(throws([&] { Tensor(device, pair, start + 1); }, TENON_INVALID_ARGUMENT));
  manager.download(block);
  EXPECT_THAT(elements_of(block),
              ElementsAre(-1, 0.5F, 7, 0.25F, ::testing::FloatNear(0.462117F, 1e-6F), 7));
}

TEST_P(Managers, ReportEachStepAndEachFallback) {
  Manager manager = started(runtime, device);
  LoadOptions options;
  std::pair<uint32_t, uint32_t> progress;
  options.progress_user = &progress;
  options.progress = [](void* user, uint32_t done, uint32_t total) -> tenon_status {
    *static_cast<decltype(progress)*>(user) = {done, total};
    return TENON_OK;
  };
  manager.load(example_module("f", 4096), options);
  EXPECT_EQ(progress, std::pair(2U, 2U));
  Bindings bindings = with_x(tensor_of(Floats(4096, 1)));
  const Report report = manager.profile("f", bindings);
  const bool falls_back = !device.has(TENON_FEATURE_OPERATIONS);
  EXPECT_EQ(report.summary().fallback_ops, falls_back ? 2 : 0);
  const std::vector<tenon_step> steps = report.steps();
  ASSERT_EQ(steps.size(), falls_back ? 4 : 2);
  EXPECT_THAT(steps[1].description, ::testing::HasSubstr("f32[4096]"));
  EXPECT_EQ(steps[1].device, falls_back ? "host:0" : device.name());
  EXPECT_EQ(steps[1].bytes, 2 * 4096 * sizeof(float));
  EXPECT_GT(steps[1].measured_nanoseconds, 0);
}

TEST_P(Managers, LoseNoCallbackWhileEightThreadsLoadRunEvictAndStop) {
  ManagerOptions options;
  options.streams = 3;
  options.queue_capacity = 16;
  Manager manager = started(runtime, device, options);
  std::atomic<int> accepted = 0, fired = 0, right = 0;
  const auto act = [&](std::mt19937& random) {
    const std::string name(1, 'a' + random() % 3);
    const auto count = [&](tenon_status, const char*) { ++fired; };
    const uint32_t choice = random() % 40;
    if (choice == 0) return manager.stop();
    if (choice < 6) return manager.start();
    if (choice < 9) return manager.load(example_module(name), untuned());
    if (choice < 12) {
      manager.load(example_module(name), untuned(), count);
    } else if (choice < 14) {
      manager.evict(name, count);
    } else {
      const float x = choice / 20.0F;
      const auto bindings = std::make_shared<Bindings>(with_x(tensor_of({x})));
      manager.run(name, *bindings,
                  [&, x, bindings](uint64_t, tenon_status status, const char* text, auto) {
                    ++fired;
                    if (status == TENON_CANCELLED) return;
                    ASSERT_EQ(status, TENON_OK) << text;
                    EXPECT_NEAR(*bindings->at("y").data<float>(), example(x), 1e-6);
                    ++right;
                  });
    }
    ++accepted;
  };
  std::vector<std::jthread> threads;
  for (uint32_t seed = 0; seed < 8; ++seed) {
    threads.emplace_back([&, seed] {
      std::mt19937 random(seed);
      for (int turn = 0; turn < 300 || (right < 100 && turn < 30000); ++turn) {
        try {
          act(random);
        } catch (const Exception& refusal) {
          EXPECT_THAT(refusal.status(),
                      ::testing::AnyOf(TENON_NOT_FOUND, TENON_ALREADY_EXISTS, TENON_QUEUE_FULL,
                                       TENON_FAILED_PRECONDITION))
              << refusal.what();
          std::this_thread::yield();
        }
      }
    });
  }
  threads.clear();
  manager.stop();
  EXPECT_EQ(fired, accepted);
  EXPECT_GE(right, 100);
  manager.start();
  for (const char* name : {"a", "b", "c"})
    tenon_manager_evict(manager.get(), name, nullptr, nullptr);
  EXPECT_EQ(manager.memory().available, manager.memory().maximum);
}

}  // namespace
}  // namespace tenon::testing
