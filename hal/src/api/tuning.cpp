#include <set>

#include "hal/src/api/boundary.hpp"
#include "hal/src/ops/problem.hpp"
#include "hal/src/tuning/cache.hpp"

using namespace tenon;
using namespace tenon::api;

namespace {

constexpr uint32_t kOldestEntrySize = TENON_SIZE_THROUGH(tenon_cache_entry, fallback);

Cache& cache_of(tenon_runtime* runtime) { return unwrap(runtime).service<Cache>(); }

Key need_key(Device& device, const tenon_problem* problem) {
  std::optional<Key> key = key_for(device, canonical(read_problem(problem)));
  if (!key) {
    fail(TENON_FAILED_PRECONDITION,
         "{}: tuning results are not kept for a device whose identity or libraries are unknown",
         device.name());
  }
  return std::move(*key);
}

}  // namespace

tenon_status tenon_cache_folder(tenon_runtime* runtime, const char** out_path) {
  return guarded([&] { need(out_path, "out_path") = cache_of(runtime).root().c_str(); });
}

tenon_status tenon_cache_key(tenon_device* device, const tenon_problem* problem,
                             tenon_bytes_sink sink, void* user, uint64_t* out_hash) {
  return guarded([&] {
    need(sink, "sink");
    const std::string bytes = need_key(unwrap(device), problem).bytes();
    need(out_hash, "out_hash") = hash_of(bytes);
    sink(user, bytes.data(), bytes.size());
  });
}

tenon_status tenon_cache_find(tenon_device* device, const tenon_problem* problem,
                              tenon_cache_entry* out_entry) {
  return guarded([&] {
    Device& core = unwrap(device);
    Cache& cache = core.runtime().service<Cache>();
    tenon_cache_entry& out = need(out_entry, "out_entry");
    require_size(out.size, kOldestEntrySize, "cache entry");
    const bool found = need(problem, "problem").size == TENON_PROBLEM_SIZE
                           ? cache.find(core, *problem, out)
                           : cache.find(core, read_problem(problem), out);
    if (!found)
      fail(TENON_NOT_FOUND, "{}: the tuning cache has no entry for the problem", core.name());
  });
}

tenon_status tenon_cache_insert(tenon_device* device, const tenon_problem* problem,
                                const tenon_cache_entry* entry) {
  return guarded([&] {
    Device& core = unwrap(device);
    const auto given = read_request(entry, kOldestEntrySize, TENON_CACHE_ENTRY_SIZE, "cache entry");
    require_known_effort(given.effort);
    Entry kept{need_key(core, problem), given.effort};
    kept.winner = {
        {std::string(read_text(given.winner)), given.winner_flags, given.workspace_bytes},
        given.winner_nanoseconds};
    if (const std::string id(read_text(given.fallback)); !id.empty()) {
      kept.fallback = {{id, given.fallback_flags}, given.fallback_nanoseconds};
    }
    core.runtime().service<Cache>().insert(kept);
  });
}

tenon_status tenon_cache_count(tenon_runtime* runtime, uint64_t* out_count) {
  return guarded([&] { need(out_count, "out_count") = cache_of(runtime).count(); });
}

tenon_status tenon_cache_reset(tenon_runtime* runtime) {
  return guarded([&] { cache_of(runtime).reset(); });
}

tenon_status tenon_cache_export(tenon_runtime* runtime, tenon_bytes_sink sink, void* user) {
  return guarded([&] {
    need(sink, "sink");
    const std::string text = encode_export(cache_of(runtime).all());
    sink(user, text.data(), text.size());
  });
}

tenon_status tenon_cache_import(tenon_runtime* runtime, const void* data, uint64_t bytes,
                                uint64_t* out_entries, uint64_t* out_for_absent_devices) {
  return guarded([&] {
    uint64_t& total = need(out_entries, "out_entries");
    uint64_t& absent = need(out_for_absent_devices, "out_for_absent_devices");
    require(bytes <= TENON_MAX_IMPORT_BYTES, "an import of {} bytes is above the limit of {}",
            bytes, TENON_MAX_IMPORT_BYTES);
    std::vector<Entry> entries =
        decode_export({need_text(static_cast<const char*>(data), "data"), bytes});
    std::set<std::pair<std::string, std::string>> present;
    for (const Device* device : unwrap(runtime).devices()) {
      if (device->is_identified())
        present.emplace(device->slots().name, escaped(device->identity()));
    }
    const uint64_t read = entries.size();
    const uint64_t elsewhere = std::ranges::count_if(entries, [&](const Entry& entry) {
      return !present.contains({entry.key.plugin, entry.key.device});
    });
    cache_of(runtime).import(std::move(entries));
    total = read;
    absent = elsewhere;
  });
}
