#include <tenon/memory.h>

#include "hal/src/api/boundary.hpp"
#include "hal/src/memory/arena.hpp"

using namespace tenon;
using namespace tenon::api;

struct tenon_arena : Handle {
  tenon_arena(Device& device, uint64_t bytes, const std::vector<Device*>& peers)
      : Handle(device.runtime()), arena(device, bytes, peers) {}
  Arena arena;
};

struct tenon_page : Handle {
  template <class Origin>
  tenon_page(Device& device, uint64_t bytes, Origin origin)
      : Handle(device.runtime()), page(std::make_shared<Page>(device, bytes, origin)) {}
  const std::shared_ptr<Page> page;
};

struct tenon_reservation : Handle {
  tenon_reservation(Device& device, uint64_t bytes, const std::vector<Device*>& peers)
      : Handle(device.runtime()), reservation(device, bytes, peers) {}
  Reservation reservation;
};

namespace {

std::vector<Device*> read_peers(tenon_device* const* peers, uint32_t count) {
  require(peers != nullptr || count == 0, "peers is null, and their count is {}", count);
  std::vector<Device*> devices;
  for (tenon_device* peer : std::span(peers, count)) devices.push_back(&unwrap(peer));
  return devices;
}

tenon_address address_in(const Reservation& reservation, uint64_t offset) {
  require(offset < reservation.range().bytes(), "the offset {} is past the reservation's {} bytes",
          offset, reservation.range().bytes());
  return reservation.range().begin + offset;
}

}  // namespace

tenon_status tenon_arena_create(tenon_device* device, uint64_t bytes, tenon_device* const* peers,
                                uint32_t peer_count, tenon_arena** out_arena) {
  return guarded([&] {
    tenon_arena*& out = need(out_arena, "out_arena");
    out = new tenon_arena(unwrap(device), bytes, read_peers(peers, peer_count));
  });
}

void tenon_arena_destroy(tenon_arena* arena) { destroy(arena); }

tenon_address tenon_arena_address(const tenon_arena* arena) {
  return is_usable(arena) ? arena->arena.range().begin : 0;
}

tenon_status tenon_arena_grant(tenon_arena* arena, uint64_t bytes, tenon_address* out_address,
                               uint64_t* out_bytes) {
  return guarded([&] {
    need(out_address, "out_address");
    need(out_bytes, "out_bytes");
    const AddressRange grant = need(arena, "arena").arena.grant(bytes);
    *out_address = grant.begin;
    *out_bytes = grant.bytes();
  });
}

tenon_status tenon_arena_release(tenon_arena* arena, tenon_address address, uint64_t bytes) {
  return guarded([&] { need(arena, "arena").arena.release(address, bytes); });
}

tenon_status tenon_arena_observe(tenon_arena* arena, tenon_arena_observer observer, void* user) {
  return guarded([&] {
    need(observer, "observer");
    need(arena, "arena").arena.observe(std::bind_front(observer, user));
  });
}

tenon_status tenon_page_create(tenon_device* device, uint64_t bytes, tenon_page_flags flags,
                               tenon_page** out_page) {
  return guarded([&] {
    tenon_page*& out = need(out_page, "out_page");
    require_known_flags(flags, TENON_PAGE_EXPORTABLE, "page");
    out = new tenon_page(unwrap(device), bytes, flags);
  });
}

void tenon_page_destroy(tenon_page* page) { destroy(page); }

tenon_status tenon_page_export(tenon_page* page, int32_t* out_fd) {
  return guarded([&] {
    int32_t& out = need(out_fd, "out_fd");
    out = need(page, "page").page->new_descriptor();
  });
}

tenon_status tenon_page_import(tenon_device* device, int32_t fd, uint64_t bytes,
                               tenon_page** out_page) {
  return guarded([&] {
    tenon_page*& out = need(out_page, "out_page");
    out = new tenon_page(unwrap(device), bytes, Page::Descriptor{fd});
  });
}

tenon_status tenon_reservation_create(tenon_device* device, uint64_t bytes,
                                      tenon_device* const* peers, uint32_t peer_count,
                                      tenon_reservation** out_reservation) {
  return guarded([&] {
    tenon_reservation*& out = need(out_reservation, "out_reservation");
    out = new tenon_reservation(unwrap(device), bytes, read_peers(peers, peer_count));
  });
}

void tenon_reservation_destroy(tenon_reservation* reservation) { destroy(reservation); }

tenon_address tenon_reservation_address(const tenon_reservation* reservation) {
  return is_usable(reservation) ? reservation->reservation.range().begin : 0;
}

tenon_status tenon_reservation_map(tenon_reservation* reservation, uint64_t offset,
                                   tenon_page* const* pages, uint64_t count) {
  return guarded([&] {
    Reservation& core = need(reservation, "reservation").reservation;
    require(pages != nullptr || count == 0, "pages is null, and their count is {}", count);
    tenon_address at = address_in(core, offset);
    Mappings mappings;
    for (tenon_page* page : std::span(pages, count)) {
      at = mappings.emplace_back(Mapping{at, need(page, "a page").page}).end();
    }
    core.map(mappings);
  });
}

tenon_status tenon_reservation_unmap(tenon_reservation* reservation, uint64_t offset,
                                     uint64_t bytes) {
  return guarded([&] {
    Reservation& core = need(reservation, "reservation").reservation;
    core.unmap(address_in(core, offset), bytes);
  });
}
