// The ways in which gemm.cuh can share out a product, ranked by a model of their time.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tenon::cuda {

// A convolution of stride 1, whose input can come as patches.
struct Images {
  int64_t count;
  int64_t height;  // of the output
  int64_t width;
  int64_t halo_y;  // what the window adds to a patch
  int64_t halo_x;
  int64_t taps;
};

struct GemmShape {
  int64_t m;
  int64_t n;
  int64_t steps;  // along k
  int64_t chunk;  // elements in a step
  bool has_side;
  bool has_slow_activation;
  std::optional<Images> images;
  int64_t largest_split = 8;  // the largest cluster that every card launches
};

// The names are those of gemm.cuh.
struct Tiling {
  int64_t tile_n;
  int64_t slabs;  // of 64 rows, in each warpgroup
  int64_t groups;
  int64_t teams;
  int64_t split;
  int64_t resident_blocks;  // on a multiprocessor
  bool patched;
  int64_t stages;
  bool resident;  // the block keeps all of its weights in shared memory
  int64_t blocks;
  int64_t shared_bytes;
  double nanoseconds;

  int64_t tile_m() const { return 64 * slabs * groups; }
  int64_t threads() const { return 128 * groups * teams + 32; }
  std::string id() const;
};

// Blocks start while the kernel before still runs, and would double up on the multiprocessors that
// it leaves idle. This pads a block's shared memory so that no more than `resident_blocks` fit.
int64_t evenly_spread(int64_t shared_bytes, int64_t resident_blocks);

// The best guess first.
std::vector<Tiling> choose_tilings(const GemmShape& shape, int64_t multiprocessors);

}  // namespace tenon::cuda
