// The op `residue.reconstruct`: writes the entries that the guard accepts, and marks the others.
#include <algorithm>
#include <bit>
#include <vector>

#include "backends/common/ops/ozaki/residue.hpp"
#include "backends/cpu/core/step.hpp"
#include "backends/cpu/mainloop/destination.hpp"
#include "backends/cpu/ops/ozaki/layout.hpp"
#include "backends/cpu/ops/ozaki/parts.hpp"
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

// The bytes of an entry, with both its images, add up to less than 2^13, and no weight is much above half the
// product, so every sum of limbs, with the product's multiple, stays below 2^53.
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

// For each part.
struct Bases {
  Basis plain[2];
  LimbBasis limbs[2];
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
        tolerance_(numerics::tolerance_for(numerics::real_terms(scheme, launch.sizes.k))) {}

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
        .basis = bases_.limbs,
        .parts = numerics::parts_of(scheme_),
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
    RebuiltTile tiles[2];
    kernels_.digits->rebuild(job, tiles);
    // An entry is rejected with both its parts.
    uint64_t* rejected = tiles[0].rejected;
    int64_t count = 0;
    for (int64_t i = 0; i < job.rows; ++i) {
      const uint64_t wanted = to.triangle.column_mask(i);
      for (int part = 0; part < job.parts; ++part) {
        RebuiltTile& tile = tiles[part];
        rejected[i] = (rejected[i] | tile.rejected[i]) & wanted;
        for (uint64_t left = tile.undecided[i] & wanted & ~rejected[i]; left != 0; left &= left - 1) {
          const int j = std::countr_zero(left);
          const numerics::Verdict verdict = judge(job, at, part, i, j);
          tile.products[i * kernels_.digits->digit_columns + j] = verdict.product;
          if (!verdict.accepted) rejected[i] |= uint64_t{1} << j;
        }
      }
      if (rejected[i] != 0) count += std::popcount(rejected[i]);
      masks[i] = (first_bit == 0 ? 0 : masks[i]) | rejected[i] << first_bit;
    }
    const int64_t stride = kernels_.digits->digit_columns;
    if (job.parts == 1) {
      kernels_.store(tiles[0].products, stride, rejected, to);
    } else {
      store_parts(kernels_, tiles[0].products, tiles[1].products, stride, rejected, to);
    }
    return count;
  }

 private:
  numerics::Verdict judge(const RebuildJob& job, const Grid::Place& at, int part, int64_t i, int64_t j) const {
    const auto byte_in = [&](const Word* tile, int plane) -> int {
      return (tile[plane * job.plane_words + i / kWordBytes * kernels_.digits->digit_columns + j] >>
              (i % kWordBytes * 8)) &
             0xFF;
    };
    const Basis& basis = bases_.plain[part];
    numerics::CrtSum sum;
    for (int index = 0, plane = 0; index < choice_.count; ++index) {
      const int modulus = scheme_.moduli[index];
      int images[2] = {};
      for (int byte = 0; byte < (needs_high_bytes(modulus) ? 2 : 1); ++byte) {
        for (int image = 0; image < job.parts; ++image) images[image] += byte_in(job.residues, plane++) << 8 * byte;
      }
      sum.add(basis, index,
              job.parts == 1 ? images[0] : numerics::combine_images(part, images[0], images[1], modulus));
    }
    const numerics::Evidence evidence{
        job.magnitudes != nullptr ? numerics::decode_guard_sum(byte_in(job.magnitudes, part)) : 0,
        job.pattern != nullptr && byte_in(job.pattern, part) == 0};
    return numerics::judge(scheme_.contract, sum.finish(basis), *a_.plain(at.batch, at.row + i),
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
      Bases& bases = bases_.emplace_back();
      for (int part = 0; part < numerics::parts_of(op_.scheme); ++part) {
        bases.plain[part] = numerics::make_basis(op_.scheme, count, part);
        bases.limbs[part] = to_limbs(op_.scheme, count, bases.plain[part]);
      }
    }
  }

  size_t opaque_size(size_t /*output*/, const kc_operand& operand) const override {
    return Rejected(operand).bytes();
  }

  void run(const Launch& launch) const override {
    if (choice_in(launch.choice).skips()) return reject_every_entry(launch);
    constexpr int64_t kBlockColumns = 64 * Rejected::kWidth;
    const Rebuilder rebuilder(launch, kernels_, op_.scheme, bases_[choice_in(launch.choice).count - 1]);
    const Shape shape(launch.out);
    const numerics::Triangle triangle = backends::triangle_of(op_, launch);
    const Grid grid(shape, kernels_.tile_rows, kBlockColumns);
    std::atomic<int64_t> rejected = 0;
    Team(machine_, 24.0 * numerics::parts_of(op_.scheme) * static_cast<double>(shape.entries()))
        .run(launch, grid.count(), [&](int64_t task, char*) {
          Grid::Place at = grid[task];
          const Destination to = destination_of(launch, op_.epilogue, at.batch, triangle);
          const int64_t end = lesser(at.column + kBlockColumns, shape.columns);
          int64_t count = 0;
          for (; at.column < end; at.column += kernels_.digits->digit_columns) {
            count += rebuilder.run_tile(
                at, to.block(at.row, at.column, kernels_.tile_rows, kernels_.digits->digit_columns));
          }
          if (count > 0) rejected += count;
        });
    if (launch.counters == nullptr) return;
    launch.counters[KC_COUNTER_ENTRIES] += shape.batches * triangle.entries(shape.rows, shape.columns);
    launch.counters[KC_COUNTER_REJECTED] += rejected;
  }

 private:
  void reject_every_entry(const Launch& launch) const {
    const Shape shape(launch.out);
    const Rejected rejected(launch.rejected);
    const numerics::Triangle triangle = backends::triangle_of(op_, launch);
    const Grid grid(shape, greater<int64_t>(shape.rows, 1), Rejected::kWidth);
    for (int64_t strip = 0; strip < grid.count(); ++strip) {
      const auto [batch, top, left] = grid[strip];
      const uint64_t inside = ~uint64_t{0} >> (64 - lesser(shape.columns - left, Rejected::kWidth));
      uint64_t* masks = rejected.masks(batch, top, left);
      for (int64_t row = 0; row < shape.rows; ++row) masks[row] = triangle.from(0, left).column_mask(row) & inside;
    }
    if (launch.counters == nullptr) return;
    for (const kc_counter counter : {KC_COUNTER_ENTRIES, KC_COUNTER_REJECTED, KC_COUNTER_SKIPPED})
      launch.counters[counter] += shape.batches * triangle.entries(shape.rows, shape.columns);
  }

  std::vector<Bases> bases_;  // for each prefix of the moduli
};

}  // namespace

std::unique_ptr<Operation> make_residue_reconstruct(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<Reconstruct>(machine, op);
}

}  // namespace kernelc::cpu
