#include "plugins/cuda/libraries/optional_library.hpp"

#include <link.h>

#include <atomic>
#include <cstdlib>

#include "plugins/common/log.hpp"
#include "plugins/gpu/guards.hpp"
#include "support/bytes.hpp"
#include "support/error.hpp"

namespace tenon::cuda {
namespace {

std::atomic<bool> exiting = false;

uint64_t libraries_loaded_so_far() {
  uint64_t count = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* out) {
        *static_cast<uint64_t*>(out) = info->dlpi_adds;
        return 1;
      },
      &count);
  return count;
}

}  // namespace

const plugin::VendorLibrary* open_optional(const std::string& soname, const char* sdk_directory) {
  try {
    return new plugin::VendorLibrary(soname, sdk_directory);
  } catch (const Error& error) {
    plugin::log(TENON_LOG_WARNING, fmt::format("cuda: working without {}", error.what()));
    return nullptr;
  }
}

bool starts(const std::function<void()>& make_handle) {
  constexpr uint64_t kRoomToStart = 256 * kMiB;
  try {
    make_handle();
    return true;
  } catch (const Error& error) {
    // A full device gives the same failures, and tuning must not settle for what is left.
    if (error.status() == TENON_OUT_OF_MEMORY || gpu::driver::available_bytes() < kRoomToStart) {
      throw Error(TENON_OUT_OF_MEMORY, error.what());
    }
    plugin::log(TENON_LOG_WARNING,
                fmt::format("cuda: working without a library: {}", error.what()));
    return false;
  }
}

void watch_for_exit() {
  // Exit handlers run newest first, so this one runs before those of every library loaded by now.
  static std::atomic<uint64_t> watched = 0;
  const uint64_t loaded = libraries_loaded_so_far();
  if (watched.exchange(loaded) != loaded) std::atexit([] { exiting = true; });
}

bool is_exiting() { return exiting.load(std::memory_order_relaxed); }

void require_live_device() { gpu::driver::available_bytes(); }

}  // namespace tenon::cuda
