#pragma once

#include <functional>
#include <string>

#include "plugins/common/vendor_library.hpp"

namespace tenon::cuda {

// Opens a library that the plugin can do without. Null, with a warning in the log, if it is
// missing.
const plugin::VendorLibrary* open_optional(const std::string& soname, const char* sdk_directory);

// Makes a library's first handle. False, with a warning in the log, if the library cannot work
// here, as when it was built for a newer driver or no longer knows the card.
bool starts(const std::function<void()>& make_handle);

// A library's static objects may be destroyed before a program's own, which then release operations
// and close devices. Call the first after anything that may load a part of a library; once the
// second is true, leave the library alone.
void watch_for_exit();
bool is_exiting();

// Throws TENON_DEVICE_LOST after a fault on the device, which libraries report as their own
// failure.
void require_live_device();

}  // namespace tenon::cuda
