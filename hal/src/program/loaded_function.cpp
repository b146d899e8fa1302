#include "hal/src/program/loaded_function.hpp"

#include <algorithm>

#include "hal/src/copy/copy.hpp"

namespace tenon::program {

Stream& Lane::stream(Side side, Device& device) {
  if (!streams_[side] || &streams_[side]->device() != &device) streams_[side].emplace(device);
  return *streams_[side];
}

void Lane::drain() noexcept {
  for (std::optional<Stream>& stream : streams_) {
    try {
      if (stream && stream->recording()) stream->end_recording();
    } catch (const std::exception&) {
      // The stream has stopped recording all the same.
    }
    try {
      if (stream) stream->synchronize();
    } catch (const std::exception&) {
      // The caller is already reporting the first failure.
    }
  }
}

// A function's memory and graphs on one lane.
struct LoadedFunction::Instance {
  // A graph fixes addresses, so there is one for each recent set of them.
  struct Recording {
    std::vector<tenon_address> ports;
    std::vector<std::shared_ptr<Graph>> graphs;  // by segment
  };
  static constexpr size_t kMostRecordings = 8;

  explicit Instance(const Program& program) {
    const Plan& plan = program.plan;
    for (const Side side : {kHome, kFallback}) {
      if (!plan.devices[side]) continue;
      working[side] = Buffer(*plan.devices[side], plan.working_bytes[side]);
      workspace[side] = Buffer(*plan.devices[side], program.workspace_bytes[side]);
    }
    for (size_t index = 0; index < plan.buffers.size(); ++index) {
      const auto& constant = program.constants[index];
      addresses.push_back(constant ? constant->address() : own_address(plan.buffers[index]));
    }
  }

  tenon_address own_address(const PlannedBuffer& buffer) const {
    return working[buffer.side].address() + buffer.offset;
  }

  // Null the first time, since recording costs more than a run that may never be repeated.
  Recording* recording_for(const std::vector<tenon_address>& ports) {
    const auto found = std::ranges::find(recordings, ports, &Recording::ports);
    if (found != recordings.end()) {
      std::rotate(recordings.begin(), found, found + 1);
      return &recordings.front();
    }
    if (recordings.size() == kMostRecordings) recordings.pop_back();
    recordings.insert(recordings.begin(), {ports});
    return nullptr;
  }

  std::array<Buffer, kSides> working;
  std::array<Buffer, kSides> workspace;
  std::vector<tenon_address> addresses;  // by buffer; those of ports are the latest run's
  std::vector<Recording> recordings;     // the latest first
};

class LoadedFunction::Run {
 public:
  Run(const LoadedFunction& function, Instance& instance, Lane& lane, const RunTensors& tensors)
      : function_(function),
        plan_(function.program_.plan),
        instance_(instance),
        lane_(lane),
        tensors_(tensors),
        device_(*plan_.devices[kHome]),
        stream_(lane.stream(kHome, device_)) {}

  void execute(std::deque<Event>* marks) {
    locate();
    for (const IndexUse& use : plan_.index_uses) check(use);
    send_inputs();
    if (marks) {
      launch_with_marks(*marks);
    } else {
      launch();
    }
    fetch_outputs();
    if (plan_.devices[kFallback]) stream(kFallback).synchronize();
    stream_.synchronize();
  }

 private:
  Stream& stream(Side side) { return lane_.stream(side, *plan_.devices[side]); }

  // The tensor's own memory if steps can use it as it is, else 0.
  tenon_address in_place(const Tensor& tensor, const Tensor::Location& location) const {
    tenon_address address = 0;
    if (location.residence) {
      if (location.residence->device == &device_) address = location.residence->address;
    } else if (device_.is_cpu() && device_.has(TENON_FEATURE_HOST_ADDRESSABLE) &&
               tensor.host_bytes() == tensor.bytes()) {
      address = address_of(tensor.host_data());
    }
    return address % kAlignment == 0 ? address : 0;
  }

  Tensor::Location static_location(const Port& input) const {
    SharedValue& value = *function_.program_.shared[input.buffer];
    const std::lock_guard lock(value.mutex);
    if (!value.uploaded.residence) {
      fail(TENON_FAILED_PRECONDITION, "the static input \"{}\" has not been uploaded", input.name);
    }
    return value.uploaded;
  }

  // Chooses the address of each port, inputs first.
  void locate() {
    const size_t inputs = plan_.inputs.size();
    const size_t count = inputs + plan_.outputs.size();
    const auto port_at = [&](size_t index) -> const Port& {
      return index < inputs ? plan_.inputs[index] : plan_.outputs[index - inputs];
    };
    locations_.reserve(count);
    ports_.reserve(count);
    std::vector<Range> ranges;
    ranges.reserve(count);
    for (size_t index = 0; index < count; ++index) {
      const auto& tensor =
          index < inputs ? tensors_.inputs[index] : tensors_.outputs[index - inputs];
      const auto& location =
          locations_.emplace_back(tensor ? tensor->location() : static_location(port_at(index)));
      ports_.push_back(tensor ? in_place(*tensor, location) : location.residence->address);
      if (tensor && ports_.back()) {
        ranges.push_back({ports_.back(), ports_.back() + tensor->bytes(), index >= inputs});
      }
    }
    if (an_output_overlaps(ranges)) std::fill(ports_.begin() + inputs, ports_.end(), 0);
    for (size_t index = 0; index < count; ++index) {
      const uint32_t buffer = port_at(index).buffer;
      instance_.addresses[buffer] =
          ports_[index] ? ports_[index] : instance_.own_address(plan_.buffers[buffer]);
    }
  }

  struct Range {
    tenon_address begin;
    tenon_address end;
    bool is_output;
  };

  static bool an_output_overlaps(std::vector<Range>& ranges) {
    std::ranges::sort(ranges, {}, &Range::begin);
    tenon_address any_end = 0;
    tenon_address output_end = 0;
    for (const Range& range : ranges) {
      if (range.begin < (range.is_output ? any_end : output_end)) return true;
      any_end = std::max(any_end, range.end);
      if (range.is_output) output_end = range.end;
    }
    return false;
  }

  void check(const IndexUse& use) const {
    const Tensor::Location& location = locations_[use.input];
    std::optional<IndexRange> range;
    if (const auto& tensor = tensors_.inputs[use.input]) {
      range = tensor->range_in(location, use.indices);
    } else if (is_compact(use.indices.layout) &&
               span_bytes(use.indices.layout) == plan_.buffers[use.indices.buffer].bytes()) {
      range = location.range;
    }
    if (range) check_indices(*range, use.extent, plan_.inputs[use.input].name);
  }

  void send_inputs() {
    for (size_t index = 0; index < plan_.inputs.size(); ++index) {
      if (ports_[index]) continue;
      tensors_.inputs[index]->send(locations_[index], stream_,
                                   instance_.addresses[plan_.inputs[index].buffer]);
    }
  }

  void fetch_outputs() {
    for (size_t index = 0; index < plan_.outputs.size(); ++index) {
      Tensor& tensor = *tensors_.outputs[index];
      const size_t port = plan_.inputs.size() + index;
      const auto& residence = locations_[port].residence;
      if (residence) tensor.note_written_on_device();
      if (ports_[port]) continue;
      const tenon_address from = instance_.addresses[plan_.outputs[index].buffer];
      if (residence) {
        copy_between(stream_, *residence->device, residence->address, device_, from,
                     tensor.bytes());
      } else if (device_.is_cpu()) {
        stream_.synchronize();
        download(device_, tensor.host_data(), from, tensor.bytes());
      } else {
        download(stream_, tensor.host_data(), from, tensor.bytes());
      }
    }
  }

  void launch() {
    const std::vector<Segment>& segments = function_.segments_;
    Instance::Recording* recording = instance_.recording_for(ports_);
    if (recording) recording->graphs.resize(segments.size());
    for (size_t index = 0; index < segments.size(); ++index) {
      const Segment& segment = segments[index];
      if (!recording || !segment.is_recorded) {
        launch_steps(segment.begin, segment.end);
        continue;
      }
      std::shared_ptr<Graph>& graph = recording->graphs[index];
      if (!graph) {
        stream_.begin_recording();
        launch_steps(segment.begin, segment.end);
        graph = stream_.end_recording();
      }
      graph->replay(stream_);
    }
  }

  void launch_with_marks(std::deque<Event>& marks) {
    for (size_t index = 0; index < plan_.steps.size(); ++index) {
      stream_.record(marks[index]);
      launch_steps(index, index + 1);
      if (plan_.steps[index].side == kFallback) stream(kFallback).synchronize();
    }
    stream_.record(marks.back());
  }

  void launch_steps(size_t begin, size_t end) {
    for (size_t index = begin; index < end; ++index) {
      const Step& step = plan_.steps[index];
      const ReadyStep& ready = function_.program_.steps[index];
      OperandAddresses operands{};
      for_each_operand(step, [&](tenon_operand operand, const View& view) {
        const auto& packed = ready.packed[operand];
        operands[operand] =
            packed ? packed->address() : instance_.addresses[view.buffer] + view.offset_bytes();
      });
      if (step.is_transfer) {
        transfer(step, operands);
        continue;
      }
      const PreparedOperation& operation = *ready.choice->operation;
      operation.run(stream(step.side), operands,
                    operation.workspace_bytes() ? instance_.workspace[step.side].address() : 0);
    }
  }

  // Both sides finish first: one writes the source, and the other may still use the destination.
  void transfer(const Step& step, const OperandAddresses& operands) {
    stream_.synchronize();
    stream(kFallback).synchronize();
    copy_bytes(device_, step.side == kHome ? TENON_TO_DEVICE : TENON_TO_HOST, operands[TENON_OUT],
               operands[TENON_A], span_bytes(step.operands[TENON_OUT].layout));
  }

  const LoadedFunction& function_;
  const Plan& plan_;
  Instance& instance_;
  Lane& lane_;
  const RunTensors& tensors_;
  Device& device_;
  Stream& stream_;
  // Both by port. An address of 0 stands for the instance's own memory.
  std::vector<Tensor::Location> locations_;
  std::vector<tenon_address> ports_;
};

LoadedFunction::LoadedFunction(Program program, uint32_t lanes)
    : program_(std::move(program)), instances_(lanes) {
  const Plan& plan = program_.plan;
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    const auto& choice = program_.steps[index].choice;
    const bool records = plan.devices[kHome]->has(TENON_FEATURE_GRAPHS) &&
                         plan.steps[index].side == kHome && choice &&
                         (choice->operation->flags() & TENON_CANDIDATE_RECORDABLE);
    if (segments_.empty() || segments_.back().is_recorded != records) {
      segments_.push_back({index, index, records});
    }
    ++segments_.back().end;
  }
  // One launch is cheaper than the replay of a graph that holds only it.
  for (Segment& segment : segments_) segment.is_recorded &= segment.end - segment.begin > 1;
  // So that a device that is short of memory fails the load rather than its first run.
  instances_[0] = std::make_unique<Instance>(program_);
}

LoadedFunction::~LoadedFunction() = default;

bool LoadedFunction::is_recorded(size_t step) const {
  return std::ranges::upper_bound(segments_, step, {}, &Segment::end)->is_recorded;
}

void LoadedFunction::require_shape(const Port& port, const Tensor& tensor) const {
  const tenon_layout& wanted = program_.plan.buffers[port.buffer].layout;
  const tenon_layout& given = tensor.layout();
  if (given.type == wanted.type && std::ranges::equal(shape_of(given), shape_of(wanted))) return;
  fail(TENON_INVALID_ARGUMENT, "\"{}\" of {} is {}, and its tensor is {}", port.name, program_.name,
       describe(wanted), describe(given));
}

RunTensors LoadedFunction::bind(Bindings& bindings) const {
  const Plan& plan = program_.plan;
  RunTensors tensors;
  for (const Port& input : plan.inputs) {
    auto& tensor = tensors.inputs.emplace_back();
    if (plan.buffers[input.buffer].role == Role::kStatic) continue;
    tensor = bindings.find(input.name);
    require(tensor != nullptr, "the input \"{}\" of {} is not bound", input.name, program_.name);
    require_shape(input, *tensor);
  }
  for (const Port& output : plan.outputs) {
    auto& tensor = tensors.outputs.emplace_back(bindings.find(output.name));
    if (!tensor) {
      tensor = std::make_shared<Tensor>(plan.buffers[output.buffer].layout, nullptr, 0);
      tensors.added.push_back(output.name);
    }
    require_shape(output, *tensor);
    require(!tensor->host_data() || tensor->host_bytes() == tensor->bytes(),
            "the output \"{}\" has {} of its {} bytes", output.name, tensor->host_bytes(),
            tensor->bytes());
  }
  for (size_t index = 0; index < plan.outputs.size() && !tensors.added.empty(); ++index) {
    bindings.set(plan.outputs[index].name, tensors.outputs[index]);
  }
  return tensors;
}

void LoadedFunction::upload_static(const std::string& name, const Tensor& tensor) const {
  const Plan& plan = program_.plan;
  const auto input = std::ranges::find(plan.inputs, name, &Port::name);
  if (input == plan.inputs.end() || plan.buffers[input->buffer].role != Role::kStatic) {
    fail(TENON_NOT_FOUND, "{} has no static input \"{}\"", program_.name, name);
  }
  require_shape(*input, tensor);
  Tensor::Location copy = tensor.copy_to(*plan.devices[kHome]);
  SharedValue& value = *program_.shared[input->buffer];
  const std::lock_guard lock(value.mutex);
  std::swap(value.uploaded, copy);
}

void LoadedFunction::run(Lane& lane, const RunTensors& tensors, std::deque<Event>* marks) const {
  std::unique_ptr<Instance>& instance = instances_[lane.index()];
  if (!instance) instance = std::make_unique<Instance>(program_);
  Run run(*this, *instance, lane, tensors);
  try {
    run.execute(marks);
  } catch (...) {
    lane.drain();
    throw;
  }
}

}  // namespace tenon::program
