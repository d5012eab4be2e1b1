// Opens OpenBLAS at run time, since it reads the environment as it loads.
#include "bench/openblas.hpp"

#include <dlfcn.h>

#include <cstdlib>
#include <stdexcept>
#include <vector>

namespace kernelc::bench {
namespace {

constexpr int kRowMajor = 101;
constexpr int kNoTranspose = 111;
constexpr int kTranspose = 112;

void* loaded(void* address) {
  if (address == nullptr) throw std::runtime_error(std::string("OpenBLAS can't be loaded: ") + dlerror());
  return address;
}

template <class Function>
Function* function_in(void* library, const char* name) {
  return reinterpret_cast<Function*>(loaded(dlsym(library, name)));
}

}  // namespace

OpenBlas::OpenBlas(int threads) {
  unsetenv("OPENBLAS_CORETYPE");
  unsetenv("OPENBLAS_L2_SIZE");
  void* library = loaded(dlopen(KERNELC_OPENBLAS, RTLD_NOW));
  function_in<void(int)>(library, "scipy_openblas_set_num_threads")(threads);
  dgemm_ = function_in<Gemm<double>>(library, "scipy_cblas_dgemm");
  sgemm_ = function_in<Gemm<float>>(library, "scipy_cblas_sgemm");
  zgemm_ = function_in<Zgemm>(library, "scipy_cblas_zgemm");
  sgemv_ = function_in<Sgemv>(library, "scipy_cblas_sgemv");
  dgetrf_ = function_in<Dgetrf>(library, "scipy_dgetrf_");
  dpotrf_ = function_in<Dpotrf>(library, "scipy_dpotrf_");
  description_ = std::string("kernel ") + function_in<char*()>(library, "scipy_openblas_get_corename")() + " of " +
                 function_in<char*()>(library, "scipy_openblas_get_config")();
}

void OpenBlas::multiply(int n, const double* a, const double* b, double* c) const {
  dgemm_(kRowMajor, kNoTranspose, kNoTranspose, n, n, n, 1, a, n, b, n, 0, c, n);
}

void OpenBlas::multiply_complex(int n, const double* a, const double* b, double* c) const {
  constexpr double kOne[] = {1, 0};
  constexpr double kZero[] = {0, 0};
  zgemm_(kRowMajor, kNoTranspose, kNoTranspose, n, n, n, kOne, a, n, b, n, kZero, c, n);
}

void OpenBlas::multiply(int m, int n, int k, bool trans_b, const float* a, const float* b, float* c) const {
  const int width = trans_b ? k : n;
  if (m > 1)
    return sgemm_(kRowMajor, kNoTranspose, trans_b ? kTranspose : kNoTranspose, m, n, k, 1, a, k, b, width, 0, c,
                  n);
  sgemv_(kRowMajor, trans_b ? kNoTranspose : kTranspose, trans_b ? n : k, width, 1, b, width, a, 1, 0, c, 1);
}

void OpenBlas::lu(int n, double* a) const {
  std::vector<int> pivots(n);
  int info = 0;
  dgetrf_(&n, &n, a, &n, pivots.data(), &info);
  if (info != 0) throw std::runtime_error("OpenBLAS finds the matrix singular");
}

void OpenBlas::cholesky(int n, double* a) const {
  int info = 0;
  dpotrf_("L", &n, a, &n, &info, 1);
  if (info != 0) throw std::runtime_error("OpenBLAS finds the matrix not positive definite");
}

}  // namespace kernelc::bench
