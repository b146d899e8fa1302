#include <bit>
#include <optional>

#include "tests/faults/scene.hpp"
#include "tests/tuning/problems.hpp"

namespace tenon::testing {
namespace {

uint32_t bits(float value) { return std::bit_cast<uint32_t>(value); }

void open_a_runtime(Scene& scene) {
  RuntimeOptions options;
  options.plugins = "minimal";
  options.cache_dir = "";
  std::optional<Runtime> runtime;
  std::vector<std::string> files;
  const auto add = [](void* list, const char* path) {
    static_cast<std::vector<std::string>*>(list)->push_back(path);
  };
  STEP(check(tenon_find_plugin_files(&options, add, &files)));
  STEP(runtime.emplace(options));
  STEP(EXPECT_EQ(runtime->devices().size(), 1U));
  options.flags = TENON_RUNTIME_NO_DISCOVERY;
  STEP(runtime.emplace(options));
  STEP(runtime->load_plugin(files.at(0)));
  STEP(runtime->add_plugin(scene.fake.table()));
  std::vector<Device> devices;
  std::vector<tenon_skipped_plugin> skipped;
  STEP(devices = runtime->devices());
  STEP(skipped = runtime->skipped());
  EXPECT_EQ(devices.size() == 3, skipped.empty()) << "a device is missing, and no reason given";
  for (const auto& [path, reason] : skipped) scene.on_failure({TENON_UNAVAILABLE, reason});
  for (const Device device : devices) STEP(device.info(), device.memory_usage());
}

void place_operations(Scene& scene) {
  std::optional<Placer> placer;
  STEP(EXPECT_TRUE(find_device(scene.runtime, "/device:FakeGPU:1") == scene.peer));
  STEP(EXPECT_EQ(match_devices(scene.runtime, "fake").size(), 2U));
  STEP(EXPECT_EQ(count_type(scene.runtime, "CPU"), 1U));
  STEP(EXPECT_EQ(full_name(scene.host), "/job:localhost/replica:0/task:0/device:CPU:0"));
  STEP(placer.emplace(scene.runtime, TENON_PLACER_SOFT | TENON_PLACER_PIN_SMALL));
  STEP(placer->add_operation("an operation with a long name"));
  STEP(placer->add_kernel("an operation with a long name", "CPU", 1));
  STEP(placer->add_kernel("an operation with a long name", "FakeGPU", 2));
  const auto place = [&](Placer::Inputs inputs) {
    return placer->place("an operation with a long name", inputs, "FakeGPU:99").device;
  };
  STEP(EXPECT_TRUE(place({}) == scene.device));
  STEP(EXPECT_TRUE(place({{nullptr, 1, TENON_I32}}) == scene.host));
}

void tune_operations(Scene& scene) {
  Problem problem = matmul(4, 3, 4);
  problem.operands[TENON_B].flags = TENON_LAYOUT_CONSTANT;
  Buffer ones, result;
  Stream stream;
  std::vector<Operation> operations;
  Graph graph;
  STEP(stream = Stream(scene.device));
  STEP(ones = Buffer(scene.device, 64));
  STEP(result = Buffer(scene.device, 64));
  STEP(fill(stream, ones.address(), 64, bits(1), 4));
  STEP(EXPECT_TRUE(Operation::is_supported(scene.device, problem)));
  STEP(operations = Operation::many(scene.device, {problem, convolution(1, 1, 1, 2)}));
  const Operation::Operands operands{result.address(), ones.address(), ones.address()};
  STEP(operations[0].report());
  STEP(operations[0].pack(stream, operands));
  STEP(operations[0].run(stream, operands));
  STEP(stream.synchronize());
  EXPECT_WORDS(scene.device, result.address(), bits(3));

  const auto record = [&] {
    if (stream.is_recording()) stream.end_recording();
    stream.begin_recording();
    operations[0].run(stream, {result.address(), result.address(), ones.address()});
    graph = stream.end_recording();
  };
  STEP(record());
  STEP(operations[0].run(stream, operands));
  operations.clear();
  STEP(stream.replay(graph));
}

void race_own_candidates(Scene& scene) {
  std::vector<OwnCandidate> candidates(2);
  for (OwnCandidate& candidate : candidates) {
    candidate.id = &candidate == &candidates[0] ? "first" : "second";
    candidate.workspace_bytes = 64;
    candidate.run = [](void*, tenon_stream* stream, const tenon_address*, tenon_address workspace) {
      return tenon_stream_fill(stream, workspace, 64, 0, 1);
    };
    candidate.check = [](void*, tenon_stream*, tenon_address) -> const char* { return nullptr; };
  }
  Stream stream;
  Operation operation;
  STEP(stream = Stream(scene.device));
  STEP(operation = Operation::with_own(scene.device, nullptr, "own", candidates));
  STEP(operation.run(stream, {}));
}

void use_the_cache(Scene& scene) {
  const TuningCache cache(scene.runtime);
  CacheEntry entry;
  strcpy(entry.winner, "slow");
  std::string exported;
  STEP(cache.folder());
  // A device that failed to name its libraries has no cache.
  uint64_t hash = 0;
  const Problem problem = matmul();
  const auto ignore = [](void*, const void*, uint64_t) {};
  if (tenon_cache_key(scene.device.get(), &problem, ignore, nullptr, &hash) ==
      TENON_FAILED_PRECONDITION) {
    EXPECT_NE(strstr(tenon_last_error(), "libraries are unknown"), nullptr);
    return;
  }
  STEP(cache.key(scene.device, matmul()));
  STEP(cache.insert(scene.device, matmul(), entry));
  STEP(exported = cache.export_json());
  STEP(cache.reset());
  STEP(EXPECT_EQ(cache.count(), 0U));
  STEP(EXPECT_EQ(cache.import_json(exported).entries, 1U));
  STEP(EXPECT_TRUE(cache.find(scene.device, matmul(), entry)));
  STEP(Operation(scene.device, matmul()));
}

void build_a_module(Scene& scene) {
  std::optional<Module> module;
  Value x = 0, one = 0, filter = 0, channel = 0, index = 0, y = 0;
  Window window;
  window.extents[0] = window.extents[1] = 1;
  STEP(module.emplace());
  STEP(x = module->input("x", Shape(TENON_F32, {1, 1, 2, 2})));
  STEP(one = module->scalar(1));
  STEP(filter = module->reshape(one, {1, 1, 1, 1}));
  STEP(channel = module->broadcast(one, {1}));
  STEP(index = module->convert(channel, TENON_I32));
  STEP(y = module->convolution(x, filter, channel));
  STEP(y = module->convolution_data_gradient(y, filter, window, {2, 2}));
  STEP(y = module->batch_norm(y, channel, channel, channel, channel, 0));
  STEP(y = module->pool(y, TENON_REDUCTION_MAX, window));
  STEP(y = module->attention(y, x, x, 0, 1));
  STEP(y = module->layer_norm(y, 0, 0, -1, 1));
  STEP(y = module->transpose(y, {0, 1, 3, 2}));
  STEP(y = module->pad(y, {0, 0, 0, 1}, {0, 0, 0, 0}));
  STEP(y = module->slice(y, 3, 0, 2));
  STEP(y = module->concat({x, y}, 0));
  STEP(y = module->gather(y, index, 0));
  STEP(y = module->select(module->binary(TENON_COMBINE_LESS, x, y), x, y));
  STEP(y = module->reduce(TENON_REDUCTION_SUM, y, {2}, false));
  STEP(module->function("f", {{"y", y}}));
  STEP(y = module->binary(TENON_COMBINE_ADD, one, channel));
  STEP(EXPECT_EQ(module->evaluate<float>(y), std::vector{2.0F}));
  std::optional<Manager> manager;
  STEP(manager.emplace(scene.runtime, "fake"));
  STEP(manager->load_cost(*module));
}

// y = softmax(relu(x * ones) * scale) + x, so that ones give 1.25.
void define_function(Module& module) {
  const Shape shape(TENON_F32, {4, 4});
  const Value x = module.input("x", shape);
  const Value scale = module.input("scale", shape, TENON_INPUT_STATIC);
  const Value product = module.matmul(x, module.constant(shape, std::vector(16, 1.0F)));
  const Value scaled =
      module.binary(TENON_COMBINE_MULTIPLY, module.unary(TENON_ACTIVATION_RELU, product), scale);
  module.function("f", {{"y", module.binary(TENON_COMBINE_ADD, module.softmax(scaled), x)}});
}

template <bool kQueued>
void run_functions(Scene& scene) {
  const Shape shape(TENON_F32, {4, 4});
  std::vector ones(16, 1.0F);
  Buffer buffer;
  Tensor x, y;
  std::optional<Module> module;
  std::optional<Bindings> bindings, unawaited;
  std::optional<Manager> manager;
  ManagerOptions options;
  options.streams = 2;
  LoadOptions loading;
  loading.effort = TENON_EFFORT_NONE;
  const auto request = [&](auto call, auto... arguments) {
    if (!kQueued) return check(call(manager->get(), arguments..., nullptr, nullptr));
    scene
        .request([&](Outcome* outcome) {
          return call(manager->get(), arguments..., Outcome::fire, outcome);
        })
        .await();
  };
  const auto queue_run = [&](Bindings& bound) -> Outcome& {
    const auto fire = [](void* outcome, uint64_t, tenon_status status, const char* message,
                         tenon_bindings*) { Outcome::fire(outcome, status, message); };
    return scene.request([&](Outcome* outcome) {
      return tenon_manager_run(manager->get(), "f", bound.get(), fire, outcome, nullptr);
    });
  };
  const auto run = [&] {
    kQueued ? queue_run(*bindings).await() : void(manager->run("f", *bindings));
  };
  const auto expect_result = [&] {
    EXPECT_EQ(std::vector(y.data<float>(), y.data<float>() + 16), std::vector(16, 1.25F));
  };

  STEP(define_function(module.emplace()));
  STEP(x = Tensor(shape, ones.data(), 64));
  STEP(manager.emplace(scene.runtime, scene.device.name(), options));
  STEP(manager->start());
  STEP(request(tenon_manager_load, module->get(), &loading));
  STEP(request(tenon_manager_upload_static, "f", "scale", x.get()));
  STEP(bindings.emplace().set("x", x));
  STEP(run());
  STEP(y = bindings->at("y"));
  expect_result();

  std::fill_n(y.data<float>(), 16, 0);
  STEP(buffer = Buffer(scene.device, 64));
  STEP(request(tenon_manager_upload, x.get(), buffer.address()));
  STEP(request(tenon_manager_upload, y.get(), 0));
  STEP(bindings->set("x", Tensor(scene.device, shape, buffer.address())));
  for (int i = 0; i < 3; ++i) STEP(run());
  STEP(request(tenon_manager_download, y.get(), TENON_DOWNLOAD_KEEP));
  expect_result();
  if (kQueued) {
    STEP(unawaited.emplace().set("x", x));
    STEP(queue_run(*unawaited));
  } else {
    STEP(EXPECT_EQ(manager->profile("f", *bindings).summary().fallback_ops, 1U));
    STEP(manager->report("f").steps());
    STEP(bindings->to_host());
  }
  STEP(request(tenon_manager_evict, "f"));
  STEP(manager->stop());
  STEP(EXPECT_EQ(manager->memory().available, manager->memory().maximum));
}

constexpr Part kOperationParts[] = {
    {"runtime", open_a_runtime, 0},      {"placement", place_operations, 0},
    {"tuning", tune_operations},         {"own_candidates", race_own_candidates},
    {"cache", use_the_cache, 0},         {"module", build_a_module, 0},
    {"functions", run_functions<false>}, {"queued_functions", run_functions<true>, 0}};

}  // namespace

std::span<const Part> uses_of_operations() { return kOperationParts; }

}  // namespace tenon::testing
