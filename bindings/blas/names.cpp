// The Fortran and C names that the library exports. The functions' type is explained in host_call.hpp.
#include <kernelc/kernelc.h>

#include "bindings/blas/host.hpp"

namespace kernelc::blas {

#define KC_NAME(symbol, routine, family, interface, prefix, is_64_bit)                       \
  extern "C" KC_API Result symbol(double first, double second, ...) {                        \
    static constinit Entry entry{                                                            \
        #routine, &(family), Interface::interface, prefix, is_64_bit, RealSymbol(#symbol)};  \
    va_list words;                                                                           \
    va_start(words, second);                                                                 \
    const Result result = serve(entry, __builtin_return_address(0), {first, second}, words); \
    va_end(words);                                                                           \
    return result;                                                                           \
  }

// With 64-bit integers, OpenBLAS and the reference end a Fortran name in _64_, and MKL in _64. OpenBLAS ends a C
// name in 64_, and the other two in _64. The wheels of NumPy and SciPy put scipy_ before OpenBLAS's names.
#define KC_FORTRAN(routine, family)                                       \
  KC_NAME(routine##_, routine, family, kFortran, "", false)               \
  KC_NAME(routine##_64_, routine, family, kFortran, "", true)             \
  KC_NAME(routine##_64, routine, family, kFortran, "", true)              \
  KC_NAME(scipy_##routine##_, routine, family, kFortran, "scipy_", false) \
  KC_NAME(scipy_##routine##_64_, routine, family, kFortran, "scipy_", true)

#define KC_CBLAS(stem, routine, family)                                 \
  KC_NAME(cblas_##stem, routine, family, kCblas, "", false)             \
  KC_NAME(cblas_##stem##64_, routine, family, kCblas, "", true)         \
  KC_NAME(cblas_##stem##_64, routine, family, kCblas, "", true)         \
  KC_NAME(scipy_cblas_##stem, routine, family, kCblas, "scipy_", false) \
  KC_NAME(scipy_cblas_##stem##64_, routine, family, kCblas, "scipy_", true)

#define KC_ONE_BLAS(routine, family) KC_FORTRAN(routine, family) KC_CBLAS(routine, routine, family)
#define KC_BLAS(stem, family) KC_ONE_BLAS(d##stem, family) KC_ONE_BLAS(z##stem, family)
#define KC_COMPLEX_DOT(routine, family) KC_FORTRAN(routine, family) KC_CBLAS(routine##_sub, routine, family)
#define KC_LAPACK(stem, family) KC_FORTRAN(d##stem, family) KC_FORTRAN(z##stem, family)

KC_BLAS(gemm, kGemm)
KC_BLAS(gemmt, kGemmt)
KC_BLAS(gemmtr, kGemmt)
KC_BLAS(symm, kSymm)
KC_BLAS(syrk, kSyrk)
KC_BLAS(syr2k, kSyr2k)
KC_ONE_BLAS(zhemm, kHemm)
KC_ONE_BLAS(zherk, kHerk)
KC_ONE_BLAS(zher2k, kHer2k)
KC_BLAS(trmm, kTrmm)
KC_BLAS(trsm, kTrsm)

KC_BLAS(gemv, kGemv)
KC_ONE_BLAS(ddot, kDotu)
KC_COMPLEX_DOT(zdotu, kDotu)
KC_COMPLEX_DOT(zdotc, kDotc)

KC_LAPACK(getrf, kGetrf)
KC_LAPACK(getrs, kGetrs)
KC_LAPACK(gesv, kGesv)
KC_LAPACK(potrf, kPotrf)
KC_LAPACK(potrs, kPotrs)
KC_LAPACK(posv, kPosv)
KC_LAPACK(trtrs, kTrtrs)

}  // namespace kernelc::blas
