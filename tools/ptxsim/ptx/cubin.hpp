// The PTX that a CUBIN keeps for debuggers, when it is compiled with line information.
#pragma once

#include <string>

namespace kernelc::ptxsim {

// As with a real driver, the image comes with no size, so its headers are trusted. Throws if it holds no PTX.
std::string ptx_in_cubin(const char* image);

}  // namespace kernelc::ptxsim
