// A plan's ops, ready to launch on one machine.
#pragma once

#include <string>
#include <vector>

#include "backends/cpu/core/step.hpp"

namespace kernelc::cpu {

class Module : public plugin::Module {
 public:
  Module(const Machine& machine, std::span<const plugin::Op> ops);

  size_t opaque_size(size_t op, size_t output, const kc_operand& operand) const override;
  size_t scratch_size(const kc_launch& launch) const override;
  void launch(const kc_launch& launch, kc_launch_record& record) const override;

 private:
  std::vector<std::unique_ptr<Operation>> operations_;
  std::vector<std::string> kernel_names_;
};

}  // namespace kernelc::cpu
