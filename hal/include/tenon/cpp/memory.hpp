#pragma once

#include <utility>

#include "../memory.h"
#include "stream.hpp"

namespace tenon {
inline namespace cpp {

namespace detail {

template <class Function, class Handle>
tenon_pool_statistics statistics_of(Function describe, Handle* handle) {
  tenon_pool_statistics statistics{};
  statistics.size = TENON_POOL_STATISTICS_SIZE;
  check(describe(handle, &statistics));
  return statistics;
}

// Calls a function that takes a device, a size and peers.
template <class Handle, class Function>
Handle* reserve(Function create, Device device, uint64_t bytes, const std::vector<Device>& peers) {
  std::vector<tenon_device*> handles;
  for (const Device peer : peers) handles.push_back(peer.get());
  return result_of<Handle*>(create, device.get(), bytes, handles.data(),
                            static_cast<uint32_t>(handles.size()));
}

}  // namespace detail

// The stream of an allocation or a free: an owner, a C handle, or null for none.
class StreamRef {
 public:
  StreamRef(tenon_stream* stream) : stream_(stream) {}
  StreamRef(const Stream& stream) : stream_(stream.get()) {}
  tenon_stream* get() const { return stream_; }

 private:
  tenon_stream* stream_;
};

class Pool : public Owner<tenon_pool, tenon_pool_destroy> {
 public:
  Pool() = default;
  // A new pool, apart from the default one.
  explicit Pool(Device device)
      : Owner(detail::result_of<tenon_pool*>(tenon_pool_create, device.get())) {}

  static Pool default_of(Device device) {
    return Pool(detail::result_of<tenon_pool*>(tenon_device_pool, device.get()));
  }

  Pool create_private() const {
    return Pool(detail::result_of<tenon_pool*>(tenon_pool_create_private, get()));
  }

  tenon_address allocate(uint64_t bytes, StreamRef stream = nullptr) {
    return detail::result_of<tenon_address>(tenon_pool_allocate, get(), stream.get(), bytes);
  }
  // On the stream of its allocation.
  void free(tenon_address address) { check(tenon_pool_free_on_own_stream(get(), address)); }
  void free(tenon_address address, StreamRef stream) {
    check(tenon_pool_free(get(), stream.get(), address));
  }
  void record_use(tenon_address address, StreamRef stream) {
    check(tenon_pool_record_use(get(), stream.get(), address));
  }
  void reclaim(tenon_address address, uint64_t bytes) {
    check(tenon_pool_reclaim(get(), address, bytes));
  }

  void trim() { check(tenon_pool_trim(get())); }
  void set_limit(uint64_t bytes) { check(tenon_pool_set_limit(get(), bytes)); }
  void set_slack(double share) { check(tenon_pool_set_slack(get(), share)); }
  void allow_peer(Device peer) { check(tenon_pool_allow_peer(get(), peer.get())); }
  void begin_native_recording() { check(tenon_pool_begin_native_recording(get())); }
  void end_native_recording() { check(tenon_pool_end_native_recording(get())); }
  void sleep(tenon_sleep_mode mode = TENON_SLEEP_KEEP) { check(tenon_pool_sleep(get(), mode)); }
  void wake() { check(tenon_pool_wake(get())); }

  tenon_pool_statistics statistics() const {
    return detail::statistics_of(tenon_pool_describe, get());
  }
  void reset_peaks() { check(tenon_pool_reset_peaks(get())); }

  std::vector<tenon_pool_block> blocks() const {
    std::vector<tenon_pool_block> found;
    const auto add = [](void* list, const tenon_pool_block* block) {
      static_cast<std::vector<tenon_pool_block>*>(list)->push_back(*block);
    };
    check(tenon_pool_visit(get(), add, &found));
    return found;
  }

 private:
  explicit Pool(tenon_pool* pool) : Owner(pool) {}
};

// A block of the device's default pool. It is freed on its stream, which may go first; with no
// stream, its owner first waits for the work that uses it.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Device device, uint64_t bytes, StreamRef stream = nullptr)
      : pool_(Pool::default_of(device)), address_(pool_.allocate(bytes, stream)), bytes_(bytes) {}
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    Buffer(std::move(other)).swap(*this);
    return *this;
  }
  ~Buffer() {
    if (pool_) tenon_pool_free_on_own_stream(pool_.get(), address_);
  }

  tenon_address address() const { return address_; }
  uint64_t bytes() const { return bytes_; }
  void record_use(StreamRef stream) { pool_.record_use(address_, stream); }

 private:
  void swap(Buffer& other) noexcept {
    std::swap(pool_, other.pool_);
    std::swap(address_, other.address_);
    std::swap(bytes_, other.bytes_);
  }

  Pool pool_;
  tenon_address address_ = 0;
  uint64_t bytes_ = 0;
};

class PinnedBuffer : public Owner<tenon_pinned, tenon_pinned_destroy> {
 public:
  PinnedBuffer() = default;
  PinnedBuffer(Device device, uint64_t bytes)
      : Owner(detail::result_of<tenon_pinned*>(tenon_pinned_allocate, device.get(), bytes)) {}
  // Pins memory of the caller's.
  PinnedBuffer(Device device, void* data, uint64_t bytes)
      : Owner(detail::result_of<tenon_pinned*>(tenon_pinned_register, device.get(), data, bytes)) {}

  template <class Element = void>
  Element* data() const {
    return static_cast<Element*>(tenon_pinned_data(get()));
  }
};

inline tenon_pool_statistics pinned_pool_statistics(Device device) {
  return detail::statistics_of(tenon_pinned_pool_describe, device.get());
}

inline void trim_pinned_pool(Device device) { check(tenon_pinned_pool_trim(device.get())); }

class Arena : public Owner<tenon_arena, tenon_arena_destroy> {
 public:
  struct Grant {
    tenon_address address;
    uint64_t bytes;
  };

  Arena() = default;
  Arena(Device device, uint64_t bytes, const std::vector<Device>& peers = {})
      : Owner(detail::reserve<tenon_arena>(tenon_arena_create, device, bytes, peers)) {}

  tenon_address address() const { return tenon_arena_address(get()); }

  Grant grant(uint64_t bytes) {
    Grant granted{};
    check(tenon_arena_grant(get(), bytes, &granted.address, &granted.bytes));
    return granted;
  }
  void release(Grant grants) { check(tenon_arena_release(get(), grants.address, grants.bytes)); }

  void observe(tenon_arena_observer observer, void* user) {
    check(tenon_arena_observe(get(), observer, user));
  }
};

class Page : public Owner<tenon_page, tenon_page_destroy> {
 public:
  Page() = default;
  Page(Device device, uint64_t bytes, tenon_page_flags flags = 0)
      : Owner(detail::result_of<tenon_page*>(tenon_page_create, device.get(), bytes, flags)) {}

  static Page import_from(Device device, int32_t fd, uint64_t bytes) {
    return Page(detail::result_of<tenon_page*>(tenon_page_import, device.get(), fd, bytes));
  }
  // The caller closes it.
  int32_t export_fd() const { return detail::result_of<int32_t>(tenon_page_export, get()); }

 private:
  explicit Page(tenon_page* page) : Owner(page) {}
};

class Reservation : public Owner<tenon_reservation, tenon_reservation_destroy> {
 public:
  Reservation() = default;
  Reservation(Device device, uint64_t bytes, const std::vector<Device>& peers = {})
      : Owner(detail::reserve<tenon_reservation>(tenon_reservation_create, device, bytes, peers)) {}

  tenon_address address() const { return tenon_reservation_address(get()); }

  void map(uint64_t offset, const Page& page) {
    tenon_page* const handle = page.get();
    check(tenon_reservation_map(get(), offset, &handle, 1));
  }
  void unmap(uint64_t offset, uint64_t bytes) {
    check(tenon_reservation_unmap(get(), offset, bytes));
  }
};

}  // namespace cpp
}  // namespace tenon
