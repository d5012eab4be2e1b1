// Every simd/*.cpp is compiled once for each path, and defines one table of kernels in that path's namespace:
//
//   KC_TABLE_OF_EACH_PATH(RowKernels, row_kernels)    in a header, after the struct, within kernelc::cpu
//   extern constexpr RowKernels kRowKernels{...};     in ops/core/simd/rows.cpp, within kernelc::cpu::KC_PATH
//   row_kernels(machine).sum(...)                     in the op
#pragma once

#include "backends/cpu/core/machine.hpp"

#ifdef __x86_64__
#define KC_TABLE_NAMED(name, table) \
  ((name) == "avx512" ? avx512::table : (name) == "avx2" ? avx2::table : portable::table)
#else
#define KC_TABLE_NAMED(name, table) portable::table
#endif

// NOLINTBEGIN(bugprone-macro-parentheses)
#define KC_TABLE_OF_EACH_PATH(Table, function)                            \
  namespace portable {                                                    \
  extern const Table k##Table;                                            \
  }                                                                       \
  namespace avx2 {                                                        \
  extern const Table k##Table;                                            \
  }                                                                       \
  namespace avx512 {                                                      \
  extern const Table k##Table;                                            \
  }                                                                       \
  inline const Table& function([[maybe_unused]] const Machine& machine) { \
    return KC_TABLE_NAMED(machine.path.name, k##Table);                   \
  }
// NOLINTEND(bugprone-macro-parentheses)
