// Runs one case on a device, and judges it by the references of --check.
#pragma once

#include <kernelc/kernelc.hpp>

#include "tools/kernelc/conformance/cases.hpp"

namespace kernelc::conformance {

// Throws the reason if the case fails. Otherwise gives why the CPU plugin ran some of it, or nothing if it ran
// none.
std::string run_trial(const Context& context, const Device& device, const Case& trial);

}  // namespace kernelc::conformance
