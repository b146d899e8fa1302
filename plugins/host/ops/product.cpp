#include "plugins/host/ops/product.hpp"

#include <algorithm>
#include <utility>

#include "plugins/host/machine.hpp"
#include "plugins/host/parallel.hpp"

namespace tenon::host {
namespace {

// This much of a panel stays in the cache while the rows pass over it. It also keeps sums of i8
// products exact in f32, for which 1024 is the most.
constexpr int64_t kBlockDepth = 512;
constexpr int64_t kBlockRows = 12 * kTileRows;
constexpr int64_t kCachedFloats = 128 * 1024;

// A Cursor for A alone, which is quick along the last axis.
class RowStarts {
 public:
  RowStarts(const float* a, const Axes& rows, int64_t first)
      : a_(a),
        rows_(rows),
        position_(first),
        pitch_(rows.empty() ? 0 : rows.back().strides[TENON_A]) {}

  const float* next() {
    if (left_ == 0) {
      const int64_t run = rows_.empty() ? 1 : rows_.back().extent;
      offset_ = Cursor(rows_, position_)[TENON_A];
      left_ = run - position_ % run;
      position_ += left_;
    }
    --left_;
    return a_ + std::exchange(offset_, offset_ + pitch_);
  }

 private:
  const float* a_;
  const Axes& rows_;
  int64_t position_;
  int64_t pitch_;
  int64_t offset_ = 0;
  int64_t left_ = 0;
};

}  // namespace

Epilogue epilogue_of(const tenon_problem& problem) {
  Epilogue epilogue{problem.scale, problem.side_scale};
  const Activation activation{problem.activation, problem.alpha, problem.beta};
  switch (activation.kind) {
    case TENON_ACTIVATION_RELU:
      epilogue.in_registers = {TENON_ACTIVATION_CLIP, 0, kInfinity};
      break;
    case TENON_ACTIVATION_CLIP:
    case TENON_ACTIVATION_SILU:
    case TENON_ACTIVATION_HARD_SWISH:
      epilogue.in_registers = activation;
      break;
    default:
      epilogue.afterwards = activation;
  }
  return epilogue;
}

void activate_rows(const Epilogue& epilogue, const Target& target, int64_t rows, int64_t columns) {
  if (epilogue.afterwards.kind == TENON_ACTIVATION_NONE) return;
  if (target.out_pitch == columns) columns *= std::exchange(rows, 1);
  const auto activate = row_kernels().activate;
  for (int64_t row = 0; row < rows; ++row) {
    float* values = target.out + row * target.out_pitch;
    activate(epilogue.afterwards, values, values, columns);
  }
}

Target target_of(const Buffers& buffers, const Cursor& at, const Axis& rows) {
  return {buffers.get(TENON_OUT, at[TENON_OUT]),   rows.strides[TENON_OUT],
          buffers.get(TENON_BIAS, at[TENON_BIAS]), rows.strides[TENON_BIAS],
          buffers.get(TENON_SIDE, at[TENON_SIDE]), rows.strides[TENON_SIDE]};
}

double product_nanoseconds(int64_t rows, int64_t columns, int64_t depth) {
  // A product with few rows waits for B, and a shallow one for its output.
  const int64_t vectors = divide_up(columns, product_kernels().lanes);
  return 0.15 * static_cast<double>(rows + 8) * static_cast<double>(vectors * (depth + 16));
}

Panels::Panels(const std::vector<Segment>& segments, int64_t columns)
    : blocks_(1),
      columns_(columns),
      lanes_(product_kernels().lanes),
      width_(product_kernels().panel_columns) {
  for (const Segment& segment : segments) depth_ += segment.length;
  const int64_t block_depth = divide_up(depth_, divide_up(depth_, kBlockDepth));
  for (Segment rest : segments) {
    while (rest.length > 0) {
      if (blocks_.back().depth == block_depth) blocks_.emplace_back();
      const int64_t length = std::min(rest.length, block_depth - blocks_.back().depth);
      blocks_.back().segments.push_back({rest.offset, length});
      blocks_.back().depth += length;
      rest = {rest.offset + length, rest.length - length};
    }
  }
}

void Panels::multiply(const Job& job) const {
  const auto kernel = product_kernels().multiply;
  const int64_t pitch = pitch_of(job.panel);
  const int64_t tiles = divide_up(job.row_count, kTileRows);
  const int64_t fewest_rows = job.row_count / tiles;
  const int64_t longer_tiles = job.row_count % tiles;
  const Target target = job.target.at(job.first_row, first_column(job.panel));
  const int64_t row_bytes = pitch * static_cast<int64_t>(sizeof(float));

  Tile tile;
  tile.columns = static_cast<int>(columns_in(job.panel));
  tile.b = job.b + first_column(job.panel) * depth_;
  tile.is_integer = job.is_integer;
  tile.resumes = false;
  tile.prefetch_step = job.fetch_parts == 0
                           ? 0
                           : std::min(divide_up(row_bytes, tiles * job.fetch_parts), row_bytes / 2);
  for (const DepthBlock& block : blocks_) {
    tile.segments = block.segments;
    tile.epilogue = &block == &blocks_.back() ? job.epilogue : nullptr;
    // One job alone fetches a block ahead of itself. Several share the same block of the next
    // panel.
    const int64_t rows_ahead = job.fetch_parts == 0 ? 0
                               : job.fetch_parts == 1
                                   ? block.depth
                                   : depth_ + block.depth * job.fetch_part / job.fetch_parts;
    tile.prefetch = address_of(tile.b) + rows_ahead * row_bytes;
    RowStarts starts(job.a, job.rows, job.first_row);
    for (int64_t index = 0, row = 0; index < tiles; ++index, row += tile.rows) {
      tile.rows = static_cast<int>(fewest_rows + (index < longer_tiles));
      for (int i = 0; i < tile.rows; ++i) tile.a[i] = starts.next();
      tile.target = target.at(row, 0);
      kernel(tile);
      tile.prefetch += tile.prefetch_step * block.depth;
    }
    tile.b += block.depth * pitch;
    tile.resumes = true;
  }
  if (job.epilogue) activate_rows(*job.epilogue, target, job.row_count, tile.columns);
}

PanelPacker::PanelPacker(const Panels& panels, tenon_type type, const Axes& batches, Axes depth,
                         int64_t column_stride) {
  const auto add = [&](int64_t first_panel, int64_t count) {
    const int64_t columns = panels.columns_in(first_panel);
    const int64_t pitch = panels.pitch_of(first_panel);
    const int64_t first = panels.first_column(first_panel);
    Axes axes = batches;
    int64_t stride = pitch;
    for (auto axis = depth.rbegin(); axis != depth.rend(); stride *= axis++->extent) {
      axes.push_back({axis->extent, {stride, axis->strides[TENON_A]}});
    }
    axes.push_back({count, {stride, columns * column_stride}});
    axes.push_back({columns, {1, column_stride}});
    parts_.push_back({{TENON_F32, type, axes},
                      first * panels.depth(),
                      first * column_stride * element_bytes(type)});
    if (pitch == columns) return;
    // What the padding multiplies into is thrown away, but stray subnormals would be slow.
    axes.back().extent = pitch - columns;
    for (Axis& axis : axes) axis.strides[TENON_A] = 0;
    parts_.push_back({{TENON_F32, TENON_F32, axes}, first * panels.depth() + columns});
  };
  const int64_t whole = panels.columns() / product_kernels().panel_columns;
  if (whole > 0) add(0, whole);
  if (whole < panels.count()) add(whole, 1);
}

void PanelPacker::operator()(std::byte* to, const std::byte* from, bool alone) const {
  static constexpr float kZero = 0;
  for (const Part& part : parts_) {
    const void* source = part.from ? static_cast<const void*>(from + *part.from) : &kZero;
    float* panels = reinterpret_cast<float*>(to) + part.to;
    alone ? part.copy.alone(panels, source) : part.copy(panels, source);
  }
}

Plan plan_product(const tenon_problem& problem, const Product& product) {
  const Panels panels(product.segments, product.columns);
  Axes batches = product.batches;
  Axes distinct;
  int64_t packed_floats = panels.floats();
  for (auto axis = batches.rbegin(); axis != batches.rend(); ++axis) {
    if (axis->strides[TENON_B] == 0) continue;
    distinct.push_back({axis->extent, {packed_floats, axis->strides[TENON_B]}});
    axis->strides[TENON_B] = std::exchange(packed_floats, packed_floats * axis->extent);
  }

  const int64_t rows = count_of(product.rows);
  const Axis pitches = product.rows.empty() ? Axis{} : product.rows.back();
  const int64_t wanted_blocks =
      divide_up<int64_t>(2 * machine().threads, count_of(batches) * panels.count());
  const int64_t tiles = divide_up(rows, kTileRows);
  const int64_t blocks =
      std::clamp((rows + kBlockRows / 2) / kBlockRows, std::min(wanted_blocks, tiles), tiles);
  // Each thread keeps to its own rows if all of B stays in its cache, and else to its own panels.
  const bool rows_first = panels.floats() <= kCachedFloats && rows >= product.columns / 2;
  const int64_t jobs = blocks * panels.count();
  const double nanoseconds =
      count_of(batches) * product_nanoseconds(rows, product.columns, panels.depth());
  const Epilogue epilogue = epilogue_of(problem);
  const bool is_integer = problem.operands[TENON_OUT].type == TENON_I32;

  Plan plan{"panels"};
  plan.packed_bytes = packed_floats * sizeof(float);
  plan.pack = PanelPacker(panels, problem.operands[TENON_B].type, distinct, product.depth,
                          product.column_stride);
  plan.run = [=, row_axes = product.rows](const Buffers& buffers) {
    parallel_for(count_of(batches) * jobs, nanoseconds, [&](int64_t begin, int64_t end, int) {
      for (int64_t index = begin; index < end; ++index) {
        const Cursor batch(batches, index / jobs);
        const int64_t job = index % jobs;
        const int64_t block = rows_first ? job / panels.count() : job % blocks;
        const auto first_row = [&](int64_t of) {
          return std::min(tiles * of / blocks * kTileRows, rows);
        };
        panels.multiply({.a = buffers.get(TENON_A, batch[TENON_A]),
                         .rows = row_axes,
                         .first_row = first_row(block),
                         .row_count = first_row(block + 1) - first_row(block),
                         .b = buffers.get(TENON_B, batch[TENON_B]),
                         .panel = rows_first ? job % panels.count() : job / blocks,
                         .target = target_of(buffers, batch, pitches),
                         .epilogue = &epilogue,
                         .is_integer = is_integer,
                         .fetch_parts = rows_first ? block == 0 : blocks,
                         .fetch_part = block});
      }
    });
  };
  return plan;
}

}  // namespace tenon::host
