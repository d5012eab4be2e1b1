// The plugins' part in compiling: they describe targets, accept or refuse ops, and compile plans.
#pragma once

#include <kernelc/frontend.h>

#include "runtime/bundle/program.hpp"
#include "runtime/config/context.hpp"

namespace kernelc::runtime {

// `device` is null, or a name from the device table.
plan::Target describe_target(const Context& context, const std::string& architecture, const char* device);

// Of the architecture's plugin, as in kc_target_traits. Empty if it names none.
std::string kernel_interface_of(const Context& context, const std::string& architecture);

void require_support(const Context& context, const std::string& architecture, const plan::Op& op);

Program assemble(const Context& context, const kc_frontend_compilation& parts);

}  // namespace kernelc::runtime
