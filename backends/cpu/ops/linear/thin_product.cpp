// The op `thin_product`. A task takes some rows of a through a part of the terms. Where the terms are cut depends
// on the shapes alone, so results do not depend on threads.
#include "backends/common/ops/linear/thin_product.hpp"
#include "backends/cpu/core/emulated_sum.hpp"
#include "backends/cpu/core/step.hpp"
#include "backends/cpu/core/strided_copy.hpp"
#include "backends/cpu/fusion/interpreter.hpp"
#include "backends/cpu/ops/linear/thin_kernels.hpp"

namespace kernelc::cpu {
namespace {

using backends::ThinProductOp;
using ThinOperands = ThinProductOp::GemmOperands;

constexpr int64_t kTaskRows = 256;
// b is packed this many terms at a time.
constexpr int64_t kPackedK = 4096;
constexpr int64_t kLeastThinK = 4 * kPackedK;
constexpr int64_t kWantedThinTasks = 64;

Matrix matrix_in(const Strided& tensor, int64_t matrix, int64_t rows, int64_t columns) {
  return {backends::Place<3>{{matrix, 0, 0}}.in<double>(tensor), rows, columns, tensor.strides[kRowAxis],
          tensor.strides[kColumnAxis]};
}

Matrix with_contiguous_k(const Matrix& x, double* spare) {
  if (x.column_stride == 1) return x;
  copy_strided(spare, {x.columns, 1}, x.data, {x.row_stride, x.column_stride}, x.rows, x.columns, kDouble);
  return {spare, x.rows, x.columns, x.columns, 1};
}

struct ThinCut {
  explicit ThinCut(const ThinOperands& sizes)
      : blocks_each(divide_up(sizes.rows, kTaskRows)),
        blocks(sizes.batch * blocks_each),
        parts(std::clamp<int64_t>(sizes.terms / kLeastThinK, 1,
                                  whole_units(kWantedThinTasks / whole_units(blocks, 1), 1))),
        part_terms(even_block(sizes.terms, parts, kPackedK)) {}

  int64_t blocks_each;  // of a matrix
  int64_t blocks;
  int64_t parts;
  int64_t part_terms;
};

class ThinProduct : public OperationOf<ThinProductOp> {
 public:
  using OperationOf::OperationOf;

  size_t scratch_size(const Launch& launch) const override {
    const ThinOperands sizes = op_.bind(launch, epilogue_.slots());
    return team(sizes).scratch_bytes() +
           (sizes.terms < 2 * kLeastThinK ? 0 : kWantedThinTasks * sums_in(sizes) * kDouble);
  }

  void run(const Launch& launch) const override {
    const ThinOperands operands = op_.bind(launch, epilogue_.slots());
    const Team threads = team(operands);
    const ThinCut cut(operands);
    const int64_t count = sums_in(operands);
    auto* partials = reinterpret_cast<double*>(static_cast<char*>(launch.scratch) + threads.scratch_bytes());
    threads.run(launch, cut.blocks * cut.parts, [&](int64_t task, char* scratch) {
      auto* own = reinterpret_cast<double*>(scratch);
      multiply(launch, operands, cut, task, cut.parts > 1 ? partials + task * count : own, own + count);
      if (cut.parts == 1) finish(operands, cut, task, own, scratch);
    });
    threads.run(launch, cut.parts > 1 ? cut.blocks : 0, [&](int64_t block, char* scratch) {
      double* sums = partials + block * cut.parts * count;
      for (int64_t i = count; i < cut.parts * count; ++i) sums[i % count] += sums[i];
      finish(operands, cut, block, sums, scratch);
    });
  }

 private:
  // The sums of a task, as [vector][row].
  static int64_t sum_stride(const ThinOperands& sizes) { return round_up(lesser(sizes.rows, kTaskRows), 8); }
  static int64_t sums_in(const ThinOperands& sizes) { return sum_stride(sizes) * sizes.vectors; }
  static int64_t packed_terms(const ThinOperands& sizes) { return round_up(lesser(sizes.terms, kPackedK), 8); }
  // Those, then packed terms for each vector and for one row.
  static int64_t own_bytes(const ThinOperands& sizes) {
    return (sums_in(sizes) + (sizes.vectors + 1) * packed_terms(sizes)) * kDouble;
  }

  Team team(const ThinOperands& sizes) const {
    const double each = op_.method == backends::Method::kNative ? 1 : 8 * static_cast<double>(sizes.vectors);
    return {machine_, static_cast<double>(sizes.batch * sizes.rows) * static_cast<double>(sizes.terms + 8) * each,
            own_bytes(sizes) + epilogue_.scratch_bytes()};
  }

  void multiply(const Launch& launch, const ThinOperands& operands, const ThinCut& cut, int64_t task, double* sums,
                double* spare) const {
    const int64_t matrix = task / cut.parts / cut.blocks_each;
    const int64_t first = lesser(task % cut.parts * cut.part_terms, operands.terms);
    const Matrix a = matrix_in(operands.a, matrix, operands.rows, operands.terms)
                         .block(task / cut.parts % cut.blocks_each * kTaskRows, first, kTaskRows, cut.part_terms);
    const Matrix b =
        matrix_in(operands.b, matrix, operands.vectors, operands.terms).column_block(first, cut.part_terms);
    std::fill_n(sums, sums_in(operands), 0);
    if (op_.method != backends::Method::kNative)
      return emulate(launch, a, b, {sums, b.rows, a.rows, sum_stride(operands), 1});
    for (int64_t term = 0; term < a.columns; term += kPackedK) {
      const Matrix some = a.column_block(term, kPackedK);
      const Matrix packed = with_contiguous_k(b.column_block(term, kPackedK), spare);
      if (a.column_stride == 1 || a.row_stride == 1) {
        (a.column_stride == 1 ? loops_.multiply_along_k : loops_.multiply_along_rows)(some, packed, sums,
                                                                                      sum_stride(operands));
        continue;
      }
      for (int64_t row = 0; row < a.rows; ++row) {
        loops_.multiply_along_k(with_contiguous_k(some.row_block(row, 1), spare + b.rows * packed_terms(operands)),
                                packed, sums + row, sum_stride(operands));
      }
    }
  }

  static void emulate(const Launch& launch, const Matrix& a, const Matrix& b, const Matrix& sums) {
    int64_t rejected = 0;
    for (int64_t row = 0; row < a.rows; ++row) {
      for (int64_t vector = 0; vector < b.rows; ++vector) {
        const auto term = [&](int64_t i) { return std::pair(a(row, i), b(vector, i)); };
        sums(vector, row) = emulated_sum(a.columns, term, rejected);
      }
    }
    count_emulated(launch, a.rows * b.rows, rejected);
  }

  void finish(const ThinOperands& operands, const ThinCut& cut, int64_t block, double* sums, char* scratch) const {
    const int64_t matrix = block / cut.blocks_each;
    const int64_t first = block % cut.blocks_each * kTaskRows;
    const int64_t rows = lesser(kTaskRows, operands.rows - first);
    for (int64_t vector = 0; vector < operands.vectors; ++vector) {
      for (int64_t row = 0; row < rows; ++row) {
        double& sum = sums[vector * sum_stride(operands) + row];
        const backends::Place<3> place{{matrix, first + row, vector}};
        sum = op_.update.apply(sum, op_.update.has_c ? *place.in<double>(operands.c) : 0);
      }
    }
    ExprArguments by_vector = operands.epilogue;
    constexpr std::array kTransposed{0, 2, 1};
    backends::AxisOrder{3, kTransposed}.apply(by_vector);
    Evaluator(epilogue_, by_vector, scratch + own_bytes(operands))
        .run(place_of({matrix, 0, first}), operands.vectors, rows, {sums, sum_stride(operands)});
  }

  const ThinKernels& loops_ = thin_kernels(machine_);
  const Interpreter epilogue_{machine_, op_.epilogue};
};

}  // namespace

std::unique_ptr<Operation> make_thin_product(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<ThinProduct>(machine, op);
}

}  // namespace kernelc::cpu
