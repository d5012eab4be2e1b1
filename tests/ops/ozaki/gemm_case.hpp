// Runs one product through the public API, in any layout, and checks it against its contract.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <optional>
#include <string>

#include "tests/support/matrix.hpp"

namespace kernelc::testing {

// How a batch of matrices lies in memory.
struct Layout {
  std::array<int, 3> order{0, 1, 2};  // the axes, from the slowest to the fastest
  int step = 1;                       // between neighbours on the fastest axis
  int padding = 0;                    // before the first element, and after each run
  std::array<bool, 3> reversed{};
};

struct GemmCase {
  std::string fp64;
  std::string contract;  // "standard", "exact", or a number of bits
  // Rows are stacked over the batch. Both factors have the summed axis last.
  Matrix a;
  Matrix b;
  int64_t batch = 1;
  double alpha = 1;
  double beta = 0;  // if it isn't 0, the result is written over c
  Matrix c{0, 0};
  std::array<Layout, 3> layouts{};  // of a as [batch, m, k], of b as [batch, k, n], and of the result
  uint64_t workspace_limit = 0;
  std::optional<int> bound;  // the factor, 0 or 1, that is bound and prepared before the call
};

struct GemmOutcome {
  Matrix result{0, 0};
  int64_t launches = 0;
  uint64_t workspace_bytes = 0;
  int moduli = 0;
  double fallback_fraction = 0;
  std::string kernels;  // their names, a line for each step
};

// An empty backend is the configured one. It fails the test if memory around the result is written.
GemmOutcome run(const GemmCase& gemm, const std::string& backend = {});

// Runs it and checks every entry: by MPFR where that is affordable, and else against the CPU plugin as well.
GemmOutcome run_and_check(const GemmCase& gemm);

}  // namespace kernelc::testing
