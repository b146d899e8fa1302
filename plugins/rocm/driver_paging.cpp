// Virtual memory of plugins/gpu/driver.hpp. Where HIP cannot give access to a reservation that
// holds pages of several sizes, a page is made of equal pieces.
#include <algorithm>

#include "plugins/gpu/device.hpp"
#include "plugins/rocm/api.hpp"
#include "plugins/rocm/paging.hpp"
#include "plugins/rocm/probe.hpp"
#include "support/bytes.hpp"

namespace tenon::gpu::driver {

using Handle = hipMemGenericAllocationHandle_t;

struct OpaquePage {
  OpaquePage() = default;
  OpaquePage(const OpaquePage&) = delete;
  ~OpaquePage() {
    for (const Handle piece : pieces) TENON_HIP_QUIETLY(hipMemRelease, piece);
  }

  std::vector<Handle> pieces;
};

namespace {

// HIP takes pages of 4 KiB, but the device translates addresses quickly only for aligned 2 MiB.
constexpr uint64_t kSmallestPage = 2 * kMiB;

struct Probed {
  std::once_flag once;
  rocm::Paging paging;
  // These two stay as they are while the probe runs.
  uint64_t largest_piece = UINT64_MAX;
  bool exports = true;
};

// The mapped pages, since some of HIP's calls take only one piece at a time.
struct Mapped {
  struct Sizes {
    uint64_t whole;
    uint64_t piece;
  };
  std::mutex mutex;
  std::map<tenon_address, Sizes> pages;
};

Mapped& mapped() {
  static auto& known = *new Mapped;
  return known;
}

hipMemLocation location_of(uint32_t ordinal) {
  return {hipMemLocationTypeDevice, static_cast<int>(ordinal)};
}

// The order of the fields differs between releases.
hipMemAllocationProp page_properties(uint32_t ordinal, bool exportable) {
  hipMemAllocationProp properties{};
  properties.type = hipMemAllocationTypePinned;
  properties.location = location_of(ordinal);
  if (exportable) properties.requestedHandleType = hipMemHandleTypePosixFileDescriptor;
  return properties;
}

// 0 if the device has no virtual memory.
uint64_t stated_granularity(uint32_t ordinal) {
  // Until then the calls report success and do nothing.
  if (rocm::is_older_than(6, 1)) return 0;
#if HIP_VERSION_MAJOR >= 6
  int supported = 0;
  TENON_HIP_QUIETLY(hipDeviceGetAttribute, &supported,
                    hipDeviceAttributeVirtualMemoryManagementSupported, static_cast<int>(ordinal));
  if (!supported) return 0;
#endif
  const hipMemAllocationProp properties = page_properties(ordinal, false);
  size_t bytes = 0;
  TENON_HIP_QUIETLY(hipMemGetAllocationGranularity, &bytes, &properties,
                    hipMemAllocationGranularityMinimum);
  return bytes;
}

void probe(uint32_t ordinal, Probed& probed) {
  const Entered entered{CurrentContext(retain_context(ordinal))};
  const uint64_t stated = stated_granularity(ordinal);
  if (stated == 0) return;
  const uint64_t granularity = std::max(stated, kSmallestPage);
  const auto [features, mixes_sizes] = rocm::probe_virtual_memory(ordinal, granularity);
  if (features == 0) return;
  probed.paging = {features, granularity};
  probed.exports = features & TENON_FEATURE_EXPORT;
  if (!mixes_sizes) probed.largest_piece = granularity;
}

void unmap_pieces(tenon_address address, uint64_t bytes, uint64_t piece_bytes) {
  for (uint64_t offset = 0; offset < bytes; offset += piece_bytes) {
    TENON_HIP(hipMemUnmap, pointer_at(address + offset), piece_bytes);
  }
}

}  // namespace

tenon_address reserve(uint64_t bytes) {
  void* pointer = nullptr;
  TENON_HIP(hipMemAddressReserve, &pointer, bytes, kSmallestPage, nullptr, 0);
  return address_of(pointer);
}

void unreserve(tenon_address address, uint64_t bytes) {
  TENON_HIP_QUIETLY(hipMemAddressFree, pointer_at(address), bytes);
}

Page create_page(uint32_t ordinal, uint64_t bytes, bool exportable) {
  const hipMemAllocationProp properties = page_properties(ordinal, exportable);
  const Probed& probed = lasting<Probed>(ordinal);
  if (exportable && !probed.exports) {
    fail(TENON_UNSUPPORTED, "this release of HIP cannot export the device's pages");
  }
  const uint64_t piece_bytes = std::min(bytes, probed.largest_piece);
  auto page = std::make_unique<OpaquePage>();
  do {
    Handle piece{};
    TENON_HIP(hipMemCreate, &piece, piece_bytes, &properties, 0);
    page->pieces.push_back(piece);
  } while (page->pieces.size() * piece_bytes < bytes);
  return page.release();
}

void release_page(Page page) { delete page; }

void map(tenon_address address, uint64_t bytes, Page page) {
  const uint64_t piece_bytes = bytes / page->pieces.size();
  uint64_t done = 0;
  try {
    for (const Handle piece : page->pieces) {
      TENON_HIP(hipMemMap, pointer_at(address + done), piece_bytes, 0, piece, 0);
      // HIP 6 reports success whatever happened, and then crashes when asked to unmap.
      if (!rocm::is_memory_of(hipMemoryTypeDevice, pointer_at(address + done))) {
        fail(TENON_OUT_OF_MEMORY, "hipMemMap mapped nothing at {:#x}", address + done);
      }
      done += piece_bytes;
    }
    const std::lock_guard lock(mapped().mutex);
    mapped().pages[address] = {bytes, piece_bytes};
  } catch (...) {
    unmap_pieces(address, done, piece_bytes);
    throw;
  }
}

void unmap(tenon_address address, uint64_t bytes) {
  std::unique_lock lock(mapped().mutex);
  const auto mapping = mapped().pages.extract(address);
  lock.unlock();
  // HIP 6 would crash.
  require(!mapping.empty(), "no page is mapped at {:#x}", address);
  unmap_pieces(address, bytes, mapping.mapped().piece);
}

void set_access(tenon_address address, uint64_t bytes, uint32_t user_ordinal) {
  hipMemAccessDesc access{};
  access.location = location_of(user_ordinal);
  access.flags = hipMemAccessFlagsProtReadWrite;
  TENON_HIP(hipMemSetAccess, pointer_at(address), bytes, &access, 1);
}

int export_page(Page page) {
  int fd = -1;
  TENON_HIP(hipMemExportToShareableHandle, &fd, page->pieces.front(),
            hipMemHandleTypePosixFileDescriptor, 0);
  return fd;
}

Page import_page(int fd) {
  // Until HIP 7.1 the call takes the descriptor's address, and from then on its value.
  void* descriptor = &fd;
  if (!rocm::is_older_than(7, 1)) descriptor = pointer_at(fd);
  Handle whole{};
  TENON_HIP(hipMemImportFromShareableHandle, &whole, descriptor,
            hipMemHandleTypePosixFileDescriptor);
  auto page = std::make_unique<OpaquePage>();
  page->pieces.push_back(whole);
  return page.release();
}

}  // namespace tenon::gpu::driver

namespace tenon::rocm {

Paging paging_of(uint32_t ordinal) {
  auto& probed = gpu::lasting<gpu::driver::Probed>(ordinal);
  std::call_once(probed.once, [&] { gpu::driver::probe(ordinal, probed); });
  return probed.paging;
}

uint64_t bytes_left_in_mapping(tenon_address address) {
  auto& [mutex, pages] = gpu::driver::mapped();
  const std::lock_guard lock(mutex);
  const auto after = pages.upper_bound(address);
  if (after == pages.begin()) return UINT64_MAX;
  const auto& [start, sizes] = *std::prev(after);
  const uint64_t offset = address - start;
  return offset < sizes.whole ? sizes.piece - offset % sizes.piece : UINT64_MAX;
}

}  // namespace tenon::rocm
