// Small arrays for tests, and a matcher for faults.
#pragma once

#include <gmock/gmock.h>

#include <limits>
#include <vector>

#include "tools/kernelc/formats/convert.hpp"
#include "tools/kernelc/formats/fault.hpp"

namespace kernelc::formats {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <class T = double>
Dense array_of(const Shape& shape, const std::vector<T>& values, Dtype dtype = Dtype::kF64) {
  Dense array = zeros(dtype, shape);
  std::ranges::copy(values, array.elements<T>().begin());
  return array;
}

inline std::vector<double> values_of(const Dense& array) {
  const Dense wide = convert(array, Dtype::kF64);
  return {wide.elements<double>().begin(), wide.elements<double>().end()};
}

// The message of the fault that the work must end in.
template <class Work>
std::string fault_of(const Work& work) {
  try {
    work();
  } catch (const Fault& fault) {
    return fault.what();
  }
  return "no fault";
}

}  // namespace kernelc::formats
