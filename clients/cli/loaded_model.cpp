#include "clients/cli/loaded_model.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <future>

#include "clients/cli/npy.hpp"
#include "clients/onnx/builder.hpp"
#include "clients/onnx/model.hpp"

namespace tenon::cli {
namespace {

tenon_status draw_progress(void*, uint32_t done, uint32_t total) {
  constexpr uint32_t kWidth = 30;
  const uint32_t filled = kWidth * done / std::max(total, 1U);
  fmt::print(stderr, "\rtuning [{:#<{}}{:<{}}] {}/{}", "", filled, "", kWidth - filled, done,
             total);
  return TENON_OK;
}

const onnx::DeclaredInput& named_input(const onnx::Model& model, const std::string& name) {
  return name.empty() && model.inputs().size() == 1 ? model.inputs()[0] : model.input(name);
}

onnx::Lowered read_model(const ModelRequest& request, std::map<std::string, Array>& arrays) {
  const onnx::Model model(request.path);
  onnx::GivenInputs given;
  for (const auto& [name, shape] : request.shapes)
    given[named_input(model, name).name].shape = shape;
  for (const auto& [name, file] : request.files) {
    const onnx::DeclaredInput& input = named_input(model, name);
    const Array& array = arrays.emplace(input.name, read_npy(file, input.type)).first->second;
    if (given.contains(input.name) && given[input.name].shape != array.shape) {
      onnx::invalid("{} has the shape {}, and --shape says {}", file, onnx::text_of(array.shape),
                    onnx::text_of(given[input.name].shape));
    }
    given[input.name] = {array.shape, array.bytes};
  }
  try {
    return model.lower(given, LoadedModel::kFunction);
  } catch (const Exception& error) {
    if (!strstr(error.what(), "needs to be given")) throw;
    onnx::invalid("{}: use --shape NAME=1x3x224x224 with its sizes, or --input NAME=FILE.npy",
                  error.what());
  }
}

std::unique_ptr<Manager> open_device(const Runtime& runtime, const std::string& name) {
  ManagerOptions options;
  options.flags = TENON_MANAGER_INLINE;
  options.streams = 1;
  auto manager = std::make_unique<Manager>(runtime, name, options);
  manager->start();
  return manager;
}

}  // namespace

LoadedModel::LoadedModel(const ModelRequest& request) {
  // A GPU's driver takes longer to start than a model takes to read.
  auto opening = std::async(std::launch::async, open_device, std::cref(runtime), request.device);
  std::map<std::string, Array> files;
  const onnx::Lowered lowered = read_model(request, files);
  manager = opening.get();

  LoadOptions options;
  options.flags = request.deterministic ? TENON_LOAD_DETERMINISTIC : 0;
  options.precision = request.precision;
  options.effort = request.effort;
  if (isatty(STDERR_FILENO)) options.progress = draw_progress;
  const Stopwatch loading;
  {
    const std::shared_ptr<void> erase_progress(nullptr, [&](void*) {
      if (options.progress) fmt::print(stderr, "\r\x1b[K");
    });
    manager->load(lowered.module, options);
  }
  load_milliseconds = loading.milliseconds();

  for (const auto& [name, type, shape] : lowered.inputs) {
    inputs.push_back({name, files.contains(name) ? std::move(files.at(name))
                                                 : random_array(type, shape, inputs.size())});
  }
  for (const auto& [name, type, shape] : lowered.outputs) {
    // An output with an input's name is that input.
    const auto same = std::ranges::find(inputs, name, &NamedArray::name);
    outputs.push_back({name, same != inputs.end() ? same->array : Array(type, shape)});
  }
  for (auto* group : {&inputs, &outputs}) {
    for (auto& [name, array] : *group) {
      bindings.set(name,
                   Tensor(Shape(array.type, array.shape), array.bytes.data(), array.bytes.size()));
    }
  }
}

void LoadedModel::make_resident() {
  for (const auto* group : {&inputs, &outputs}) {
    for (const NamedArray& port : *group) manager->upload(bindings.at(port.name));
  }
}

}  // namespace tenon::cli
