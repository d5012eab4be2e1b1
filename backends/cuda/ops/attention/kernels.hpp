// The kernels that an attention is compiled with, and which of them takes a launch.
#pragma once

#include "backends/common/ops/attention/attention.hpp"
#include "backends/cuda/host/operation.hpp"
#include "backends/cuda/ops/attention/arguments.hpp"

namespace kernelc::cuda {

class AttentionKernels {
 public:
  AttentionKernels(const Target& target, const backends::AttentionOp& op);

  TranslationUnit unit() const;

  // These are places in the unit.
  size_t choose(const AttentionArguments& job, int64_t sequence_rows, bool fits_tma) const;
  size_t merger() const { return shapes_.size(); }
  size_t surveyor() const { return shapes_.size() + 1; }
  const AttentionShape& shape(size_t kernel) const { return shapes_.at(kernel); }

  // The keys of one of that kernel's tiles, and the fewest of any kernel's.
  int tile_keys(const AttentionShape& shape) const;
  int fewest_tile_keys() const;

 private:
  void add(int64_t d, int64_t dv, int rows, bool by_tma);
  Kernel cache_kernel(const AttentionShape& shape) const;

  MainLoop loop_;
  AttentionInputs inputs_;
  kc_element cache_;  // the format of an FP8 cache, or none
  bool has_bias_;
  std::string features_;                // the source of AttentionFeatures
  std::vector<AttentionShape> shapes_;  // the first that can take a launch is the best
};

}  // namespace kernelc::cuda
