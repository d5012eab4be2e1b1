#include "backends/cpu/mainloop/narrow_product.hpp"

#include <cmath>

#include "backends/cpu/core/blocking.hpp"
#include "numerics/narrow/block_scales.hpp"

namespace kernelc::cpu {
namespace {

using numerics::kMxBlock;
using numerics::kScaleBlock;

constexpr int64_t kFloat = sizeof(float);
// Of either operand, in a block of a wide product.
constexpr int64_t kMostRows = ScaleTable::kFloats / (kTileK / kMxBlock);
// Of an operand that is streamed along K, and along its rows.
constexpr int64_t kDottedRows = 128;
constexpr int64_t kSweptRows = 1024;
static_assert(kDottedRows * kDottedK / kMxBlock <= ScaleTable::kFloats && kSweptRows <= kMostRows);

bool is_swept(const Plane& w) { return w.row_stride == 1 && w.term_stride != 1; }

}  // namespace

void Sums::add(const float* others) const {
  for (int64_t i = 0; i < (is_transposed ? columns : rows); ++i, others += values.stride) {
    for (int64_t j = 0; j < (is_transposed ? rows : columns); ++j) values[i][j] += others[j];
  }
}

NarrowProduct::Room::Room(const Machine& machine, int64_t m, int64_t n, int64_t k)
    : size_k(k), sum_floats(thin_sum_floats(m, n)) {
  if (form_for(m, n) != Form::kWide) return;
  // A square of sums, and a run of K of each operand, take about one thread's part of the budget.
  const int64_t part = kProductBudget / kFloat / machine.threads;
  const int64_t side = lesser(static_cast<int64_t>(0.95 * std::sqrt(part)) - kLeftStride, kMostRows);
  const int64_t cached = machine.cache_bytes / 2 / kFloat / kTileK;
  a_rows = lesser(round_up(m, kRowUnit), greater(round_down(side, kRowUnit), 8 * kRowUnit));
  b_rows = lesser(round_up(n, kScaleBlock), whole_units(side, kScaleBlock));
  packed_rows = lesser(b_rows, whole_units(cached, kScaleBlock));
  sum_floats = greater(sum_floats, a_rows * spaced(b_rows));
}

NarrowProduct::NarrowProduct(const ProductKernels& kernels, const Room& room, FloatArena& arena)
    : kernels_(kernels),
      room_(room),
      table_(arena.take(ScaleTable::kFloats)),
      thin_(arena.take_rows(kThinRows, spaced(lesser(room.size_k, kDottedK)))),
      left_(arena.take_rows(room.a_rows, kLeftStride)),
      panels_(arena.take(room.packed_rows * lesser(room.size_k, kTileK))) {}

NarrowProduct::Form NarrowProduct::form_for(int64_t m, int64_t n) {
  if (lesser(m, n) > kThinRows) return Form::kWide;
  return m <= n ? Form::kFewRows : Form::kFewColumns;
}

int64_t NarrowProduct::streamed_rows(const Plane& w) { return is_swept(w) ? kSweptRows : kDottedRows; }

int64_t NarrowProduct::thin_sum_floats(int64_t m, int64_t n) {
  return lesser(lesser(m, n), kThinRows) * spaced(lesser(greater(m, n), kSweptRows));
}

Sums NarrowProduct::all_of(Form form, int64_t rows, int64_t columns, float* memory) {
  const bool is_transposed = form == Form::kFewColumns;
  return {0, 0, rows, columns, {memory, spaced(is_transposed ? rows : columns)}, is_transposed};
}

void NarrowProduct::load_left(const GemmOperand& a) {
  kernels_.widen(table_.piece_of(a), left_);
  if (!is_paired_ || kernels_.pair_rows(left_.data, a.rows, a.size_k)) return;
  is_paired_ = false;
  load_left(a);
}

void NarrowProduct::load_right(const GemmOperand& a, const GemmOperand& b) {
  kernels_.pack(table_.piece_of(b), panels_);
  if (!is_paired_ || kernels_.pair_panels(panels_, b.rows, b.size_k)) return;
  is_paired_ = false;
  load_left(a);
  load_right(a, b);
}

void NarrowProduct::multiply(const Sums& strip, int64_t size_k, bool add) const {
  const auto kernel = is_paired_ ? kernels_.multiply_pairs : kernels_.multiply;
  kernel({left_[strip.row], panels_, size_k * kernels_.tile_columns, strip.rows, strip.columns,
          is_paired_ ? divide_up(size_k, 2) : size_k, add, true, strip.values});
}

void NarrowProduct::run_thin(const GemmOperand& x, const GemmOperand& w, const FloatRows& sums) {
  // Eight rows of x must fit the first cache, or each would be fetched again for every few rows of w.
  const int64_t run = is_swept(w.values) ? kTileK : kDottedK / (x.rows > 2 ? 2 : 1) / (x.rows > 4 ? 2 : 1);
  clear_rows(sums, 0, x.rows, round_up(w.rows, kColumnUnit));
  for (int64_t term = 0; term < x.size_k; term += run) {
    kernels_.widen(table_.piece_of(x.term_block(term, run)), thin_);
    kernels_.add_thin(thin_, x.rows, table_.piece_of(w.term_block(term, run)), sums);
  }
  if (table_.met_extremes()) redo_extremes(x, w, sums);
}

// One operand's extreme scale may be cancelled by the other's, so those rows are summed again with a wider range.
void NarrowProduct::redo_extremes(const GemmOperand& a, const GemmOperand& b, const FloatRows& sums) const {
  bool in_a[kRowUnit];
  for (int64_t i = 0; i < a.rows; ++i) in_a[i] = a.is_extreme(i);
  for (int64_t j = 0; j < b.rows; ++j) {
    const bool in_b = b.is_extreme(j);
    for (int64_t i = 0; i < a.rows; ++i) {
      if (in_a[i] || in_b) sums[i][j] = sum_in_doubles(a.row_block(i, 1), b.row_block(j, 1));
    }
  }
}

float NarrowProduct::sum_in_doubles(const GemmOperand& a_row, const GemmOperand& b_row) const {
  float one = 1;
  double sum = 0;
  for (int64_t term = 0; term < a_row.size_k; term += kMxBlock) {
    float x[kMxBlock];
    float y[kMxBlock];
    kernels_.widen(a_row.term_block(term, kMxBlock).piece({&one, 0}, 0), {x, 0});
    kernels_.widen(b_row.term_block(term, kMxBlock).piece({&one, 0}, 0), {y, 0});
    const double scale = double{a_row.scale(0, term)} * b_row.scale(0, term);
    for (int64_t t = 0; t < lesser<int64_t>(kMxBlock, a_row.size_k - term); ++t) sum += double{x[t]} * y[t] * scale;
  }
  return static_cast<float>(sum);
}

}  // namespace kernelc::cpu
