// Moves a host's operands to a device and back, once each.
#pragma once

#include <kernelc/kernelc.hpp>

#include "bindings/blas/call.hpp"

namespace kernelc::blas {

// A device that works in host memory reads the inputs where they are. It too writes a copy of any output that the
// result depends on, so that someone else can start again if it fails.
class Copies {
 public:
  Copies(const Device& device, const Call& on_host);

  size_t bytes() const { return doubles_ * sizeof(double); }
  // Gives the call as the device is to run it.
  Call upload(double* memory) const;
  // If it throws, whatever the result depends on is as it was.
  void download(const double* memory) const;

 private:
  static constexpr int64_t kInPlace = -1;

  int64_t reserve(int64_t doubles);

  const Device& device_;
  const Call& on_host_;
  bool shares_memory_;
  bool b_is_transposed_a_;
  int64_t doubles_ = 0;
  // Where each copy starts. The outputs come last.
  int64_t b_ = kInPlace;
  int64_t a_ = kInPlace;
  int64_t c_ = kInPlace;
  int64_t integers_ = kInPlace;  // the status, and then the pivots
};

}  // namespace kernelc::blas
