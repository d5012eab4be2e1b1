// The GPU benchmarks' peers: cuBLAS and cuBLASLt, on the default stream. Failures throw.
#pragma once

#include <cublasLt.h>
#include <cublas_v2.h>

#include <functional>
#include <kernelc/kernelc.hpp>
#include <memory>
#include <vector>

namespace kernelc::bench {

class Cublas {
 public:
  explicit Cublas(const Device& device);

  // Whether both the headers and the library have FP64 emulation, which cuts operands into int8 slices.
  bool can_emulate() const { return can_emulate_; }

  // c = a · b, all row-major and n × n. An entry has 2 parts if it is complex.
  void multiply(int n, int parts, const void* a, const void* b, void* c, bool emulated) const;

  // cuBLASLt's best few ways to queue an n × n int8 product with int32 sums, both factors having their terms
  // adjacent.
  std::vector<std::function<void()>> int8_products(int n, const void* a, const void* b, void* c) const;

 private:
  std::shared_ptr<cublasContext> handle_;
  std::shared_ptr<cublasLtContext> light_handle_;
  std::shared_ptr<void> workspace_;
  bool can_emulate_ = false;
};

}  // namespace kernelc::bench
