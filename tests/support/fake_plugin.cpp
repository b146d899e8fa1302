#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/fake_state.hpp"

namespace tenon::testing {
namespace {

using plugin::silent_slot;
using plugin::slot;

FakePlugin::State& state_of(void* context) { return *static_cast<FakePlugin::State*>(context); }

void list_devices(void* context, uint32_t* out_count) {
  state_of(context).enter("device.list");
  *out_count = state_of(context).options.device_count;
}

void describe_device(void* context, uint32_t ordinal, tenon_device_info* out_info) {
  state_of(context).enter("device.describe");
  const FakeOptions& options = state_of(context).options;
  tenon_device_info info{.size = TENON_DEVICE_INFO_SIZE,
                         .cores = 4,
                         .features = options.features,
                         .memory_bytes = options.memory_bytes,
                         .largest_allocation = options.memory_bytes,
                         .alignment = 256};
  if (options.features & TENON_FEATURE_VIRTUAL_MEMORY) {
    info.granularity = options.granularity;
    info.largest_reservation = uint64_t{1} << 40;
  }
  info.uuid[0] = options.uuid_seed;
  info.uuid[1] = options.uuid_seed ? ordinal : 0;
  write_text(info.type, options.type);
  write_text(info.name, options.device_name);
  write_text(info.architecture, "fake_1.0");
  write_text(info.driver_version, options.driver_version);
  tenon_struct_copy(out_info, &info);
}

void open_device(void* context, uint32_t ordinal, FakeDevice** out_device) {
  state_of(context).enter("device.open");
  *out_device = new FakeDevice{state_of(context), ordinal};
  ++state_of(context).live_objects;
}

void close_device(FakeDevice& device) {
  device.state.enter("device.close", false);
  device.state.expect(device.held == 0, "a device closes with no memory held");
  --device.state.live_objects;
  delete &device;
}

void enable_peer(FakeDevice& device, FakeDevice& peer) {
  device.state.enter("sharing.enable_peer");
  const std::lock_guard lock(device.state.mutex);
  device.peers.insert(&peer);
}

constexpr tenon_device_slots kDevice{TENON_DEVICE_SLOTS_SIZE, slot<list_devices>,
                                     slot<describe_device>, slot<open_device>,
                                     silent_slot<close_device>};
constexpr tenon_sharing_slots kSharing{
    TENON_SHARING_SLOTS_SIZE,
    slot<fake_export_page>,
    slot<fake_import_page>,
    slot<enable_peer>,
    [](tenon_plugin_device* device) { return address_of(device); },
    [](tenon_plugin_device*, tenon_plugin_stream* stream) { return address_of(stream); },
    slot<fake_adopt_stream>};

}  // namespace

void FakePlugin::State::enter(const char* slot, bool can_fail) {
  const std::lock_guard lock(mutex);
  ++calls[slot];
  ++calls[""];
  if (!can_fail) return;
  for (Failure& failure : failures) {
    if (!failure.slot.empty() && failure.slot != slot) continue;
    if (failure.calls_left == 0 || --failure.calls_left != 0) continue;
    if (failure.status != TENON_OK) tenon::fail(failure.status, "the test made {} fail", slot);
    lost = true;
    changed.notify_all();
  }
}

bool FakePlugin::State::expect(bool holds, const char* rule) {
  EXPECT_TRUE(holds) << "the plugin's caller broke a rule: " << rule;
  return holds;
}

FakePlugin::FakePlugin(FakeOptions options) : state_(std::make_unique<State>()) {
  state_->options = std::move(options);
  state_->page_file = memfd_create("fake pages", MFD_CLOEXEC);
  state_->table = {.size = TENON_PLUGIN_SIZE,
                   .abi_major = TENON_ABI_MAJOR,
                   .abi_minor = TENON_ABI_MINOR,
                   .name = state_->options.name.c_str(),
                   .version = "1",
                   .context = state_.get(),
                   .device = &kDevice,
                   .memory = &kFakeMemory,
                   .streams = &kFakeStreams,
                   .virtual_memory = &kFakeVirtualMemory,
                   .pinned_memory = &kFakePinnedMemory,
                   .operations = &kFakeOperations,
                   .kernels = &kFakeKernels,
                   .graphs = &kFakeGraphs,
                   .sharing = &kSharing};
}

FakePlugin::~FakePlugin() {
  EXPECT_EQ(state_->live_objects, 0) << "devices, streams, events, graphs or operations leaked";
  EXPECT_EQ(state_->reservations.size(), 0U) << "reservations leaked";
  EXPECT_EQ(state_->pinned.size(), 0U) << "pinned memory leaked";
  close(state_->page_file);
}

const tenon_plugin& FakePlugin::table() const { return state_->table; }

uint64_t FakePlugin::calls(const std::string& slot) const {
  const std::lock_guard lock(state_->mutex);
  return state_->calls[slot];
}

void FakePlugin::fail(const std::string& slot, uint64_t nth, tenon_status status) {
  const std::lock_guard lock(state_->mutex);
  state_->failures.push_back({slot, nth, status});
}

bool FakePlugin::cancel_failures() {
  const std::lock_guard lock(state_->mutex);
  return std::erase_if(state_->failures, [](const auto& next) { return next.calls_left != 0; });
}

void FakePlugin::lose_devices_at(uint64_t nth) { fail({}, nth, TENON_OK); }

void FakePlugin::stall() {
  const std::lock_guard lock(state_->mutex);
  state_->stalled = true;
}

void FakePlugin::resume() {
  const std::lock_guard lock(state_->mutex);
  state_->stalled = false;
  state_->changed.notify_all();
}

void FakePlugin::lose_devices() {
  const std::lock_guard lock(state_->mutex);
  state_->lost = true;
  state_->changed.notify_all();
}

}  // namespace tenon::testing
