#include <fmt/core.h>
#include <tenon/runtime.h>

#include <CLI/CLI.hpp>

#include "clients/cli/commands.hpp"

namespace {

constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;

// CLI11 says only that a subcommand is required, whatever was typed in its place.
std::string explain(const CLI::App* app, const CLI::Error& error) {
  while (!app->get_subcommands().empty()) app = app->get_subcommands().front();
  if (app->get_require_subcommand_min() == 0) return CLI::FailureMessage::simple(app, error);
  const std::vector<std::string> unknown = app->remaining();
  return (unknown.empty() ? "" : fmt::format("\"{}\" is not a subcommand\n", unknown.front())) +
         app->help(app->get_parent() ? "tenon" : "");
}

int run(int argc, char** argv) {
  using namespace tenon::cli;
  CLI::App app("Lists devices, and runs and tunes models on them.", "tenon");
  app.set_version_flag("--version", tenon_version());
  app.require_subcommand(1);
  app.failure_message(explain);
  add_devices(app);
  add_run_and_tune(app);
  add_cache(app);
  CLI::App& bench =
      *app.add_subcommand("bench", "Measure the pool or copies")->require_subcommand(1);
  add_bench_pool(bench);
  add_bench_copy(bench);
  try {
    app.parse(argc, argv);
  } catch (const CLI::RuntimeError& error) {
    return error.get_exit_code();
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kWrongUsage;
  }
  if (std::fflush(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write the result");
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run(argc, argv);
  } catch (const std::bad_alloc&) {
    fmt::print(stderr, "tenon: out of host memory\n");
  } catch (const std::exception& error) {
    fmt::print(stderr, "tenon: {}\n", error.what());
  }
  return kFailure;
}
