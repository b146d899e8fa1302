// The calls that calls.py times from Python, made from C++ in the same process and runtime.
#include <chrono>
#include <map>
#include <tenon/tenon.hpp>

#include "clients/onnx/model.hpp"

namespace {

using namespace tenon;

// Each call is made as a careful C program would, with everything that can be made once made here.
struct Calls {
  Calls(tenon_runtime* runtime, const char* name, const char* model, int64_t count, float* input,
        float* output)
      : device(detail::result_of<tenon_device*>(tenon_runtime_find_device, runtime, name)),
        shape(TENON_F32, {count}),
        bytes(count * sizeof(float)),
        input(input),
        output(output) {
    if (device.has(TENON_FEATURE_NATIVE_HANDLES)) default_stream = Stream::adopt(device, 0);
    Problem problem(TENON_OP_ELEMENTWISE);
    problem.activation = TENON_ACTIVATION_RELU;
    problem.operands[TENON_OUT] = Layout(TENON_F32, {count});
    problem.operands[TENON_OUT].alignment = 16;
    problem.operands[TENON_A] = problem.operands[TENON_OUT];
    relu = Operation(device, problem);

    ManagerOptions options;
    options.flags = TENON_MANAGER_INLINE;
    manager =
        Started(detail::result_of<tenon_manager*>(tenon_manager_create, runtime, name, &options));
    check(tenon_manager_start(manager.get()));
    const auto lowered = tenon::onnx::Model(model).lower({{"x", {{count}}}}, "f");
    check(tenon_manager_load(manager.get(), lowered.module.get(), nullptr, nullptr, nullptr));
    on_host.set("x", Tensor(shape, input, bytes));
    on_host.set("y", Tensor(shape, output, bytes));
    resident.set("x", Tensor(device, shape, a.address()));
    resident.set("y", Tensor(device, shape, b.address()));
  }

  void run(Bindings& bindings) const {
    check(tenon_manager_run(manager.get(), "f", bindings.get(), nullptr, nullptr, nullptr));
  }

  using Started = Owner<tenon_manager, tenon_manager_destroy>;

  Device device;
  Shape shape;
  uint64_t bytes;
  float* input;  // Python's arrays, since their alignment changes the time
  float* output;
  Pool pool = Pool::default_of(device);
  Buffer a{device, bytes};
  Buffer b{device, bytes};
  Stream stream{device};
  Stream default_stream;  // where PyTorch may still be writing the input
  Event event{device};
  Operation relu;
  Started manager;
  Bindings on_host;
  Bindings resident;
};

void run_relu(Calls& c, tenon_address out) { c.relu.run(c.stream, {out, c.a.address()}); }

void allocate_and_free(Calls& c) { c.pool.free(c.pool.allocate(c.bytes)); }

const std::map<std::string, void (*)(Calls&)> kCalls{
    {"pool allocate + free", allocate_and_free},
    {"empty", allocate_and_free},
    {"pool statistics", [](Calls& c) { c.pool.statistics(); }},
    {"stream synchronize", [](Calls& c) { c.stream.synchronize(); }},
    {"event record", [](Calls& c) { c.stream.record(c.event); }},
    {"event query", [](Calls& c) { c.event.is_complete(); }},
    {"copy up", [](Calls& c) { upload(c.device, c.a.address(), c.input, c.bytes); }},
    {"copy down", [](Calls& c) { download(c.device, c.output, c.a.address(), c.bytes); }},
    {"copy on device", [](Calls& c) { copy(c.device, c.b.address(), c.a.address(), c.bytes); }},
    {"copy queued", [](Calls& c) { copy(c.stream, c.b.address(), c.a.address(), c.bytes); }},
    {"tensor",
     [](Calls& c) {
       const tenon_address block = c.pool.allocate(c.bytes);
       upload(c.device, block, c.input, c.bytes);
       c.pool.free(block);
     }},
    {"numpy",
     [](Calls& c) {
       download(c.device, std::make_unique_for_overwrite<char[]>(c.bytes).get(), c.a.address(),
                c.bytes);
     }},
    {"operation queued", [](Calls& c) { run_relu(c, c.b.address()); }},
    {"operation",
     [](Calls& c) {
       const tenon_address block = c.pool.allocate(c.bytes);
       run_relu(c, block);
       c.stream.synchronize();
       c.pool.free(block);
     }},
    {"model, NumPy", [](Calls& c) { c.run(c.on_host); }},
    {"model, NumPy, out=", [](Calls& c) { c.run(c.on_host); }},
    {"model, PyTorch, out=",
     [](Calls& c) {
       if (c.default_stream) c.default_stream.synchronize();
       c.run(c.resident);
     }},
    {"model, resident", [](Calls& c) { c.run(c.resident); }},
    {"model, resident, out=", [](Calls& c) { c.run(c.resident); }}};

}  // namespace

extern "C" {

TENON_EXPORT Calls* calls_create(tenon_runtime* runtime, const char* device, const char* model,
                                 int64_t count, float* input, float* output) {
  return new Calls(runtime, device, model, count, input, output);
}

TENON_EXPORT void calls_destroy(Calls* calls) { delete calls; }

// The seconds that the calls took to return.
TENON_EXPORT double calls_time(Calls* calls, const char* name, int64_t repeats) {
  const auto call = kCalls.at(name);
  const auto start = std::chrono::steady_clock::now();
  for (int64_t done = 0; done < repeats; ++done) call(*calls);
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  calls->stream.synchronize();
  return taken.count();
}
}
