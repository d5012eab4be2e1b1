// The CPU benchmarks' peer: OpenBLAS, on the kernel that it picks for itself.
#pragma once

#include <chrono>
#include <string>
#include <thread>

namespace kernelc::bench {

class OpenBlas {
 public:
  // Throws if the library can't be loaded.
  explicit OpenBlas(int threads);

  // Its version and its kernel's name.
  const std::string& description() const { return description_; }
  // c = a · b, all row-major and n × n.
  void multiply(int n, const double* a, const double* b, double* c) const;
  // The same by ZGEMM, each entry being two doubles.
  void multiply_complex(int n, const double* a, const double* b, double* c) const;
  // c [m, n] = a [m, k] · b, where b is [k, n] or, with `trans_b`, [n, k]. One row goes through SGEMV.
  void multiply(int m, int n, int k, bool trans_b, const float* a, const float* b, float* c) const;
  // These factor a column-major n × n matrix in place, and throw if they can't. Cholesky's factor is the lower one.
  void lu(int n, double* a) const;
  void cholesky(int n, double* a) const;

 private:
  template <class Real>
  using Gemm = void(int order, int trans_a, int trans_b, int m, int n, int k, Real alpha, const Real* a, int lda,
                    const Real* b, int ldb, Real beta, Real* c, int ldc);
  using Zgemm = void(int order, int trans_a, int trans_b, int m, int n, int k, const double* alpha, const double* a,
                     int lda, const double* b, int ldb, const double* beta, double* c, int ldc);
  using Sgemv = void(int order, int trans, int rows, int columns, float alpha, const float* a, int lda,
                     const float* x, int x_stride, float beta, float* y, int y_stride);
  using Dgetrf = void(const int* m, const int* n, double* a, const int* lda, int* pivots, int* info);
  using Dpotrf = void(const char* triangle, const int* n, double* a, const int* lda, int* info, size_t length);

  Gemm<double>* dgemm_;
  Gemm<float>* sgemm_;
  Zgemm* zgemm_;
  Sgemv* sgemv_;
  Dgetrf* dgetrf_;
  Dpotrf* dpotrf_;
  std::string description_;
};

template <class Work>
double seconds_of(const Work& work) {
  // Both libraries' threads spin for a while after a call, and would take cores from the other's.
  std::this_thread::sleep_for(std::chrono::milliseconds(150));
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace kernelc::bench
