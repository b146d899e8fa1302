#include "hal/src/tuning/tuner.hpp"

#include <map>
#include <utility>

#include "hal/src/device/runtime.hpp"
#include "hal/src/ops/problem.hpp"
#include "hal/src/tuning/cache.hpp"
#include "hal/src/tuning/claims.hpp"
#include "hal/src/tuning/recall.hpp"
#include "hal/src/tuning/search.hpp"
#include "hal/src/tuning/workers.hpp"
#include "loader/log.hpp"

namespace tenon {
namespace {

// Held while candidates run on a device, so that two races do not slow each other.
struct Track : std::mutex {
  explicit Track(Device&) {}
};

struct Job {
  Subject subject;
  std::optional<Key> key;
  std::optional<Claims::Claim> claim;
  std::string stale_entry;  // why the cache's candidate was refused
  std::optional<Search> search;
  std::atomic<size_t> preparing = 0;
  std::shared_ptr<Choice> choice;
};

// A job for each distinct problem.
struct Jobs {
  Jobs(Device& device, std::span<const tenon_problem> problems) {
    std::map<std::string, Job*> known;
    for (const tenon_problem& given : problems) {
      const tenon_problem problem = canonical(given);
      Job*& job = known[std::string(reinterpret_cast<const char*>(&problem), TENON_PROBLEM_SIZE)];
      if (!job) job = &distinct.emplace_back(Subject{device, problem});
      in_order.push_back(job);
    }
  }

  std::deque<Job> distinct;
  std::vector<Job*> in_order;
};

// Workers look up, list, compile and compute references for all jobs at once, while the calling
// thread takes one job after another to the device.
class Tuning {
 public:
  Tuning(Device& device, const TuningOptions& options)
      : device_(device), options_(options), cache_(device.runtime().service<Cache>()) {}

  void settle(std::deque<Job>& jobs) {
    try {
      settle_each(jobs);
    } catch (...) {
      workers_.stop();
      for (const Job& job : jobs) {
        if (job.choice && job.search) store(job);
      }
      throw;
    }
  }

 private:
  void settle_each(std::deque<Job>& jobs) {
    total_ = jobs.size();
    while (done_ < total_) {
      for (Job& job : jobs) {
        if (job.claim) job.claim->wait_for_holder();
      }
      for (Job& job : jobs) {
        if (!job.choice) workers_.post([this, &job] { start(job); });
      }
      // Where candidates run on the host's cores, preparing would disturb their timing.
      workers_.finish(device_.is_cpu() || device_.has(TENON_FEATURE_SOFTWARE));
    }
  }

  void start(Job& job) {
    job.claim.reset();
    job.key = job.subject.key();
    if (job.key) {
      if (recalls(job)) return;
      job.claim.emplace(device_.runtime().service<Claims>(), job.key->bytes());
      // The last holder may have finished between the look-up and the claim.
      if (!job.claim->is_granted() || recalls(job)) return;
    }
    const auto tasks = job.search.emplace(job.subject, options_).preparations();
    job.preparing = tasks.size() + 1;
    const auto prepared = [this, &job] {
      if (--job.preparing == 0) workers_.hand_back([this, &job] { decide(job); });
    };
    for (const auto& task : tasks) {
      workers_.post([task, prepared] {
        task();
        prepared();
      });
    }
    prepared();
  }

  bool recalls(Job& job) {
    Recalled recalled = recall(job.subject, *job.key, options_);
    job.stale_entry = std::move(recalled.rejection);
    if (!recalled.choice) return false;
    job.choice = std::make_shared<Choice>(std::move(*recalled.choice));
    job.claim.reset();
    workers_.hand_back([this, &job] { announce(job); });
    return true;
  }

  void decide(Job& job) {
    {
      const std::lock_guard alone(device_.service<Track>());
      if (!rig_) rig_.emplace(device_, job.subject.own ? &job.subject.own->stream : nullptr);
      job.choice = std::make_shared<Choice>(job.search->settle(*rig_));
    }
    job.choice->report.rejections.insert(0, job.stale_entry);
    workers_.post([this, &job] {
      store(job);
      job.claim.reset();
      job.search.reset();
    });
    announce(job);
  }

  void store(const Job& job) {
    std::optional<Entry> entry = job.key ? job.search->entry(*job.key) : std::nullopt;
    if (!entry || (job.stale_entry.empty() && cache_.holds_better_than(*entry))) return;
    try {
      cache_.insert(*entry);
      // Under any other limit it is still a checked guess, and shows that the device has one.
      if (std::exchange(entry->key.workspace_limit, 0) != 0 && !cache_.find(entry->key)) {
        entry->effort = TENON_EFFORT_NONE;
        cache_.insert(*entry);
      }
    } catch (const Error& error) {
      log(TENON_LOG_WARNING, "{}: not kept: {}", job.choice->report.problem, error.what());
    }
  }

  void announce(const Job& job) {
    const TuningReport& report = job.choice->report;
    log(TENON_LOG_INFO, "{}: {}: {} {}, {} ns", device_.name(), report.problem,
        report.source == TENON_CHOICE_CACHED ? "recalled" : "chose", report.winner,
        report.winner_nanoseconds);
    ++done_;
    if (options_.progress) options_.progress(done_, total_);
  }

  Device& device_;
  const TuningOptions& options_;
  Cache& cache_;
  uint32_t done_ = 0;
  uint32_t total_ = 0;
  std::optional<Rig> rig_;
  Workers workers_;
};

Support has_candidate(const Subject& subject) {
  Support support = Support::kNone;
  if (!subject.device.has(TENON_FEATURE_OPERATIONS)) return support;
  const auto weigh = [&](const Candidate& candidate) {
    support = candidate.flags & TENON_CANDIDATE_LAST_RESORT ? Support::kLastResort : Support::kFast;
    return support != Support::kFast;
  };
  const std::optional<Key> key = subject.key();
  if (const auto entry = key ? subject.device.runtime().service<Cache>().find(*key) : nullptr) {
    weigh(entry->winner);
  } else {
    subject.list(weigh);
  }
  return support;
}

}  // namespace

Support has_candidate(Device& device, const tenon_problem& problem) {
  return has_candidate(Subject{device, canonical(problem)});
}

std::vector<Support> have_candidates(Device& device, std::span<const tenon_problem> problems) {
  Jobs jobs(device, problems);
  std::map<const Job*, Support> answers;
  Workers workers;
  // Opening a device takes as long as loading the libraries that its keys name.
  if (device.has(TENON_FEATURE_OPERATIONS)) workers.post([&device] { device.handle(); });
  for (const Job& job : jobs.distinct) {
    workers.post([&job, &answer = answers[&job]] { answer = has_candidate(job.subject); });
  }
  workers.finish();
  std::vector<Support> found;
  for (const Job* job : jobs.in_order) found.push_back(answers[job]);
  return found;
}

std::vector<std::shared_ptr<const Choice>> choose(Device& device,
                                                  std::span<const tenon_problem> problems,
                                                  const TuningOptions& options) {
  Jobs jobs(device, problems);
  Tuning(device, options).settle(jobs.distinct);
  std::vector<std::shared_ptr<const Choice>> choices;
  for (const Job* job : jobs.in_order) choices.push_back(job->choice);
  return choices;
}

std::shared_ptr<const Choice> choose(const OwnCandidates& own, const tenon_problem* problem,
                                     const TuningOptions& options) {
  Device& device = own.stream.device();
  tenon_problem none;
  tenon_problem_init(&none, 0);
  std::deque<Job> jobs;
  jobs.emplace_back(Subject{device, problem ? canonical(*problem) : none, &own});
  Tuning(device, options).settle(jobs);
  return jobs[0].choice;
}

uint64_t time_operation(const PreparedOperation& operation) {
  const std::lock_guard alone(operation.device().service<Track>());
  const TestData data(operation.problem());
  Contender contender{{operation.id()}, operation.shared_from_this()};
  Rig rig(operation.device(), nullptr);
  if (!rig.mount(data, std::array{&operation})) {
    fail(TENON_OUT_OF_MEMORY, "{}: too little memory is free to time {}", operation.device().name(),
         describe(operation.problem()));
  }
  race(rig, std::array{&contender}, TENON_EFFORT_THOROUGH);
  if (!contender.is_standing()) fail(TENON_INTERNAL, "{}", contender.rejection);
  return contender.nanoseconds;
}

}  // namespace tenon
