// What a routine of BLAS, LAPACK or cuBLAS asks for, whatever its name and interface.
#pragma once

#include <compare>
#include <cstdint>
#include <vector>

namespace kernelc::blas {

enum class Part { kAll, kUpper, kLower };
enum class Symmetry { kNone, kSymmetric, kHermitian };

// How a matrix's memory stands for its entries.
struct Structure {
  Part part = Part::kAll;               // the rest is not written, and what it holds has no effect
  Symmetry symmetry = Symmetry::kNone;  // how the rest follows from that part. A Hermitian diagonal is real
  bool conjugate = false;
  bool unit_diagonal = false;

  bool holds(int64_t row, int64_t column) const {
    return part == Part::kAll || (part == Part::kUpper ? row <= column : row >= column);
  }
  auto operator<=>(const Structure&) const = default;
};

// Strides count doubles. An imaginary part follows its real one.
struct Matrix : Structure {
  double* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  int64_t batch_stride = 0;

  bool is_empty() const { return rows == 0 || columns == 0; }
  double* at(int64_t row, int64_t column) const { return data + row * row_stride + column * column_stride; }
  Matrix transposed() const;
  // Of a triangle, it must be a square on the diagonal, or lie wholly within.
  Matrix block(int64_t row, int64_t column, int64_t height, int64_t width) const;
};

struct Scalar {
  const double* data = nullptr;  // null if the routine has no such argument
  int width = 1;

  // On the host.
  bool is_real() const { return width == 1 || data[1] == 0; }
  bool equals(double real) const { return data[0] == real && is_real(); }
};

// A caller's integers, in host memory.
struct Integers {
  void* data = nullptr;
  bool are_64_bit = false;

  int64_t operator[](int64_t index) const {
    return are_64_bit ? static_cast<int64_t*>(data)[index] : static_cast<int32_t*>(data)[index];
  }
  void set(int64_t index, int64_t value) const {
    if (are_64_bit) {
      static_cast<int64_t*>(data)[index] = value;
    } else {
      static_cast<int32_t*>(data)[index] = static_cast<int32_t>(value);
    }
  }
};

// A prime marks the transpose, which is conjugated if c is Hermitian.
enum class Kind {
  kProduct,             // c = alpha·a·b + beta·c
  kRank2Update,         // c = alpha·a·b + (alpha·a·b)' + beta·c
  kDot,                 // c = a·b, of a row and a column
  kTriangularMultiply,  // c = alpha·a·c
  kTriangularSolve,     // c = alpha·a⁻¹·c
  kLu,                  // c = A⁻¹·c, where a holds the factors of A. See `factors`
  kCholesky,            // likewise
};

struct Call {
  Kind kind = Kind::kProduct;
  int width = 1;  // doubles in an entry: 2 if it is complex
  int64_t batches = 1;
  Matrix a;
  Matrix b;
  Matrix c;
  Scalar alpha;
  Scalar beta;
  bool has_scalars_on_device = false;

  // Of kLu and kCholesky. With this, a starts as A and is factored in place. c may then be empty, and it stays as
  // it was if the factoring sets a status.
  bool factors = false;
  bool solves_transposed = false;  // of kLu: it solves with the transpose of A
  // On the host these are as in LAPACK. On a device they are i32, and the pivots count from 0.
  Integers pivots;
  Integers status;

  bool is_product() const { return kind == Kind::kProduct || kind == Kind::kRank2Update || kind == Kind::kDot; }
  int64_t pivot_count() const;
  // Real ones, as the usual algorithm takes them.
  double multiply_adds() const;
  // Whether the result depends on what it overwrites.
  bool reads_its_output() const { return !is_product() || has_scalars_on_device || !beta.equals(0); }

  // Applies BLAS's rules for empty matrices and a zero alpha on the host, under which a and b are not read. Says
  // whether anything is left to do.
  bool simplify();
  // The same product, on the transpose of c.
  Call transposed() const;
  // Smaller calls that do the same, or none if it can't be cut. No sum is cut, so every contract holds as before.
  std::vector<Call> pieces() const;
};

// What is left of a call, so that someone else can finish it if a device fails.
struct Work {
  std::vector<Call> parts;   // which are yet to be computed
  bool has_written = false;  // c is no longer as the caller gave it
};

}  // namespace kernelc::blas
