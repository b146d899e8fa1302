#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <tenon/cpp/memory.hpp>
#include <tenon/cpp/placement.hpp>
#include <tenon/cpp/stream.hpp>

#include "clients/cli/commands.hpp"
#include "clients/cli/output.hpp"
#include "clients/cli/pool_chart.hpp"
#include "clients/cli/pool_trace.hpp"

namespace tenon::cli {
namespace {

struct PoolOptions {
  std::string trace;
  std::string device;
  std::string svg;
  int passes = kWarmPasses;
  bool json = false;
};

struct PoolOnStream {
  explicit PoolOnStream(Device device) : stream(device), pool(device) {}

  uint64_t allocate(uint64_t bytes) { return pool.allocate(bytes, stream.get()); }
  void free(uint64_t block) { pool.free(block, stream.get()); }

  Stream stream;
  Pool pool;
};

double first_pass(const PoolOptions& options, const Trace& trace, PoolOnStream& allocator,
                  PoolChart& chart) {
  size_t done = 0;
  try {
    return replay(trace, allocator, [&](size_t event) {
      done = event + 1;
      if (options.svg.empty()) return;
      const tenon_pool_statistics now = allocator.pool.statistics();
      chart.note(event, now.live_bytes, now.reserved_bytes);
    });
  } catch (const Exception& error) {
    throw std::runtime_error(fmt::format("{}: line {}: {}", options.trace,
                                         trace.lines[std::min(done, trace.lines.size() - 1)],
                                         error.what()));
  }
}

void run(const PoolOptions& options) {
  std::error_code absent;
  if (std::filesystem::equivalent(options.trace, options.svg, absent))
    throw CLI::ValidationError("--svg", "it would overwrite the trace");
  const Trace trace = read_trace(options.trace);
  const Runtime runtime;
  const Device device = find_device(runtime, options.device);
  PoolOnStream allocator(device);
  PoolChart chart(trace.events.size());

  const double cold_ns = first_pass(options, trace, allocator, chart);
  const tenon_pool_statistics cold = allocator.pool.statistics();
  const double waste = cold.peak_live_bytes == 0
                           ? 0
                           : double(cold.peak_reserved_bytes) / double(cold.peak_live_bytes) - 1;
  if (!options.svg.empty()) {
    chart.write_svg(options.svg, fmt::format("{} on {}: {:.2f}% waste", options.trace,
                                             device.name(), 100 * waste));
  }
  const WarmTimes warm = replay_warm(trace, allocator, options.passes, kWarmSeconds);
  const tenon_pool_statistics all = allocator.pool.statistics();

  if (options.json) {
    return print_json({{"device", device.name()},
                       {"events", trace.events.size()},
                       {"peak_live_bytes", cold.peak_live_bytes},
                       {"peak_reserved_bytes", cold.peak_reserved_bytes},
                       {"waste", waste},
                       {"ns_per_op", warm.mean},
                       {"later_passes", warm.passes},
                       {"first_pass_ns_per_op", cold_ns},
                       {"second_pass_ns_per_op", warm.first},
                       {"last_pass_ns_per_op", warm.last},
                       {"first_pass_pages_moved", cold.pages_moved},
                       {"later_pages_moved", all.pages_moved - cold.pages_moved},
                       {"final_reserved_bytes", all.reserved_bytes}});
  }
  print_table({{"device", "events", "peak live", "peak reserved", "waste", "warm ns/event"},
               {device.name(), std::to_string(trace.events.size()),
                format_bytes(cold.peak_live_bytes), format_bytes(cold.peak_reserved_bytes),
                fmt::format("{:.2f}%", 100 * waste), fmt::format("{:.1f}", warm.mean)}});
}

}  // namespace

void add_bench_pool(CLI::App& bench) {
  const auto options = std::make_shared<PoolOptions>();
  CLI::App& command = *bench.add_subcommand("pool", "Replay an allocation trace through a pool");
  command
      .add_option("--trace", options->trace, "Lines of `a ID BYTES` and `f ID`; - reads the input")
      ->required();
  command.add_option("--device", options->device, "As host or cuda:0; by default the best");
  command.add_option("--svg", options->svg, "Draw the first pass's live and reserved memory here");
  command.add_option("--passes", options->passes, "The most passes after the first, within 2 s")
      ->check(CLI::Range(1, 1000000))
      ->capture_default_str();
  command.add_flag("--json", options->json, "Print JSON");
  command.callback([options] { run(*options); });
}

}  // namespace tenon::cli
