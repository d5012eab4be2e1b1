/* A cuBLAS that keeps a handle's settings, and counts its products without doing them. */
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
/* NOLINTEND(misc-unused-parameters) */
