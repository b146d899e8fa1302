#include "hal/src/program/manager.hpp"

#include <ranges>

#include "hal/src/device/quietly.hpp"

namespace tenon::program {
namespace {

constexpr uint32_t kDefaultStreams = 4;
constexpr uint32_t kDefaultQueueCapacity = 1024;

uint32_t lanes_for(const Device& device, const tenon_manager_options& options) {
  require(options.streams <= TENON_MAX_MANAGER_STREAMS, "{} streams are above the limit of {}",
          options.streams, TENON_MAX_MANAGER_STREAMS);
  if (options.streams) return options.streams;
  return device.is_cpu() || !device.has(TENON_FEATURE_STREAMS) ? 1 : kDefaultStreams;
}

}  // namespace

Manager::Manager(Device& device, const tenon_manager_options& options)
    : device_(device),
      lane_count_(lanes_for(device, options)),
      ledger_(options.max_memory ? options.max_memory : device.info().memory_bytes),
      requests_(options.flags & TENON_MANAGER_INLINE ? 0 : lane_count_,
                options.queue_capacity ? options.queue_capacity : kDefaultQueueCapacity) {
  for (uint32_t index = lane_count_; index-- > 0;)
    free_lanes_.push_back(&lanes_.emplace_back(index));
}

Load Manager::plan_load(ModulePart part, LoadSettings settings) {
  std::unique_lock lock(mutex_);
  std::erase_if(modules_, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<SharedValues> module = modules_[part.module].lock();
  if (!module) modules_[part.module] = module = std::make_shared<SharedValues>();
  lock.unlock();
  return {device_, lane_count_, std::move(part.functions), module, std::move(settings)};
}

uint64_t Manager::load_cost(ModulePart part, LoadSettings settings) {
  requests_.refuse_if_inherited();
  return plan_load(std::move(part), std::move(settings)).cost();
}

void Manager::load(ModulePart part, LoadSettings settings, Done done) {
  const auto kept = std::make_shared<ModulePart>(std::move(part));
  requests_.submit(
      Requests::kControl, [this, kept, settings] { load_now(std::move(*kept), settings); },
      std::move(done));
}

void Manager::load_now(ModulePart part, LoadSettings settings) {
  const std::lock_guard loading(loading_);
  for (const Function& function : part.functions) {
    const std::lock_guard lock(mutex_);
    if (functions_.contains(function.name)) {
      fail(TENON_ALREADY_EXISTS, "a function \"{}\" is already loaded", function.name);
    }
  }
  std::map<std::string, Entry> loaded;
  for (Program& program : plan_load(std::move(part), std::move(settings)).finish(ledger_)) {
    Entry& entry = loaded[program.name];
    entry.function.reset(new LoadedFunction(std::move(program), lane_count_),
                         [destroyed = entry.destroyed](const LoadedFunction* function) {
                           delete function;
                           destroyed->count_down();
                         });
  }
  // What the tuner and the unpacked constants took is not part of the cost.
  trim_default_pool(device_);
  const std::lock_guard lock(mutex_);
  functions_.merge(loaded);
}

void Manager::evict(const std::string& name, Done done) {
  requests_.submit(Requests::kControl, [this, name] { evict_now(name); }, std::move(done));
}

void Manager::evict_now(const std::string& name) {
  std::unique_lock lock(mutex_);
  Entry entry = std::move(functions_.extract(entry_of(name)).mapped());
  lock.unlock();
  entry.function.reset();
  entry.destroyed->wait();
  quietly("trimming after an eviction", [&] { trim_default_pool(device_); });
}

std::map<std::string, Manager::Entry>::iterator Manager::entry_of(const std::string& name) {
  const auto found = functions_.find(name);
  if (found != functions_.end()) return found;
  constexpr size_t kMostListed = 8;
  std::string others;
  for (const auto& [other, entry] : functions_ | std::views::take(kMostListed)) {
    others += fmt::format("{} \"{}\"", others.empty() ? "; those loaded include" : ",", other);
  }
  fail(TENON_NOT_FOUND, "no function \"{}\" is loaded{}", name, others);
}

std::shared_ptr<const LoadedFunction> Manager::find(const std::string& name) {
  requests_.refuse_if_inherited();
  const std::lock_guard lock(mutex_);
  return entry_of(name)->second.function;
}

void Manager::upload_static(const std::string& name, const std::string& input,
                            std::shared_ptr<Tensor> tensor, Done done) {
  requests_.submit(
      Requests::kRuns,
      [function = find(name), input, tensor] { function->upload_static(input, *tensor); },
      std::move(done));
}

// Takes the lane that was used last, whose memory is there and warm.
template <class Work>
void Manager::on_a_lane(const Work& work) {
  std::unique_lock lock(lanes_mutex_);
  lane_freed_.wait(lock, [&] { return !free_lanes_.empty(); });
  const auto give_back = [this](Lane* lane) {
    const std::lock_guard again(lanes_mutex_);
    free_lanes_.push_back(lane);
    lane_freed_.notify_one();
  };
  const std::unique_ptr<Lane, decltype(give_back)> lane(free_lanes_.back(), give_back);
  free_lanes_.pop_back();
  lock.unlock();
  work(*lane);
}

void Manager::run(const std::string& name, Bindings& bindings, Done done) {
  std::shared_ptr<const LoadedFunction> function = find(name);
  RunTensors tensors = function->bind(bindings);
  const std::vector<std::string> added = std::move(tensors.added);
  try {
    requests_.submit(
        Requests::kRuns,
        [this, function = std::move(function), tensors = std::move(tensors)] {
          on_a_lane([&](Lane& lane) { function->run(lane, tensors); });
        },
        std::move(done));
  } catch (...) {
    for (const std::string& output : added) bindings.erase(output);
    throw;
  }
}

Report Manager::report(const std::string& name, Bindings* measure_with) {
  const std::shared_ptr<const LoadedFunction> function = find(name);
  Report report(function->program());
  if (!measure_with) return report;
  const auto measure = [&](Lane& lane) {
    report.measure(*function, lane, function->bind(*measure_with));
  };
  requests_.submit(Requests::kRuns, [&] { on_a_lane(measure); }, nullptr);
  return report;
}

}  // namespace tenon::program
