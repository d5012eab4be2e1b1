// The JSON documents of the embedding API. kernelc.h gives their forms.
#pragma once

#include <string>

#include "runtime/execute/measure.hpp"

namespace kernelc::runtime {

std::string describe(const Context& context);
std::string describe(const Cache& cache);
std::string describe(const Program& program);
std::string describe(const Schedule& schedule);
std::string describe(const plan::Function& function);
std::string describe(const Function& function, const Report& report);
std::string describe(const Function& function, const Measurements& measured);

}  // namespace kernelc::runtime
