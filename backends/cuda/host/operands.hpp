// From a launch's operands to the views that kernels take.
#pragma once

#include <initializer_list>

#include "backends/cuda/host/operation.hpp"

namespace kernelc::cuda {

// Throws if no memory could be that large.
size_t size_product(std::initializer_list<int64_t> factors);

template <class T>
T* data_of(const kc_operand& operand) {
  return static_cast<T*>(operand.data);
}

// The rows of all matrices of a batch.
inline int64_t all_rows(const kc_operand& operand) { return size_product({operand.shape[0], operand.shape[1]}); }

inline Extent extent_of(const kc_operand& operand) {
  return {operand.shape[0], operand.shape[1], operand.shape[2]};
}

// Of a complex tensor it gives the real parts. Each imaginary part is the double after its real one.
Matrices matrices_of(const kc_operand& operand);

// For a launch with the output `out` and the optional input `c`.
template <class Launch>
Results results_of(const Launch& launch, const numerics::Epilogue& epilogue,
                   const numerics::Triangle& triangle = {}) {
  return {extent_of(launch.out), matrices_of(launch.out), launch.c != nullptr ? matrices_of(*launch.c) : Matrices{},
          epilogue, triangle};
}

// Null if the launch counts nothing.
inline uint64_t* counter_of(const kc_launch& launch, kc_counter counter) {
  return launch.counters == nullptr ? nullptr : launch.counters + counter;
}

}  // namespace kernelc::cuda
