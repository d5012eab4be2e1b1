// How a kc.gemm pairs its operands' matrices: as NumPy's matmul does.
#pragma once

#include "tools/kernelc/check/source.hpp"

namespace kernelc::check {

// An operand as a list of matrices. A vector is one matrix of one row.
struct Matrices {
  Matrices(const formats::Shape& shape, bool has_terms_last)
      : is_vector(shape.size() == 1),
        terms_last(is_vector || has_terms_last),
        rows(is_vector ? 1 : shape.end()[terms_last ? -2 : -1]),
        terms(shape.end()[terms_last ? -1 : -2]),
        batch(shape.begin(), shape.end() - (is_vector ? 1 : 2)) {}

  int64_t count() const {
    int64_t all = 1;
    for (const int64_t size : batch) all *= size;
    return all;
  }

  bool is_vector;
  bool terms_last;
  int64_t rows;  // of b, these are the result's columns
  int64_t terms;
  formats::Shape batch;
};

class GemmShapes {
 public:
  GemmShapes(const SourceOp& op, const formats::Shape& of_a, const formats::Shape& of_b)
      : a(of_a, op.attribute("trans_a", 0.0) == 0),
        b(of_b, op.attribute("trans_b", 0.0) != 0),
        batch_(std::max(a.batch.size(), b.batch.size()), 1),
        triangle_(op.attribute("triangle", std::string("full"))) {
    for (const Matrices* operand : {&a, &b}) {
      auto size = batch_.end() - std::ssize(operand->batch);
      for (const int64_t own : operand->batch) {
        if (own != 1) *size = own;
        ++size;
      }
    }
  }

  formats::Shape result() const {
    formats::Shape shape = batch_;
    for (const Matrices* operand : {&a, &b}) {
      if (!operand->is_vector) shape.push_back(operand->rows);
    }
    return shape;
  }

  // Which of the operand's matrices goes into this one of the result's.
  int64_t source_of(const Matrices& operand, int64_t matrix) const {
    int64_t source = 0;
    int64_t stride = 1;
    auto size = batch_.rbegin();
    for (auto own = operand.batch.rbegin(); own != operand.batch.rend(); ++own, ++size) {
      if (*own != 1) source += matrix % *size * stride;
      matrix /= *size;
      stride *= *own;
    }
    return source;
  }

  // Whether the entry is inside the triangle. Any other is c's, or 0.
  bool computes(int64_t row, int64_t column) const {
    return (triangle_ != "lower" || column <= row) && (triangle_ != "upper" || column >= row);
  }

  Matrices a;
  Matrices b;

 private:
  formats::Shape batch_;
  std::string triangle_;
};

}  // namespace kernelc::check
