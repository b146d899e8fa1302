#include "plugins/cuda/kernels/tiling.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "support/bytes.hpp"

namespace tenon::cuda {
namespace {

constexpr int64_t kSharedBytes = 228 * 1024;  // of a multiprocessor; each block also takes 1 KiB
constexpr int64_t kMostStages = 24;
constexpr double kBriefNanoseconds = 4500;
constexpr size_t kMostTilings = 8;

class Tiler {
 public:
  Tiler(const GemmShape& shape, int64_t multiprocessors)
      : shape_(shape), multiprocessors_(multiprocessors) {}

  // Fills in the rest of a tiling whose blocks take a share of shared memory. False if it cannot
  // run.
  bool complete(Tiling& tiling, int64_t shares) const {
    const int64_t tiles_m = tiling.patched
                                ? shape_.images->count *
                                      divide_up(shape_.images->height, tiling.tile_m() / 8) *
                                      divide_up<int64_t>(shape_.images->width, 8)
                                : divide_up(shape_.m, tiling.tile_m());
    const int64_t all_steps = shape_.steps / step_taps(tiling);
    const int64_t columns = divide_up(shape_.n, tiling.tile_n) * tiling.split;
    const int64_t room = std::max<int64_t>(tiling.resident_blocks * multiprocessors_ / columns, 1);
    const int64_t turns = divide_up(tiles_m, room);
    tiling.blocks = divide_up(tiles_m, turns) * columns;
    if (!fits_registers(tiling) || all_steps % tiling.split != 0 || turns < tiling.teams ||
        (tiling.split > 1 && (turns > 1 || columns > 2 * multiprocessors_)) ||
        tiling.blocks <= (tiling.resident_blocks - 1) * multiprocessors_ ||
        tiling.tile_m() >= shape_.m + 64) {
      return false;
    }

    const int64_t steps = all_steps / tiling.split;
    const int64_t input = round_up<int64_t>(input_rows(tiling) * shape_.chunk * 2, 1024);
    const int64_t weights = step_taps(tiling) * tiling.tile_n * shape_.chunk * 2;
    const int64_t pieces = divide_up(tiling.tile_m() * tiling.tile_n / 256, tiling.split);
    const int64_t fixed = pieces * (tiling.split - 1) * 1024 + tiling.tile_n * 4 + 8;
    const int64_t budget = kSharedBytes / shares - 1024 - fixed;
    const int64_t beside_weights = (budget - steps * weights) / (input + 16);
    tiling.resident = turns > 1 && beside_weights >= 3;
    const int64_t in_flight = std::max<int64_t>(64 * 1024 / tiling.resident_blocks / input, 4);
    tiling.stages = std::min({tiling.resident ? std::min(beside_weights, std::max(in_flight, steps))
                                              : budget / (input + weights + 16),
                              turns * steps, kMostStages});
    if (tiling.stages < std::min<int64_t>(turns * steps, 3)) return false;
    tiling.shared_bytes =
        fixed + tiling.stages * (input + 16) + (tiling.resident ? steps : tiling.stages) * weights;
    tiling.nanoseconds = estimate(tiling, turns, steps);
    // A brief kernel gains more from room for the next one than it loses by doubling up.
    if (tiling.nanoseconds < kBriefNanoseconds) return true;
    tiling.shared_bytes = evenly_spread(tiling.shared_bytes, tiling.resident_blocks);
    return shares == tiling.resident_blocks;
  }

 private:
  int64_t step_taps(const Tiling& tiling) const { return tiling.patched ? shape_.images->taps : 1; }
  int64_t input_rows(const Tiling& tiling) const {
    return tiling.patched
               ? (tiling.tile_m() / 8 + shape_.images->halo_y) * (8 + shape_.images->halo_x)
               : tiling.tile_m();
  }

  bool fits_registers(const Tiling& tiling) const {
    const int64_t warps = divide_up<int64_t>(tiling.resident_blocks * tiling.threads() / 32, 4);
    const int64_t sums = tiling.slabs * tiling.tile_n / 2;
    return sums + (shape_.has_side ? sums / 2 : 0) + 32 <=
           std::min<int64_t>(512 / warps / 8 * 8, 240);
  }

  // The constants are nanoseconds, fitted to timings of the layers of common networks on an H200.
  double estimate(const Tiling& tiling, int64_t turns, int64_t steps) const {
    // Clusters of more than two blocks leave some multiprocessors out.
    const int64_t usable = tiling.split > 2 ? multiprocessors_ * 10 / 11 : multiprocessors_;
    const double blocks = divide_up(tiling.blocks, usable);
    const double rows = tiling.tile_m();
    const double columns = tiling.tile_n;
    const double weight_steps =
        (tiling.resident ? 1 : turns) * steps - std::min(steps, tiling.stages);
    const double loading =
        6.0 * blocks * shape_.chunk / 512 *
        (turns * steps * input_rows(tiling) + weight_steps * step_taps(tiling) * columns);
    const double multiplying = 0.6 * blocks * turns * steps * step_taps(tiling) * rows *
                               shape_.chunk / 1024 * std::max(columns / 2, 22 + columns / 4);
    const double refilling =
        turns * steps > tiling.stages ? 230.0 * steps / (tiling.stages - 1) : 0;
    const double waiting = turns * std::max(refilling, 63.0 * steps + 110);
    const double storing = 29.4 * std::min<double>(rows, shape_.m) * columns / 512 / tiling.split *
                           (1 + 1.1 * shape_.has_side + 1.5 * shape_.has_slow_activation);
    const double busy =
        std::max({multiplying, blocks * (turns - 1) * storing,
                  (multiplying / blocks + turns * storing) / tiling.teams - storing});
    const double gathering =
        tiling.split == 1 ? 0
                          : 130 + 86 * tiling.split +
                                42 * blocks * rows * columns / 256 * (1 - 1.0 / tiling.split);
    const bool keeps_next_kernel_out = 2 * tiling.shared_bytes * blocks > kSharedBytes;
    const double starting = turns == 1 ? 180.0 * tiling.blocks / multiprocessors_ : 0;
    return 940 + std::cbrt(std::pow(loading, 3) + std::pow(busy, 3) + std::pow(waiting, 3)) +
           blocks * storing + gathering + 0.27 * loading + starting + 55 * keeps_next_kernel_out +
           385.0 * (turns - 1) / tiling.teams;
  }

  GemmShape shape_;
  int64_t multiprocessors_;
};

}  // namespace

int64_t evenly_spread(int64_t shared_bytes, int64_t resident_blocks) {
  return std::max(shared_bytes, kSharedBytes / (resident_blocks + 1));
}

std::string Tiling::id() const {
  return fmt::format("gemm-{}x{}-g{}t{}k{}b{}s{}{}{}", tile_m(), tile_n, groups, teams, split,
                     resident_blocks, stages, resident ? "r" : "", patched ? "p" : "");
}

std::vector<Tiling> choose_tilings(const GemmShape& shape, int64_t multiprocessors) {
  struct Crew {
    int64_t slabs, groups, teams;
  };
  constexpr Crew kCrews[] = {{1, 1, 1}, {1, 2, 1}, {1, 3, 1}, {2, 2, 1},
                             {1, 1, 2}, {2, 1, 2}, {1, 1, 3}, {1, 2, 2}};
  constexpr std::pair<int64_t, int64_t> kBlocksAndShares[] = {
      {1, 1}, {1, 2}, {2, 2}, {3, 3}, {4, 4}};
  const Tiler tiler(shape, multiprocessors);
  std::vector<Tiling> tilings;
  for (int64_t tile_n = 32; tile_n <= 256; tile_n += 32) {
    if (tile_n > 32 && divide_up(shape.n, tile_n) == divide_up(shape.n, tile_n - 32)) continue;
    for (const Crew& crew : kCrews) {
      for (int64_t split : {1, 2, 3, 4, 6, 8}) {
        for (const auto& [blocks, shares] : kBlocksAndShares) {
          for (bool patched : {false, true}) {
            Tiling tiling{tile_n, crew.slabs, crew.groups, crew.teams, split, blocks, patched};
            if ((patched && !shape.images) || split > shape.largest_split) continue;
            if (tiler.complete(tiling, shares)) tilings.push_back(tiling);
          }
        }
      }
    }
  }
  std::ranges::stable_sort(tilings, {}, &Tiling::nanoseconds);
  std::set<std::string> seen;
  std::vector<Tiling> best;
  for (const Tiling& tiling : tilings) {
    if (best.size() == kMostTilings || tiling.nanoseconds > 1.4 * tilings[0].nanoseconds) break;
    if (seen.insert(tiling.id()).second) best.push_back(tiling);
  }
  return best;
}

}  // namespace tenon::cuda
