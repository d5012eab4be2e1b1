#include "bindings/blas/host_call.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <memory>
#include <string>
#include <tuple>
#include <utility>

namespace kernelc::blas {
namespace {

#if !defined(__linux__) || !(defined(__x86_64__) || defined(__aarch64__))
#error "HostCall relies on the calling conventions of Linux on x86-64 and AArch64"
#endif
// So a pointer to a small 64-bit integer serves as one to a 32-bit one.
static_assert(std::endian::native == std::endian::little);

using enum IntegerWidth;

thread_local const void* passed_to = nullptr;

template <class T>
Word word(T* pointer) {
  return reinterpret_cast<Word>(pointer);
}

// Its letters are legal in every routine, and its scalars are 1.
class Probe {
 public:
  Probe(const Entry& entry, int64_t size, int64_t leading) : entry_(entry), size_(size), leading_(leading) {}

  Result run(void* function, const std::array<double*, 3>& matrices, int64_t* info = nullptr) const {
    static constexpr double kOne[2] = {1, 0};
    const bool is_fortran = entry_.interface == Interface::kFortran;
    HostCall call{{1, 1}};
    Word* next = call.words.data();
    const auto add = [&](const void* fortran, Word cblas) { *next++ = is_fortran ? word(fortran) : cblas; };
    Result result{};
    if (has_result_argument) *next++ = word(result.parts);
    if (!is_fortran && !entry_.is_dot()) *next++ = 102;
    for (const Parameter parameter : entry_.family->parameters()) {
      if (entry_.passes_by_value(parameter)) continue;
      using enum Parameter;
      // clang-format off
      switch (parameter) {
        case kSide: add("L", 141); break;
        case kUplo: add("L", 122); break;
        case kTransA: case kTransB: add("N", 111); break;
        case kDiag: add("N", 131); break;
        case kM: case kN: case kK: case kLength: add(&size_, size_); break;
        case kLda: case kLdb: case kLdc: add(&leading_, leading_); break;
        case kA: *next++ = word(matrices[0]); break;
        case kB: *next++ = word(matrices[1]); break;
        case kC: *next++ = word(matrices[2]); break;
        case kPivots: case kInfo: *next++ = word(info); break;
        default: *next++ = word(kOne);
      }
      // clang-format on
    }
    const bool has_last_argument = !is_fortran && entry_.is_dot() && entry_.width() == 2;
    if (has_last_argument) *next = word(result.parts);
    const Result returned = call.pass_to(function);
    return has_result_argument || has_last_argument ? result : returned;
  }

  bool has_result_argument = false;

 private:
  const Entry& entry_;
  int64_t size_;
  int64_t leading_;
};

// The length is 0 whether the first argument or the second is taken for it. A result overwrites the mark.
bool has_result_argument(void* complex_dot) {
  double first[2] = {0, 1};
  const double zeros[2] = {};
  HostCall call;
  call.words.fill(word(zeros));
  call.words[0] = word(first);
  call.pass_to(complex_dot);
  return first[1] == 0;
}

// An empty problem sets info to 0, in 4 bytes or in 8.
IntegerWidth width_by_info(const Entry& entry, void* function) {
  double unused[2] = {};
  int64_t info = -1;
  Probe(entry, 0, 1).run(function, {unused, unused, unused}, &info);
  return info == 0 ? k64 : static_cast<int32_t>(info) == 0 ? k32 : kUnknown;
}

// The length is 1 as a 32-bit integer, and negative, which means empty, as a 64-bit one.
IntegerWidth width_by_ddot(Interface interface, void* ddot) {
  const Entry entry{"ddot", &kDotu, interface, "", false, RealSymbol("")};
  double one = 1;
  return Probe(entry, 1 - (int64_t{1} << 32), 1).run(ddot, {&one, &one}).parts[0] == 0 ? k64 : k32;
}

// The matrices are 2 by 2, with a leading dimension whose lower half is 2. So their second columns are in the page
// of their first ones, or in another that is far away, and the routine's result shows which.
IntegerWidth width_by_leading_dimension(const Entry& entry, void* function, bool has_result_argument) {
  const auto page_bytes = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const auto map_page = [&](uintptr_t hint) {
    void* page =
        mmap(reinterpret_cast<void*>(hint), page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) return std::shared_ptr<double>();
    return std::shared_ptr<double>(static_cast<double*>(page), [=](double* held) { munmap(held, page_bytes); });
  };
  const std::shared_ptr<double> far = map_page(0);
  constexpr int64_t kTries = 8;
  constexpr int64_t kDoubles = 48;
  for (int64_t upper_half = 1; far && upper_half <= kTries; ++upper_half) {
    const uintptr_t wanted = word(far.get()) - (upper_half << 32) * entry.width() * sizeof(double);
    const std::shared_ptr<double> near = map_page(wanted);
    if (word(near.get()) != wanted) continue;
    // Small integers that every routine changes, or sums to another number.
    constexpr double kNear = 2;
    constexpr double kFar = 3;
    std::fill_n(near.get(), kDoubles, kNear);
    std::fill_n(far.get(), kDoubles, kFar);
    Probe probe(entry, 2, 2 + (upper_half << 32));
    probe.has_result_argument = has_result_argument;
    const Result result =
        probe.run(function, {near.get(), near.get() + kDoubles / 3, near.get() + 2 * kDoubles / 3});
    if (entry.is_dot()) {
      const double sum = (result.parts[0] + (entry.width() == 2 ? result.parts[1] : 0)) / entry.width();
      return sum == 2 * kNear * kNear ? k32 : sum == kNear * kNear + kFar * kFar ? k64 : kUnknown;
    }
    if (std::count(far.get(), far.get() + kDoubles, kFar) != kDoubles) return k64;
    return std::count(near.get(), near.get() + kDoubles, kNear) != kDoubles ? k32 : kUnknown;
  }
  return kUnknown;
}

std::string name_of(const char* prefix, Interface interface, const std::string& routine) {
  return prefix + (interface == Interface::kFortran ? routine + '_' : "cblas_" + routine);
}

// For a routine that it lacks, as a BLAS lacks LAPACK's.
IntegerWidth width_of_callers_blas(const char* prefix, const void* caller) {
  for (const Interface interface : {Interface::kFortran, Interface::kCblas}) {
    Entry dgemm{"dgemm", &kGemm, interface, prefix, false, RealSymbol("")};
    const auto examine = [&](void* found) {
      return found != nullptr ? convention_of(dgemm, found, caller) : Convention();
    };
    const IntegerWidth width =
        find_real(name_of(prefix, interface, "dgemm").c_str(), caller, examine).convention.integers;
    if (width != kUnknown) return width;
  }
  return k32;
}

}  // namespace

Result HostCall::invoke(void* function) const {
  return std::apply(
      [&](auto... each) {
        return reinterpret_cast<Result (*)(double, double, decltype(each)...)>(function)(reals[0], reals[1],
                                                                                         each...);
      },
      words);
}

Result HostCall::pass_to(void* function) const {
  const void* outer = std::exchange(passed_to, function);
  const Result result = invoke(function);
  passed_to = outer;
  return result;
}

const void* function_passed_to() { return passed_to; }

Convention convention_of(Entry& entry, void* function, const void* caller) {
  if (function == nullptr) return {entry.is_named_64_bit ? k64 : width_of_callers_blas(entry.prefix, caller)};
  const bool by_argument = entry.returns_complex() && has_result_argument(function);
  if (entry.is_named_64_bit) return {k64, by_argument};
  if (entry.is_lapack()) return {width_by_info(entry, function)};
  if (void* ddot = find_in_library_of(function, name_of(entry.prefix, entry.interface, "ddot").c_str()))
    return {width_by_ddot(entry.interface, ddot), by_argument};
  // The routine may call itself, even from a thread of its own. That call is passed on unread.
  if (entry.being_probed == function && are_in_one_library(function, caller))
    return {.has_result_argument = by_argument, .is_settled = false};
  entry.being_probed = function;
  const IntegerWidth integers = width_by_leading_dimension(entry, function, by_argument);
  entry.being_probed = nullptr;
  return {integers, by_argument};
}

}  // namespace kernelc::blas
