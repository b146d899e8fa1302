#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>
#include <tenon/cpp/copy.hpp>
#include <tenon/cpp/memory.hpp>
#include <tenon/cpp/placement.hpp>

#include "clients/cli/commands.hpp"
#include "clients/cli/output.hpp"

namespace tenon::cli {
namespace {

struct CopyOptions {
  std::string device;
  uint64_t largest = 256 << 20;
  bool json = false;
};

struct Route {
  const char* direction;
  const char* memory;
  std::function<void(uint64_t bytes)> copy;
};

double median_seconds(const Route& route, uint64_t bytes) {
  using Clock = std::chrono::steady_clock;
  route.copy(bytes);
  std::vector<double> times;
  for (const auto end = Clock::now() + std::chrono::milliseconds(20);
       times.size() < 5 || Clock::now() < end;) {
    const auto start = Clock::now();
    route.copy(bytes);
    times.push_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void run(const CopyOptions& options) {
  const Runtime runtime;
  const Device device = find_device(runtime, options.device);
  const uint64_t largest = options.largest;
  const Buffer first(device, largest);
  const Buffer second(device, largest);
  const PinnedBuffer pinned(device, largest);
  std::vector<char> pageable(largest, 1);
  std::ranges::copy(pageable, pinned.data<char>());
  const tenon_address address = first.address();
  const Route routes[] = {
      {"upload", "pageable", [&](uint64_t n) { upload(device, address, pageable.data(), n); }},
      {"download", "pageable", [&](uint64_t n) { download(device, pageable.data(), address, n); }},
      {"upload", "pinned", [&](uint64_t n) { upload(device, address, pinned.data(), n); }},
      {"download", "pinned", [&](uint64_t n) { download(device, pinned.data(), address, n); }},
      {"copy", "device", [&](uint64_t n) { copy(device, second.address(), address, n); }}};

  std::vector<std::vector<std::string>> table{{"GB/s"}};
  for (const Route& route : routes) {
    table[0].push_back(fmt::format("{} {}", route.memory, route.direction));
  }
  auto results = nlohmann::ordered_json::array();
  for (uint64_t step = 4096; step / 4 < largest || table.size() == 1; step *= 4) {
    const uint64_t bytes = std::min(step, largest);
    table.push_back({format_bytes(bytes)});
    for (const Route& route : routes) {
      const double seconds = median_seconds(route, bytes);
      const double rate = 1e-9 * bytes / seconds;
      table.back().push_back(fmt::format("{:.2f}", rate));
      results.push_back({{"direction", route.direction},
                         {"memory", route.memory},
                         {"bytes", bytes},
                         {"median_us", 1e6 * seconds},
                         {"gb_per_s", rate}});
    }
  }
  if (options.json) return print_json({{"device", device.name()}, {"results", results}});
  fmt::print("{}: {}\n", device.name(), device.identity());
  print_table(table);
}

}  // namespace

void add_bench_copy(CLI::App& bench) {
  const auto options = std::make_shared<CopyOptions>();
  CLI::App& command = *bench.add_subcommand("copy", "Measure copies by size and direction");
  command.add_option("--device", options->device, "The device; by default the best one");
  command.add_option("--largest", options->largest, "The largest size, as 256MiB")
      ->transform(CLI::AsSizeValue(false))
      ->check(CLI::PositiveNumber);
  command.add_flag("--json", options->json, "Print JSON");
  command.callback([options] { run(*options); });
}

}  // namespace tenon::cli
