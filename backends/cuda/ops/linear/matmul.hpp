// The launcher of `matmul`. `matmul_siblings` has one for each of its products.
#pragma once

#include "backends/common/fusion/expr_slots.hpp"
#include "backends/cuda/ops/linear/matmul_operand.hpp"

namespace kernelc::cuda {

// Takes the job of each pair of panels, once they are in place.
class MatmulStarter {
 public:
  virtual ~MatmulStarter() = default;
  virtual void start(const MatmulArguments& job, int64_t passes) = 0;
};

class Matmul : public OperationOf<backends::MatmulOp> {
 public:
  // The last three are as MatmulKernels takes them.
  Matmul(const Target& target, const plugin::Op& source, const std::string& folder, const std::string& stem,
         int sibling_epilogues);

  TranslationUnit unit() const override;
  void check_limits(const Launch& launch) const override { MatmulKernels::require_short_k(launch.sizes.k); }
  size_t scratch_size(const Launch& launch) const override;
  std::vector<plugin::Variant> variants(const Launch& launch, int multiprocessors) const override;
  void launch(const Launch& launch, Queue& queue) const override;

  // It packs operands on the queue, and leaves the products to `starter`.
  void launch_through(MatmulStarter& starter, const Launch& launch, Queue& queue) const;
  bool packs(const Launch& launch) const;
  // The start of the scratch. A launch that packs nothing uses no more.
  static int64_t split_room(const Launch& launch);
  // It is the same for every tile, so that all give the same bits.
  SplitTerms split_for(const Launch& launch, int64_t multiprocessors) const;
  const MatmulKernels& kernels() const { return kernels_; }

 private:
  // What all panels have in common.
  MatmulArguments arguments_of(const Launch& launch, int64_t multiprocessors) const;
  // Adds the rest for the panels that are in place, and returns the number of passes.
  int64_t complete(MatmulArguments& job, const MatmulOperand& a, const MatmulOperand& b, const Launch& launch,
                   Queue& queue) const;

  MatmulKernels kernels_;
  backends::ExprSlots slots_;
};

}  // namespace kernelc::cuda
