// A client built against shorter and longer versions of each struct that can grow.
#include <sys/mman.h>
#include <tenon/tenon.h>

#include "support/layout.hpp"
#include "tests/support/devices.hpp"

namespace tenon::testing {
namespace {

constexpr uint32_t kGrowth = 16;

// A struct of a given size that ends where its page does, so that a look past it crashes.
template <class Struct>
class Sized {
 public:
  Sized(const Struct& value, uint32_t size) : size_(size) {
    mprotect(pages_ + kPage, kPage, PROT_NONE);
    memcpy(get(), &value, std::min(size, value.size));
    get()->size = size;
  }
  ~Sized() { munmap(pages_, 2 * kPage); }

  Struct* get() { return reinterpret_cast<Struct*>(pages_ + kPage - (size_ + 7) / 8 * 8); }
  uint8_t& last_byte() { return reinterpret_cast<uint8_t*>(get())[size_ - 1]; }

 private:
  static constexpr size_t kPage = 1 << 16;
  uint32_t size_;
  char* pages_ = static_cast<char*>(
      mmap(nullptr, 2 * kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
};

// No release had a shorter struct than the first, so one may be refused, but never overrun.
template <class Struct, class Call>
void check_shorter(const Struct& value, const Call& call) {
  for (uint32_t size : {8U, (value.size - 1) / 8 * 8}) {
    Sized shorter(value, size);
    const tenon_status status = call(shorter.get());
    EXPECT_TRUE(status == TENON_OK || failed(status, TENON_INVALID_ARGUMENT, "size"))
        << "size " << size << ": " << tenon_last_error();
  }
}

template <class Struct, class Call>
void check_request(const Struct& value, const Call& call) {
  EXPECT_OK(call(Sized(value, value.size).get()));
  Sized longer(value, value.size + kGrowth);
  EXPECT_OK(call(longer.get()));
  longer.last_byte() = 1;
  EXPECT_TRUE(failed(call(longer.get()), TENON_UNSUPPORTED, "newer"));
  check_shorter(value, call);
}

template <class Struct, class Call>
void check_answer(const Struct& value, const Call& call) {
  Sized same(value, value.size);
  EXPECT_OK(call(same.get()));
  Sized longer(value, value.size + kGrowth);
  longer.last_byte() = 1;
  EXPECT_OK(call(longer.get()));
  EXPECT_EQ(longer.get()->size, value.size + kGrowth);
  EXPECT_EQ(longer.last_byte(), 0) << "a field that the library lacks must read as zero";
  check_shorter(value, call);
}

// Calls a function that makes an object, and destroys what it made.
template <class Object, class Create, class... Args>
tenon_status made(void (*destroy)(Object*), Create create, Args... args) {
  Object* object = nullptr;
  const tenon_status status = create(args..., &object);
  if (status == TENON_OK) destroy(object);
  return status;
}

class StructSizes : public ::testing::Test {
 protected:
  StructSizes() {
    tenon_problem_init(&problem, TENON_OP_COPY);
    problem.operands[TENON_OUT] = problem.operands[TENON_A] =
        dense_layout(TENON_F32, std::array<int64_t, 1>{8});
  }

  Runtime runtime = runtime_with({"host"});
  tenon_device* device = device_named(runtime, "host:0").get();
  tenon_problem problem;
};

TEST_F(StructSizes, Runtime) {
  check_request(
      tenon_runtime_options{TENON_RUNTIME_OPTIONS_SIZE, TENON_RUNTIME_NO_DISCOVERY},
      [](auto* options) { return made(tenon_runtime_destroy, tenon_runtime_create, options); });
  check_answer(tenon_device_info{TENON_DEVICE_INFO_SIZE},
               [&](auto* info) { return tenon_device_describe(device, info); });
  check_answer(tenon_pool_statistics{TENON_POOL_STATISTICS_SIZE},
               [&](auto* statistics) { return tenon_pinned_pool_describe(device, statistics); });
}

TEST_F(StructSizes, Placement) {
  tenon_placer* placer = nullptr;
  ASSERT_OK(tenon_placer_create(runtime.get(), 0, &placer));
  ASSERT_OK(tenon_placer_add_operation(placer, "Mine", 0));
  ASSERT_OK(tenon_placer_add_kernel(placer, "Mine", "CPU", 1));
  check_answer(tenon_placement{TENON_PLACEMENT_SIZE}, [&](auto* placement) {
    return tenon_place_by_request(placer, "Mine", "", placement);
  });
  tenon_placer_destroy(placer);
}

TEST_F(StructSizes, Operations) {
  const tenon_tuning_options untuned{TENON_TUNING_OPTIONS_SIZE, TENON_EFFORT_NONE};
  check_request(problem, [&](auto* given) {
    return made(tenon_operation_destroy, tenon_operation_create, device, given, &untuned);
  });
  check_request(untuned, [&](auto* given) {
    return made(tenon_operation_destroy, tenon_operation_create, device, &problem, given);
  });
  const tenon_own_candidate own{.size = TENON_OWN_CANDIDATE_SIZE,
                                .id = "own",
                                .run = [](auto...) -> tenon_status { return TENON_OK; }};
  check_request(own, [&](const tenon_own_candidate* given) {
    return made(tenon_operation_destroy, tenon_operation_create_with_own, device, &problem, "key",
                &given, 1, &untuned);
  });
  tenon_operation* operation = nullptr;
  ASSERT_OK(tenon_operation_create(device, &problem, &untuned, &operation));
  check_answer(tenon_tuning_report{TENON_TUNING_REPORT_SIZE},
               [&](auto* report) { return tenon_operation_report(operation, report); });
  tenon_operation_destroy(operation);
}

TEST_F(StructSizes, CacheEntries) {
  const tenon_cache_entry entry{.size = TENON_CACHE_ENTRY_SIZE, .winner = "some id"};
  check_request(entry, [&](auto* given) { return tenon_cache_insert(device, &problem, given); });
  check_answer(entry, [&](auto* found) { return tenon_cache_find(device, &problem, found); });
}

TEST_F(StructSizes, ModulesAndManagers) {
  const tenon_manager_options inline_manager{TENON_MANAGER_OPTIONS_SIZE, TENON_MANAGER_INLINE};
  check_request(inline_manager, [&](auto* options) {
    return made(tenon_manager_destroy, tenon_manager_create, runtime.get(), "host", options);
  });

  tenon_module* module = nullptr;
  ASSERT_OK(tenon_module_create(&module));
  const tenon_shape shape{TENON_F32, 3, {1, 1, 4}};
  tenon_value input = 0;
  tenon_output output{"y"};
  ASSERT_OK(tenon_module_input(module, "x", &shape, 0, &input));
  check_request(tenon_window{TENON_WINDOW_SIZE, 1, {2}, {1}, {1}}, [&](auto* window) {
    return tenon_module_pool(module, input, TENON_REDUCTION_MAX, window, &output.value);
  });
  ASSERT_OK(tenon_module_function(module, "f", &output, 1));

  tenon_manager* manager = nullptr;
  ASSERT_OK(tenon_manager_create(runtime.get(), "host", &inline_manager, &manager));
  ASSERT_OK(tenon_manager_start(manager));
  const tenon_load_options load{.size = TENON_LOAD_OPTIONS_SIZE, .effort = TENON_EFFORT_NONE};
  uint64_t cost = 0;
  check_request(load, [&](auto* options) {
    return tenon_manager_load_cost(manager, module, options, &cost);
  });
  ASSERT_OK(tenon_manager_load(manager, module, &load, nullptr, nullptr));

  tenon_report* report = nullptr;
  ASSERT_OK(tenon_report_create(manager, "f", nullptr, &report));
  check_answer(tenon_report_summary{TENON_REPORT_SUMMARY_SIZE},
               [&](auto* summary) { return tenon_report_summarize(report, summary); });
  check_answer(tenon_step{TENON_STEP_SIZE},
               [&](auto* step) { return tenon_report_step(report, 0, step); });
  tenon_report_destroy(report);
  tenon_manager_destroy(manager);
  tenon_module_destroy(module);

  float data[4] = {};
  tenon_tensor* tensor = nullptr;
  ASSERT_OK(tenon_tensor_create(&shape, data, sizeof data, &tensor));
  check_answer(tenon_tensor_info{TENON_TENSOR_INFO_SIZE},
               [&](auto* info) { return tenon_tensor_describe(tensor, info); });
  tenon_tensor_destroy(tensor);
}

TEST(UnknownValues, AreUnsupportedAndNeverIgnored) {
  constexpr uint32_t kLater = 1 << 20;
  const FakePlugin fake;
  const Runtime runtime = runtime_with({}, {&fake});
  tenon_device* const device = device_named(runtime, "fake:0").get();
  const auto refused = [](tenon_status status) { return failed(status, TENON_UNSUPPORTED); };
  EXPECT_TRUE(refused(made(tenon_event_destroy, tenon_event_create, device, kLater)));
  EXPECT_TRUE(refused(made(tenon_page_destroy, tenon_page_create, device, 2 << 20, kLater)));
  EXPECT_TRUE(refused(made(tenon_placer_destroy, tenon_placer_create, runtime.get(), kLater)));
  EXPECT_TRUE(refused(tenon_copy_batch(device, kLater, nullptr, 0)));

  tenon_module* module = nullptr;
  ASSERT_OK(tenon_module_create(&module));
  const tenon_shape shape{TENON_F32, 4, {1, 1, 2, 2}};
  const tenon_window window{.size = TENON_WINDOW_SIZE, .extents = {1, 1}};
  tenon_value x = 0;
  tenon_value y = 0;
  EXPECT_TRUE(refused(tenon_module_input(module, "x", &shape, kLater, &x)));
  EXPECT_OK(tenon_module_input(module, "x", &shape, 0, &x));
  EXPECT_TRUE(refused(tenon_module_softmax(module, x, -1, kLater, &y)));
  EXPECT_TRUE(refused(tenon_module_attention(module, x, x, x, 0, 1, kLater, &y)));
  EXPECT_TRUE(refused(tenon_module_unary(module, kLater, x, 0, 0, &y)));
  EXPECT_TRUE(refused(tenon_module_binary(module, kLater, x, x, &y)));
  EXPECT_TRUE(refused(tenon_module_reduce(module, kLater, x, nullptr, 0, 0, &y)));
  EXPECT_TRUE(refused(tenon_module_pool(module, x, kLater, &window, &y)));
  EXPECT_TRUE(refused(tenon_module_convert(module, x, kLater, &y)));
  tenon_module_destroy(module);
}

}  // namespace
}  // namespace tenon::testing
