#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>
#include <tenon/cpp/placement.hpp>

#include "clients/cli/commands.hpp"
#include "clients/cli/isolation.hpp"
#include "clients/cli/output.hpp"

namespace tenon::cli {
namespace {

struct DevicesOptions {
  std::string match;
  bool json = false;
  double timeout = 15;
};

struct Skipped {
  std::string path;
  std::string reason;
};

std::vector<std::string> feature_names(tenon_features features) {
  std::vector<std::string> names;
  for (tenon_features bit = 1; bit != 0; bit <<= 1) {
    if (const char* name = tenon_feature_name(features & bit)) names.emplace_back(name);
  }
  return names;
}

void print_as_json(const std::vector<Device>& devices, const std::vector<Skipped>& skipped) {
  using Json = nlohmann::ordered_json;
  Json result{{"devices", Json::array()}, {"skipped", Json::array()}};
  for (const Device device : devices) {
    const tenon_device_info info = device.info();
    result["devices"].push_back({{"name", device.name()},
                                 {"plugin", device.plugin()},
                                 {"identity", device.identity()},
                                 {"memory_bytes", info.memory_bytes},
                                 {"features", feature_names(info.features)},
                                 {"type", info.type},
                                 {"full_name", full_name(device)},
                                 {"uuid", fmt::format("{:02x}", fmt::join(info.uuid, ""))},
                                 {"pci_address", info.pci_address},
                                 {"driver_version", info.driver_version}});
  }
  for (const auto& [path, reason] : skipped) {
    result["skipped"].push_back({{"path", path}, {"reason", reason}});
  }
  print_json(result);
}

void print_as_text(const std::vector<Device>& devices, const std::vector<Skipped>& skipped) {
  for (const Device device : devices) {
    const tenon_device_info info = device.info();
    const auto features = feature_names(info.features);
    fmt::print("{:<10} {} {}, {}, {} cores\n", device.name(), info.type, info.name,
               format_bytes(info.memory_bytes), info.cores);
    if (!features.empty()) fmt::print("{:<10} {}\n", "", fmt::join(features, " "));
  }
  if (devices.empty()) fmt::print("no devices\n");
  for (const auto& [path, reason] : skipped)
    fmt::print("{:<10} {}\n{:<10} {}\n", "skipped", path, "", reason);
}

int report(const DevicesOptions& options, const Runtime& runtime, std::vector<Skipped> skipped) {
  std::vector<Device> devices;
  try {
    devices = match_devices(runtime, options.match);
  } catch (const Exception& error) {
    fmt::print(stderr, "tenon: {}\n", error.what());
    for (const auto& [path, reason] : skipped)
      fmt::print(stderr, "  skipped {}: {}\n", path, reason);
    return 1;
  }
  for (const auto& [path, reason] : runtime.skipped()) skipped.push_back({path, reason});
  (options.json ? print_as_json : print_as_text)(devices, skipped);
  return 0;
}

// The plugins open in a child process. If one takes it down, the next child leaves that one out.
void list_devices(const DevicesOptions& options) {
  std::vector<std::string> files;
  check(tenon_find_plugin_files(
      nullptr,
      [](void* list, const char* path) { static_cast<decltype(files)*>(list)->emplace_back(path); },
      &files));
  RuntimeOptions by_hand;
  by_hand.flags = TENON_RUNTIME_NO_DISCOVERY;
  Runtime runtime(by_hand);
  std::vector<Skipped> skipped;
  const auto open = [&](size_t i) {
    try {
      runtime.load_plugin(files[i]);
      runtime.devices();
    } catch (const Exception& error) {
      // The message starts with the path.
      skipped.push_back({files[i], std::string(error.what()).erase(0, files[i].size() + 2)});
    }
  };
  for (;;) {
    const auto [casualty, status] = run_isolated(
        files.size(), open, [&] { return report(options, runtime, skipped); }, options.timeout);
    if (status != 0) throw CLI::RuntimeError(status);
    if (!casualty) return;
    skipped.push_back({files[casualty->step], casualty->cause + " while opening"});
    files.erase(files.begin() + casualty->step);
  }
}

}  // namespace

void add_devices(CLI::App& app) {
  const auto options = std::make_shared<DevicesOptions>();
  CLI::App& command =
      *app.add_subcommand("devices", "List the devices, and why a plugin gave none");
  command
      .add_option("--match", options->match,
                  "Only devices that match, as cuda, gpu:1 or /device:CPU:0")
      ->type_name("NAME");
  command.add_option("--timeout", options->timeout, "Seconds after which a plugin counts as hung")
      ->check(CLI::Range(0.01, 3600.0))
      ->capture_default_str();
  command.add_flag("--json", options->json, "Print JSON");
  command.callback([options] { list_devices(*options); });
}

}  // namespace tenon::cli
