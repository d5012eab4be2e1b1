// A bandwidth-bound kernel is instantiated with each policy of device/addressing.cuh. This picks one for a launch.
#pragma once

#include <optional>

#include "backends/common/axes.hpp"
#include "backends/common/fusion/scaled_output.hpp"
#include "backends/cuda/device/row_arguments.hpp"

namespace kernelc::cuda {

// Whether a launch may take its aligned kernel. It is told of each tensor, after the axes are merged.
class AlignedCheck {
 public:
  // For a kernel that has the last `rank` axes, and takes `run` elements along the last at a time. A rank of
  // 0 says that there is no such kernel.
  AlignedCheck(const backends::Axes::Sizes& sizes, int rank, int run);

  // A tensor that moves in runs.
  AlignedCheck& runs(const backends::Strided& tensor, kc_element element);
  // One that is read or written an element at a time, with one element for each block of places.
  AlignedCheck& elements(const backends::Strided& tensor, kc_element element,
                         const backends::Axes::Sizes& blocks = kSinglePlaces);
  AlignedCheck& expr(const backends::ExprArguments& arguments, const backends::ExprSlots& slots);
  // Nothing, if `how` says that there is no scaled output.
  AlignedCheck& scaled(const ScaledTensors& tensors, const backends::ScaledOutput& how, const backends::Axes& axes);

  bool holds() const { return holds_; }

 private:
  static constexpr backends::Axes::Sizes kSinglePlaces{1, 1, 1, 1, 1, 1, 1, 1};

  backends::Axes::Sizes sizes_;
  int run_;
  bool holds_;
};

// Whether kernels that evaluate it get an aligned instantiation. Computed coordinates take 64 bits, and beside a
// long fused expression the addresses cost too little to be worth a second copy of it.
bool suits_aligned_kernel(const backends::FusedExpr& expr);

// The source of `Traits`, with these members, and of `AlignedTraits`, which replaces some, if they are given.
std::string traits_source(std::string_view members, const std::optional<std::string>& aligned_members);

}  // namespace kernelc::cuda
