#include "plugins/gpu/library.hpp"
#include "plugins/gpu/slots.hpp"

namespace tenon::gpu {
namespace {

using plugin::silent_slot;
using plugin::slot;

void load(Device& device, const void* image, uint64_t bytes, Library** out_library) {
  const auto current = device.enter();
  *out_library = new Library(device, {static_cast<const std::byte*>(image), bytes});
}

void unload(Device& device, Library& library) {
  const auto current = device.enter();
  delete &library;
}

void find(Device& device, Library& library, const char* name, Kernel** out_kernel) {
  const auto current = device.enter();
  Kernel& kernel = library.find(name);
  kernel.learn_parameters();
  *out_kernel = &kernel;
}

void launch(Device& device, Stream& stream, Kernel& kernel, const tenon_launch* given) {
  tenon_launch converted;
  if (given->size != TENON_LAUNCH_SIZE) [[unlikely]] {
    converted = read_request(given, TENON_SIZE_THROUGH(tenon_launch, argument_bytes),
                             TENON_LAUNCH_SIZE, "launch");
    given = &converted;
  }
  const auto current = device.enter_for(stream);
  kernel.launch(
      stream, {std::to_array(given->groups), std::to_array(given->group_size), given->shared_bytes},
      given->arguments, given->argument_bytes);
}

}  // namespace

const tenon_kernel_slots kKernelSlots{TENON_KERNEL_SLOTS_SIZE, slot<load>, silent_slot<unload>,
                                      slot<find>, slot<launch>};

}  // namespace tenon::gpu
