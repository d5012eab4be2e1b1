/* A BLAS of untransposed, column-major products, whose integers are of the type INTEGER. It counts its calls.
 * With BARE it has no ddot, and returns a complex number as f2c does. */
#include <complex.h>
#include <pthread.h>
#include <stddef.h>
#include <stdint.h>

int small_blas_calls = 0;

static double complex dot(const INTEGER* n, const double complex* x, const INTEGER* x_step, const double complex* y,
                          const INTEGER* y_step) {
  double complex sum = 0;
  for (int64_t i = 0; i < *n; ++i) sum += x[i * *x_step] * y[i * *y_step];
  return sum;
}

#ifdef BARE
void zdotu_(double complex* sum, const INTEGER* n, const double complex* x, const INTEGER* x_step,
            const double complex* y, const INTEGER* y_step) {
  *sum = dot(n, x, x_step, y, y_step);
}
#define ZDOTU(sum, ...) zdotu_(&(sum), __VA_ARGS__)
#else
double complex zdotu_(const INTEGER* n, const double complex* x, const INTEGER* x_step, const double complex* y,
                      const INTEGER* y_step) {
  return dot(n, x, x_step, y, y_step);
}
#define ZDOTU(sum, ...) (sum) = zdotu_(__VA_ARGS__)

double ddot_(const INTEGER* n, const double* x, const INTEGER* x_step, const double* y, const INTEGER* y_step) {
  double sum = 0;
  for (int64_t i = 0; i < *n; ++i) sum += x[i * *x_step] * y[i * *y_step];
  return sum;
}
#endif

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

/* It only gives the lengths of its three strings, as the digits of one number. */
void dgemmt_(const char* uplo, const char* trans_a, const char* trans_b, const INTEGER* n, const INTEGER* k,
             const double* alpha, const double* a, const INTEGER* lda, const double* b, const INTEGER* ldb,
             const double* beta, double* c, const INTEGER* ldc, size_t first, size_t second, size_t third) {
  *c = (double)(100 * first + 10 * second + third);
}
/* NOLINTEND(misc-unused-parameters) */

/* The -1 is what a library of 64-bit integers would misread. */
static const INTEGER kOne[] = {1, -1};

static void* update_corner(void* matrix) {
  double* a = matrix;
  const double alpha = -1;
  const double beta = 1;
  dgemm_("N", "N", kOne, kOne, kOne, &alpha, a + 1, kOne, a + 2, kOne, &beta, a + 3, kOne);
  return NULL;
}

/* For a dense matrix of 2 by 2 that needs no swap. A thread of its own calls the dgemm_ that the process resolves.
 */
void dgetrf_(const INTEGER* m, const INTEGER* n, double* a, const INTEGER* lda, INTEGER* pivots, INTEGER* info) {
  *info = 0;
  if (*m != 2 || *n != 2 || *lda != 2) return;
  pivots[0] = 1;
  pivots[1] = 2;
  a[1] /= a[0];
  pthread_t helper;
  pthread_create(&helper, NULL, update_corner, a);
  pthread_join(helper, NULL);
}

/* The rest call the routines that the process resolves, as a module that brings its own BLAS would. */
double square_by_dgemm(double x) {
  const double alpha = 1;
  const double beta = 0;
  double square = 0;
  dgemm_("N", "N", kOne, kOne, kOne, &alpha, &x, kOne, &x, kOne, &beta, &square, kOne);
  return square;
}

/* The imaginary part of the sum of three entries. */
double sum_by_zdotu(const double complex* x) {
  const INTEGER three[] = {3, -1};
  const double complex ones[] = {1, 1, 1};
  double complex sum = 0;
  ZDOTU(sum, three, x, kOne, ones, kOne);
  return cimag(sum);
}

/* Says whether the pivots and info came back whole, and nothing past them was written. */
int factor_by_dgetrf(double* a) {
  const INTEGER two[] = {2, -1};
  INTEGER pivots[] = {-1, -1, -1};
  INTEGER info[] = {-1, -1};
  dgetrf_(two, two, a, two, pivots, info);
  return pivots[0] == 1 && pivots[1] == 2 && pivots[2] == -1 && info[0] == 0 && info[1] == -1;
}

/* This library lacks it. */
__attribute__((weak)) void dpotrf_(const char* uplo, const INTEGER* n, double* a, const INTEGER* lda,
                                   INTEGER* info);

double root_by_dpotrf(double x) {
  INTEGER info[] = {-1, -1};
  dpotrf_("L", kOne, &x, kOne, info);
  return info[0] == 0 && info[1] == -1 ? x : -1;
}
