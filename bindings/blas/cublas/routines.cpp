// cuBLAS's FP64 routines. After the handle, each takes the Fortran routine's arguments, by value.
#include "bindings/blas/cublas/serve.hpp"

#include <kernelc/kernelc.hpp>

namespace kernelc::blas::cublas {
namespace {

// What a function's list has beyond the Fortran routine's. A batch's count follows the routine's arguments.
enum class Batch {
  kNone,
  kStrided,  // a stride follows each leading dimension
  kListed,   // each matrix is an array of pointers
};
// In place of a width: a type follows each matrix, and the compute type follows the batch's count.
constexpr int kTyped = 0;

struct Routine {
  std::array<const char*, 2> names;  // real and complex
  const Family& family;
};

constexpr Routine kGemmRoutine{{"cublasDgemm", "cublasZgemm"}, kGemm};
constexpr Routine kSyrkRoutine{{"cublasDsyrk", "cublasZsyrk"}, kSyrk};
constexpr Routine kHerkRoutine{{"", "cublasZherk"}, kHerk};
constexpr Routine kTrsmRoutine{{"cublasDtrsm", "cublasZtrsm"}, kTrsm};
constexpr Routine kGemvRoutine{{"cublasDgemv", "cublasZgemv"}, kGemv};

// One argument: a number or an address.
struct Word {
  Word(int value) : number(value) {}
  Word(int64_t value) : number(value) {}
  Word(const void* value) : address(value) {}

  // For an option that has the codes 0 and 1.
  std::optional<bool> is(int code) const {
    return number == 0 || number == 1 ? std::optional(number == code) : std::nullopt;
  }

  int64_t number = 0;
  const void* address = nullptr;
};

struct Given : Arguments {
  Given(const Family& family, int fixed_width, Batch batch, const Word* next) {
    width = fixed_width;
    int matrices = 0;
    const auto pointer = [&](const Word& word) {
      has_null = has_null || word.address == nullptr;
      return word.address;
    };
    const auto matrix = [&](MatrixArgument& argument, const Word& word) {
      argument.data = pointer(word);
      if (fixed_width != kTyped) return;
      const int own = width_of(next++->number);
      width = matrices++ == 0 || own == width ? own : 0;
    };
    const auto leading = [&](MatrixArgument& argument, const Word& word) {
      argument.leading = word.number;
      if (batch == Batch::kStrided) argument.batch_stride = next++->number;
    };
    for (const Parameter parameter : family.parameters()) {
      const Word& word = *next++;
      using enum Parameter;
      // clang-format off
      switch (parameter) {
        case kSide: is_left = word.is(0); break;
        case kUplo: is_lower = word.is(0); break;
        case kDiag: has_unit_diagonal = word.is(1); break;
        case kTransA: trans_a = operation_of(word.number); break;
        case kTransB: trans_b = operation_of(word.number); break;
        case kM: m = word.number; break;
        case kN: n = word.number; break;
        case kK: k = word.number; break;
        case kAlpha: case kRealAlpha: alpha.data = static_cast<const double*>(pointer(word)); break;
        case kBeta: case kRealBeta: beta.data = static_cast<const double*>(pointer(word)); break;
        case kA: matrix(a, word); break;
        case kB: matrix(b, word); break;
        case kC: matrix(c, word); break;
        case kLda: leading(a, word); break;
        case kLdb: leading(b, word); break;
        case kLdc: leading(c, word); break;
        default: break;
      }
      // clang-format on
    }
    const auto has = [&](Parameter each) { return std::ranges::count(family.parameters(), each) > 0; };
    alpha.width = has(Parameter::kAlpha) ? width : 1;
    beta.width = has(Parameter::kBeta) ? width : 1;
    if (batch != Batch::kNone) batches = next++->number;
    if (fixed_width == kTyped) compute_type = next->number;
  }

  int64_t batches = 1;
  int64_t compute_type = kComputeF64;
  bool has_null = false;
};

// What is illegal, is not on FP64, or has nothing to multiply, is left to cuBLAS.
Outcome offer(const Routine& routine, int width, Batch batch, const void* caller, void* handle,
              std::initializer_list<Word> words) {
  static constinit RealSymbol stream_getter("cublasGetStream_v2");
  static constinit RealSymbol mode_getter("cublasGetPointerMode_v2");
  const Given given(routine.family, width, batch, words.begin());
  if (given.width == 0 || given.has_null || handle == nullptr) return Outcome::kDeclined;
  auto [call, illegal] = routine.family.describe(given);
  call.batches = given.batches;
  if (illegal != 0 || !has_terms(call)) return Outcome::kDeclined;
  const char* const name = routine.names.at(given.width - 1);
  if (given.compute_type != kComputeF64) return pass_on(name, call, kOtherComputeType);

  auto* const get_stream = stream_getter.for_caller(caller).as<int(void*, void**)>();
  auto* const get_pointer_mode = mode_getter.for_caller(caller).as<int(void*, int*)>();
  void* stream = nullptr;
  int pointer_mode = kScalarsOnHost;
  if (get_stream == nullptr || get_pointer_mode == nullptr || get_stream(handle, &stream) != kSuccess ||
      get_pointer_mode(handle, &pointer_mode) != kSuccess)
    return pass_on(name, call, "its handle's stream and pointer mode can't be read");
  call.has_scalars_on_device = pointer_mode == kScalarsOnDevice;
  if (has_zero_alpha(call)) return Outcome::kDeclined;
  if (batch != Batch::kListed) return offer_on_stream(name, call, stream);
  // A solve's result is its argument b.
  const Staging lists = call.is_product() ? Staging{given.a.data, given.b.data, given.c.data}
                                          : Staging{given.a.data, nullptr, given.b.data};
  return offer_staged(name, call, lists, stream);
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and lists.
#define KC_FUNCTION(name, routine, width, batch, parameters, ...)                                           \
  extern "C" KC_API int name(void* handle, parameters) {                                                    \
    static constinit RealSymbol symbol(#name);                                                              \
    const void* const caller = __builtin_return_address(0);                                                 \
    return serve(                                                                                           \
        symbol, caller, [&] { return offer(routine, width, Batch::batch, caller, handle, {__VA_ARGS__}); }, \
        handle, __VA_ARGS__);                                                                               \
  }

// Each function has one form with int for its sizes, and one with int64_t.
#define KC_BOTH_SIZES(name, routine, width, batch, PARAMETERS, ...)      \
  KC_FUNCTION(name, routine, width, batch, PARAMETERS(int), __VA_ARGS__) \
  KC_FUNCTION(name##_64, routine, width, batch, PARAMETERS(int64_t), __VA_ARGS__)

#define KC_D_AND_Z(stem, routine, ...)                  \
  KC_BOTH_SIZES(cublasD##stem, routine, 1, __VA_ARGS__) \
  KC_BOTH_SIZES(cublasZ##stem, routine, 2, __VA_ARGS__)

using In = const void*;
using Out = void*;

#define KC_GEMM_HEAD(Size) int trans_a, int trans_b, Size m, Size n, Size k, In alpha
#define KC_GEMM(Size) KC_GEMM_HEAD(Size), In a, Size lda, In b, Size ldb, In beta, Out c, Size ldc
#define KC_GEMM_LISTED(Size) KC_GEMM(Size), Size batches
#define KC_GEMM_STRIDED(Size)                                                                             \
  KC_GEMM_HEAD(Size), In a, Size lda, int64_t a_stride, In b, Size ldb, int64_t b_stride, In beta, Out c, \
      Size ldc, int64_t c_stride, Size batches
KC_D_AND_Z(gemm_v2, kGemmRoutine, kNone, KC_GEMM, trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc)
KC_D_AND_Z(gemmBatched, kGemmRoutine, kListed, KC_GEMM_LISTED, trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb,
           beta, c, ldc, batches)
KC_D_AND_Z(gemmStridedBatched, kGemmRoutine, kStrided, KC_GEMM_STRIDED, trans_a, trans_b, m, n, k, alpha, a, lda,
           a_stride, b, ldb, b_stride, beta, c, ldc, c_stride, batches)

#define KC_TYPED(Size) \
  KC_GEMM_HEAD(Size), In a, int a_type, Size lda, In b, int b_type, Size ldb, In beta, Out c, int c_type, Size ldc
#define KC_EX(Size) KC_TYPED(Size), int compute_type, int algorithm
#define KC_EX_LISTED(Size) KC_TYPED(Size), Size batches, int compute_type, int algorithm
#define KC_EX_STRIDED(Size)                                                                                       \
  KC_GEMM_HEAD(Size), In a, int a_type, Size lda, int64_t a_stride, In b, int b_type, Size ldb, int64_t b_stride, \
      In beta, Out c, int c_type, Size ldc, int64_t c_stride, Size batches, int compute_type, int algorithm
KC_BOTH_SIZES(cublasGemmEx, kGemmRoutine, kTyped, kNone, KC_EX, trans_a, trans_b, m, n, k, alpha, a, a_type, lda, b,
              b_type, ldb, beta, c, c_type, ldc, compute_type, algorithm)
KC_BOTH_SIZES(cublasGemmBatchedEx, kGemmRoutine, kTyped, kListed, KC_EX_LISTED, trans_a, trans_b, m, n, k, alpha, a,
              a_type, lda, b, b_type, ldb, beta, c, c_type, ldc, batches, compute_type, algorithm)
KC_BOTH_SIZES(cublasGemmStridedBatchedEx, kGemmRoutine, kTyped, kStrided, KC_EX_STRIDED, trans_a, trans_b, m, n, k,
              alpha, a, a_type, lda, a_stride, b, b_type, ldb, b_stride, beta, c, c_type, ldc, c_stride, batches,
              compute_type, algorithm)

#define KC_SYRK(Size) int uplo, int trans, Size n, Size k, In alpha, In a, Size lda, In beta, Out c, Size ldc
KC_D_AND_Z(syrk_v2, kSyrkRoutine, kNone, KC_SYRK, uplo, trans, n, k, alpha, a, lda, beta, c, ldc)
KC_BOTH_SIZES(cublasZherk_v2, kHerkRoutine, 2, kNone, KC_SYRK, uplo, trans, n, k, alpha, a, lda, beta, c, ldc)

#define KC_TRSM(Size) \
  int side, int uplo, int trans, int diag, Size m, Size n, In alpha, In a, Size lda, Out b, Size ldb
#define KC_TRSM_LISTED(Size) KC_TRSM(Size), Size batches
KC_D_AND_Z(trsm_v2, kTrsmRoutine, kNone, KC_TRSM, side, uplo, trans, diag, m, n, alpha, a, lda, b, ldb)
KC_D_AND_Z(trsmBatched, kTrsmRoutine, kListed, KC_TRSM_LISTED, side, uplo, trans, diag, m, n, alpha, a, lda, b, ldb,
           batches)

#define KC_GEMV(Size) \
  int trans, Size m, Size n, In alpha, In a, Size lda, In x, Size incx, In beta, Out y, Size incy
#define KC_GEMV_LISTED(Size) KC_GEMV(Size), Size batches
#define KC_GEMV_STRIDED(Size)                                                                               \
  int trans, Size m, Size n, In alpha, In a, Size lda, int64_t a_stride, In x, Size incx, int64_t x_stride, \
      In beta, Out y, Size incy, int64_t y_stride, Size batches
KC_D_AND_Z(gemv_v2, kGemvRoutine, kNone, KC_GEMV, trans, m, n, alpha, a, lda, x, incx, beta, y, incy)
KC_D_AND_Z(gemvBatched, kGemvRoutine, kListed, KC_GEMV_LISTED, trans, m, n, alpha, a, lda, x, incx, beta, y, incy,
           batches)
KC_D_AND_Z(gemvStridedBatched, kGemvRoutine, kStrided, KC_GEMV_STRIDED, trans, m, n, alpha, a, lda, a_stride, x,
           incx, x_stride, beta, y, incy, y_stride, batches)
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace kernelc::blas::cublas
