// The factorisations' peer: cuSOLVER, on the default stream, in native FP64. It is opened at run time, so that the
// other benchmarks run on a machine that lacks it. Failures throw.
#pragma once

#include <cusolverDn.h>

#include <functional>
#include <kernelc/kernelc.hpp>
#include <memory>

namespace kernelc::bench {

class Cusolver {
 public:
  explicit Cusolver(const Device& device);

  // Each gives a way to queue the factorisation of a column-major n × n matrix, in place. Pivots count from 1.
  std::function<void()> lu(int64_t n, double* a, int64_t* pivots, int* status) const;
  std::function<void()> lower_cholesky(int64_t n, double* a, int* status) const;

 private:
  Device device_;
  std::shared_ptr<cusolverDnContext> handle_;
  std::shared_ptr<cusolverDnParams> parameters_;
};

}  // namespace kernelc::bench
