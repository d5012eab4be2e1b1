/* A cuBLAS that keeps a handle's settings, and counts its products without doing them. */
#include <cublasLt.h>
#include <cublas_v2.h>
#include <stdlib.h>

struct cublasContext {
  cudaStream_t stream;
  cublasPointerMode_t pointer_mode;
};

int idle_cublas_products = 0;

static cublasStatus_t count(void) {
  ++idle_cublas_products;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = calloc(1, sizeof **handle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  free(handle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId) {
  handle->stream = streamId;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetStream(cublasHandle_t handle, cudaStream_t* streamId) {
  *streamId = handle->stream;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetPointerMode(cublasHandle_t handle, cublasPointerMode_t mode) {
  handle->pointer_mode = mode;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetPointerMode(cublasHandle_t handle, cublasPointerMode_t* mode) {
  *mode = handle->pointer_mode;
  return CUBLAS_STATUS_SUCCESS;
}

/* NOLINTBEGIN(misc-unused-parameters) */
#define IDLE(name, ...)                                                                                         \
  cublasStatus_t name(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, __VA_ARGS__) { \
    return count();                                                                                             \
  }

IDLE(cublasDgemm, int m, int n, int k, const double* alpha, const double* A, int lda, const double* B, int ldb,
     const double* beta, double* C, int ldc)
IDLE(cublasDgemm_64, int64_t m, int64_t n, int64_t k, const double* alpha, const double* A, int64_t lda,
     const double* B, int64_t ldb, const double* beta, double* C, int64_t ldc)
IDLE(cublasZgemm, int m, int n, int k, const cuDoubleComplex* alpha, const cuDoubleComplex* A, int lda,
     const cuDoubleComplex* B, int ldb, const cuDoubleComplex* beta, cuDoubleComplex* C, int ldc)
IDLE(cublasDgemmStridedBatched, int m, int n, int k, const double* alpha, const double* A, int lda,
     long long strideA, const double* B, int ldb, long long strideB, const double* beta, double* C, int ldc,
     long long strideC, int batchCount)
IDLE(cublasZgemmStridedBatched, int m, int n, int k, const cuDoubleComplex* alpha, const cuDoubleComplex* A,
     int lda, long long strideA, const cuDoubleComplex* B, int ldb, long long strideB, const cuDoubleComplex* beta,
     cuDoubleComplex* C, int ldc, long long strideC, int batchCount)
IDLE(cublasGemmEx, int m, int n, int k, const void* alpha, const void* A, cudaDataType Atype, int lda,
     const void* B, cudaDataType Btype, int ldb, const void* beta, void* C, cudaDataType Ctype, int ldc,
     cublasComputeType_t computeType, cublasGemmAlgo_t algo)
IDLE(cublasGemmStridedBatchedEx, int m, int n, int k, const void* alpha, const void* A, cudaDataType Atype, int lda,
     long long strideA, const void* B, cudaDataType Btype, int ldb, long long strideB, const void* beta, void* C,
     cudaDataType Ctype, int ldc, long long strideC, int batchCount, cublasComputeType_t computeType,
     cublasGemmAlgo_t algo)
IDLE(cublasDgemmBatched, int m, int n, int k, const double* alpha, const double* const Aarray[], int lda,
     const double* const Barray[], int ldb, const double* beta, double* const Carray[], int ldc, int batchCount)
IDLE(cublasZgemmBatched_64, int64_t m, int64_t n, int64_t k, const cuDoubleComplex* alpha,
     const cuDoubleComplex* const Aarray[], int64_t lda, const cuDoubleComplex* const Barray[], int64_t ldb,
     const cuDoubleComplex* beta, cuDoubleComplex* const Carray[], int64_t ldc, int64_t batchCount)
IDLE(cublasGemmBatchedEx, int m, int n, int k, const void* alpha, const void* const Aarray[], cudaDataType Atype,
     int lda, const void* const Barray[], cudaDataType Btype, int ldb, const void* beta, void* const Carray[],
     cudaDataType Ctype, int ldc, int batchCount, cublasComputeType_t computeType, cublasGemmAlgo_t algo)

#define IDLE_ROUTINE(name, ...) \
  cublasStatus_t name(cublasHandle_t handle, __VA_ARGS__) { return count(); }
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types. */
#define RANK_UPDATE(Size, Scalar, Entry)                                                                         \
  cublasFillMode_t uplo, cublasOperation_t trans, Size n, Size k, const Scalar *alpha, const Entry *A, Size lda, \
      const Scalar *beta, Entry *C, Size ldc
/* NOLINTEND(bugprone-macro-parentheses) */
#define SOLVE(Size, Entry)                                                                                      \
  cublasSideMode_t side, cublasFillMode_t uplo, cublasOperation_t trans, cublasDiagType_t diag, Size m, Size n, \
      const Entry *alpha
#define BY_VECTOR(Size, Entry) cublasOperation_t trans, Size m, Size n, const Entry *alpha

IDLE_ROUTINE(cublasDsyrk, RANK_UPDATE(int, double, double))
IDLE_ROUTINE(cublasZsyrk_64, RANK_UPDATE(int64_t, cuDoubleComplex, cuDoubleComplex))
IDLE_ROUTINE(cublasZherk, RANK_UPDATE(int, double, cuDoubleComplex))
IDLE_ROUTINE(cublasDtrsm, SOLVE(int, double), const double* A, int lda, double* B, int ldb)
IDLE_ROUTINE(cublasZtrsm_64, SOLVE(int64_t, cuDoubleComplex), const cuDoubleComplex* A, int64_t lda,
             cuDoubleComplex* B, int64_t ldb)
IDLE_ROUTINE(cublasDtrsmBatched, SOLVE(int, double), const double* const A[], int lda, double* const B[], int ldb,
             int batchCount)
IDLE_ROUTINE(cublasDgemv, BY_VECTOR(int, double), const double* A, int lda, const double* x, int incx,
             const double* beta, double* y, int incy)
IDLE_ROUTINE(cublasZgemv_64, BY_VECTOR(int64_t, cuDoubleComplex), const cuDoubleComplex* A, int64_t lda,
             const cuDoubleComplex* x, int64_t incx, const cuDoubleComplex* beta, cuDoubleComplex* y, int64_t incy)
IDLE_ROUTINE(cublasDgemvBatched, BY_VECTOR(int, double), const double* const Aarray[], int lda,
             const double* const xarray[], int incx, const double* beta, double* const yarray[], int incy,
             int batchCount)
IDLE_ROUTINE(cublasDgemvStridedBatched, BY_VECTOR(int, double), const double* A, int lda, long long strideA,
             const double* x, int incx, long long stridex, const double* beta, double* y, int incy,
             long long stridey, int batchCount)

/* The real cuBLASLt keeps the descriptors, for which it needs no GPU. */
cublasStatus_t cublasLtMatmul(cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t computeDesc, const void* alpha,
                              const void* A, cublasLtMatrixLayout_t Adesc, const void* B,
                              cublasLtMatrixLayout_t Bdesc, const void* beta, const void* C,
                              cublasLtMatrixLayout_t Cdesc, void* D, cublasLtMatrixLayout_t Ddesc,
                              const cublasLtMatmulAlgo_t* algo, void* workspace, size_t workspaceSizeInBytes,
                              cudaStream_t stream) {
  return count();
}
/* NOLINTEND(misc-unused-parameters) */
