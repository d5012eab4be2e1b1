// The op `matmul_siblings`. A launch costs a CPU nothing, so the products simply take turns.
#include "backends/common/ops/linear/matmul_siblings.hpp"

#include <algorithm>

#include "backends/cpu/core/step.hpp"

namespace kernelc::cpu {

MakeOperation make_matmul;

namespace {

class MatmulSiblings : public OperationOf<backends::MatmulSiblingsOp> {
 public:
  MatmulSiblings(const Machine& machine, const plugin::Op& op) : OperationOf(machine, op) {
    op_.for_each_product(op,
                         [&](const plugin::Op& product) { products_.push_back(make_matmul(machine, product)); });
  }

  size_t scratch_size(const Launch& launch) const override {
    size_t most = 0;
    for (size_t i = 0; i < products_.size(); ++i)
      most = std::max(most, products_[i]->checked_scratch_size(op_.launch_of(i, launch)));
    return most;
  }

  void run(const Launch& launch) const override {
    for (size_t i = 0; i < products_.size(); ++i) products_[i]->checked_run(op_.launch_of(i, launch));
  }

 private:
  std::vector<std::unique_ptr<Operation>> products_;
};

}  // namespace

std::unique_ptr<Operation> make_matmul_siblings(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<MatmulSiblings>(machine, op);
}

}  // namespace kernelc::cpu
