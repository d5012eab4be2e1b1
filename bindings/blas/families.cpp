#include "bindings/blas/families.hpp"

#include <bitset>

namespace kernelc::blas {

using enum Parameter;

// Makes matrices of a routine's arguments, and notes the arguments that are illegal.
class Reader : public Arguments {
 public:
  Reader(const Arguments& given, Symmetry of_family) : Arguments(given), symmetry(of_family) {
    require(kSide, is_left.has_value());
    require(kUplo, is_lower.has_value());
    require(kTransA, trans_a.has_value());
    require(kTransB, trans_b.has_value());
    require(kDiag, has_unit_diagonal.has_value());
    require(kM, m >= 0);
    require(kN, n >= 0);
    require(kK, k >= 0);
  }

  void require(Parameter parameter, bool is_legal) {
    if (!is_legal) illegal_.set(static_cast<size_t>(parameter));
  }
  bool is_illegal(Parameter parameter) const { return illegal_[static_cast<size_t>(parameter)]; }

  Part part() const { return is_lower == true ? Part::kLower : Part::kUpper; }
  bool is_hermitian() const { return symmetry == Symmetry::kHermitian; }

  // The sizes are those after the operation, and the part is that before it. `which` names the leading dimension.
  Matrix matrix(Parameter which, int64_t rows, int64_t columns, std::optional<Operation> operation = {},
                Part part = Part::kAll) {
    const MatrixArgument& given = argument(which);
    const bool transposes = operation == Operation::kTranspose || operation == Operation::kAdjoint;
    if (transposes) std::swap(rows, columns);
    const bool by_columns = order == Order::kColumnMajor;
    require(which, given.leading >= std::max<int64_t>(by_columns ? rows : columns, 1));
    const bool conjugates = operation == Operation::kAdjoint || operation == Operation::kConjugate;
    const Matrix stored{{.part = part, .conjugate = width == 2 && conjugates},
                        static_cast<double*>(const_cast<void*>(given.data)),
                        rows,
                        columns,
                        by_columns ? width : width * given.leading,
                        by_columns ? width * given.leading : width,
                        width * given.batch_stride};
    return transposes ? stored.transposed() : stored;
  }

  Matrix triangle(Parameter which, int64_t side) {
    Matrix stored = matrix(which, side, side, {}, part());
    stored.symmetry = symmetry;
    return stored;
  }

  // With a negative increment, the last entry comes first in memory.
  Matrix column(Parameter which, int64_t length) const {
    const MatrixArgument& given = argument(which);
    const int64_t stride = width * given.leading;
    auto* first = static_cast<double*>(const_cast<void*>(given.data));
    if (stride < 0 && length > 0) first -= (length - 1) * stride;
    return {{},
            first,
            length,
            1,
            stride,
            std::max<int64_t>(length * std::abs(stride), width),
            width * given.batch_stride};
  }

  Call call(Kind kind, const Matrix& left, const Matrix& right, const Matrix& result) const {
    return {.kind = kind,
            .width = width,
            .a = left,
            .b = right,
            .c = result,
            .alpha = alpha,
            .beta = beta,
            .pivots = pivots,
            .status = info};
  }

  Symmetry symmetry;

 private:
  const MatrixArgument& argument(Parameter which) const { return which == kLda ? a : which == kLdb ? b : c; }

  std::bitset<static_cast<size_t>(kInfo) + 1> illegal_;
};

namespace {

constexpr double kZero = 0;
constexpr double kOne = 1;

Call gemm(Reader& in) {
  return in.call(Kind::kProduct, in.matrix(kLda, in.m, in.k, in.trans_a), in.matrix(kLdb, in.k, in.n, in.trans_b),
                 in.matrix(kLdc, in.m, in.n));
}

Call gemmt(Reader& in) {
  in.m = in.n;
  Call call = gemm(in);
  call.c.part = in.part();
  return call;
}

Call symm(Reader& in) {
  const Matrix general = in.matrix(kLdb, in.m, in.n);
  const Matrix c = in.matrix(kLdc, in.m, in.n);
  return in.is_left == true ? in.call(Kind::kProduct, in.triangle(kLda, in.m), general, c)
                            : in.call(Kind::kProduct, general, in.triangle(kLda, in.n), c);
}

Call rank_update(Reader& in, Kind kind, Parameter second) {
  const Operation mirror = in.is_hermitian() ? Operation::kAdjoint : Operation::kTranspose;
  in.require(kTransA, in.trans_a == Operation::kPlain || in.trans_a == mirror ||
                          (in.width == 1 && in.trans_a == Operation::kAdjoint));
  return in.call(kind, in.matrix(kLda, in.n, in.k, in.trans_a),
                 in.matrix(second, in.k, in.n, in.trans_a == Operation::kPlain ? mirror : Operation::kPlain),
                 in.triangle(kLdc, in.n));
}

Call syrk(Reader& in) { return rank_update(in, Kind::kProduct, kLda); }
Call syr2k(Reader& in) { return rank_update(in, Kind::kRank2Update, kLdb); }

// A triangle on the right is one on the left of the transposes.
Call triangular(Reader& in, Kind kind) {
  const bool is_left = in.is_left == true;
  const int64_t side = is_left ? in.m : in.n;
  Matrix a = in.matrix(kLda, side, side, in.trans_a, in.part());
  a.unit_diagonal = in.has_unit_diagonal == true;
  const Matrix b = in.matrix(kLdb, in.m, in.n);
  return is_left ? in.call(kind, a, {}, b) : in.call(kind, a.transposed(), {}, b.transposed());
}

Call trmm(Reader& in) { return triangular(in, Kind::kTriangularMultiply); }
Call trsm(Reader& in) { return triangular(in, Kind::kTriangularSolve); }

Call trtrs(Reader& in) {
  in.alpha = {&kOne};
  return trsm(in);
}

// Unlike a product with no terms, an empty matrix leaves y as it is.
Call gemv(Reader& in) {
  in.require(kLdb, in.b.leading != 0);
  in.require(kLdc, in.c.leading != 0);
  const bool transposes = in.trans_a == Operation::kTranspose || in.trans_a == Operation::kAdjoint;
  const auto [rows, columns] = transposes ? std::pair(in.n, in.m) : std::pair(in.m, in.n);
  return in.call(Kind::kProduct, in.matrix(kLda, rows, columns, in.trans_a), in.column(kLdb, columns),
                 in.column(kLdc, columns == 0 ? 0 : rows));
}

Call dot(Reader& in) {
  in.alpha = {&kOne};
  in.beta = {&kZero};
  in.c.leading = 1;
  Matrix x = in.column(kLda, std::max<int64_t>(in.k, 0)).transposed();
  x.conjugate = in.is_hermitian();
  return in.call(Kind::kDot, x, in.column(kLdb, x.columns), in.column(kLdc, 1));
}

Call factoring(Call call) {
  call.factors = true;
  return call;
}

// In LAPACK's solvers, m is the order and n the number of right-hand sides.
Call getrs(Reader& in) {
  Call call = in.call(Kind::kLu, in.matrix(kLda, in.m, in.m, in.trans_a), {}, in.matrix(kLdb, in.m, in.n));
  call.solves_transposed = in.trans_a == Operation::kTranspose || in.trans_a == Operation::kAdjoint;
  if (call.solves_transposed) call.a = call.a.transposed();
  return call;
}

Call getrf(Reader& in) { return factoring(in.call(Kind::kLu, in.matrix(kLda, in.m, in.n), {}, {})); }
Call gesv(Reader& in) { return factoring(getrs(in)); }

Call potrs(Reader& in) {
  return in.call(Kind::kCholesky, in.triangle(kLda, in.m), {}, in.matrix(kLdb, in.m, in.n));
}

Call potrf(Reader& in) { return factoring(in.call(Kind::kCholesky, in.triangle(kLda, in.m), {}, {})); }
Call posv(Reader& in) { return factoring(potrs(in)); }

}  // namespace

constexpr Symmetry kSymmetric = Symmetry::kSymmetric;
constexpr Symmetry kHermitian = Symmetry::kHermitian;

// clang-format off
constinit const Family
  kGemm {{kTransA, kTransB, kM, kN, kK, kAlpha, kA, kLda, kB, kLdb, kBeta, kC, kLdc}, gemm},
  kGemmt{{kUplo, kTransA, kTransB, kN, kK, kAlpha, kA, kLda, kB, kLdb, kBeta, kC, kLdc}, gemmt},
  kSymm {{kSide, kUplo, kM, kN, kAlpha, kA, kLda, kB, kLdb, kBeta, kC, kLdc}, symm, kSymmetric},
  kHemm {{kSide, kUplo, kM, kN, kAlpha, kA, kLda, kB, kLdb, kBeta, kC, kLdc}, symm, kHermitian},
  kSyrk {{kUplo, kTransA, kN, kK, kAlpha, kA, kLda, kBeta, kC, kLdc}, syrk, kSymmetric},
  kHerk {{kUplo, kTransA, kN, kK, kRealAlpha, kA, kLda, kRealBeta, kC, kLdc}, syrk, kHermitian},
  kSyr2k{{kUplo, kTransA, kN, kK, kAlpha, kA, kLda, kB, kLdb, kBeta, kC, kLdc}, syr2k, kSymmetric},
  kHer2k{{kUplo, kTransA, kN, kK, kAlpha, kA, kLda, kB, kLdb, kRealBeta, kC, kLdc}, syr2k, kHermitian},
  kTrmm {{kSide, kUplo, kTransA, kDiag, kM, kN, kAlpha, kA, kLda, kB, kLdb}, trmm},
  kTrsm {{kSide, kUplo, kTransA, kDiag, kM, kN, kAlpha, kA, kLda, kB, kLdb}, trsm},
  kGemv {{kTransA, kM, kN, kAlpha, kA, kLda, kB, kLdb, kBeta, kC, kLdc}, gemv},
  kDotu {{kLength, kA, kLda, kB, kLdb}, dot},
  kDotc {{kLength, kA, kLda, kB, kLdb}, dot, kHermitian},
  kGetrf{{kM, kN, kA, kLda, kPivots, kInfo}, getrf},
  kGetrs{{kTransA, kM, kN, kA, kLda, kPivots, kB, kLdb, kInfo}, getrs},
  kGesv {{kM, kN, kA, kLda, kPivots, kB, kLdb, kInfo}, gesv},
  kPotrf{{kUplo, kM, kA, kLda, kInfo}, potrf},
  kPotrs{{kUplo, kM, kN, kA, kLda, kB, kLdb, kInfo}, potrs},
  kPosv {{kUplo, kM, kN, kA, kLda, kB, kLdb, kInfo}, posv},
  kTrtrs{{kUplo, kTransA, kDiag, kM, kN, kA, kLda, kB, kLdb, kInfo}, trtrs};
// clang-format on

Description Family::describe(const Arguments& given) const {
  Reader reader(given, symmetry);
  Description description{read(reader)};
  const std::span all = parameters();
  const auto first = std::ranges::find_if(all, [&](Parameter each) { return reader.is_illegal(each); });
  if (first != all.end()) description.illegal = static_cast<int>(first - all.begin()) + 1;
  return description;
}

}  // namespace kernelc::blas
