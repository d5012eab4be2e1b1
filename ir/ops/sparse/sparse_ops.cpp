// Registers and verifies the ops of sparse_ops.td.
#include "ir/ops/sparse/sparse_ops.hpp"

#include <mlir/IR/TypeUtilities.h>

#include "ir/fusion/fused_expr.hpp"

#define GET_OP_CLASSES
#include "ir/sparse_ops_defs.inc"

namespace kernelc::ir {
namespace {

using mlir::LogicalResult;
using mlir::Operation;
using mlir::success;
using mlir::Value;

mlir::Type element(Value value) { return dense_type(value).getElementType(); }
int64_t rank(Value value) { return dense_type(value).getRank(); }
bool is_wide_float(mlir::Type type) { return type.isF64() || type.isF32() || type.isF16() || type.isBF16(); }
bool is_pattern(Value value) { return element(value).isInteger(1); }

int64_t declared(const SparseSizes::Size& size) {
  return size.axis == SparseSizes::kEntries ? mlir::ShapedType::kDynamic
                                            : dense_type(size.value).getDimSize(size.axis);
}

// Reports an op's first fault. Later checks then do nothing, so each may rely on those before it.
class Checks {
 public:
  explicit Checks(Operation* op) : op_(op) {}

  template <class... Parts>
  Checks& that(bool holds, const Parts&... otherwise) {
    if (passed_ && !holds) (error_at(op_) << ... << otherwise);
    passed_ = passed_ && holds;
    return *this;
  }

  Checks& floats(const char* role, Value value) {
    return that(is_wide_float(element(value)), role, " must hold f64, f32, f16 or bf16, not ", element(value));
  }

  Checks& ranks(const char* role, Value value, int64_t least, int64_t most, const char* shapes) {
    return that(rank(value) >= least && rank(value) <= most, role, " must be ", shapes, ", not ", value.getType());
  }

  Checks& features(const char* role, Value value) {
    return floats(role, value).ranks(role, value, 2, 3, "[n, d] or [n, heads, d]");
  }

  Checks& same_element(const char* role, Value value, const char* other_role, Value other) {
    return that(element(value) == element(other), role, " must have the element type of ", other_role, ", ",
                element(other), ", not ", element(value));
  }

  // The rank and the element type.
  Checks& like_q(const char* role, Value value) {
    const Value q = op_->getOperand(1);
    return same_element(role, value, "q", q)
        .that(rank(value) == rank(q), role, " must have the rank of q: q is ", q.getType(), " and ", role, " is ",
              value.getType());
  }

  Checks& q_and_k() { return features("q", op_->getOperand(1)).like_q("k", op_->getOperand(2)); }

  Checks& for_each_head(const char* role, Value value) {
    const Value q = op_->getOperand(1);
    return that(rank(value) == rank(q) - 1, role, " must have one axis fewer than q: q is ", q.getType(), " and ",
                role, " is ", value.getType());
  }

  // An optional tensor in the type of the sums.
  Checks& sums(const char* role, Value value) {
    if (!value) return *this;
    const Value q = op_->getOperand(1);
    return for_each_head(role, value)
        .that(element(value) == sum_type_of(q), role, " must hold ", mlir::Type(sum_type_of(q)), " where q holds ",
              element(q), ", not ", element(value));
  }

  LogicalResult and_sizes() {
    if (!passed_) return mlir::failure();
    const SparseSizes sizes(op_);
    for (const auto& [left, right, fault] : sizes.rules) {
      that(succeeded(mlir::verifyCompatibleDims({declared(left), declared(right)})), llvm::Twine(fault), ": ",
           left.role, " is ", left.value.getType(), " and ", right.role, " is ", right.value.getType());
    }
    for (const auto [result, given] : llvm::zip(op_->getResults(), sizes.results)) {
      const auto shape = llvm::to_vector(llvm::map_range(given, declared));
      const mlir::RankedTensorType dense = dense_type(result).clone(shape);
      that(succeeded(mlir::verifyCompatibleShape(shape, dense_type(result).getShape())), "a result is declared as ",
           result.getType(), ", but the operands give the shape of ", dense);
    }
    return success(passed_);
  }

 private:
  Operation* op_;
  bool passed_ = true;
};

}  // namespace

void add_sparse_ops(mlir::Dialect& dialect) {
  add_ops<
#define GET_OP_LIST
#include "ir/sparse_ops_defs.inc"  // NOLINT(readability-duplicate-include): this expands another part of it.
      >(dialect);
}

mlir::RankedTensorType dense_type(Value value) {
  const auto sparse = mlir::dyn_cast<SparseType>(value.getType());
  return sparse ? sparse.getDense() : tensor_type(value);
}

// Every op that gives a sparse value has the pattern of its first operand.
mlir::BlockArgument pattern_of(Value sparse) {
  while (Operation* op = sparse.getDefiningOp()) sparse = op->getOperand(0);
  return mlir::cast<mlir::BlockArgument>(sparse);
}

mlir::FloatType sum_type_of(Value value) {
  mlir::Builder builder(value.getContext());
  return element(value).isF64() ? builder.getF64Type() : builder.getF32Type();
}

std::string written_name(Operation* op) {
  if (mlir::isa<FusedSparseOp>(op)) return "kc.sddmm and its kc.spmm";
  if (mlir::isa<ScoresShapeOp>(op)) return "kc.sddmm";
  if (mlir::isa<SpmvOp>(op)) return "kc.spmm";
  return mlir::isa<SparseSoftmaxOp>(op) ? "kc.softmax" : op->getName().getStringRef().str();
}

LogicalResult SparseType::verify(llvm::function_ref<mlir::InFlightDiagnostic()> error,
                                 mlir::RankedTensorType dense) {
  const mlir::Type type = dense.getElementType();
  if (dense.getRank() != 2 && dense.getRank() != 3)
    return error() << "a sparse matrix must have rows, columns and perhaps heads, not " << dense.getRank()
                   << " sizes";
  if (!is_wide_float(type) && !type.isInteger(1))
    return error() << "a sparse matrix must hold f64, f32, f16, bf16 or i1, not " << type;
  if (type.isInteger(1) && dense.getRank() == 3)
    return error() << "a pattern holds no values, so it can't have heads";
  return success();
}

mlir::Type SparseType::parse(mlir::AsmParser& parser) {
  const llvm::SMLoc place = parser.getCurrentLocation();
  llvm::SmallVector<int64_t> shape;
  mlir::Type type;
  if (parser.parseLess() || parser.parseDimensionList(shape) || parser.parseType(type) || parser.parseGreater())
    return {};
  const auto error = [&] { return parser.emitError(place); };
  const auto dense = mlir::RankedTensorType::getChecked(error, llvm::ArrayRef(shape), type, mlir::Attribute());
  return dense && succeeded(verify(error, dense)) ? get(parser.getContext(), dense) : SparseType();
}

void SparseType::print(mlir::AsmPrinter& printer) const {
  printer << '<';
  printer.printDimensionList(getDense().getShape());
  printer << 'x' << getDense().getElementType() << '>';
}

LogicalResult verify_sparse_softmax(Operation* op) {
  const Value matrix = op->getOperand(0);
  const Value result = op->getResult(0);
  if (!is_sparse(result)) return error_at(op) << "the result must be sparse, as x is, not " << result.getType();
  return Checks(op).floats("the result", result).floats("x", is_pattern(matrix) ? result : matrix).and_sizes();
}

LogicalResult SparseSoftmaxOp::verify() { return verify_sparse_softmax(*this); }

LogicalResult SddmmOp::verify() { return Checks(*this).q_and_k().floats("the result", getResult()).and_sizes(); }

LogicalResult ScoresShapeOp::verify() { return Checks(*this).q_and_k().and_sizes(); }

LogicalResult SpmmOp::verify() {
  const Value matrix = getMatrix();
  const Value values = is_pattern(matrix) ? Value(getX()) : matrix;
  return Checks(*this)
      .floats("x", getX())
      .floats("the sparse matrix", values)
      .floats("the result", getResult())
      .ranks("x", getX(), 1, 3, "[n], [n, d] or [n, heads, d]")
      .ranks("x", getX(), rank(matrix) == 3 ? 3 : 1, 3, "[n, heads, d] where the sparse matrix has heads")
      .that(element(values).isF64() == is_fp64(), "both operands must hold f64, or neither: the sparse matrix is ",
            matrix.getType(), " and x is ", getX().getType())
      .that(is_fp64() || (!getAccuracy() && !getFp64()), "accuracy and fp64 apply only to f64, not to ",
            element(getX()))
      .and_sizes();
}

LogicalResult ValuesOp::verify() {
  return Checks(*this).same_element("the result", getResult(), "the sparse matrix", getMatrix()).and_sizes();
}

LogicalResult WithValuesOp::verify() {
  return Checks(*this)
      .ranks("values", getValues(), 1, 2, "[entries] or [entries, heads]")
      .that(!is_pattern(getValues()), "values can't be i1, since every entry of a pattern counts")
      .same_element("the result", getResult(), "the values", getValues())
      .and_sizes();
}

LogicalResult SparseAttentionOp::verify() {
  return Checks(*this)
      .q_and_k()
      .like_q("v", getV())
      .floats("out", getOut())
      .sums("bias", getBias())
      .sums("lse", getLse())
      .and_sizes();
}

LogicalResult SparseAttentionGradOp::verify() {
  return Checks(*this)
      .q_and_k()
      .like_q("v", getV())
      .like_q("out", getOut())
      .sums("lse", getLse())
      .like_q("out's gradient", getOutGrad())
      .sums("bias", getBias())
      .like_q("q's gradient", getQGrad())
      .like_q("k's gradient", getKGrad())
      .like_q("v's gradient", getVGrad())
      .that(!getBias() == !getBiasGrad(),
            "it must give a fourth result, the bias's gradient, if and only if it has a bias")
      .sums("the bias's gradient", getBiasGrad())
      .and_sizes();
}

LogicalResult FusedSparseOp::verify() {
  const std::optional<FusedExpr> scores = FusedExpr::parse(getScores());
  Checks checks(*this);
  checks.q_and_k()
      .ranks("v", getV(), rank(getQ()) == 3 ? 3 : 1, 3, "of rank 1 to 3, and have heads if q has")
      .same_element("v", getV(), "q", getQ())
      .that(scores && scores->yielded && scores->stores.empty() && scores->input_count() == std::ssize(getLoaded()),
            "scores must be a formula that loads the operands after v, and yields");
  for (const Value loaded : getLoaded()) {
    if (rank(loaded) > 0) checks.for_each_head("an operand of the scores", loaded);
  }
  return checks.and_sizes();
}

}  // namespace kernelc::ir
