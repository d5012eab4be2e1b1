// A plan's ops, ready to launch on one machine.
#pragma once

#include <vector>

#include "backends/common/ops/ozaki/fp64_ops.hpp"
#include "backends/cpu/core/step.hpp"

namespace kernelc::cpu {

class Module : public plugin::Module {
 public:
  Module(const Machine& machine, std::span<const plugin::Op> ops);
  Module(const Machine& machine, const backends::Fp64Op& op);

  size_t opaque_size(size_t op, size_t output, const kc_operand& operand) const override;
  size_t scratch_size(const kc_launch& launch) const override;
  void launch(const kc_launch& launch, kc_launch_record& record) const override;

 private:
  void add(const Machine& machine, const backends::Fp64Op& op);
  void add(const Machine& machine, std::string_view name, std::unique_ptr<Operation> operation);
  // Throws if the operands don't fit each other.
  const Operation& operation_for(const kc_launch& launch) const;

  std::vector<std::unique_ptr<Operation>> operations_;
  std::vector<std::string> kernel_names_;
};

}  // namespace kernelc::cpu
