// A kc.spmm with a complex matrix, from products by the real matrices of its parts. They share its pattern.
#include "ir/ops/core/complex/real_arithmetic.hpp"
#include "ir/ops/core/complex/split.hpp"
#include "ir/ops/sparse/spmm.td.hpp"
#include "ir/ops/sparse/values.td.hpp"

namespace kernelc::ir {
namespace {

using mlir::Value;

Value matrix_part(ComplexSplitter& splitter, Pieces& pieces, Value matrix, bool imaginary) {
  const mlir::RankedTensorType dense = dense_type(matrix);
  llvm::SmallVector<int64_t> entries{mlir::ShapedType::kDynamic};
  llvm::append_range(entries, dense.getShape().drop_front(2));
  auto given = matrix.getDefiningOp<WithValuesOp>();
  const Value values = given ? given.getValues() : pieces.write<ValuesOp>(dense.clone(entries), matrix);
  const auto type = SparseType::get(matrix.getContext(), mlir::cast<mlir::RankedTensorType>(part_type(dense)));
  return pieces.write<WithValuesOp>(type, {pattern_of(matrix), splitter.part(values, imaginary)});
}

Value split_product(ComplexSplitter& splitter, mlir::Operation* op) {
  auto spmm = mlir::dyn_cast<SpmmOp>(op);
  if (!spmm || !is_complex(spmm.getMatrix())) return nullptr;
  const bool are_both_complex = is_complex(spmm.getX());
  if (are_both_complex && splitter.is_exact(op)) {
    // Only an op with f64 operands can name a contract.
    return splitter.fail(op, llvm::Twine("a complex sparse matrix times complex numbers has no exact contract; ") +
                                 (spmm.is_fp64() ? "" : "convert the operands to complex<f64>, and ") +
                                 "give the op accuracy = \"standard\"");
  }
  Pieces pieces(splitter.builder, op);
  const std::array parts{matrix_part(splitter, pieces, spmm.getMatrix(), false),
                         matrix_part(splitter, pieces, spmm.getMatrix(), true)};
  const auto product = [&](size_t of_matrix, bool imaginary_of_x) {
    mlir::Operation* copy = splitter.on_part(op, imaginary_of_x);
    copy->setOperand(0, parts.at(of_matrix));
    // Two products may cancel, so a narrower result is rounded only after they have been added.
    if (are_both_complex && spmm.is_fp64())
      copy->getResult(0).setType(spmm.getType().clone(splitter.builder.getF64Type()));
    return Real(pieces, copy->getResult(0));
  };
  Real real = product(0, false);
  if (are_both_complex) real = real - product(1, true);
  Real imag = product(1, false);
  if (are_both_complex) imag = imag + product(0, true);
  const mlir::Type element = part_type(spmm.getType().getElementType());
  const Value rounded_real = pieces.converted(real.value(), element);
  return joined(splitter.builder, op->getLoc(), rounded_real, pieces.converted(imag.value(), element));
}

const Registration<SplitRule> kSpmmRule({nullptr, split_product});

}  // namespace
}  // namespace kernelc::ir
