// The op `residue.reconstruct`: writes the entries that the guard accepts, and marks the others.
#include <algorithm>
#include <bit>
#include <vector>

#include "backends/common/ops/ozaki/residue.hpp"
#include "backends/cpu/core/step.hpp"
#include "backends/cpu/mainloop/destination.hpp"
#include "backends/cpu/ops/ozaki/layout.hpp"
#include "numerics/ozaki/guard.hpp"
#include "numerics/ozaki/reconstruction.hpp"

namespace kernelc::cpu {
namespace {

using numerics::Basis;
using Integer = numerics::Wide<numerics::kProductLimbs>;

// Each limb is at most half its unit in magnitude.
void to_limbs(const Integer& x, double (&limbs)[kMostLimbs]) {
  static_assert(kMostLimbs * kLimbBits == 32 * numerics::kProductLimbs);
  int64_t carry = 0;
  for (int l = 0; l < kMostLimbs; ++l) {
    const int word = l * kLimbBits / 32;
    const uint64_t window = (uint64_t{x.limb[word + 1]} << 32 | x.limb[word]) >> (l * kLimbBits % 32);
    const int64_t whole = static_cast<int64_t>(window & ((uint64_t{1} << kLimbBits) - 1)) + carry;
    carry = (whole + (int64_t{1} << (kLimbBits - 1))) >> kLimbBits;
    limbs[l] = static_cast<double>(whole - (carry << kLimbBits));
  }
}

// The bytes of an entry add up to less than 2^13, and no weight is much above half the product, so every sum of
// limbs, with the product's multiple, stays below 2^53.
LimbBasis to_limbs(const numerics::Scheme& scheme, int count, const Basis& basis) {
  LimbBasis limbs{};
  const auto add_plane = [&](int modulus, uint32_t factor) {
    const auto multiple = static_cast<uint32_t>((uint64_t{basis.share[modulus]} * factor + (1U << 31)) >> 32);
    to_limbs(add(multiply(basis.weight[modulus], factor), multiply(basis.minus_product, multiple)),
             limbs.weight[limbs.planes++]);
  };
  double product = 1;
  for (int i = 0; i < count; ++i) {
    add_plane(i, 1);
    if (needs_high_bytes(scheme.moduli[i])) add_plane(i, 256);
    product *= scheme.moduli[i];
  }
  to_limbs(basis.minus_product, limbs.minus_product);
  limbs.limbs = limbs.minus_product[kMostLimbs - 1] == 0 ? kMostLimbs - 1 : kMostLimbs;
  limbs.inverse_product = 1 / product;
  return limbs;
}

struct Bases {
  Basis plain;
  LimbBasis limbs;
};

// The work of one launch.
class Rebuilder {
 public:
  Rebuilder(const backends::ResidueReconstructOp::Launch& launch, const Kernels& kernels,
            const numerics::Scheme& scheme, const Bases& bases)
      : kernels_(kernels),
        scheme_(scheme),
        bases_(bases),
        residues_(launch.residues, *kernels.digits, scheme),
        a_(launch.a_scales),
        b_(launch.b_scales),
        choice_(choice_in(launch.choice)),
        rejected_(launch.rejected),
        tolerance_(numerics::tolerance_for(launch.sizes.k)) {}

  // Returns the number of entries rejected. Tiles that share masks must come in order.
  int64_t run_tile(const Grid::Place& at, const Destination& to) const {
    uint64_t* masks = rejected_.masks(at.batch, at.row, at.column);
    const int64_t first_bit = at.column % Rejected::kWidth;
    if (to.is_untouched()) {
      if (first_bit == 0) std::fill_n(masks, to.out.rows, 0);
      return 0;
    }
    const auto tile_in = [&](int plane) { return residues_.tile(plane, at.batch, at.row, at.column); };
    const RebuildJob job{
        .basis = &bases_.limbs,
        .contract = scheme_.contract,
        .tolerance = tolerance_,
        .residues = tile_in(0),
        .plane_words = residues_.plane_words(),
        .magnitudes = choice_.magnitude_terms > 0 ? tile_in(residues_.magnitude_plane()) : nullptr,
        .pattern = choice_.pattern_terms > 0 ? tile_in(residues_.pattern_plane()) : nullptr,
        .a = a_.lanes(at.batch, at.row),
        .b = b_.lanes(at.batch, at.column),
        .rows = to.out.rows,
        .columns = to.out.columns,
    };
    RebuiltTile tile;
    kernels_.digits->rebuild(job, tile);
    int64_t count = 0;
    for (int64_t i = 0; i < job.rows; ++i) {
      const uint64_t wanted = to.triangle.column_mask(i);
      tile.rejected[i] &= wanted;
      for (uint64_t left = tile.undecided[i] & wanted; left != 0; left &= left - 1) {
        const int j = std::countr_zero(left);
        const numerics::Verdict verdict = judge(job, at, i, j);
        tile.products[i * kernels_.digits->digit_columns + j] = verdict.product;
        if (!verdict.accepted) tile.rejected[i] |= uint64_t{1} << j;
      }
      if (tile.rejected[i] != 0) count += std::popcount(tile.rejected[i]);
      masks[i] = (first_bit == 0 ? 0 : masks[i]) | tile.rejected[i] << first_bit;
    }
    kernels_.store(tile.products, kernels_.digits->digit_columns, tile.rejected, to);
    return count;
  }

 private:
  numerics::Verdict judge(const RebuildJob& job, const Grid::Place& at, int64_t i, int64_t j) const {
    const auto byte_in = [&](const Word* tile) {
      return (tile[i / kWordBytes * kernels_.digits->digit_columns + j] >> (i % kWordBytes * 8)) & 0xFF;
    };
    int plane = 0;
    const auto next_byte = [&] { return byte_in(job.residues + plane++ * job.plane_words); };
    numerics::CrtSum sum;
    for (int modulus = 0; modulus < choice_.count; ++modulus) {
      uint32_t residue = next_byte();
      if (needs_high_bytes(scheme_.moduli[modulus])) residue += 256 * next_byte();
      sum.add(bases_.plain, modulus, residue);
    }
    const numerics::Evidence evidence{
        job.magnitudes != nullptr ? numerics::decode_guard_sum(byte_in(job.magnitudes)) : 0,
        job.pattern != nullptr && byte_in(job.pattern) == 0};
    return numerics::judge(scheme_.contract, sum.finish(bases_.plain), *a_.plain(at.batch, at.row + i),
                           *b_.plain(at.batch, at.column + j), evidence, tolerance_);
  }

  const Kernels& kernels_;
  const numerics::Scheme& scheme_;
  const Bases& bases_;
  Residues residues_;
  Scales a_;
  Scales b_;
  numerics::Choice choice_;
  Rejected rejected_;
  float tolerance_;
};

class Reconstruct : public OperationOf<backends::ResidueReconstructOp> {
 public:
  Reconstruct(const Machine& machine, const plugin::Op& op) : OperationOf(machine, op) {
    for (int count = 1; count <= op_.scheme.count; ++count) {
      const Basis basis = numerics::make_basis(op_.scheme, count);
      bases_.push_back({basis, to_limbs(op_.scheme, count, basis)});
    }
  }

  size_t opaque_size(size_t /*output*/, const kc_operand& operand) const override {
    return Rejected(operand).bytes();
  }

  void run(const Launch& launch) const override {
    constexpr int64_t kBlockColumns = 64 * Rejected::kWidth;
    const Rebuilder rebuilder(launch, kernels_, op_.scheme, bases_[choice_in(launch.choice).count - 1]);
    const Shape shape(launch.out);
    const numerics::Triangle triangle = backends::triangle_of(op_, launch);
    const Grid grid(shape, kernels_.tile_rows, kBlockColumns);
    std::atomic<int64_t> rejected = 0;
    Team(machine_, 24.0 * static_cast<double>(shape.entries())).run(launch, grid.count(), [&](int64_t task, char*) {
      Grid::Place at = grid[task];
      const Destination to = destination_of(launch, op_.epilogue, at.batch, triangle);
      const int64_t end = lesser(at.column + kBlockColumns, shape.columns);
      int64_t count = 0;
      for (; at.column < end; at.column += kernels_.digits->digit_columns) {
        count +=
            rebuilder.run_tile(at, to.block(at.row, at.column, kernels_.tile_rows, kernels_.digits->digit_columns));
      }
      if (count > 0) rejected += count;
    });
    if (launch.counters == nullptr) return;
    launch.counters[KC_COUNTER_ENTRIES] += shape.batches * triangle.entries(shape.rows, shape.columns);
    launch.counters[KC_COUNTER_REJECTED] += rejected;
  }

 private:
  std::vector<Bases> bases_;  // for each prefix of the moduli
};

}  // namespace

std::unique_ptr<Operation> make_residue_reconstruct(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<Reconstruct>(machine, op);
}

}  // namespace kernelc::cpu
