/* A BLAS of untransposed, column-major products, whose integers are of the type INTEGER. It counts its calls. */
#include <stdint.h>

int small_blas_calls = 0;

double ddot_(const INTEGER* n, const double* x, const INTEGER* x_step, const double* y, const INTEGER* y_step) {
  double sum = 0;
  for (int64_t i = 0; i < *n; ++i) sum += x[i * *x_step] * y[i * *y_step];
  return sum;
}

static void multiply(int64_t m, int64_t n, int64_t k, double alpha, const double* a, int64_t lda, const double* b,
                     int64_t ldb, double beta, double* c, int64_t ldc) {
  ++small_blas_calls;
  for (int64_t j = 0; j < n; ++j) {
    for (int64_t i = 0; i < m; ++i) {
      double sum = 0;
      for (int64_t t = 0; t < k; ++t) sum += a[i + t * lda] * b[t + j * ldb];
      c[i + j * ldc] = alpha * sum + (beta == 0 ? 0 : beta * c[i + j * ldc]);
    }
  }
}

/* NOLINTBEGIN(misc-unused-parameters) */
void dgemm_(const char* trans_a, const char* trans_b, const INTEGER* m, const INTEGER* n, const INTEGER* k,
            const double* alpha, const double* a, const INTEGER* lda, const double* b, const INTEGER* ldb,
            const double* beta, double* c, const INTEGER* ldc) {
  multiply(*m, *n, *k, *alpha, a, *lda, b, *ldb, *beta, c, *ldc);
}

void cblas_dgemm(int order, int trans_a, int trans_b, INTEGER m, INTEGER n, INTEGER k, double alpha,
                 const double* a, INTEGER lda, const double* b, INTEGER ldb, double beta, double* c, INTEGER ldc) {
  multiply(m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
}
/* NOLINTEND(misc-unused-parameters) */

/* Calls the dgemm_ that the process resolves, as a module that brings its own BLAS would. Gives x times x. */
double square_by_dgemm(double x) {
  /* The -1 is what a library of 64-bit integers would misread. */
  const INTEGER one[] = {1, -1};
  const double alpha = 1;
  const double beta = 0;
  double square = 0;
  dgemm_("N", "N", one, one, one, &alpha, &x, one, &x, one, &beta, &square, one);
  return square;
}
