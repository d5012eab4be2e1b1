// One entry of a program, loaded on a device. Immutable, so threads may share it.
#pragma once

#include <kernelc/kernelc.h>

#include <memory>
#include <vector>

#include "runtime/execute/modules.hpp"

namespace kernelc::runtime {

class Function {
 public:
  // A null `entry` means the only public function.
  Function(std::shared_ptr<const Program> program, std::shared_ptr<const Device> device, const char* entry);
  Function(const Function&) = delete;
  Function& operator=(const Function&) = delete;

  const Device& device() const { return *device_; }
  const plan::Plan& plan() const { return target_.plan; }
  const plan::Function& body() const { return body_; }
  const Modules& modules() const { return modules_; }
  const std::vector<kc_parameter>& arguments() const { return arguments_; }
  const std::vector<kc_parameter>& results() const { return results_; }
  const std::vector<kc_state>& states() const { return states_; }
  std::byte* constant(size_t index) const { return static_cast<std::byte*>(constants_[index].get()); }
  // What the plan's costs are evaluated with.
  const DeviceEntry& specs() const { return specs_; }

 private:
  void upload_constants();

  std::shared_ptr<const Program> program_;
  std::shared_ptr<const Device> device_;
  const CompiledTarget& target_;
  const plan::Function& body_;
  const DeviceEntry& specs_;
  std::vector<kc_parameter> arguments_;
  std::vector<kc_parameter> results_;
  std::vector<kc_state> states_;
  std::vector<std::shared_ptr<void>> constants_;
  Modules modules_;
};

}  // namespace kernelc::runtime
