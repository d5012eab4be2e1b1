// c = alpha · a · b + beta · c, as any of the routines asks for it.
#pragma once

#include <cstdint>
#include <vector>

namespace kernelc::blas {

// Strides count doubles. An imaginary part follows its real one.
struct Matrix {
  double* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  int64_t batch_stride = 0;
  bool conjugate = false;

  Matrix transposed() const { return {data, column_stride, row_stride, batch_stride, conjugate}; }
  double* at(int64_t row, int64_t column) const { return data + row * row_stride + column * column_stride; }
  Matrix from(int64_t batch, int64_t row, int64_t column) const {
    return {at(row, column) + batch * batch_stride, row_stride, column_stride, batch_stride, conjugate};
  }
};

enum class Operation { kInvalid, kPlain, kTranspose, kAdjoint };
enum class Order { kColumnMajor, kRowMajor };
enum class Part { kAll, kUpper, kLower };

struct Product {
  int width = 1;  // doubles in an entry: 2 if it is complex
  int64_t batches = 1;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  Matrix a;  // [m, k]
  Matrix b;  // [k, n]
  Matrix c;  // [m, n]
  const double* alpha = nullptr;
  const double* beta = nullptr;
  bool has_scalars_on_device = false;
  Part part = Part::kAll;  // of c. The rest is neither read nor written

  double multiply_adds() const {
    return (part == Part::kAll ? 1 : 0.5) * width * width * static_cast<double>(batches) * static_cast<double>(m) *
           static_cast<double>(n) * static_cast<double>(k);
  }
  // Of a scalar on the host.
  bool equals(const double* scalar, double real) const {
    return scalar[0] == real && (width == 1 || scalar[1] == 0);
  }
  bool reads_c() const { return has_scalars_on_device || !equals(beta, 0); }
  bool holds(int64_t row, int64_t column) const {
    return part == Part::kAll || (part == Part::kUpper ? row <= column : row >= column);
  }

  // The whole of that block of c.
  Product block(int64_t row, int64_t column, int64_t rows, int64_t columns) const;
  Product transposed() const;
  // Halves of the batch, or else of the longer side of c; a triangle is a rectangle and two smaller triangles. No
  // sum is cut, so every contract holds as before.
  std::vector<Product> pieces() const;
};

// Three loops, on the host. They need no memory and no library, and meet the standard contract.
void multiply_plainly(const Product& product);

// A matrix argument, as BLAS passes one.
struct MatrixArgument {
  const void* data;
  int64_t leading;
  Operation operation = Operation::kPlain;
  int64_t batch_stride = 0;
};

struct GemmArguments {
  int width;
  Order order;
  int64_t m;
  int64_t n;
  int64_t k;
  const void* alpha;
  MatrixArgument a;
  MatrixArgument b;
  const void* beta;
  MatrixArgument c;

  // The place of the first illegal argument in DGEMM's list, from 1, or 0 if all are legal.
  int first_illegal() const;
  Product product() const;
};

}  // namespace kernelc::blas
