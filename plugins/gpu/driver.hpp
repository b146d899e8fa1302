// The thin layer under plugins/gpu. Each vendor's plugin defines these functions, nearly all as one
// call of its driver, and holds no logic of its own. They throw Error, except that those which give
// something back ignore failure. Those that take no ordinal work on the thread's current context.
#pragma once

#include <tenon/plugin.h>

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tenon::gpu {

using Image = std::vector<std::byte>;

struct Limits {
  std::string architecture;  // as the compiler takes it: "sm_90", "gfx90a"
  int compute_capability;    // 90 for sm_90; 0 on other vendors' devices
  uint32_t multiprocessors;
  uint32_t warp_size;
  uint32_t threads_per_multiprocessor;
  uint32_t shared_bytes;  // the most that one block can ask for
  uint64_t memory_bytes;
  uint64_t l2_bytes;
  uint64_t largest_pitch;
  bool kernels_reach_pinned_memory;  // by the host's own pointers
  // Calls on a pointer, an event or a stream that was created work whatever context is current,
  // but for copies and fills.
  bool handles_carry_context;
  bool overlaps_launches;  // see Launch::overlaps_previous
};

struct Launch {
  std::array<uint32_t, 3> blocks{1, 1, 1};
  std::array<uint32_t, 3> threads{1, 1, 1};
  uint32_t shared_bytes = 0;
  std::array<uint32_t, 3> cluster{1, 1, 1};  // needs compute capability 90
  // Programmatic dependent launch: the kernel may start before the one ahead of it has ended, and
  // must execute griddepcontrol.wait before it touches memory that earlier work uses.
  bool overlaps_previous = false;
};

}  // namespace tenon::gpu

namespace tenon::gpu::driver {

using Context = struct OpaqueContext*;
using Stream = struct OpaqueStream*;
using Event = struct OpaqueEvent*;
using Graph = struct OpaqueGraph*;
using Replayable = struct OpaqueReplayable*;
using Page = struct OpaquePage*;
using Module = struct OpaqueModule*;
using Function = struct OpaqueFunction*;

// ---- Devices

// The environment variable that hides devices.
extern const char* const kVisibleDevices;

// Opens and starts the driver, and counts its devices. Finding none is not a failure.
uint32_t start();
// Of the features, only those that depend on the device or the driver: virtual memory, export and
// graphs.
tenon_device_info describe(uint32_t ordinal);
Limits limits(uint32_t ordinal);
// The context that the vendor's runtime, and so every other library in the process, uses.
Context retain_context(uint32_t ordinal);
// What other libraries know the device by.
uint64_t native_handle(Context context);
// Null if the thread has none.
Context current_context();
void make_current(Context context);
bool can_reach(uint32_t ordinal, uint32_t peer);
void enable_peer(Context peer);

// ---- Memory

tenon_address allocate(uint64_t bytes);
void free(tenon_address address);
uint64_t available_bytes();
void pin(void* pointer, uint64_t bytes);
void unpin(void* pointer);
bool is_pinned(const void* pointer);

tenon_address reserve(uint64_t bytes);
void unreserve(tenon_address address, uint64_t bytes);
Page create_page(uint32_t ordinal, uint64_t bytes, bool exportable);
void release_page(Page page);
void map(tenon_address address, uint64_t bytes, Page page);
void unmap(tenon_address address, uint64_t bytes);
void set_access(tenon_address address, uint64_t bytes, uint32_t user_ordinal);
int export_page(Page page);
Page import_page(int fd);

// ---- Streams

// It is not ordered with the legacy default stream.
Stream create_stream();
void destroy_stream(Stream stream);
// Whether it is one of the handles that stand for a stream of whichever context is current.
bool is_implicit(Stream stream);
// Refuses the handle that stands for another stream on each thread, since any thread may use one.
bool belongs_to(Stream stream, Context context);
void synchronize(Stream stream);
void copy(Stream stream, tenon_direction direction, tenon_address to, tenon_address from,
          uint64_t bytes);
// Each plane pitch is a multiple of its row pitch.
void copy_box(Stream stream, tenon_direction direction, const tenon_copy_box& box);
void fill(Stream stream, tenon_address to, uint64_t count, uint32_t pattern,
          uint32_t pattern_bytes);

Event create_event(tenon_event_flags flags);
void destroy_event(Event event);
void record(Stream stream, Event event);
void follow(Stream stream, Event event);
bool is_complete(Event event);
void wait(Event event);
float elapsed_milliseconds(Event start, Event stop);

// ---- Graphs

// In relaxed mode, which forbids no call on any thread and may end on another.
void begin_capture(Stream stream);
Graph end_capture(Stream stream);
bool is_capturing(Stream stream);
// Swaps the thread's capture mode with `mode`.
void exchange_capture_mode(int& mode);
extern const int kRelaxedCapture;
Replayable instantiate(Graph graph);
void destroy_graph(Graph graph);
void replay(Stream stream, Replayable graph);
void destroy_replayable(Replayable graph);

// ---- Kernels

// Compiles source that includes no header. It needs no device, and may run on many threads at once.
// A failure is TENON_INTERNAL with the compiler's log; a missing compiler is TENON_UNAVAILABLE.
Image compile(const std::string& source, std::string_view architecture,
              std::span<const std::string> options = {});

Module load_module(const void* image);
void unload_module(Module module);
Function find_function(Module module, const char* name);
// Lets launches ask for all the shared memory that the function leaves of `block_limit`.
void allow_shared_bytes(Function function, uint32_t block_limit);
uint32_t resident_blocks(Function function, uint32_t threads, uint32_t shared_bytes);
// As in a C struct of the parameters, without its final padding.
struct Parameters {
  std::vector<size_t> offsets;
  size_t bytes;
};
// Nothing if the driver does not tell.
std::optional<Parameters> parameters_of(Function function);
// `packed` is a C struct of the arguments. `each` points to every one, or is null.
void launch(Stream stream, Function function, const Launch& launch, const void** each,
            std::span<const std::byte> packed);

}  // namespace tenon::gpu::driver
