// A convolution or a matmul as a batch of products, [M, K] by [K, N], in tiles. A convolution's rows
// are its output positions, its batch is its groups, and k counts channels fastest, then taps.
CONSTANT(42, uint, M)
CONSTANT(43, uint, N)
CONSTANT(44, uint, K)
CONSTANT(45, uint, TILE_M)
CONSTANT(46, uint, TILE_N)
CONSTANT(47, uint, TILE_K)

const bool IS_MATMUL = OP == TENON_OP_MATMUL;
const uint TILES_N = (N + TILE_N - 1) / TILE_N;
const uint TILES_M = (M + TILE_M - 1) / TILE_M;
const uint CHANNELS = b_shape_h1;

// Neighbouring groups share their rows of A.
uint first_n = group_number() % TILES_N * TILE_N;
uint first_m = group_number() / TILES_N % TILES_M * TILE_M;
uint batch = group_number() / (TILES_N * TILES_M);

Index in_batch(uint row, uint column) {
  Index at = index_in(Index(result_shape().head, uvec4(result_shape().tail.xy, 1, 1)), batch);
  at.tail.zw = uvec2(row, column);
  return at;
}

Index output_index(uint m, uint n) {
  if (IS_MATMUL) return in_batch(m, n);
  Index at = index_in(Index(uvec4(result_shape().head.x, 1, 1, 1), result_shape().tail), m);
  at.head.y = batch * N + n;
  return at;
}

// An operand's step is that from row to row, if it is even, which spares the divisions.
const uint UNEVEN = 0xFFFFFFFFu;

uint offset_in_output(Operand x, uint m, uint n) {
  return x.step == UNEVEN ? offset_of(x, output_index(m, n)) : m * x.step + (batch * N + n) * x.stride.head.y;
}

// An element's place in A or B is the sum of two parts: its row's in the tile, and its k's.
struct Part {
  uint offset;
  ivec3 position;  // in a convolution's input
  uint taps;       // a bit for each tap of each axis: k's own, or those of the row that lie in the padding
};

const bool IS_PADDED = (pad_before_1 | pad_before_2 | pad_before_3 | pad_after_1 | pad_after_2 | pad_after_3) != 0;
const bool TAPS_FIT = window_1 + window_2 + window_3 <= 32;

uint taps_in_padding(ivec3 origin) {
  uint taps = 0;
  uint bit = 1;
  [[unroll]] for (uint axis = 0; axis < 3; ++axis) {
    [[unroll]] for (int tap = 0; tap < (TAPS_FIT ? window()[axis] : 0); ++tap) {
      taps |= mix(0u, bit, uint(origin[axis] + tap * dilation()[axis]) >= a_shape().tail[axis + 1]);
      bit <<= 1;
    }
  }
  return taps;
}

// Of a row of the tile of A, or of the transposed tile of B. Rows past the edge repeat the last.
Part part_of_row(bool of_a, uint row) {
  if (!of_a) {
    uint n = N % TILE_N == 0 ? first_n + row : min(first_n + row, N - 1);
    return Part(offset_of(b(), IS_MATMUL ? in_batch(0, n) : window_index(batch * N + n, 0, ivec3(0))), ivec3(0), 0);
  }
  uint m = M % TILE_M == 0 ? first_m + row : min(first_m + row, M - 1);
  if (a_step != UNEVEN) return Part(m * a_step + batch * CHANNELS * a_stride_h1, ivec3(0), 0);
  Index at = output_index(m, 0);
  if (IS_MATMUL) return Part(offset_of(a(), at), ivec3(0), 0);
  ivec3 origin = window_origin(at);
  return Part(offset_of(a(), window_index(at.head.x, batch * CHANNELS, origin)), origin, taps_in_padding(origin));
}

Part part_of_k(bool of_a, uint k) {
  if (IS_MATMUL) return Part(k * (of_a ? a_stride_t3 : b_stride_t2), ivec3(0), 0);
  uint channel = K == CHANNELS ? k : k % CHANNELS;
  ivec3 tap = tap_at(k / CHANNELS);
  if (!of_a) return Part(offset_of(b(), window_index(0, channel, tap)), ivec3(0), 0);
  uvec3 bits = uvec3(1) << (uvec3(tap) + uvec3(0, window_1, window_1 + window_2) & 31u);
  return Part(offset_of(a(), window_index(0, channel, tap * dilation())), tap * dilation(), bits.x | bits.y | bits.z);
}

// Gives false for padding, and past the end of k.
bool find(bool of_a, Part row, uint k, out uint offset) {
  Part along = part_of_k(of_a, k);
  offset = row.offset + along.offset;
  bool is_inside = TAPS_FIT ? (row.taps & along.taps) == 0 : is_in_input(row.position + along.position);
  return all(bvec2(K % TILE_K == 0 || k < K, !IS_PADDED || !of_a || is_inside));
}
