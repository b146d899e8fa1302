#include "hal/src/tuning/choice.hpp"

#include "hal/src/tuning/entry.hpp"
#include "support/sized_struct.hpp"

namespace tenon {

TuningOptions read_tuning_options(const tenon_tuning_options* given) {
  if (!given) return {};
  const auto read = read_request(given, TENON_SIZE_THROUGH(tenon_tuning_options, progress_user),
                                 TENON_TUNING_OPTIONS_SIZE, "tuning options");
  require_known_effort(read.effort);
  TuningOptions options{.effort = read.effort};
  if (read.workspace_limit != 0) options.workspace_limit = read.workspace_limit;
  if (!read.progress) return options;
  options.progress = [read](uint32_t done, uint32_t total) {
    if (read.progress(read.progress_user, done, total) == TENON_OK) return;
    fail(TENON_CANCELLED, "tuning was stopped after {} of {} problems", done, total);
  };
  return options;
}

tenon_tuning_report TuningReport::view() const {
  return {.size = TENON_TUNING_REPORT_SIZE,
          .source = source,
          .problem = problem.c_str(),
          .winner = winner.c_str(),
          .first_guess = first_guess.c_str(),
          .winner_nanoseconds = winner_nanoseconds,
          .first_guess_nanoseconds = first_guess_nanoseconds,
          .workspace_bytes = workspace_bytes,
          .flags = flags,
          .candidates_tried = candidates_tried,
          .rejections = rejections.c_str()};
}

}  // namespace tenon
