#include "hal/src/api/boundary.hpp"
#include "hal/src/placement/placer.hpp"

using namespace tenon;
using namespace tenon::api;

struct tenon_placer : Handle {
  tenon_placer(Runtime& owner, tenon_placer_flags flags) : Handle(owner), placer(owner, flags) {}
  Placer placer;
};

namespace {

Placer::Decision by_inputs(tenon_placer* placer, const char* operation,
                           const tenon_placement_input* given, uint32_t count) {
  std::vector<Placer::Input> inputs;
  for (const tenon_placement_input& input :
       std::span(count ? &need(given, "inputs") : given, count)) {
    require_known_flags(input.flags, TENON_PLACEMENT_INPUT_RESOURCE, "input");
    inputs.push_back({input.device ? &unwrap(input.device) : nullptr, input.elements, input.type,
                      input.flags == TENON_PLACEMENT_INPUT_RESOURCE});
  }
  return need(placer, "placer").placer.by_inputs(need_text(operation, "operation"), inputs);
}

Placer::Decision by_request(tenon_placer* placer, const char* operation, const char* request) {
  return need(placer, "placer")
      .placer.by_request(need_text(operation, "operation"), need_text(request, "request"));
}

void write_decision(tenon_placement* out, const Placer::Decision& decision) {
  tenon_placement placement{TENON_PLACEMENT_SIZE, wrap(decision.device)};
  write_text(placement.reason, decision.reason);
  write_answer(out, placement, TENON_SIZE_THROUGH(tenon_placement, reason), "placement");
}

}  // namespace

tenon_status tenon_runtime_find_device(tenon_runtime* runtime, const char* name,
                                       tenon_device** out_device) {
  return guarded([&] {
    need(out_device, "out_device") = nullptr;
    *out_device = wrap(&find_device(unwrap(runtime), need_text(name, "name")));
  });
}

tenon_status tenon_runtime_match_devices(tenon_runtime* runtime, const char* name,
                                         tenon_device** out_devices, uint32_t capacity,
                                         uint32_t* out_count) {
  return guarded([&] {
    Runtime& core = unwrap(runtime);
    write_list(match_devices(core, read_device_name(core, need_text(name, "name"))), out_devices,
               capacity, out_count, [](Device* device) { return wrap(device); });
  });
}

tenon_status tenon_device_full_name(tenon_device* device, char out_name[TENON_TEXT_BYTES]) {
  return guarded([&] {
    write_text({&need(out_name, "out_name"), TENON_TEXT_BYTES}, full_name(unwrap(device)));
  });
}

tenon_status tenon_runtime_count_type(tenon_runtime* runtime, const char* type,
                                      uint32_t* out_count) {
  return guarded(
      [&] { need(out_count, "out_count") = count_type(unwrap(runtime), need_text(type, "type")); });
}

tenon_status tenon_placer_create(tenon_runtime* runtime, tenon_placer_flags flags,
                                 tenon_placer** out_placer) {
  return guarded([&] {
    require_known_flags(flags, TENON_PLACER_SOFT | TENON_PLACER_PIN_SMALL, "placer");
    tenon_placer*& out = need(out_placer, "out_placer");
    out = new tenon_placer(unwrap(runtime), flags);
  });
}

void tenon_placer_destroy(tenon_placer* placer) { destroy(placer); }

tenon_status tenon_placer_add_operation(tenon_placer* placer, const char* operation,
                                        tenon_placed_operation_flags flags) {
  return guarded([&] {
    require_known_flags(flags, TENON_PLACED_OPERATION_STATEFUL, "operation");
    need(placer, "placer").placer.add_operation(need_text(operation, "operation"), flags != 0);
  });
}

tenon_status tenon_placer_add_kernel(tenon_placer* placer, const char* operation,
                                     const char* device_type, int32_t priority) {
  return guarded([&] {
    need(placer, "placer")
        .placer.add_kernel(need_text(operation, "operation"), need_text(device_type, "device_type"),
                           priority);
  });
}

tenon_status tenon_place_by_inputs(tenon_placer* placer, const char* operation,
                                   const tenon_placement_input* inputs, uint32_t input_count,
                                   tenon_placement* out_placement) {
  return guarded(
      [&] { write_decision(out_placement, by_inputs(placer, operation, inputs, input_count)); });
}

tenon_status tenon_place_by_request(tenon_placer* placer, const char* operation,
                                    const char* request, tenon_placement* out_placement) {
  return guarded([&] { write_decision(out_placement, by_request(placer, operation, request)); });
}

tenon_status tenon_place(tenon_placer* placer, const char* operation,
                         const tenon_placement_input* inputs, uint32_t input_count,
                         const char* request, tenon_placement* out_placement) {
  return guarded([&] {
    const Placer::Decision first = by_inputs(placer, operation, inputs, input_count);
    // A request that does not parse is an error even where the inputs overrule it.
    read_device_name(*placer->runtime, need_text(request, "request"));
    write_decision(out_placement, first.device ? first : by_request(placer, operation, request));
  });
}
