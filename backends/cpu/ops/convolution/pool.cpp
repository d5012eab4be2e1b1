// The op `pool`.
#include "backends/cpu/ops/convolution/channelwise.hpp"

namespace kernelc::cpu {
namespace {

using backends::PoolOp;
using backends::ops::PoolKind;

class Pool : public OperationOf<PoolOp> {
 public:
  using OperationOf::OperationOf;

  size_t scratch_size(const Launch& launch) const override {
    return kernel_.scratch_size(PoolOp::result_shape(launch));
  }

  void run(const Launch& launch) const override {
    kernel_.run(launch, {launch.x, nullptr, PoolOp::result_shape(launch),
                         op_.kind == PoolKind::kMax ? Fold::kMax : Fold::kSum, op_.kind == PoolKind::kAverage});
  }

 private:
  const Interpreter epilogue_{machine_, op_.epilogue};
  const Channelwise kernel_{machine_, op_, epilogue_};
};

}  // namespace

std::unique_ptr<Operation> make_pool(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<Pool>(machine, op);
}

}  // namespace kernelc::cpu
