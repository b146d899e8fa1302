#include <fnmatch.h>

#include <bit>

#include "conformance/runner/board.hpp"
#include "conformance/suites/suite.hpp"
#include "loader/settings.hpp"

namespace tenon::conformance {
namespace {

ByteView bytes_of(const tenon_device_info& info) {
  return host_bytes(address_of(&info), TENON_DEVICE_INFO_SIZE);
}

Outcome describe(uint32_t ordinal, tenon_device_info* info) {
  return attempt("device.describe", plugin().device.describe, plugin().context, ordinal, info);
}

RULE(Devices, Texts, kAlways,
     "Texts are UTF-8 that ends with a zero byte. The type is a word, and a PCI address reads as "
     "0000:3b:00.0.") {
  const tenon_device_info& info = device.info;
  checked_text(info.name, "the name");
  checked_text(info.architecture, "the architecture");
  checked_text(info.driver_version, "the driver version");
  const std::string type = checked_text(info.type, "the type");
  demand(is_word(type), "the type is \"{}\"", type);
  const std::string pci = checked_text(info.pci_address, "the PCI address");
  std::string pattern;
  for (char c : std::string_view("xxxx*:xx:xx.x"))
    pattern += c == 'x' ? "[0-9a-f]" : std::string(1, c);
  demand(pci.empty() || fnmatch(pattern.c_str(), pci.c_str(), 0) == 0, "the PCI address is \"{}\"",
         pci);
}

RULE(Devices, Limits, kAlways,
     "The alignment is a power of two of 256 or more. Granularity and the largest reservation are "
     "set with virtual memory and only with it, as the kernel format is with kernels.") {
  const tenon_device_info& info = device.info;
  EXPECT_GE(info.cores, 1U);
  EXPECT_GT(info.largest_allocation, 0U);
  EXPECT_LE(info.largest_allocation, info.memory_bytes);
  demand(std::has_single_bit(info.alignment) && info.alignment >= TENON_MIN_ALIGNMENT,
         "the alignment is {}", info.alignment);
  demand(device.has(kPages)
             ? std::has_single_bit(info.granularity) && info.largest_reservation >= info.granularity
             : info.granularity == 0 && info.largest_reservation == 0,
         "the granularity is {}, and the largest reservation {}", info.granularity,
         info.largest_reservation);
  EXPECT_EQ(device.has(TENON_FEATURE_KERNELS), info.kernel_format != TENON_KERNEL_FORMAT_NONE);
}

RULE(Devices, Features, kAlways,
     "Each feature that a device claims has its slots, and the features that it builds on.") {
  const tenon_features known = 2 * TENON_FEATURE_NATIVE_HANDLES - 1;
  demand(device.table.abi_minor > TENON_ABI_MINOR || device.info.features <= known,
         "the features {:#x} hold a bit that the plugin's version does not define",
         device.info.features);
  device.require(device.info.features & known);
}

RULE(Devices, Uuid, kAlways, "A UUID stands for one card, unless it is zero.") {
  const ByteView own = device.info.uuid;
  if (std::ranges::count(own, 0) == std::ssize(own)) throw NotOffered("the UUID is unknown");
  for (uint32_t other = 0; other < survey.device_count; ++other) {
    demand(other == device.ordinal || !std::ranges::equal(own, survey.devices[other].uuid),
           "device {} has the same UUID", other);
  }
}

RULE(Devices, DescriptionIsStable, kAlways,
     "The count of devices never changes, and `describe` fills in every field the same on every "
     "call, in every process.") {
  const Memory memory = device.allocate(4 * kMiB);
  EXPECT_EQ(count_devices(), survey.device_count);
  tenon_device_info info;
  memset(&info, 0xEE, sizeof info);
  info.size = TENON_DEVICE_INFO_SIZE;
  describe(device.ordinal, &info).expect(TENON_OK);
  // What follows the end of a text means nothing.
  tenon_device_info first = survey.devices[device.ordinal];
  for (tenon_device_info* one : {&info, &first}) {
    for (std::span<char> text : std::initializer_list<std::span<char>>{
             one->type, one->pci_address, one->name, one->architecture, one->driver_version}) {
      std::fill(std::ranges::find(text, '\0'), text.end(), '\0');
    }
  }
  demand_bytes(bytes_of(first), bytes_of(info), "tenon_device_info");
}

RULE(Devices, ShorterAndLongerInfo, kAlways,
     "`describe` fills no more than the caller's size, keeps that size, and zeroes fields it "
     "lacks.") {
  for (uint32_t size :
       {TENON_SIZE_THROUGH(tenon_device_info, alignment),
        TENON_SIZE_THROUGH(tenon_device_info, driver_version), TENON_DEVICE_INFO_SIZE}) {
    Longer<tenon_device_info> info;
    const std::span<uint8_t> bytes = host_bytes(address_of(&info), sizeof info);
    std::ranges::fill(bytes, 0xEE);
    info.known.size = size;
    const Outcome outcome = describe(device.ordinal, &info.known);
    // No version has a shorter struct than the first, so one may be refused.
    if (size == TENON_DEVICE_INFO_SIZE || outcome.status != TENON_INVALID_ARGUMENT) {
      outcome.expect(TENON_OK);
      EXPECT_EQ(info.known.alignment, device.info.alignment);
    }
    EXPECT_EQ(info.known.size, size);
    demand_bytes(Bytes(sizeof info - size, 0xEE), bytes.subspan(size),
                 fmt::format("what follows the first {} bytes", size));
  }
  Longer<tenon_device_info> longer;
  longer.newer[1] = UINT64_MAX;
  describe(device.ordinal, &longer.known).expect(TENON_OK, "a longer struct");
  EXPECT_EQ(longer.known.size, sizeof longer);
  EXPECT_EQ(longer.known.memory_bytes, device.info.memory_bytes);
  demand(device.table.abi_minor > TENON_ABI_MINOR || longer.newer[1] == 0,
         "a field that the plugin lacks was not set to zero");
}

RULE(Devices, OrdinalPastTheCount, kAlways, "An ordinal past the count is TENON_NOT_FOUND.") {
  for (uint32_t ordinal : {count_devices(), 1U << 31, UINT32_MAX}) {
    const std::string given = fmt::format("ordinal {}", ordinal);
    tenon_device_info info{TENON_DEVICE_INFO_SIZE};
    describe(ordinal, &info).expect(TENON_NOT_FOUND, given);
    tenon_plugin_device* handle = nullptr;
    attempt("device.open", plugin().device.open, plugin().context, ordinal, &handle)
        .expect(TENON_NOT_FOUND, given);
  }
}

RULE(Devices, OpenSeveralTimes, kAlways,
     "A device may be open several times at once, and closing one handle leaves the others "
     "working.") {
  const Bytes contents = random_bytes(5000);
  const Memory kept = device.allocate(contents);
  auto first = std::make_unique<Device>(device.ordinal);
  Device second(device.ordinal);
  const Memory memory = second.allocate(contents);
  first->check_round_trip();
  first.reset();
  second.check_round_trip();
  second.demand_contents(memory, contents, "memory of a handle that is still open");
  device.demand_contents(kept, contents, "memory of a handle that is still open");
}

RULE_ALONE(Devices, CloseLeavesNothing, kAlways,
           "Opening, using and closing a device over and over leaves no threads or files behind.") {
  constexpr int kRounds = 24;
  const auto cycle = [&](int rounds) {
    for (int round = 0; round < rounds; ++round) {
      Device again(device.ordinal);
      again.check_round_trip();
      if (again.has(kPages)) {
        again.page(again.info.granularity,
                   again.has(TENON_FEATURE_EXPORT) ? TENON_PAGE_EXPORTABLE : 0);
      }
      if (again.has(kStreams)) again.event(TENON_EVENT_SLEEPING);
    }
    return std::pair(count_entries("/proc/self/task"), count_entries("/proc/self/fd"));
  };
  const auto [threads, files] = cycle(2);
  const auto [later_threads, later_files] = cycle(kRounds);
  EXPECT_LT(later_threads, threads + kRounds / 2);
  EXPECT_LT(later_files, files + kRounds / 2);
}

}  // namespace
}  // namespace tenon::conformance
