// Runs one case on a device, and judges it by the references of --check.
#pragma once

#include <kernelc/kernelc.hpp>
#include <set>
#include <string>

#include "tools/kernelc/conformance/cases.hpp"

namespace kernelc::conformance {

struct Outcome {
  std::set<std::string> plan_ops;  // that the device's own plugin ran
  std::string cpu_fallback;        // why the CPU plugin ran some of it; empty if it ran none
};

// Cases run from a bundle, as users' programs do.
std::string compile_bundle(const Context& context, const Device& device, const TestProgram& program);

// Throws the reason if the case fails.
Outcome run_trial(const Device& device, const TestProgram& program, const Function& function, const Case& trial);

}  // namespace kernelc::conformance
