// residue.product: picks the main loop, the operand type and the tile, and how many terms can be summed exactly.
#include <fmt/format.h>

#include <array>
#include <limits>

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
    // Whatever the FP8 unit keeps, the loop's running sums are f32.
    const int sum_bits = is_int8() ? kInt32ExactBits : kF32ExactBits;
    start({.tables = tables(queue),
           .choice = data_of<numerics::Choice>(launch.choice),
           .a = digit_planes(launch.a_digits),
           .b = digit_planes(launch.b_digits),
           .first_term = launch.first_k,
           .size_k = static_cast<int32_t>(size_k),
           .exact_terms = static_cast<int32_t>(numerics::exact_terms(scheme().digit_limit, sum_bits)),
           .residues = residue_slots(launch.residues)},
          launch.variant, queue);
  }

 protected:
  bool is_int8() const { return scheme().units == numerics::Units::kInt8; }
  std::string unit_name() const { return fmt::format("product_{}", format().name); }

  // The most that the Choice can ask for.
  int64_t items(const ProductArguments& job, int rows, int columns) const {
    const int64_t count = slots() * job.extent().tiles(rows, columns);
    if (count > std::numeric_limits<int32_t>::max()) {
      throw plugin::Failure(KC_PLUGIN_UNSUPPORTED, "residue.product: a launch has at most 2^31 - 1 tiles");
    }
    return count;
  }

 private:
  virtual void start(const ProductArguments& job, int32_t variant, Queue& queue) const = 0;

  int slots() const { return scheme().count + guard_products(); }
};

template <class Shape>
class MmaProduct : public Product {
 public:
  MmaProduct(const Target& target, const backends::ResidueProductOp& op, std::string_view operand)
      : Product(target, op), operand_(operand) {}

  TranslationUnit unit() const override {
    return {unit_name(), "ozaki/product.cuh", {Kernel::tiled<Shape>("residue_product", operand_)}};
  }

 private:
  void start(const ProductArguments& job, int32_t /*variant*/, Queue& queue) const override {
    queue.start(0, items(job, Shape::kRows, Shape::kColumns), job);
  }

  std::string_view operand_;
};

class TmaProduct : public Product {
 public:
  using Product::Product;

  TranslationUnit unit() const override {
    TranslationUnit unit{unit_name(), "ozaki/product_tma.cuh"};
    for (const int columns : widths()) {
      unit.kernels.emplace_back(is_wgmma() ? "residue_product_wgmma" : "residue_product_tcgen05",
                                fmt::format("{}, {}", format().type, columns),
                                is_wgmma() ? kWgmmaThreads : kTcgen05Threads, TmaShape{columns}.shared_bytes());
    }
    return unit;
  }

  // The moduli are chosen later, on the device, so this counts those that ordinary data takes.
  std::vector<plugin::Variant> variants(const Launch& launch, int multiprocessors) const override {
    const int moduli = numerics::expected_moduli(scheme(), launch.sizes.slice_k);
    const Extent extent = extent_of(launch.residues);
    const Tiling wide(TmaShape::kRows, widths()[0], extent, moduli, multiprocessors);
    const Tiling narrow(TmaShape::kRows, widths()[1], extent, moduli, multiprocessors);
    if (wide.busiest_load() <= narrow.busiest_load()) return {wide.variant(0), narrow.variant(1)};
    return {narrow.variant(1), wide.variant(0)};
  }

 private:
  bool is_wgmma() const { return target().loop == MainLoop::kWgmma; }

  // Of each variant's tile. FP8 on wgmma needs registers for three sets of sums.
  std::array<int, 2> widths() const {
    return is_wgmma() && !is_int8() ? std::array{128, 64} : std::array{256, 128};
  }

  OperandLayers layers_of(const DigitPlanes& x) const {
    return {x.data, planes() * x.batch, x.rows, x.row_bytes, x.row_bytes, x.rows * x.row_bytes};
  }

  void start(const ProductArguments& job, int32_t variant, Queue& queue) const override {
    const int columns = widths().at(variant);
    const TensorMaps maps(queue.driver(), target().loop);
    const TmaOperands operands{maps.operand(layers_of(job.a), TmaShape::kRows),
                               maps.operand(layers_of(job.b), columns)};
    queue.start_persistent(variant, items(job, TmaShape::kRows, columns), TmaProductArguments{operands, job});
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
