// The Fortran and C interfaces of BLAS. Their integers are as wide as the real library's, and reach it as they
// came.
#include <cstdio>
#include <cstring>
#include <kernelc/kernelc.hpp>

#include "bindings/blas/real_library.hpp"
#include "bindings/blas/router.hpp"

// A program may have handlers of its own.
extern "C" KC_API __attribute__((weak)) void xerbla_(const char* routine, const int* place, size_t routine_length);
extern "C" KC_API __attribute__((weak)) void cblas_xerbla(int place, const char* routine, const char* format, ...);

namespace kernelc::blas {
namespace {

// The reference CBLAS calls the Fortran routines, which are this library's again.
thread_local bool is_in_real_library = false;

struct HostCall {
  Routine routine;
  const char* name;  // as its interface reports errors
  int illegal;       // the place of the first illegal argument, or 0
  Product product;
};

// The letters are N, T and C, in either case.
Operation operation_of(const char* letter) {
  const size_t found = std::string_view("NnTtCc").find(*letter);
  return found == std::string_view::npos ? Operation::kInvalid : static_cast<Operation>(1 + found / 2);
}

Operation operation_of(int cblas_transpose) {
  constexpr int kNoTrans = 111;
  const bool is_known = cblas_transpose >= kNoTrans && cblas_transpose <= kNoTrans + 2;
  return is_known ? static_cast<Operation>(1 + cblas_transpose - kNoTrans) : Operation::kInvalid;
}

// kAll stands for an illegal value.
Part part_of(bool is_upper, bool is_lower) {
  return is_upper ? Part::kUpper : is_lower ? Part::kLower : Part::kAll;
}

constexpr int kCblasRowMajor = 101;
constexpr int kCblasColumnMajor = 102;
constexpr int kCblasUpper = 121;
constexpr int kCblasLower = 122;

Order order_of(int cblas_order) { return cblas_order == kCblasRowMajor ? Order::kRowMajor : Order::kColumnMajor; }

// CBLAS has the order before all other arguments.
HostCall through_cblas(int order, HostCall call) {
  if (call.illegal != 0) ++call.illegal;
  if (order != kCblasRowMajor && order != kCblasColumnMajor) call.illegal = 1;
  return call;
}

HostCall gemm_call(const char* name, const GemmArguments& given) {
  return {given.width == 1 ? Routine::kDgemm : Routine::kZgemm, name, given.first_illegal(), given.product()};
}

HostCall syrk_call(const char* name, Order order, Part part, int64_t n, int64_t k, const double* alpha,
                   MatrixArgument a, const double* beta, MatrixArgument c) {
  const MatrixArgument b{a.data, a.leading,
                         a.operation == Operation::kPlain ? Operation::kTranspose : Operation::kPlain};
  const GemmArguments as_gemm{1, order, n, n, k, alpha, a, b, beta, c};
  // From a place in DGEMM's list to that in DSYRK's.
  constexpr int kPlaces[] = {0, 2, 0, 3, 0, 4, 0, 0, 7, 0, 0, 0, 0, 10};
  HostCall call{Routine::kDsyrk, name, part == Part::kAll ? 1 : kPlaces[as_gemm.first_illegal()],
                as_gemm.product()};
  call.product.part = part;
  return call;
}

void report_illegal(const HostCall& call) {
  const bool is_cblas = std::string_view(call.name).starts_with("cblas_");
  if (is_cblas && cblas_xerbla != nullptr) return cblas_xerbla(call.illegal, call.name, "");
  if (!is_cblas && xerbla_ != nullptr) return xerbla_(call.name, &call.illegal, std::strlen(call.name));
  std::fprintf(stderr, " ** On entry to %s parameter number %2d had an illegal value\n", call.name, call.illegal);
}

// Says whether the call is done with. An illegal one is left to the real library, which has its own way to report
// it.
bool settle(HostCall call, bool has_real) {
  if (call.illegal != 0) {
    if (!has_real) report_illegal(call);
    return !has_real;
  }
  Product& product = call.product;
  if (product.m == 0 || product.n == 0) return true;
  if (product.k == 0 || product.equals(product.alpha, 0)) {
    if (product.equals(product.beta, 1)) return true;
    // Neither factor may be read.
    static constexpr double kZero[2] = {};
    product.k = 0;
    product.alpha = kZero;
  }
  return offer_on_host(call.routine, product, has_real) == Outcome::kDone;
}

template <class Real, class... Arguments>
void serve(const HostCall& call, Real* real, Arguments... arguments) {
  if (is_in_real_library && real != nullptr) return real(arguments...);
  if (settle(call, real != nullptr)) return;
  // An error handler need not return.
  is_in_real_library = call.illegal == 0;
  real(arguments...);
  is_in_real_library = false;
}

// Fortran passes the length of each string after the other arguments. C programs often leave those out.
constexpr size_t kLetter = 1;

// Of 32 or 64 bits.
using Integer = const void*;

using FortranGemm = void(const char*, const char*, Integer, Integer, Integer, const double*, const double*, Integer,
                         const double*, Integer, const double*, double*, Integer, size_t, size_t);
using FortranSyrk = void(const char*, const char*, Integer, Integer, const double*, const double*, Integer,
                         const double*, double*, Integer, size_t, size_t);

void fortran_gemm(const char* name, int width, const RealFunction& real, const char* trans_a, const char* trans_b,
                  Integer m, Integer n, Integer k, const double* alpha, const double* a, Integer lda,
                  const double* b, Integer ldb, const double* beta, double* c, Integer ldc) {
  const GemmArguments given{width,
                            Order::kColumnMajor,
                            real.read(m),
                            real.read(n),
                            real.read(k),
                            alpha,
                            {a, real.read(lda), operation_of(trans_a)},
                            {b, real.read(ldb), operation_of(trans_b)},
                            beta,
                            {c, real.read(ldc)}};
  serve(gemm_call(name, given), real.as<FortranGemm>(), trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c,
        ldc, kLetter, kLetter);
}

}  // namespace

extern "C" {

KC_API void dgemm_(const char* trans_a, const char* trans_b, Integer m, Integer n, Integer k, const double* alpha,
                   const double* a, Integer lda, const double* b, Integer ldb, const double* beta, double* c,
                   Integer ldc) {
  static constinit RealSymbol symbol("dgemm_");
  fortran_gemm("DGEMM ", 1, symbol.for_caller(__builtin_return_address(0)), trans_a, trans_b, m, n, k, alpha, a,
               lda, b, ldb, beta, c, ldc);
}

KC_API void zgemm_(const char* trans_a, const char* trans_b, Integer m, Integer n, Integer k, const double* alpha,
                   const double* a, Integer lda, const double* b, Integer ldb, const double* beta, double* c,
                   Integer ldc) {
  static constinit RealSymbol symbol("zgemm_");
  fortran_gemm("ZGEMM ", 2, symbol.for_caller(__builtin_return_address(0)), trans_a, trans_b, m, n, k, alpha, a,
               lda, b, ldb, beta, c, ldc);
}

KC_API void dsyrk_(const char* uplo, const char* trans, Integer n, Integer k, const double* alpha, const double* a,
                   Integer lda, const double* beta, double* c, Integer ldc) {
  static constinit RealSymbol symbol("dsyrk_");
  const RealFunction real = symbol.for_caller(__builtin_return_address(0));
  const Part part = part_of(*uplo == 'U' || *uplo == 'u', *uplo == 'L' || *uplo == 'l');
  serve(syrk_call("DSYRK ", Order::kColumnMajor, part, real.read(n), real.read(k), alpha,
                  {a, real.read(lda), operation_of(trans)}, beta, {c, real.read(ldc)}),
        real.as<FortranSyrk>(), uplo, trans, n, k, alpha, a, lda, beta, c, ldc, kLetter, kLetter);
}

// An integer of either width takes one register, or eight bytes of the stack.
KC_API void cblas_dgemm(int order, int trans_a, int trans_b, int64_t m, int64_t n, int64_t k, double alpha,
                        const double* a, int64_t lda, const double* b, int64_t ldb, double beta, double* c,
                        int64_t ldc) {
  static constinit RealSymbol symbol("cblas_dgemm");
  const RealFunction real = symbol.for_caller(__builtin_return_address(0));
  const GemmArguments given{1,
                            order_of(order),
                            real.read(m),
                            real.read(n),
                            real.read(k),
                            &alpha,
                            {a, real.read(lda), operation_of(trans_a)},
                            {b, real.read(ldb), operation_of(trans_b)},
                            &beta,
                            {c, real.read(ldc)}};
  serve(through_cblas(order, gemm_call(__func__, given)), real.as<decltype(cblas_dgemm)>(), order, trans_a, trans_b,
        m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
}

KC_API void cblas_zgemm(int order, int trans_a, int trans_b, int64_t m, int64_t n, int64_t k, const void* alpha,
                        const void* a, int64_t lda, const void* b, int64_t ldb, const void* beta, void* c,
                        int64_t ldc) {
  static constinit RealSymbol symbol("cblas_zgemm");
  const RealFunction real = symbol.for_caller(__builtin_return_address(0));
  const GemmArguments given{2,
                            order_of(order),
                            real.read(m),
                            real.read(n),
                            real.read(k),
                            alpha,
                            {a, real.read(lda), operation_of(trans_a)},
                            {b, real.read(ldb), operation_of(trans_b)},
                            beta,
                            {c, real.read(ldc)}};
  serve(through_cblas(order, gemm_call(__func__, given)), real.as<decltype(cblas_zgemm)>(), order, trans_a, trans_b,
        m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
}

KC_API void cblas_dsyrk(int order, int uplo, int trans, int64_t n, int64_t k, double alpha, const double* a,
                        int64_t lda, double beta, double* c, int64_t ldc) {
  static constinit RealSymbol symbol("cblas_dsyrk");
  const RealFunction real = symbol.for_caller(__builtin_return_address(0));
  const HostCall call =
      syrk_call(__func__, order_of(order), part_of(uplo == kCblasUpper, uplo == kCblasLower), real.read(n),
                real.read(k), &alpha, {a, real.read(lda), operation_of(trans)}, &beta, {c, real.read(ldc)});
  serve(through_cblas(order, call), real.as<decltype(cblas_dsyrk)>(), order, uplo, trans, n, k, alpha, a, lda, beta,
        c, ldc);
}

}  // extern "C"

}  // namespace kernelc::blas
