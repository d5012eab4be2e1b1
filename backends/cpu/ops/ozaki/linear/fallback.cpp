// The op `residue.fallback`: the entries that the guard rejected, by the long accumulator under the contracts that
// round once, and in native FP64 under the others.
#include <algorithm>
#include <atomic>
#include <bit>

#include "backends/common/ops/ozaki/residue.hpp"
#include "backends/common/triangle.hpp"
#include "backends/cpu/core/step.hpp"
#include "backends/cpu/mainloop/destination.hpp"
#include "backends/cpu/ops/linear/complex_product.hpp"
#include "backends/cpu/ops/ozaki/layout.hpp"
#include "numerics/exact/long_accumulator.hpp"

namespace kernelc::cpu {
namespace {

using numerics::RowScale;

// Each block picks its own method, so its size must not depend on the number of threads.
constexpr int64_t kSide = 2 * Rejected::kWidth;
// A row of b is copied this many terms at a time, and then meets every row of a that needs it.
constexpr int64_t kCopiedK = 2048;

struct NativeScratch {
  double packed_a[kSide * kRunK];
  double packed_b[kSide * kRunK];
  double partial[kSide * kSide];
};
static_assert(kCopiedK <= kSide * kRunK);

struct ExactScratch {
  int64_t digits[kSide][numerics::kAccumulatorDigits];
  uint32_t specials[kSide];
  double b[kCopiedK];
  int32_t nonzero_terms[kCopiedK];
};

// The rows that are rejected in one column of a block.
struct Rows {
  int32_t index[kSide];
  int32_t count = 0;
};

// One block of the result, with the rows of the operands that it needs.
struct FallbackBlock {
  const Kernels& kernels;
  const Rejected& rejected;
  Grid::Place at;
  Matrix a;
  Matrix b;
  const RowScale* a_scales;
  const RowScale* b_scales;
  Destination to;
  int parts;
  numerics::Conjugation conjugation;

  const uint64_t* masks(int64_t i, int64_t j) const { return rejected.masks(at.batch, at.row + i, at.column + j); }

  int64_t count_rejected() const {
    int64_t count = 0;
    for (int64_t j = 0; j < b.rows; j += Rejected::kWidth) {
      for (const uint64_t mask : std::span(masks(0, j), a.rows)) count += mask != 0 ? std::popcount(mask) : 0;
    }
    return count;
  }

  Rows rejected_in(int64_t j) const {
    const uint64_t* column = masks(0, j);
    const uint64_t bit = uint64_t{1} << (j % Rejected::kWidth);
    Rows rows;
    for (int32_t i = 0; i < a.rows; ++i) {
      if ((column[i] & bit) != 0) rows.index[rows.count++] = i;
    }
    return rows;
  }

  // Each part of an entry is a real sum, in which a's terms are its parts in turn.
  int64_t terms() const { return parts * a.columns; }
  double term_of(const Matrix& x, int64_t i, int64_t term) const {
    return parts == 1 ? x(i, term) : (&x(i, term >> 1))[term & 1];
  }
  bool is_contiguous(const Matrix& x) const { return x.column_stride == parts; }

  // Row i's terms from `first` on, copied to `spare` unless they are contiguous.
  std::span<const double> run_of(const Matrix& x, int64_t i, int64_t first, double* spare) const {
    const int64_t count = lesser(kCopiedK, terms() - first);
    if (is_contiguous(x)) return {&x(i, 0) + first, static_cast<size_t>(count)};
    for (int64_t t = 0; t < count; ++t) spare[t] = term_of(x, i, first + t);
    return {spare, static_cast<size_t>(count)};
  }

  // What multiplies such a run of a, for one part of column j.
  std::span<const double> multipliers(int64_t j, int part, int64_t first, double* spare) const {
    if (parts == 1) return run_of(b, j, first, spare);
    const int64_t count = lesser(kCopiedK, terms() - first);
    for (int64_t t = 0; t < count; ++t) {
      const double x = term_of(b, j, (first + t) ^ part);
      spare[t] = conjugation.negates(part, static_cast<int>(t & 1)) ? -x : x;
    }
    return {spare, static_cast<size_t>(count)};
  }

  void write(int64_t i, int64_t j, int part, double product) const {
    (&to.out(i, j))[part] = to.epilogue.apply(product, to.epilogue.has_c ? (&to.c(i, j))[part] : 0);
  }
};

void multiply_whole(const FallbackBlock& block, NativeScratch& scratch) {
  const Kernels& kernels = block.kernels;
  const BlockProduct product{kernels, scratch.packed_a, scratch.packed_b, kSide,
                             Matrix{scratch.partial, kSide, kSide, kSide, 1}};
  const auto finish = [&](int64_t i, int64_t j, const double* sums) {
    const Destination to = block.to.block(i, j, kernels.tile_rows, kernels.tile_columns / block.parts);
    const uint64_t* masks = block.masks(i, j);
    uint64_t accepted[kMostTileRows];
    for (int64_t row = 0; row < to.out.rows; ++row) accepted[row] = ~masks[row] >> (j % Rejected::kWidth);
    block.parts == 1 ? kernels.store(sums, kernels.tile_columns, accepted, to)
                     : store_complex(kernels, sums, kernels.tile_columns, accepted, to);
  };
  block.parts == 1 ? product.run(block.a, block.b, finish)
                   : ComplexBlockProduct{product, block.conjugation}.run(block.a, block.b, finish);
}

void multiply_column(const FallbackBlock& block, int64_t j, int part, const Rows& rows, NativeScratch& scratch) {
  double sums[kSide] = {};
  for (int64_t term = 0; term < block.terms(); term += kCopiedK) {
    const auto b = block.multipliers(j, part, term, scratch.packed_b);
    for (int r = 0; r < rows.count; ++r) {
      const auto a = block.run_of(block.a, rows.index[r], term, scratch.packed_a);
      sums[r] += block.kernels.dot(a.data(), b.data(), static_cast<int64_t>(b.size()));
    }
  }
  for (int r = 0; r < rows.count; ++r) block.write(rows.index[r], j, part, sums[r]);
}

// Whether dot products would take longer than multiplying the whole block.
bool is_crowded(const FallbackBlock& block, int64_t rejected) {
  constexpr int64_t kDotCost = 6;
  constexpr int64_t kGatheredDotCost = 64;
  const int64_t padded = round_up(block.a.rows, block.kernels.tile_rows) *
                         round_up(block.b.rows, block.kernels.tile_columns / block.parts);
  return rejected * (block.is_contiguous(block.a) ? kDotCost : kGatheredDotCost) +
             (block.is_contiguous(block.b) ? 0 : lesser(rejected, block.b.rows) * kGatheredDotCost) >
         padded;
}

void accumulate_column(const FallbackBlock& block, int64_t j, int part, const Rows& rows, bool rounds,
                       ExactScratch& scratch) {
  const auto step_of = [rounds](const RowScale& scale) { return rounds ? -scale.shift : numerics::kLeastExponent; };
  const int step_b = step_of(block.b_scales[j]);
  std::fill_n(scratch.specials, rows.count, 0);
  for (int r = 0; r < rows.count; ++r) std::ranges::fill(scratch.digits[r], 0);

  for (int64_t first = 0; first < block.terms(); first += kCopiedK) {
    const auto b = block.multipliers(j, part, first, scratch.b);
    const auto size_k = static_cast<int32_t>(b.size());
    int32_t nonzeros = 0;
    for (int32_t t = 0; t < size_k; ++t) {
      if (!numerics::is_zero(b[t])) scratch.nonzero_terms[nonzeros++] = t;
    }
    for (int r = 0; r < rows.count; ++r) {
      const RowScale& scale = block.a_scales[rows.index[r]];
      const Matrix a = block.a.block(rows.index[r], first / block.parts, 1, size_k);
      const int step_a = step_of(scale);
      const auto add = [digits = scratch.digits[r]](int index, int64_t amount) { digits[index] += amount; };
      // A zero of b can be skipped unless it may meet an infinity or a NaN.
      const bool all = (scale.flags & RowScale::kUnusable) != 0;
      uint32_t specials = scratch.specials[r];
      for (int32_t i = 0; i < (all ? size_k : nonzeros) && specials != numerics::kNotANumber; ++i) {
        const int32_t t = all ? i : scratch.nonzero_terms[i];
        specials |= numerics::add_term(block.term_of(a, 0, t), step_a, b[t], step_b, add);
      }
      scratch.specials[r] = specials;
    }
  }
  for (int r = 0; r < rows.count; ++r) {
    const uint32_t specials = scratch.specials[r];
    block.write(rows.index[r], j, part,
                specials != 0 ? numerics::special_sum(specials) : numerics::round_digits(scratch.digits[r]));
  }
}

class Fallback : public OperationOf<backends::ResidueFallbackOp> {
 public:
  using OperationOf::OperationOf;

  size_t scratch_size(const Launch& launch) const override { return team_for(launch).scratch_bytes(); }

  void run(const Launch& launch) const override {
    const Scales a_scales(launch.a_scales);
    const Scales b_scales(launch.b_scales);
    const Rejected rejected(launch.rejected);
    // Exact entries are slow, and gain nothing from wide blocks. Complex ones fill a block with half the columns.
    const Grid grid(Shape(launch.out), kSide, is_native() ? kSide / parts_ : Rejected::kWidth);
    team_for(launch).run(launch, grid.count(), [&](int64_t task, char* scratch) {
      const Grid::Place at = grid[task];
      const int64_t redone =
          run_block({kernels_,
                     rejected,
                     at,
                     matrix_of(launch.a, at.batch).row_block(at.row, grid.height()),
                     matrix_of(launch.b, at.batch).row_block(at.column, grid.width()),
                     a_scales.plain(at.batch, at.row),
                     b_scales.plain(at.batch, at.column),
                     destination_of(launch, op_.epilogue, at.batch, backends::triangle_of(op_, launch))
                         .block(at.row, at.column, grid.height(), grid.width()),
                     parts_,
                     {op_.conj_a, op_.conj_b}},
                    scratch);
      if (redone > 0 && launch.counters != nullptr) std::atomic_ref(launch.counters[KC_COUNTER_REDONE]) += redone;
    });
  }

 private:
  bool is_native() const { return !numerics::rounds_once(op_.scheme.contract); }

  Team team_for(const Launch& launch) const {
    const double size_k =
        static_cast<double>(Shape(launch.out).entries()) * static_cast<double>(launch.sizes.k) * parts_ * parts_;
    return {machine_, size_k / kernels_.lanes,
            static_cast<int64_t>(is_native() ? sizeof(NativeScratch) : sizeof(ExactScratch))};
  }

  // Returns the entries whose work it did.
  int64_t run_block(const FallbackBlock& block, void* scratch) const {
    const int64_t count = block.count_rejected();
    if (count == 0) return 0;
    if (is_native() && is_crowded(block, count)) {
      multiply_whole(block, *static_cast<NativeScratch*>(scratch));
      return block.to.triangle.entries(block.a.rows, block.b.rows);
    }
    for (int64_t j = 0; j < block.b.rows; ++j) {
      const Rows rows = block.rejected_in(j);
      for (int part = 0; rows.count > 0 && part < parts_; ++part) {
        if (is_native()) {
          multiply_column(block, j, part, rows, *static_cast<NativeScratch*>(scratch));
        } else {
          accumulate_column(block, j, part, rows, op_.scheme.contract == numerics::Contract::kBits,
                            *static_cast<ExactScratch*>(scratch));
        }
      }
    }
    return count;
  }

  int parts_ = numerics::parts_of(op_.scheme);
};

}  // namespace

std::unique_ptr<Operation> make_residue_fallback(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<Fallback>(machine, op);
}

}  // namespace kernelc::cpu
