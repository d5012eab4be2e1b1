// A call through the Fortran or the C interface, as the machine passes it.
//
// On x86-64 and AArch64, integers and pointers each take a word, in one sequence of registers and stack, and
// doubles take registers of their own. So one function type serves every routine, at either width of integer, and a
// call reaches the real library as it came.
#pragma once

#include <array>
#include <cstdint>

#include "bindings/blas/families.hpp"
#include "bindings/blas/real_library.hpp"

namespace kernelc::blas {

enum class Interface { kFortran, kCblas };

// An exported name.
struct Entry {
  const char* routine;  // such as "dgemm"
  const Family* family;
  Interface interface;
  const char* prefix;    // of its library's names
  bool is_named_64_bit;  // if not, its integers may have either width
  RealSymbol symbol;
  std::atomic<void*> being_probed = nullptr;

  int width() const { return routine[0] == 'z' ? 2 : 1; }
  bool is_dot() const { return family == &kDotu || family == &kDotc; }
  bool is_lapack() const { return family->parameters().back() == Parameter::kInfo; }
  bool returns_complex() const { return is_dot() && width() == 2 && interface == Interface::kFortran; }
  // Of CBLAS's real scalars.
  bool passes_by_value(Parameter parameter) const {
    using enum Parameter;
    const bool is_real = parameter == kRealAlpha || parameter == kRealBeta ||
                         (width() == 1 && (parameter == kAlpha || parameter == kBeta));
    return is_real && interface == Interface::kCblas;
  }
};

// It comes back in the registers of a double, or of a complex one.
struct Result {
  double parts[2];
};

using Word = uintptr_t;

struct HostCall {
  std::array<double, 2> reals{};
  // Fortran passes the length of each string after the other arguments. C programs often leave those out, so the
  // words that were not read are 1. gemmt has the most: 13 arguments and 3 lengths.
  std::array<Word, 16> words{1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};

  Result invoke(void* function) const;
  // Whatever the function calls of this library meanwhile, on this thread, is passed on too. So it must return,
  // which an error handler need not.
  Result pass_to(void* function) const;
};

// The real function that this thread is in, or null.
const void* function_passed_to();

// Learns how the function is called, by calling it or its library's ddot. With no function, the caller's BLAS
// decides.
Convention convention_of(Entry& entry, void* function, const void* caller);

}  // namespace kernelc::blas
