#include "backends/cpu/fusion/epilogue.hpp"

#include "backends/cpu/core/strided_copy.hpp"

namespace kernelc::cpu {

Epilogue::Epilogue(const Machine& machine, const backends::FusedExpr& expr,
                   const backends::ScaledOutput& scaled_output)
    : machine_(machine), expr_(machine, expr), scaled_output_(scaled_output) {}

Epilogue::Writer::Writer(const Epilogue& epilogue, const kc_operand* data, const kc_operand* scales,
                         const ExprArguments& arguments, float* scratch)
    : evaluator_(epilogue.expr_, arguments, scratch) {
  if (epilogue.scaled_output_) scaled_writer_.emplace(epilogue.machine_, epilogue.scaled_output_, *data, *scales);
}

void Epilogue::Writer::write(const Grid::Place& block, const Sums& sums) {
  const Grid::Place first{block.batch, block.row + sums.row, block.column + sums.column};
  if (!sums.is_transposed) return write_rows(first, sums.rows, sums.columns, sums.values);
  constexpr int64_t kRows = 64;
  float transposed[kRows * kThinRows];
  for (int64_t row = 0; row < sums.rows; row += kRows) {
    const int64_t rows = lesser(kRows, sums.rows - row);
    copy_strided(transposed, {sums.columns, 1}, sums.values.data + row, {1, sums.values.stride}, rows, sums.columns,
                 sizeof(float));
    write_rows({first.batch, first.row + row, first.column}, rows, sums.columns, {transposed, sums.columns});
  }
}

void Epilogue::Writer::write_rows(const Grid::Place& first, int64_t rows, int64_t columns, const FloatRows& sums,
                                  float* gate) {
  const Place place = place_of({first.batch, first.row, first.column});
  const Handed handed{sums.data, sums.stride, gate};
  evaluator_.run(place, rows, columns, handed, handed);
  if (scaled_writer_) scaled_writer_->write_blocks({place, rows, columns}, handed);
}

}  // namespace kernelc::cpu
