#include "clients/python/native/device.hpp"

#include <nanobind/ndarray.h>
#include <pthread.h>

#include <map>
#include <tenon/cpp/placement.hpp>
#include <tenon/cpp/tuning.hpp>

#include "clients/python/native/memory.hpp"

namespace tenon::python {
namespace {

uint32_t forks = 0;
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { ++forks; });

int dlpack_type_of(cpp::Device device) {
  if (device.plugin() == "cuda") return nb::device::cuda::value;
  if (device.plugin() == "rocm") return nb::device::rocm::value;
  return device.has(TENON_FEATURE_HOST_ADDRESSABLE) ? nb::device::cpu::value : 0;
}

// Another thread may fill the slot while `make` waits.
template <class Bound, class Make>
const Ref<Bound>& filled(Ref<Bound>& slot, const Make& make) {
  if (slot) return slot;
  Ref<Bound> made = make();
  if (!slot) slot = std::move(made);
  return slot;
}

nb::object features_of(const Device& device) {
  nb::list names;
  for (tenon_features bit = 1; bit != 0; bit <<= 1) {
    const char* name = tenon_feature_name(bit);
    if (name && (device.info.features & bit)) names.append(name);
  }
  return nb::steal(PyFrozenSet_New(names.ptr()));
}

nb::list devices_matching(const std::string& name) {
  nb::list found;
  for (const cpp::Device device : without_gil([&] { return match_devices(runtime(), name); })) {
    found.append(nb::find(Device::of(device)));
  }
  return found;
}

nb::dict skipped_plugins() {
  nb::dict reasons;
  for (const auto& [path, reason] : without_gil([] { return runtime().skipped(); })) {
    reasons[text(path)] = text(reason);
  }
  return reasons;
}

void bind_cache(nb::module_& module) {
  module.def("cache_folder", [] { return nb::bytes(TuningCache(runtime()).folder().c_str()); });
  module.def("cache_count", [] { return TuningCache(runtime()).count(); }, Waits());
  module.def("cache_reset", [] { TuningCache(runtime()).reset(); }, Waits());
  module.def("cache_export", [] { return TuningCache(runtime()).export_json(); }, Waits());
  module.def("cache_import", [](const nb::bytes& json) {
    const std::string copy(json.c_str(), json.size());
    const auto imported = without_gil([&] { return TuningCache(runtime()).import_json(copy); });
    return nb::make_tuple(imported.entries, imported.for_absent_devices);
  });
}

}  // namespace

const Runtime& runtime() {
  static const Runtime& only = *new Runtime;
  return only;
}

Device::Device(cpp::Device core)
    : core(core),
      name(core.name()),
      info(core.info()),
      is_host(core.has(TENON_FEATURE_HOST_ADDRESSABLE)),
      dlpack_type(dlpack_type_of(core)),
      dlpack_id(is_host ? 0 : std::stoi(name.substr(name.rfind(':') + 1))) {}

Device& Device::of(cpp::Device core) {
  static auto& all = *new std::map<tenon_device*, Ref<Device>>;
  return *filled(all[core.get()], [&] { return Ref<Device>::make(core); });
}

Device& Device::from(nb::handle given) {
  if (Device* device = as<Device>(given)) return *device;
  static auto& by_name = *new std::map<std::string, Device*>;
  std::string name;
  if (!given.is_none() && !nb::try_cast(given, name)) {
    if (std::string_view(Py_TYPE(given.ptr())->tp_name) != "torch.device") {
      throw nb::type_error("a device is a tenon.Device or a name, such as \"cuda:0\"");
    }
    name = nb::str(given).c_str();
  }
  if (const auto known = by_name.find(name); known != by_name.end()) return *known->second;
  Device& found = of(without_gil([&] { return find_device(runtime(), name); }));
  by_name[name] = &found;
  return found;
}

Device& Device::host() { return from(nb::str("host")); }

const Ref<Pool>& Device::pool() {
  return filled(pool_, [&] {
    return Ref<Pool>::make(*this, without_gil([&] { return cpp::Pool::default_of(core); }));
  });
}

Stream& Device::own_stream() {
  // A forked child can neither use its parent's stream nor wait for it.
  if (std::exchange(own_stream_forks_, forks) != forks) {
    own_stream_.object().inc_ref();
    own_stream_ = {};
  }
  return *filled(own_stream_, [&] { return Ref<Stream>::make(*this); });
}

Stream* Device::default_stream() {
  if (is_host || dlpack_type == 0) return nullptr;
  return filled(default_stream_, [&] { return Ref<Stream>::make(*this, 0, nb::none()); }).get();
}

void bind_devices(nb::module_& module) {
  nb::class_<Device>(module, "Device", "One device of one plugin. See tenon.device.")
      .def_ro("name", &Device::name)
      .def_prop_ro("plugin", [](const Device& self) { return self.core.plugin(); })
      .def_prop_ro("identity",
                   [](const Device& self) { return text(self.core.identity().c_str()); })
      .def_prop_ro("type", [](const Device& self) { return text(self.info.type); })
      .def_prop_ro("cores", [](const Device& self) { return self.info.cores; })
      .def_prop_ro("memory_bytes", [](const Device& self) { return self.info.memory_bytes; })
      .def_prop_ro("granularity", [](const Device& self) { return self.info.granularity; })
      .def_prop_ro("features", features_of)
      .def_prop_ro("pool", [](Device& self) { return self.pool().object(); })
      .def("memory_usage",
           [](const Device& self) {
             const auto usage = without_gil([&] { return self.core.memory_usage(); });
             return nb::make_tuple(usage.held, usage.available);
           })
      .def("__str__", [](const Device& self) { return self.name; })
      .def("__repr__",
           [](const Device& self) { return fmt::format("tenon.device('{}')", self.name); });

  module.def(
      "device", [](nb::handle name) { return nb::find(Device::from(name)); },
      "name"_a = nb::none());
  module.def("devices", devices_matching, "name"_a = "");
  module.def("skipped_plugins", skipped_plugins);
  module.def("runtime_handle", [] { return reinterpret_cast<uintptr_t>(runtime().get()); });
  module.def("version", tenon_version);
  bind_cache(module);
}

}  // namespace tenon::python
