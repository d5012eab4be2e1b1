// Writes patches of floats to a scaled output: FP8 data, and a scale for each block.
#pragma once

#include "backends/cpu/core/patches.hpp"
#include "backends/cpu/ops/core/row_kernels.hpp"

namespace kernelc::cpu {

class ScaledWriter {
 public:
  ScaledWriter(const Machine& machine, const backends::ScaledOutput& how, const kc_operand& data,
               const kc_operand& scales);

  void add_to(Axes& axes);

  // For blocks along the rows. The patch starts a block, and ends one or the row.
  void write_blocks(const Patch& patch, Handed values) const;
  // For larger blocks. It returns the multiplier of the block that starts at that place.
  float write_scale(const Place& first, float largest) const;
  void write_scaled(const Patch& patch, Handed values, float multiplier) const;

 private:
  template <class Convert>
  void write(const Patch& patch, Handed values, const Convert& convert) const;
  Place block_of(Place place) const;

  const RowKernels& kernels_;
  const backends::ScaledOutput& how_;
  Strided data_;
  Strided scales_;
};

}  // namespace kernelc::cpu
