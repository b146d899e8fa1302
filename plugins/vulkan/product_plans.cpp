// The tile shapes of convolution and matmul.
#include <algorithm>
#include <numeric>

#include "plugins/vulkan/plan.hpp"
#include "support/bytes.hpp"
#include "support/layout.hpp"

namespace tenon::vulkan {
namespace {

constexpr size_t kQuickPlans = 3;
constexpr uint32_t kRunBytes = 16;
constexpr uint32_t kUneven = UINT32_MAX;

// As shaders/product.glsl sees it.
struct Product {
  explicit Product(const tenon_problem& given)
      : base{.problem = given}, is_matmul(given.op == TENON_OP_MATMUL) {
    const tenon_layout& out = layout(TENON_OUT);
    n = is_matmul ? out.shape[kLastAxis] : out.shape[1] / given.groups;
    m = is_matmul ? out.shape[kLastAxis - 1] : element_count(out) / out.shape[1];
    batch = element_count(out) / m / n;
    base.packs_b = is_constant(TENON_B) && layout(TENON_B).strides[run_axis(TENON_B)] > 1;
    if (base.packs_b) lay_out(TENON_B, run_extent(TENON_B));
  }

  const tenon_layout& layout(tenon_operand operand) const { return base.problem.operands[operand]; }
  bool is_constant(tenon_operand operand) const {
    return layout(operand).flags & TENON_LAYOUT_CONSTANT;
  }

  uint32_t k() const {
    const tenon_layout& b = layout(TENON_B);
    return is_matmul ? b.shape[kLastAxis - 1] : element_count(b) / b.shape[0];
  }

  // The axis that k runs along in A and B, and that n runs along in the others.
  uint32_t run_axis(tenon_operand operand) const {
    return !is_matmul ? 1 : operand == TENON_B ? kLastAxis - 1 : kLastAxis;
  }

  int64_t run_extent(tenon_operand operand) const {
    return layout(operand).shape[run_axis(operand)] /
           (operand == TENON_B ? 1 : base.problem.groups);
  }

  uint32_t run(tenon_operand operand) const {
    if (!is_present(layout(operand))) return 8;
    return access_along(layout(operand), run_axis(operand), run_extent(operand)).run;
  }

  // From one of a convolution's rows to the next, if that is always the same.
  uint32_t step(tenon_operand operand) const {
    const tenon_layout& x = layout(operand);
    const auto is_zero = [](int32_t pad) { return pad == 0; };
    const auto is_one = [](int32_t value) { return value == 1; };
    const tenon_problem& problem = base.problem;
    const bool is_pointwise = std::ranges::all_of(problem.window, is_one) &&
                              std::ranges::all_of(problem.stride, is_one) &&
                              std::ranges::all_of(problem.pad_before, is_zero) &&
                              std::ranges::all_of(problem.pad_after, is_zero);
    if (is_matmul || (operand == TENON_A && !is_pointwise)) return kUneven;
    int64_t step = 0;
    int64_t rows = 1;
    for (const uint32_t axis : {kLastAxis, kLastAxis - 1, kLastAxis - 2, 0U}) {
      if (rows == 1) step = x.strides[axis];
      if (x.shape[axis] > 1 && x.strides[axis] != rows * step) return kUneven;
      rows *= x.shape[axis];
    }
    return step;
  }

  void lay_out(tenon_operand operand, int64_t extent) {
    base.problem.operands[operand] = laid_out_along(layout(operand), run_axis(operand), extent);
  }

  // If A has no runs, as an image of three channels has not: the same product on a copy that has.
  std::optional<Product> with_a_copied() const {
    const int64_t extent = run_extent(TENON_A);
    const int64_t padded = round_up(extent, extent < 4 || extent % 4 == 0 ? 4 : 8);
    if (run(TENON_A) > 1 ||
        (padded != extent && (base.problem.groups > 1 || !is_constant(TENON_B))))
      return std::nullopt;
    Product copied = *this;
    copied.base.copies_a = true;
    copied.lay_out(TENON_A, padded * base.problem.groups);
    if (padded != extent) {
      copied.base.packs_b = true;
      copied.lay_out(TENON_B, padded);
    }
    if (!std::ranges::all_of(copied.base.problem.operands, is_reachable)) return std::nullopt;
    return copied;
  }

  Plan base;
  bool is_matmul;
  uint32_t m, n, batch;
};

struct Tile {
  uint32_t m, n, k;
  uint32_t part_m, part_n;  // for each subgroup, or each thread
};

constexpr Tile kScalarTiles[] = {{128, 128, 16, 8, 8},
                                 {128, 64, 16, 8, 4},
                                 {64, 64, 16, 4, 4},
                                 {32, 32, 32, 2, 2},
                                 {16, 16, 16, 2, 2}};
constexpr Tile kMatrixTiles[] = {
    {128, 128, 64, 64, 64}, {128, 128, 64, 64, 32}, {256, 64, 32, 64, 64},
    {128, 64, 64, 64, 32},  {64, 128, 64, 64, 32},  {128, 64, 32, 64, 32},
    {64, 64, 64, 32, 32},   {128, 32, 32, 32, 32},  {32, 32, 128, 16, 16}};

// A software device compiles larger matrix tiles for many seconds.
constexpr Tile kSoftwareMatrixTiles[] = {{16, 16, 32, 8, 8}};

Plan tiled(const Product& product, const Tile& tile, const char* family, ShaderKind shader,
           uint32_t threads) {
  Plan plan = product.base;
  plan.id = fmt::format("{}-{}x{}x{}-{}x{}{}", family, tile.m, tile.n, tile.k, tile.part_m,
                        tile.part_n, plan.copies_a ? "-copied" : "");
  plan.shader = shader;
  plan.threads = threads;
  plan.groups = plan.items =
      uint64_t{product.batch} * divide_up(product.m, tile.m) * divide_up(product.n, tile.n);
  plan.own = {product.m, product.n, product.k(), tile.m, tile.n, tile.k};
  for (tenon_operand operand = 0; operand < TENON_OPERAND_COUNT; ++operand)
    plan.accesses[operand] = {product.run(operand), product.step(operand)};
  plan.accesses[TENON_OUT].run =
      std::min({product.run(TENON_OUT), product.run(TENON_BIAS), product.run(TENON_SIDE)});
  return plan;
}

bool fits(const Adapter& adapter, uint32_t threads, uint32_t shared_runs) {
  return threads <= std::min(adapter.limits.maxComputeWorkGroupInvocations,
                             adapter.limits.maxComputeWorkGroupSize[0]) &&
         shared_runs * kRunBytes <= adapter.limits.maxComputeSharedMemorySize;
}

std::vector<Plan> scalar_plans(const Product& product, const Adapter& adapter) {
  std::vector<Plan> plans;
  for (const Tile& tile : kScalarTiles) {
    const uint32_t side = tile.m / tile.part_m;
    if (!fits(adapter, side * side, (tile.m + tile.n) * (tile.k / 4 + 1))) continue;
    plans.emplace_back(tiled(product, tile, "scalar", ShaderKind::kScalarProduct, side * side))
        .own[6] = side;
  }
  return plans;
}

std::vector<Plan> matrix_plans(const Product& product, const Adapter& adapter) {
  if (adapter.matrix_side == 0 || product.layout(TENON_A).type != TENON_F16) return {};
  const uint32_t side = adapter.matrix_side;
  std::vector<Plan> plans;
  using Tiles = std::span<const Tile>;
  for (const Tile& tile :
       adapter.has(TENON_FEATURE_SOFTWARE) ? Tiles(kSoftwareMatrixTiles) : Tiles(kMatrixTiles)) {
    const uint32_t parts = tile.m / tile.part_m * (tile.n / tile.part_n);
    const uint32_t threads = parts * adapter.subgroup_size;
    const uint32_t shared_runs =
        std::max((tile.m + tile.n) * (tile.k / 8 + 1), parts * side * (tile.part_n / 4 + 1));
    const bool divides = threads % (tile.k / 8) == 0 &&
                         std::gcd(tile.m, tile.n) * tile.k / 8 % threads == 0 &&
                         adapter.subgroup_size % (tile.part_n / 8) == 0 &&
                         side * tile.part_n / 8 % adapter.subgroup_size == 0;
    if (!divides || tile.part_m % side != 0 || !fits(adapter, threads, shared_runs)) continue;
    Plan& plan =
        plans.emplace_back(tiled(product, tile, "matrix", ShaderKind::kMatrixProduct, threads));
    plan.flags = TENON_CANDIDATE_MATRIX_UNITS;
    std::ranges::copy(std::array{side, side, side, tile.part_m, tile.part_n, shared_runs},
                      &plan.own[6]);
  }
  return plans;
}

// A group's time grows with its arithmetic and with what it loads; groups run in waves.
double estimate(const Plan& plan, const Adapter& adapter) {
  constexpr uint32_t kTypicalCores = 32;
  constexpr double kLoadCost = 48;
  const uint32_t cores = adapter.info.cores > 1 || adapter.has(TENON_FEATURE_SOFTWARE)
                             ? adapter.info.cores
                             : kTypicalCores;
  const double m = plan.own[3];
  const double n = plan.own[4];
  return divide_up<uint64_t>(plan.groups, 2 * cores) * (m * n + kLoadCost * (m + n)) *
         round_up(plan.own[2], plan.own[5]);
}

}  // namespace

std::vector<Plan> product_plans_for(const tenon_problem& problem, const Adapter& adapter) {
  const Product product(problem);
  std::vector<Plan> plans;
  const bool is_software = adapter.has(TENON_FEATURE_SOFTWARE);
  const std::optional<Product> copied = product.with_a_copied();
  std::array families{copied ? matrix_plans(*copied, adapter) : std::vector<Plan>(),
                      matrix_plans(product, adapter), scalar_plans(product, adapter)};
  if (is_software) std::ranges::reverse(families);
  for (std::vector<Plan>& family : families) {
    std::ranges::stable_sort(family, {}, [&](const Plan& plan) { return estimate(plan, adapter); });
    // Each later family gives one plan, as a reserve. A software device takes long to compile.
    const bool is_reserve = !plans.empty();
    const size_t kept = is_reserve || is_software ? 1 : family.size();
    for (size_t rank = 0; rank < std::min(kept, family.size()); ++rank) {
      plans.push_back(family[rank]);
      if (is_reserve || rank >= kQuickPlans) plans.back().flags |= TENON_CANDIDATE_THOROUGH;
    }
  }
  return plans;
}

}  // namespace tenon::vulkan
