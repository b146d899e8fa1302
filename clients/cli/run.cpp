// `tenon run` and `tenon tune`.
#include <fmt/core.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <nlohmann/json.hpp>
#include <tenon/cpp/tuning.hpp>

#include "clients/cli/commands.hpp"
#include "clients/cli/npy.hpp"
#include "clients/cli/output.hpp"
#include "clients/cli/reports.hpp"
#include "clients/onnx/builder.hpp"

namespace tenon::cli {
namespace {

using Json = nlohmann::ordered_json;

const std::map<std::string, tenon_precision> kPrecisions{{"f32", TENON_PRECISION_F32},
                                                         {"tf32", TENON_PRECISION_TF32},
                                                         {"f16", TENON_PRECISION_F16},
                                                         {"bf16", TENON_PRECISION_BF16}};
const std::map<std::string, tenon_effort> kEfforts{{"none", TENON_EFFORT_NONE},
                                                   {"quick", TENON_EFFORT_QUICK},
                                                   {"thorough", TENON_EFFORT_THOROUGH}};

struct RunOptions {
  ModelRequest request;
  std::string precision = "f32";
  std::string effort = "quick";
  std::vector<std::string> inputs;
  std::vector<std::string> shapes;
  std::string output_dir;
  uint32_t repeat = 5;
  bool profile = false;
  bool json = false;
};

Extents parse_shape(std::string text) {
  for (size_t at = 0; (at = text.find("×")) != std::string::npos;)
    text.replace(at, strlen("×"), "x");
  std::string spaced = text;
  std::ranges::replace_if(spaced, [](char c) { return strchr("xX,()[]", c) != nullptr; }, ' ');
  std::istringstream words(spaced);
  Extents shape;
  for (std::string word; words >> word;) {
    int64_t& extent = shape.emplace_back();
    if (std::from_chars(word.data(), &word[word.size()], extent).ptr != &word[word.size()] ||
        extent < 1) {
      throw CLI::ValidationError("--shape", "\"" + text + "\" is not a shape such as 1x3x224x224");
    }
  }
  return shape;
}

// NAME=VALUE, or VALUE alone for a model with one input.
template <class Parse>
auto by_name(const char* flag, const std::vector<std::string>& arguments, const Parse& parse) {
  std::map<std::string, decltype(parse(""))> values;
  for (const std::string& argument : arguments) {
    // A file's own name may hold an equals sign, as lr=0.1/x.npy does.
    const size_t equals =
        access(argument.c_str(), F_OK) == 0 ? std::string::npos : argument.find('=');
    const std::string name =
        equals == std::string::npos ? "" : CLI::detail::trim_copy(argument.substr(0, equals));
    if (!values.emplace(name, parse(argument.substr(equals + 1))).second) {
      throw CLI::ValidationError(flag, "the input \"" + name + "\" is given twice");
    }
  }
  return values;
}

// The shell leaves a ~ alone after NAME=.
std::string expand_home(const std::string& path) {
  const char* home = std::getenv("HOME");
  return home && path.starts_with("~/") ? home + path.substr(1) : path;
}

const ModelRequest& complete_request(RunOptions& options) {
  options.request.precision = kPrecisions.at(options.precision);
  options.request.effort = kEfforts.at(options.effort);
  options.request.files = by_name("--input", options.inputs, expand_home);
  options.request.shapes = by_name("--shape", options.shapes, parse_shape);
  return options.request;
}

// Different names give different files, none of them outside the folder.
std::string file_name_of(const std::string& output, size_t position) {
  constexpr size_t kLongestStem = 230;
  std::string stem;
  for (const unsigned char c : output) {
    stem += c == '/' || c == '%' || std::iscntrl(c) ? fmt::format("%{:02X}", c) : std::string(1, c);
  }
  if (stem.size() > kLongestStem)
    stem = fmt::format("{}%%{}", stem.substr(0, kLongestStem), position);
  return stem + ".npy";
}

void refuse_to_overwrite_inputs(const LoadedModel& model, const RunOptions& options) {
  const std::filesystem::path folder = options.output_dir;
  for (size_t i = 0; i < model.outputs.size() && !folder.empty(); ++i) {
    const std::string& name = model.outputs[i].name;
    for (const auto& [input, file] : options.request.files) {
      std::error_code absent;
      if (std::filesystem::equivalent(folder / file_name_of(name, i), file, absent)) {
        throw CLI::ValidationError(
            "--output-dir",
            fmt::format("the output \"{}\" would overwrite the input {}", name, file));
      }
    }
  }
}

Json write_outputs(const LoadedModel& model, const std::filesystem::path& folder) {
  Json outputs = Json::array();
  for (const auto& [name, array] : model.outputs) {
    Json output{{"name", name}, {"type", onnx::name_of(array.type)}, {"shape", array.shape}};
    if (!folder.empty()) {
      const std::filesystem::path file = folder / file_name_of(name, outputs.size());
      write_npy(file, array);
      output["file"] = file.native();
    }
    outputs.push_back(output);
  }
  return outputs;
}

double median_milliseconds(LoadedModel& model, uint32_t repeat) {
  model.make_resident();
  model.run();
  std::vector<double> times(repeat);
  for (double& time : times) {
    const Stopwatch running;
    model.run();
    time = running.milliseconds();
  }
  std::ranges::sort(times);
  return (times[repeat / 2] + times[(repeat - 1) / 2]) / 2;
}

Json describe_load(LoadedModel& model) {
  const tenon_report_summary summary = model.manager->report(LoadedModel::kFunction).summary();
  return {{"device", model.manager->device().name()},
          {"load_ms", model.load_milliseconds},
          {"steps", summary.steps},
          {"tuned", summary.tuned},
          {"cache_hits", summary.cache_hits},
          {"fallback_ops", summary.fallback_ops},
          {"constant_bytes", summary.constant_bytes},
          {"working_bytes", summary.working_bytes + summary.workspace_bytes}};
}

// Why what this process tuned is lost when it ends; or empty. The library carries on in silence.
std::string cache_trouble(LoadedModel& model) {
  if (model.manager->report(LoadedModel::kFunction).summary().tuned == 0) return "";
  const std::string folder = TuningCache(model.runtime).folder();
  if (folder.empty()) return "the tuning is not kept: there is no HOME; set TENON_CACHE_DIR";
  if (access((folder + "/.").c_str(), W_OK) == 0) return "";
  return fmt::format("the tuning is not kept: {} cannot be written; set TENON_CACHE_DIR", folder);
}

void print_load(LoadedModel& model) {
  const tenon_report_summary summary = model.manager->report(LoadedModel::kFunction).summary();
  const Device device = model.manager->device();
  fmt::print("device        {} ({})\n", device.name(), device.info().name);
  fmt::print("loaded        {} steps in {:.0f} ms: {} problems tuned, {} from the cache\n",
             summary.steps, model.load_milliseconds, summary.tuned, summary.cache_hits);
  if (summary.fallback_ops) fmt::print("fallback      {} steps\n", summary.fallback_ops);
}

void print_output(const LoadedModel::NamedArray& output, const Json& written) {
  constexpr int64_t kShown = 4;
  std::string values;
  for (int64_t i = 0; i < std::min(output.array.size(), kShown); ++i)
    values += fmt::format(" {:.5g}", output.array.get(i));
  fmt::print("output        {} {} {}:{}{}\n", output.name, onnx::name_of(output.array.type),
             onnx::text_of(output.array.shape), values, output.array.size() > kShown ? " ..." : "");
  if (written.contains("file"))
    fmt::print("{:14}written to {}\n", "", written["file"].get<std::string>());
}

void run(RunOptions& options) {
  const Stopwatch since_start;
  const ModelRequest& request = complete_request(options);
  if (!options.output_dir.empty()) {
    std::error_code error;
    std::filesystem::create_directories(options.output_dir, error);
    if (error) throw std::system_error(error, "cannot make the folder " + options.output_dir);
  }
  LoadedModel model(request);
  refuse_to_overwrite_inputs(model, options);
  const Stopwatch running;
  model.run();
  const double first_run = running.milliseconds();
  const double first_result = since_start.milliseconds();
  Json result = describe_load(model);
  result["outputs"] = write_outputs(model, options.output_dir);
  const double median = median_milliseconds(model, options.repeat);
  result["first_result_ms"] = first_result;
  result["first_run_ms"] = first_run;
  result["median_ms"] = median;
  if (!options.json) {
    print_load(model);
    fmt::print("first result  {:.0f} ms after starting\n", first_result);
    fmt::print("median        {:.4g} ms over {} runs\n", median, options.repeat);
    for (size_t i = 0; i < model.outputs.size(); ++i)
      print_output(model.outputs[i], result["outputs"][i]);
  }
  if (options.profile) report_profile(model, request.precision, options.json ? &result : nullptr);
  if (options.json) print_json(result);
  if (const std::string trouble = cache_trouble(model); !trouble.empty())
    fmt::print(stderr, "tenon: {}\n", trouble);
}

void tune(RunOptions& options) {
  LoadedModel model(complete_request(options));
  Json result = describe_load(model);
  result["problems"] = Json::array();
  report_winners(model, options.json ? &result : nullptr);
  options.json ? print_json(result) : print_load(model);
  if (const std::string trouble = cache_trouble(model); !trouble.empty())
    throw std::runtime_error(trouble);
}

CLI::App& add_model_command(CLI::App& app, const char* name, const char* summary,
                            RunOptions& options) {
  CLI::App& command = *app.add_subcommand(name, summary);
  command.add_option("model", options.request.path, "An ONNX file")
      ->type_name("MODEL.onnx")
      ->required();
  command
      .add_option("--device", options.request.device, "As cuda:0, gpu or host; by default the best")
      ->type_name("NAME");
  command.add_option("--precision", options.precision, "How f32 values are computed")
      ->transform(CLI::IsMember(kPrecisions, CLI::ignore_case))
      ->capture_default_str();
  command.add_option("--tune", options.effort, "The effort spent on problems that the cache lacks")
      ->transform(CLI::IsMember(kEfforts, CLI::ignore_case))
      ->capture_default_str();
  command.add_option("--input", options.inputs, "An input's file; one without is random")
      ->type_name("NAME=FILE.npy")
      ->allow_extra_args(false);
  command.add_option("--shape", options.shapes, "Fixes an input's symbolic dimensions")
      ->type_name("NAME=1x3x224x224")
      ->allow_extra_args(false);
  command.add_flag("--deterministic", options.request.deterministic,
                   "The same bits in every process");
  command.add_flag("--json", options.json, "Print JSON");
  return command;
}

}  // namespace

void add_run_and_tune(CLI::App& app) {
  const auto options = std::make_shared<RunOptions>();
  CLI::App& command = add_model_command(app, "run", "Run a model", *options);
  command
      .add_option("--output-dir", options->output_dir, "Write each output there, as <output>.npy")
      ->type_name("DIR");
  command
      .add_option("--repeat", options->repeat, "Timed runs, with the inputs already on the device")
      ->check(CLI::Range(1, 10'000'000))
      ->capture_default_str();
  command.add_flag("--profile", options->profile, "Show each step's time against its floor");
  command.callback([options] { run(*options); });
  add_model_command(app, "tune", "Fill the tuning cache for a model", *options).callback([options] {
    tune(*options);
  });
}

}  // namespace tenon::cli
