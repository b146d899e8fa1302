#pragma once

#include <string>

#include "../tuning.h"
#include "runtime.hpp"

namespace tenon {
inline namespace cpp {

struct TuningOptions : tenon_tuning_options {
  explicit TuningOptions(tenon_effort wanted = TENON_EFFORT_QUICK) : tenon_tuning_options() {
    size = TENON_TUNING_OPTIONS_SIZE;
    effort = wanted;
  }
};

struct CacheEntry : tenon_cache_entry {
  CacheEntry() : tenon_cache_entry() { size = TENON_CACHE_ENTRY_SIZE; }
};

// A runtime's tuning cache. It borrows the runtime.
class TuningCache {
 public:
  struct Key {
    std::string bytes;
    uint64_t hash;
  };
  struct Imported {
    uint64_t entries;
    uint64_t for_absent_devices;
  };

  explicit TuningCache(const Runtime& runtime) : runtime_(runtime.get()) {}

  std::string folder() const {
    return detail::result_of<const char*>(tenon_cache_folder, runtime_);
  }

  static Key key(Device device, const tenon_problem& problem) {
    Collector collector;
    const auto hash = detail::result_of<uint64_t>(tenon_cache_key, device.get(), &problem,
                                                  Collector::append, &collector);
    return {collector.take(), hash};
  }

  static bool find(Device device, const tenon_problem& problem, tenon_cache_entry& out_entry) {
    const tenon_status status = tenon_cache_find(device.get(), &problem, &out_entry);
    if (status != TENON_NOT_FOUND) check(status);
    return status == TENON_OK;
  }

  static void insert(Device device, const tenon_problem& problem, const tenon_cache_entry& entry) {
    check(tenon_cache_insert(device.get(), &problem, &entry));
  }

  uint64_t count() const { return detail::result_of<uint64_t>(tenon_cache_count, runtime_); }
  void reset() const { check(tenon_cache_reset(runtime_)); }

  std::string export_json() const {
    Collector collector;
    check(tenon_cache_export(runtime_, Collector::append, &collector));
    return collector.take();
  }

  Imported import_json(const std::string& json) const {
    Imported imported{};
    check(tenon_cache_import(runtime_, json.data(), json.size(), &imported.entries,
                             &imported.for_absent_devices));
    return imported;
  }

 private:
  struct Collector {
    static void append(void* user, const void* data, uint64_t bytes) noexcept {
      Collector& self = *static_cast<Collector*>(user);
      try {
        self.text.append(static_cast<const char*>(data), bytes);
      } catch (...) {
        self.failure = std::current_exception();
      }
    }
    std::string take() {
      if (failure) std::rethrow_exception(failure);
      return std::move(text);
    }

    std::string text;
    std::exception_ptr failure;
  };

  tenon_runtime* runtime_;
};

}  // namespace cpp
}  // namespace tenon
