// Functions that share weights and a static input, while threads and callbacks come and go.
#include <gmock/gmock.h>

#include <atomic>
#include <thread>

#include "tests/program/example.hpp"

namespace tenon::testing {
namespace {

constexpr int64_t kWidth = 8;
constexpr const char* kNames[] = {"a", "b", "c"};

// Function n gives (n + 1) * kWidth * x + shift.
Module module_of_three() {
  Module module;
  const Value x = module.input("x", {TENON_F32, {kWidth}});
  const Value shift = module.input("shift", {TENON_F32, {kWidth}}, TENON_INPUT_STATIC);
  const Value product =
      module.matmul(x, module.constant({TENON_F32, {kWidth, kWidth}}, Floats(kWidth * kWidth, 1)));
  Value sum = shift;
  for (const char* name : kNames) {
    sum = module.binary(TENON_COMBINE_ADD, sum, product);
    module.function(name, {{"y", sum}});
  }
  return module;
}

class Crowd {
 public:
  explicit Crowd(Manager& manager) : manager_(manager) {}

  // Each callback acts again, until `turns` run out.
  void act(uint32_t seed, int turns, bool may_block) {
    if (turns == 0) return;
    try {
      request(std::minstd_rand(seed * 7919 + turns), turns, may_block);
    } catch (const Exception& refusal) {
      expect_usual(refusal.status(), refusal.what());
    }
  }

  std::atomic<int> accepted = 0, fired = 0, right = 0;

 private:
  static void expect_usual(tenon_status status, const char* message) {
    EXPECT_THAT(status,
                ::testing::AnyOf(TENON_OK, TENON_NOT_FOUND, TENON_ALREADY_EXISTS, TENON_QUEUE_FULL,
                                 TENON_FAILED_PRECONDITION, TENON_CANCELLED))
        << message;
  }

  void request(std::minstd_rand random, int turns, bool may_block) {
    random.discard(2);
    const uint32_t which = random() % 3;
    const uint32_t choice = random() % 64;
    const uint32_t next = random();
    const Manager::Done again = [=, this](tenon_status status, const char* message) {
      expect_usual(status, message);
      act(next, turns - 1, false);
      ++fired;
    };
    const Manager::Done done = may_block && random() % 2 ? nullptr : again;
    LoadOptions options = untuned(random() % 2 ? TENON_PRECISION_F32 : TENON_PRECISION_F16);
    options.functions = &kNames[which];
    options.function_count = 1;
    if (choice == 0 && may_block) return manager_.stop();
    if (choice < 6 && may_block) return manager_.start();
    if (choice < 8) return static_cast<void>(manager_.load_cost(module_, options));
    if (choice < 10) return static_cast<void>(manager_.report(kNames[which]));
    if (choice < 18) {
      manager_.load(module_, options, done);
    } else if (choice < 21) {
      manager_.evict(kNames[which], done);
    } else if (choice < 32) {
      manager_.upload_static(kNames[which], "shift", tensor_of(Floats(kWidth, 0.5F)), done);
    } else {
      run(which, choice, again);
      ++accepted;
      return;
    }
    accepted += done != nullptr;
  }

  void run(uint32_t which, float x, const Manager::Done& then) {
    const auto bindings = std::make_shared<Bindings>(with_x(tensor_of(Floats(kWidth, x / 4))));
    manager_.run(kNames[which], *bindings,
                 [=, this](uint64_t, tenon_status status, const char* message, auto) {
                   if (status == TENON_OK) {
                     EXPECT_THAT(elements_of(bindings->at("y")),
                                 ::testing::Each((which + 1) * kWidth * x / 4 + 0.5F));
                     ++right;
                   }
                   then(status, message);
                 });
  }

  Manager& manager_;
  const Module module_ = module_of_three();
};

void check_crowd(const Runtime& runtime, const char* device, tenon_manager_flags flags) {
  ManagerOptions options;
  options.flags = flags;
  options.streams = 2;
  options.queue_capacity = 16;
  Manager manager = started(runtime, device_named(runtime, device), options);
  Crowd crowd(manager);
  constexpr int kWanted = 60;
  std::vector<std::jthread> threads;
  for (uint32_t thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      for (uint32_t turn = 0; crowd.right < kWanted && turn < 1'000'000; ++turn) {
        crowd.act(4 * turn + thread, 4, true);
        std::this_thread::yield();
      }
    });
  }
  threads.clear();
  manager.stop();
  EXPECT_EQ(crowd.fired, crowd.accepted);
  EXPECT_GE(crowd.right, kWanted);
  manager.start();
  for (const char* name : kNames) tenon_manager_evict(manager.get(), name, nullptr, nullptr);
  EXPECT_EQ(manager.memory().available, manager.memory().maximum);
}

TEST(SharedFunctions, StayRightWhileThreadsAndCallbacksLoadRunEvictAndStop) {
  FakeOptions options;
  options.candidates = [](const tenon_problem& problem) {
    return std::vector<FakeCandidate>(problem.op != TENON_OP_ELEMENTWISE, {.packs_b = true});
  };
  const FakePlugin fake(options);
  const Runtime runtime = runtime_with({"host"}, {&fake});
  for (const char* device : {"fake:0", "host:0"}) {
    check_crowd(runtime, device, 0);
    check_crowd(runtime, device, TENON_MANAGER_INLINE);
  }
}

}  // namespace
}  // namespace tenon::testing
