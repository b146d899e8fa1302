// Matmul and convolution on Hopper's matrix units.
//
// A block keeps one tile of columns and walks over tiles of rows. One warp asks the copy engine for
// each step along k, into a ring of STAGES. TEAMS of GROUPS warpgroups take the tiles in turn, so
// that one team multiplies while the others store. With SPLIT above 1, a cluster of blocks shares
// one tile's steps and adds up through each other's shared memory.
//
// A step is a chunk of channels at one tap. With PATCHED it is that chunk at every tap: the tile is
// 8 pixels wide, its input comes once as a patch, and each tap reads the patch from another corner.

namespace tenon {

struct alignas(128) TensorMap {
  u64 opaque[16];
};
struct GemmOperands {
  TensorMap a;
  Operands operands;
};

constexpr int kTileM = 64 * SLABS * GROUPS;
constexpr int kTeamThreads = 128 * GROUPS;
constexpr int kChunks = STEPS / TAPS;
#if PATCHED
constexpr int kStepTaps = TAPS;
constexpr int kTileY = kTileM / 8;
constexpr int kTilesX = divide_up(OUT_X, 8);
constexpr int kTilesY = divide_up(OUT_Y, kTileY);
constexpr int kTilesM = Out::kRows / (OUT_X * OUT_Y) * kTilesY * kTilesX;
constexpr int kPitch = (8 + (TAPS_X - 1) * DILATION_X) * kRowBytes;
constexpr int kInputBytes = (kTileY + (TAPS_Y - 1) * DILATION_Y) * kPitch;

INLINE int corner_of(int tap) {
  return tap / TAPS_X * DILATION_Y * kPitch + tap % TAPS_X * DILATION_X * kRowBytes;
}
INLINE bool locate(u32 tile, u32 in_tile, Index& row) {
  const u32 x = tile % kTilesX * 8 + in_tile % 8;
  const u32 y = tile / kTilesX % kTilesY * kTileY + in_tile / 8;
  row = (tile / (kTilesX * kTilesY) * OUT_Y + y) * OUT_X + x;
  return (OUT_X % 8 == 0 || x < OUT_X) && (OUT_Y % kTileY == 0 || y < OUT_Y);
}
#else
constexpr int kStepTaps = 1;
constexpr int kTilesM = divide_up(Out::kRows, kTileM);
constexpr int kPitch = 8 * kRowBytes;
constexpr int kInputBytes = kTileM * kRowBytes;

INLINE int corner_of(int) { return 0; }
// Finds the row of OUT that a row of a tile stands for, if there is one.
INLINE bool locate(u32 tile, u32 in_tile, Index& row) {
  row = Index(tile) * kTileM + Index(in_tile);
  return Out::kRows % kTileM == 0 || row < Out::kRows;
}
#endif
constexpr int kInputRoom = divide_up(kInputBytes, 1024) * 1024;
constexpr int kStepBytes = kStepTaps * kWeightBytes;
constexpr int kTilesN = divide_up(Out::kColumns, TILE_N);
constexpr int kWalkers = BLOCKS / (kTilesN * SPLIT);
constexpr int kOwnSteps = STEPS / kStepTaps / SPLIT;

// A piece is 8 rows by 32 columns: one vector in each thread of a warp.
constexpr int kWarpPieces = SLABS * 2 * Sums::kVectors;
constexpr int kPieces = 4 * GROUPS * kWarpPieces;
constexpr int kPieceBytes = 32 * 8 * sizeof(f32);

constexpr int kWeightsAt = STAGES * kInputRoom;
constexpr int kPiecesAt = kWeightsAt + (RESIDENT ? kOwnSteps : STAGES) * kStepBytes;
constexpr int kBiasAt = kPiecesAt + divide_up(kPieces, SPLIT) * (SPLIT - 1) * kPieceBytes;
constexpr int kBarriersAt = kBiasAt + TILE_N * sizeof(f32);
static_assert(kBarriersAt + 8 * (2 * STAGES + 1) <= SHARED_BYTES);
using Finish = Finisher<kBiasAt>;

INLINE Barrier filled(int stage) { return {shared_address(kBarriersAt + 8 * stage)}; }
INLINE Barrier emptied(int stage) { return filled(STAGES + stage); }
INLINE Barrier gathered() { return filled(2 * STAGES); }

struct Place {
  INLINE Place()
      : rank(blockIdx.x % SPLIT),
        tile_n(blockIdx.x / SPLIT % kTilesN),
        walker(blockIdx.x / (SPLIT * kTilesN)),
        tiles(kTilesM % kWalkers == 0 ? kTilesM / kWalkers
                                      : (kTilesM - walker + kWalkers - 1) / kWalkers) {}
  INLINE u32 tile(u32 turn) const {
    const u32 count = walker + turn * kWalkers;
    return BACKWARDS ? kTilesM - 1 - count : count;
  }

  u32 rank, tile_n, walker, tiles;
};

// Steps are counted over all of the block's tiles.
struct Ring {
  INLINE explicit Ring(u32 count) : stage(count % STAGES), parity(count / STAGES % 2) {}
  INLINE void advance() {
    if (++stage < STAGES) return;
    stage = 0;
    parity ^= 1;
  }
  INLINE u32 input() const { return shared_address(stage * kInputRoom); }
  INLINE u32 weights(u32 step) const {
    return shared_address(kWeightsAt + (RESIDENT ? step : stage) * kStepBytes);
  }

  u32 stage, parity;
};

INLINE void copy_input(const TensorMap& map, Ring ring, u32 tile, u32 step) {
  const u32 channel = step % kChunks * CHUNK;
#if PATCHED
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5, %6}], [%2];" ::"r"(ring.input()),
      "l"(&map), "r"(filled(ring.stage).address), "r"(channel), "r"(tile % kTilesX * 8 - PAD_X),
      "r"(tile / kTilesX % kTilesY * kTileY - PAD_Y), "r"(tile / (kTilesX * kTilesY))
      : "memory");
#elif WINDOWED
  const u32 row = tile * kTileM;
  const u32 tap = step / kChunks;
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(ring.input()),
      "l"(&map), "r"(filled(ring.stage).address), "r"(channel), "r"(row % OUT_X * STRIDE_X - PAD_X),
      "r"(row / OUT_X % OUT_Y * STRIDE_Y - PAD_Y), "r"(row / (OUT_X * OUT_Y)),
      "h"(u16(tap % TAPS_X * DILATION_X)), "h"(u16(tap / TAPS_X * DILATION_Y))
      : "memory");
#else
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, "
      "%4}], [%2];" ::"r"(ring.input()),
      "l"(&map), "r"(filled(ring.stage).address), "r"(channel), "r"(tile * kTileM)
      : "memory");
#endif
}

INLINE void produce(const GemmOperands& given, const Place& place) {
  constexpr int kEarly = least(STAGES, kOwnSteps);
  const u32 first_step = place.rank * kOwnSteps;
  const char* const weights = static_cast<const char*>(given.operands.b) +
                              u64(place.tile_n * SPLIT * kOwnSteps + first_step) * kStepBytes;
  const auto copy_weights = [&](Ring ring, u32 step) {
    filled(ring.stage).arrive_and_expect(kInputBytes + kStepBytes);
    copy_bulk(ring.weights(step), weights + u64(step) * kStepBytes, kStepBytes, filled(ring.stage));
  };

  // The first weights come while the kernel before this one runs, and the rest get as far as L2.
  asm volatile("prefetch.tensormap [%0];" ::"l"(&given.a) : "memory");
#pragma unroll 1
  for (u32 step = 0; step < kEarly; ++step) copy_weights(Ring(step), step);
#pragma unroll 1
  for (u32 step = kEarly + place.walker; step < least(kOwnSteps, 128); step += kWalkers) {
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(weights + step * kStepBytes),
                 "n"(kStepBytes));
  }
  await_inputs();
  UNROLLED for (u32 step = 0; step < kEarly; ++step) {
    copy_input(given.a, Ring(step), place.tile(0), first_step + step);
  }

  Ring ring(kEarly);
#pragma unroll 1
  for (u32 turn = 0, step = kEarly; turn < place.tiles; ++turn, step = 0) {
#pragma unroll 1
    for (; step < kOwnSteps; ++step, ring.advance()) {
      emptied(ring.stage).wait(ring.parity ^ 1);
      if (RESIDENT && turn > 0) {
        filled(ring.stage).arrive_and_expect(kInputBytes);
      } else {
        copy_weights(ring, step);
      }
      copy_input(given.a, ring, place.tile(turn), first_step + step);
    }
  }
}

// Gives the ring to the next team once the last step is on its way.
INLINE void multiply(Sums (&sums)[SLABS], u32 turn, u32 group, bool hand_on) {
  if (TEAMS > 1 && turn > 0)
    asm volatile("bar.sync %0, %1;" ::"r"(2 + turn % TEAMS), "n"(2 * kTeamThreads) : "memory");
  constexpr bool kReused = divide_up(kTilesM, kWalkers) * kOwnSteps > STAGES;
  Ring ring(turn * kOwnSteps);
  u32 previous = 0;
#pragma unroll 1
  for (u32 step = 0; step < kOwnSteps; ++step, ring.advance()) {
    const u64 a = describe_tile(ring.input() + group * (SLABS * 8 * kPitch), kPitch);
    const u64 b = describe_tile(ring.weights(step));
    filled(ring.stage).wait(ring.parity);
    Sums::begin();
    UNROLLED for (int i = 0; i < kStepTaps * CHUNK / 16; ++i) {
      const int tap = i / (CHUNK / 16);
      const int along_k = i % (CHUNK / 16) * 32;
      UNROLLED for (int slab = 0; slab < SLABS; ++slab) {
        sums[slab].multiply(a + (slab * 8 * kPitch + corner_of(tap) + along_k) / 16,
                            b + (tap * kWeightBytes + along_k) / 16, i > 0 || step > 0);
      }
    }
    Sums::commit();
    if constexpr (kReused && kOwnSteps > 1) {
      Sums::wait<1>();
      if (step > 0 && threadIdx.x % 32 == 0) emptied(previous).arrive();
    }
    previous = ring.stage;
  }
  if (TEAMS > 1 && hand_on)
    asm volatile("bar.arrive %0, %1;" ::"r"(2 + (turn + 1) % TEAMS), "n"(2 * kTeamThreads)
                 : "memory");
  Sums::wait<0>();
  if (kReused && threadIdx.x % 32 == 0) emptied(previous).arrive();
  UNROLLED for (int slab = 0; slab < SLABS; ++slab) sums[slab].settle();
}

// Where a piece's owner keeps what the block `distance` ranks after it sends.
INLINE int slot_of(u32 piece, u32 distance) {
  return kPiecesAt + (piece / SPLIT * (SPLIT - 1) + distance - 1) * kPieceBytes +
         threadIdx.x % 32 * 16;
}

INLINE void send(const Vector<f32, 8>& values, u32 piece, u32 rank) {
  const u32 owner = piece % SPLIT;
  u32 base;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(base) : "r"(shared_address(0)), "r"(owner));
  UNROLLED for (int i = 0; i < 8; i += 4) {
    asm volatile(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%2, %3, %4, %5}, "
        "[%1];" ::"r"(base + slot_of(piece, (rank + SPLIT - owner) % SPLIT) + i * 128),
        "r"(base + kBarriersAt + 16 * STAGES), "f"(values[i]), "f"(values[i + 1]),
        "f"(values[i + 2]), "f"(values[i + 3])
        : "memory");
  }
}

INLINE void add_received(Vector<f32, 8>& values, u32 piece) {
  UNROLLED for (int distance = 1; distance < SPLIT; ++distance) {
    UNROLLED for (int i = 0; i < 8; i += 4) {
      const auto part =
          reinterpret_cast<const Vector<f32, 4>&>(shared[slot_of(piece, distance) + i * 128]);
      UNROLLED for (int j = 0; j < 4; ++j) values[i + j] += part[j];
    }
  }
}

INLINE void consume(const Operands& operands, const Place& place, u32 warp) {
  const u32 group = warp / 4 % GROUPS;
  const Index first_n = place.tile_n * TILE_N;
  Finish::prefetch_bias(operands, first_n);
  // Pieces may come before this, and the phase still lasts until it.
  if (SPLIT > 1 && threadIdx.x == 0) {
    gathered().arrive_and_expect((kPieces - place.rank + SPLIT - 1) / SPLIT * (SPLIT - 1) *
                                 kPieceBytes);
  }
  await_inputs();
  Finish::load_bias(operands, first_n, TEAMS * kTeamThreads);
  asm volatile("bar.sync 1, %0;" ::"n"(TEAMS * kTeamThreads) : "memory");

#pragma unroll 1
  for (u32 turn = TEAMS > 1 ? warp / (4 * GROUPS) : 0; turn < place.tiles; turn += TEAMS) {
    const u32 first = group * (SLABS * 64) + warp % 4 * 16 + threadIdx.x % 32 / 4;
    Index row;
    const auto index = [](int i) { return i / 2 % Sums::kVectors; };
    const auto piece = [&](int i) { return warp * kWarpPieces + i; };
    const auto owns = [&](int i) { return SPLIT == 1 || piece(i) % SPLIT == place.rank; };
    const auto finishes = [&](int i) {
      return locate(place.tile(turn), first + i / (2 * Sums::kVectors) * 64 + i % 2 * 8, row) &&
             owns(i);
    };
    Sums sums[SLABS];
    const auto vector = [&](int i) {
      return sums[i / (2 * Sums::kVectors)].vector(i % 2, index(i));
    };

    Raw<T, 8> side[kWarpPieces];
    UNROLLED for (int i = 0; i < kWarpPieces; ++i) {
      if (finishes(i)) side[i] = Finish::read_side(operands, row, first_n, index(i));
    }
    multiply(sums, turn, group, turn + 1 < place.tiles);
    if constexpr (SPLIT > 1) {
      UNROLLED for (int i = 0; i < kWarpPieces; ++i) {
        if (!owns(i)) send(vector(i), piece(i), place.rank);
      }
      gathered().wait(0);
    }
    UNROLLED for (int i = 0; i < kWarpPieces; ++i) {
      if (!finishes(i)) continue;
      Vector<f32, 8> values = vector(i);
      add_received(values, piece(i));
      Finish::store(operands, row, first_n, index(i), values, side[i]);
    }
  }
}

INLINE void pack(const Operands& operands, Index block) {
  pack_weights(operands, block, [](u32 k, Index& tap, Index& channel) {
    tap = PATCHED ? k / CHUNK % TAPS : k / (kChunks * CHUNK);
    channel = PATCHED ? k / (TAPS * CHUNK) * CHUNK + k % CHUNK : k % (kChunks * CHUNK);
  });
}

}  // namespace tenon

extern "C" __global__ void LAUNCH_BOUNDS
tenon_run(const __grid_constant__ tenon::GemmOperands given) {
  using namespace tenon;

  const Place place;
  const u32 warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
  if (threadIdx.x < STAGES) {
    filled(threadIdx.x).start(1);
    emptied(threadIdx.x).start(4 * GROUPS);
    if (SPLIT > 1 && threadIdx.x == 0) gathered().start(1);
    Barrier::publish();
  }
  if constexpr (SPLIT > 1) {
    asm volatile("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;" ::: "memory");
  } else {
    __syncthreads();
  }
  if (warp < 4 * GROUPS * TEAMS) {
    consume(given.operands, place, warp);
  } else if (elect()) {
    produce(given, place);
  }
}

PACKING_KERNEL(pack)
