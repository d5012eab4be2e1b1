/* A library that multiplies while it is being opened, when the loader is locked. */
enum { kSide = 300 };

void cblas_dgemm(int order, int trans_a, int trans_b, int m, int n, int k, double alpha, const double* a, int lda,
                 const double* b, int ldb, double beta, double* c, int ldc);

double early_product[kSide * kSide];

__attribute__((constructor)) static void square_ones(void) {
  static double ones[kSide * kSide];
  for (int i = 0; i < kSide * kSide; ++i) ones[i] = 1;
  cblas_dgemm(101, 111, 111, kSide, kSide, kSide, 1, ones, kSide, ones, kSide, 0, early_product, kSide);
}
