// cublasLtMatmul, with descriptors that the real cuBLASLt makes.
#include <cublasLt.h>

#include <memory>

#include "tests/blas/cublas_fixture.hpp"

namespace kernelc::testing {
namespace {

using Layout = std::shared_ptr<cublasLtMatrixLayoutOpaque_t>;

template <class T>
void set(const Layout& layout, cublasLtMatrixLayoutAttribute_t attribute, T value) {
  EXPECT_EQ(cublasLtMatrixLayoutSetAttribute(layout.get(), attribute, &value, sizeof value), CUBLAS_STATUS_SUCCESS);
}

Layout layout_of(cudaDataType type, int rows, int columns, int batches = 1,
                 cublasLtOrder_t order = CUBLASLT_ORDER_COL) {
  cublasLtMatrixLayout_t made = nullptr;
  EXPECT_EQ(cublasLtMatrixLayoutCreate(&made, type, rows, columns, kLeading), CUBLAS_STATUS_SUCCESS);
  const Layout layout(made, cublasLtMatrixLayoutDestroy);
  set(layout, CUBLASLT_MATRIX_LAYOUT_ORDER, order);
  set(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batches);
  set(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, kStride);
  return layout;
}

class CublasLt : public Cublas {
 protected:
  struct Operand {
    void* data;
    Layout layout;
  };

  void describe(cudaDataType type, cublasOperation_t of_a = CUBLAS_OP_N) {
    cublasLtMatmulDesc_t made = nullptr;
    ASSERT_EQ(cublasLtMatmulDescCreate(&made, CUBLAS_COMPUTE_64F, type), CUBLAS_STATUS_SUCCESS);
    matmul_ = {made, cublasLtMatmulDescDestroy};
    ask(CUBLASLT_MATMUL_DESC_POINTER_MODE, GetParam());
    ask(CUBLASLT_MATMUL_DESC_TRANSA, of_a);
  }

  template <class T>
  void ask(cublasLtMatmulDescAttributes_t attribute, T value) {
    EXPECT_EQ(cublasLtMatmulDescSetAttribute(matmul_.get(), attribute, &value, sizeof value),
              CUBLAS_STATUS_SUCCESS);
  }

  // A cuBLAS handle may stand for one of cuBLASLt's.
  cublasStatus_t multiply(const void* alpha, const Operand& a, const Operand& b, const void* beta, const Operand& c,
                          const Operand& d) const {
    return cublasLtMatmul(reinterpret_cast<cublasLtHandle_t>(handle_), matmul_.get(), alpha, a.data, a.layout.get(),
                          b.data, b.layout.get(), beta, c.data, c.layout.get(), d.data, d.layout.get(), nullptr,
                          nullptr, 0, stream_);
  }

 private:
  std::shared_ptr<cublasLtMatmulDescOpaque_t> matmul_;
};

TEST_P(CublasLt, TakesEitherOrderAndBatchesInPlace) {
  describe(CUDA_C_64F, CUBLAS_OP_C);
  // By rows, b is the transpose of what its memory is by columns.
  const Complex factor(2, -1);
  expect_product(
      CUBLAS_OP_C, CUBLAS_OP_T, kBatches, factor, factor, [&](auto alpha, auto a, auto b, auto beta, auto c) {
        const Operand result{c, layout_of(CUDA_C_64F, kM, kN, kBatches)};
        return multiply(alpha, {a, layout_of(CUDA_C_64F, kK, kM, kBatches)},
                        {b, layout_of(CUDA_C_64F, kK, kN, kBatches, CUBLASLT_ORDER_ROW)}, beta, result, result);
      });
}

TEST_P(CublasLt, AddsACThatIsNotDAndLiesOtherwise) {
  describe(CUDA_R_64F);
  const OnDevice<double> a(1);
  const OnDevice<double> b(2);
  const OnDevice<double> c(3);
  const OnDevice<double> d(4);
  std::vector<double> expected = d.host;
  for (int64_t place = 0; place < int64_t{kBatches} * kM * kN; ++place) {
    const int batch = static_cast<int>(place / kM / kN);
    const auto [column, row] = std::div(place % (int64_t{kM} * kN), int64_t{kM});
    // c is a list of pointers, with the last matrix first.
    double sum = c.at(CUBLAS_OP_T, kBatches - 1 - batch, row, column);
    for (int t = 0; t < kK; ++t) sum -= a.at(CUBLAS_OP_N, batch, row, t) * b.at(CUBLAS_OP_N, batch, t, column);
    expected[batch * kStride + column * kLeading + row] = sum;
  }
  const Listed list(c.data());
  const Layout of_c = layout_of(CUDA_R_64F, kM, kN, kBatches, CUBLASLT_ORDER_ROW);
  set(of_c, CUBLASLT_MATRIX_LAYOUT_BATCH_MODE, CUBLASLT_BATCH_MODE_POINTER_ARRAY);
  expect_taken(-1.0, 1.0, [&](auto alpha, auto beta) {
    return multiply(alpha, {a.data(), layout_of(CUDA_R_64F, kM, kK, kBatches)},
                    {b.data(), layout_of(CUDA_R_64F, kK, kN, kBatches)}, beta,
                    {static_cast<void*>(list.untyped()), of_c},
                    {d.data(), layout_of(CUDA_R_64F, kM, kN, kBatches)});
  });
  EXPECT_EQ(d.download(), expected);
  EXPECT_EQ(c.download(), c.host);
}

TEST_P(CublasLt, PassesOnOtherTypesSilentlyAndWhatItLacksWithOneWarning) {
  const OnDevice<double> x(1);
  const double* one = GetParam() == CUBLAS_POINTER_MODE_DEVICE ? x.data() : x.host.data();
  const auto warning_of = [&](cudaDataType type) {
    const Operand in{x.data(), layout_of(type, kN, kN)};
    const Operand out{x.data() + kStride, layout_of(type, kN, kN)};
    ::testing::internal::CaptureStderr();
    multiply(one, in, in, one, out, out);
    return ::testing::internal::GetCapturedStderr();
  };
  describe(CUDA_R_64F);
  EXPECT_EQ(warning_of(CUDA_R_32F), "");
  // A cause is named once in a process, so each pointer mode has its own.
  if (GetParam() == CUBLAS_POINTER_MODE_HOST) {
    ask(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_RELU);
    EXPECT_THAT(warning_of(CUDA_R_64F), ::testing::HasSubstr("contract doesn't hold for it: it has an epilogue"));
  } else {
    ask(CUBLASLT_MATMUL_DESC_POINTER_MODE, CUBLASLT_POINTER_MODE_DEVICE_VECTOR);
    EXPECT_THAT(warning_of(CUDA_R_64F), ::testing::HasSubstr("its alpha is a vector"));
  }
  EXPECT_EQ(warning_of(CUDA_R_64F), "");
  EXPECT_EQ(idle_cublas_products, 3);
  EXPECT_EQ(x.download(), x.host);
}

INSTANTIATE_TEST_SUITE_P(PointerModes, CublasLt,
                         ::testing::Values(CUBLAS_POINTER_MODE_HOST, CUBLAS_POINTER_MODE_DEVICE));

}  // namespace
}  // namespace kernelc::testing
