// residue.product: picks the main loop, the operand type and the tile, and how many terms can be summed exactly.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "backends/cuda/host/tensor_map.hpp"
#include "backends/cuda/host/tiling.hpp"
#include "backends/cuda/ops/ozaki/scheme_tables.hpp"

namespace kernelc::cuda {
namespace {

class Product : public SchemeOperation<backends::ResidueProductOp> {
 public:
  Product(const Target& target, const backends::ResidueProductOp& op) : SchemeOperation(target, op) {
    const int limit = scheme().digit_limit;
    if (!is_int8() && numerics::exact_terms(limit, fp8_exact_bits(target)) < kStepBytes) {
      throw plugin::Failure(
          KC_PLUGIN_UNSUPPORTED,
          fmt::format("residue.product: the FP8 units of {} keep {} bits, too few for digits up to {}", target.name,
                      fp8_exact_bits(target), limit));
    }
  }

  size_t opaque_size(size_t /*output*/, const kc_operand& operand) const override {
    return size_product({slots(), residue_slots(operand).slot_entries, format().residue_bytes});
  }

  void launch(const Launch& launch, Queue& queue) const override {
    const int64_t size_k = launch.sizes.slice_k;
    if (size_k > numerics::kMaxK) {
      throw plugin::Failure(KC_PLUGIN_UNSUPPORTED, "residue.product: a run has at most 2^31 - 1 terms");
    }
    if (size_k == 0) {
      if (launch.first_k == 0) queue.zero(launch.residues.data, opaque_size(0, launch.residues));
      return;
    }
    const numerics::Triangle triangle = backends::triangle_of(op(), launch);
    if (!triangle.meets(0, 0, launch.sizes.m, launch.sizes.n)) return;
    // Whatever the FP8 unit keeps, the loop's running sums are f32.
    const int sum_bits = is_int8() ? kInt32ExactBits : kF32ExactBits;
    start({.tables = tables(queue),
           .choice = data_of<numerics::Choice>(launch.choice),
           .a = digit_planes(launch.a_digits),
           .b = digit_planes(launch.b_digits),
           .first_term = launch.first_k,
           .size_k = static_cast<int32_t>(size_k),
           .exact_terms = static_cast<int32_t>(numerics::exact_terms(scheme().digit_limit, sum_bits)),
           .residues = residue_slots(launch.residues),
           .is_complex = scheme().is_complex ? 1 : 0,
           .triangle = triangle},
          launch.variant, queue);
  }

 protected:
  bool is_int8() const { return scheme().units == numerics::Units::kInt8; }
  // Real and complex products share their kernels.
  std::string shared_name() const { return fmt::format("product_{}", format().name); }

  // Orders the job's tiles, of which `blocks` above one another go together, and counts its items.
  int64_t order_tiles(ProductArguments& job, int rows, int columns, int blocks = 1) const {
    const Extent extent = job.extent();
    job.cluster_rows = rows * blocks;
    if (job.triangle.covers(extent.m, extent.n))
      return items({extent.batch, round_up(extent.m, job.cluster_rows), extent.n}, rows, columns);
    const int side = std::max(job.cluster_rows, columns);
    // This refuses more tiles than the order can number.
    items({extent.batch, round_up(extent.m, side), round_up(extent.n, side)}, rows, columns);
    job.order = TriangleOrder::of(job.triangle, extent, rows, columns, side);
    return int64_t{slots()} * job.order.tiles;
  }

 private:
  // The most that the Choice can ask for.
  int64_t items(const Extent& extent, int rows, int columns) const {
    const int64_t count = slots() * extent.tiles(rows, columns);
    if (count > std::numeric_limits<int32_t>::max()) {
      throw plugin::Failure(KC_PLUGIN_UNSUPPORTED, "residue.product: a launch has at most 2^31 - 1 tiles");
    }
    return count;
  }

  virtual void start(ProductArguments job, int32_t variant, Queue& queue) const = 0;

  int slots() const { return (scheme().count + guard_products()) * parts(); }
};

template <class Shape>
class MmaProduct : public Product {
 public:
  MmaProduct(const Target& target, const backends::ResidueProductOp& op, std::string_view operand)
      : Product(target, op), operand_(operand) {}

  TranslationUnit unit() const override {
    return {shared_name(), "ozaki/product.cuh", {Kernel::tiled<Shape>("residue_product", operand_)}};
  }

 private:
  void start(ProductArguments job, int32_t /*variant*/, Queue& queue) const override {
    const int64_t count = order_tiles(job, Shape::kRows, Shape::kColumns);
    queue.start(0, count, job);
  }

  std::string_view operand_;
};

class TmaProduct : public Product {
 public:
  using Product::Product;

  TranslationUnit unit() const override {
    TranslationUnit unit{shared_name(), "ozaki/product_tma.cuh"};
    for (const TileConfig& tile : tiles()) {
      const std::string form = fmt::format("{}, {}", format().type, tile.columns);
      Kernel& kernel = is_wgmma()
                           ? unit.kernels.emplace_back("residue_product_wgmma", form, kWgmmaThreads)
                           : unit.kernels.emplace_back("residue_product_tcgen05",
                                                       fmt::format("{}, {}", form, tile.blocks), kTcgen05Threads);
      kernel.shared_bytes = TmaShape::kSharedBytes;
      kernel.cluster_blocks = tile.blocks;
    }
    return unit;
  }

  // The moduli are chosen later, on the device, so this counts those that ordinary data takes.
  std::vector<plugin::Variant> variants(const Launch& launch, int multiprocessors) const override {
    const int slots = numerics::expected_moduli(scheme(), launch.sizes.slice_k) * parts();
    const Extent extent = rectangle_for(backends::triangle_of(op(), launch), extent_of(launch.residues));
    const auto tiling = [&](int32_t id) {
      const TileConfig tile = tiles()[id];
      return Tiling(tile.rows(), tile.columns, extent, slots, multiprocessors, tile.blocks);
    };
    std::vector<plugin::Variant> offered;
    for (int32_t id = 0; std::cmp_less(id, tiles().size()); ++id) {
      if (tiles()[id].blocks <= multiprocessors) offered.push_back(tiling(id).variant(id));
    }
    std::ranges::stable_sort(offered, {}, [&](const plugin::Variant& x) { return tiling(x.id).busiest_work(); });
    return offered;
  }

 private:
  struct TileConfig {
    int columns;
    int blocks;

    int rows() const { return blocks * TmaShape::kRows; }
  };

  bool is_wgmma() const { return target().loop == MainLoop::kWgmma; }

  // One for each variant. FP8 on wgmma needs registers for three sets of sums.
  std::array<TileConfig, 3> tiles() const {
    const int wide = is_wgmma() && !is_int8() ? 128 : 256;
    return {{{wide, 1}, {wide / 2, 1}, {wide, 2}}};
  }

  OperandLayers layers_of(const DigitPlanes& x) const {
    return {x.data, planes() * x.batch, x.rows, x.row_bytes, x.row_bytes, x.rows * x.row_bytes};
  }

  void start(ProductArguments job, int32_t variant, Queue& queue) const override {
    const TileConfig tile = tiles().at(variant);
    const TensorMaps maps(queue.driver(), target().loop);
    const TmaOperands operands{maps.operand(layers_of(job.a), TmaShape::kRows),
                               maps.operand(layers_of(job.b), tile.columns / tile.blocks)};
    const Extent tiled{job.a.batch, round_up(job.a.rows, tile.rows()), job.b.rows};
    const int64_t count = order_tiles(job, TmaShape::kRows, tile.columns, tile.blocks);
    queue.start_persistent(variant, count, TmaProductArguments{operands, job, tiled});
  }
};

}  // namespace

std::unique_ptr<Operation> make_residue_product(const Target& target, const plugin::Op& given) {
  const backends::ResidueProductOp op(given);
  const bool int8 = op.scheme.units == numerics::Units::kInt8;
  if ((int8 ? int8_loop(target) : target.loop) != MainLoop::kMmaSync)
    return std::make_unique<TmaProduct>(target, op);
  if (int8) return std::make_unique<MmaProduct<DigitTile>>(target, op, "Int8Operand");
  if (target.fp8 == Fp8Path::kAsF16) return std::make_unique<MmaProduct<DigitTile>>(target, op, "F16Operand");
  return std::make_unique<MmaProduct<E4m3Tile>>(target, op, "PromotedE4m3Operand");
}

}  // namespace kernelc::cuda
