#include "bindings/blas/host.hpp"

#include <fmt/format.h>
#include <kernelc/kernelc.h>

#include <cctype>
#include <cstring>

#include "bindings/blas/router.hpp"

// A program may have handlers of its own.
extern "C" KC_API __attribute__((weak)) void xerbla_(const char* routine, const void* place, size_t routine_length);
extern "C" KC_API __attribute__((weak)) void cblas_xerbla(int64_t place, const char* routine, const char* format,
                                                          ...);

namespace kernelc::blas {
namespace {

constexpr int kCblasRowMajor = 101;
constexpr int kCblasColumnMajor = 102;

// CBLAS has the order before all other arguments, and a complex dot's result after them.
bool has_order(const Entry& entry) { return entry.interface == Interface::kCblas && !entry.is_dot(); }
bool has_result_last(const Entry& entry) {
  return entry.interface == Interface::kCblas && entry.is_dot() && entry.width() == 2;
}

size_t word_count(const Entry& entry, const Convention& convention) {
  const auto is_word = [&](Parameter parameter) { return !entry.passes_by_value(parameter); };
  return std::ranges::count_if(entry.family->parameters(), is_word) +
         (has_order(entry) || has_result_last(entry) || convention.has_result_argument ? 1 : 0);
}

// The description points into the call and the result.
class Decoder {
 public:
  Decoder(const Entry& entry, const Convention& convention, const HostCall& call)
      : entry_(entry), convention_(convention), words_(call.words.data()), reals_(call.reals.data()) {}

  Description describe(Result& result) {
    Arguments given{.width = entry_.width()};
    if (entry_.is_dot()) given.c.data = convention_.has_result_argument ? pointer() : result.parts;
    const int order = has_order(entry_) ? static_cast<int>(*words_++) : kCblasColumnMajor;
    if (order == kCblasRowMajor) given.order = Order::kRowMajor;
    for (const Parameter parameter : entry_.family->parameters()) read(parameter, given);
    if (has_result_last(entry_)) given.c.data = pointer();
    Description description = entry_.family->describe(given);
    if (description.illegal != 0 && has_order(entry_)) ++description.illegal;
    if (order != kCblasRowMajor && order != kCblasColumnMajor) description.illegal = 1;
    return description;
  }

 private:
  void read(Parameter parameter, Arguments& given) {
    using enum Parameter;
    // clang-format off
    switch (parameter) {
      case kSide: given.is_left = is_first_of(option("LR", 141)); break;
      case kUplo: given.is_lower = is_second_of(option("UL", 121)); break;
      case kDiag: given.has_unit_diagonal = is_second_of(option("NU", 131)); break;
      case kTransA: given.trans_a = operation(); break;
      case kTransB: given.trans_b = operation(); break;
      case kM: given.m = integer(); break;
      case kN: given.n = integer(); break;
      case kK: case kLength: given.k = integer(); break;
      case kAlpha: case kRealAlpha: given.alpha = scalar(parameter, parameter == kAlpha); break;
      case kBeta: case kRealBeta: given.beta = scalar(parameter, parameter == kBeta); break;
      case kA: given.a.data = pointer(); break;
      case kB: given.b.data = pointer(); break;
      case kC: given.c.data = pointer(); break;
      case kLda: given.a.leading = integer(); break;
      case kLdb: given.b.leading = integer(); break;
      case kLdc: given.c.leading = integer(); break;
      case kPivots: given.pivots = integers(); break;
      case kInfo: given.info = integers(); break;
      case kNone: break;
    }
    // clang-format on
  }

  void* pointer() { return reinterpret_cast<void*>(*words_++); }
  Integers integers() { return {pointer(), convention_.integers == IntegerWidth::k64}; }

  // A 32-bit integer comes with anything in the upper half of its word.
  int64_t integer() {
    if (entry_.interface == Interface::kFortran) return integers()[0];
    const auto whole = static_cast<int64_t>(*words_++);
    return convention_.integers == IntegerWidth::k64 ? whole : static_cast<int32_t>(whole);
  }

  Scalar scalar(Parameter parameter, bool is_like_entries) {
    if (entry_.passes_by_value(parameter)) return {reals_++};
    return {static_cast<const double*>(pointer()), is_like_entries ? entry_.width() : 1};
  }

  // Fortran has a letter, in either case, and CBLAS numbers that follow one another.
  std::optional<size_t> option(std::string_view letters, uint32_t first_number) {
    const size_t index = entry_.interface == Interface::kFortran
                             ? letters.find(static_cast<char>(*static_cast<const char*>(pointer()) & ~0x20))
                             : static_cast<uint32_t>(*words_++) - first_number;
    return index < letters.size() ? std::optional(index) : std::nullopt;
  }
  static std::optional<bool> is_first_of(std::optional<size_t> index) {
    return index ? std::optional(index == 0) : std::nullopt;
  }
  static std::optional<bool> is_second_of(std::optional<size_t> index) {
    return index ? std::optional(index == 1) : std::nullopt;
  }
  std::optional<Operation> operation() {
    const std::optional<size_t> index = option("NTCR", 111);
    return index ? std::optional(static_cast<Operation>(*index)) : std::nullopt;
  }

  const Entry& entry_;
  const Convention& convention_;
  const Word* words_;
  const double* reals_;
};

void report_illegal(const Entry& entry, const Description& description) {
  const int64_t place = description.illegal;
  if (entry.is_lapack()) description.call.status.set(0, -place);
  std::string name = fmt::format("cblas_{}", entry.routine);
  if (entry.interface == Interface::kFortran) {
    name = fmt::format("{:6}", entry.routine);
    std::ranges::transform(name, name.begin(), [](char letter) { return static_cast<char>(std::toupper(letter)); });
    if (xerbla_ != nullptr) return xerbla_(name.c_str(), &place, name.size());
  } else if (cblas_xerbla != nullptr) {
    return cblas_xerbla(place, name.c_str(), "");
  }
  fmt::print(stderr, " ** On entry to {} parameter number {:2} had an illegal value\n", name, place);
}

// LAPACK doesn't check them, and would swap rows that are not there.
int place_of_bad_pivots(const Entry& entry, const Call& call) {
  for (int64_t row = 0; row < call.pivot_count() && !call.factors && !call.c.is_empty(); ++row) {
    if (call.pivots[row] >= 1 && call.pivots[row] <= call.a.rows) continue;
    const std::span parameters = entry.family->parameters();
    return static_cast<int>(std::ranges::find(parameters, Parameter::kPivots) - parameters.begin()) + 1;
  }
  return 0;
}

// From 1, or 0 if there is none.
int64_t first_zero_on_diagonal(const Call& call) {
  for (int64_t row = 0; row < call.a.rows && !call.a.unit_diagonal; ++row) {
    if (Scalar{call.a.at(row, row), call.width}.equals(0)) return row + 1;
  }
  return 0;
}

// Says whether the call is done with.
bool settle(const Entry& entry, Call call, HostOffer offer) {
  if (entry.is_lapack()) {
    const int64_t info = entry.family == &kTrtrs ? first_zero_on_diagonal(call) : 0;
    call.status.set(0, info);
    if (info != 0) return true;
  }
  return !call.simplify() || offer_on_host(entry.routine, call, offer) == Outcome::kDone;
}

}  // namespace

Result serve(Entry& entry, const void* caller, std::array<double, 2> reals, va_list words) {
  // The real routine may have jumped here, so the address to return to says nothing of it.
  const void* const within = function_passed_to();
  if (within != nullptr) caller = within;
  const auto examine = [&](void* function) { return convention_of(entry, function, caller); };
  const auto [real, convention] = entry.symbol.for_caller(caller, std::ref(examine));
  HostCall call{reals};
  for (Word& word : std::span(call.words).first(word_count(entry, convention))) word = va_arg(words, Word);

  const HostOffer offer{.has_real = real != nullptr, .is_on_vectors = entry.family == &kGemv || entry.is_dot()};
  if (offer.has_real) {
    // The reference CBLAS calls the Fortran routines, and LAPACK calls BLAS. They finish what was passed on.
    if (within != nullptr || !convention.is_settled || (offer.is_on_vectors && ignores_vectors()))
      return call.invoke(real);
    if (convention.integers == IntegerWidth::kUnknown) {
      pass_on(entry.routine, {}, "the width of its library's integers could not be learnt");
      return call.pass_to(real);
    }
  }
  Result result{};
  Description description = Decoder(entry, convention, call).describe(result);
  if (description.illegal == 0) description.illegal = place_of_bad_pivots(entry, description.call);
  if (description.illegal == 0) return settle(entry, description.call, offer) ? result : call.pass_to(real);
  // The real library has its own way to report it.
  if (offer.has_real) return call.invoke(real);
  report_illegal(entry, description);
  return result;
}

}  // namespace kernelc::blas
