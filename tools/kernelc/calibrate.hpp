// kernelc compile --calibrate: runs the compiler's trial programs on sample inputs, and measures their errors.
#pragma once

#include <cstdio>
#include <kernelc/compiler.hpp>

#include "tools/kernelc/commands.hpp"

namespace kernelc::cli {

// Reads the samples. What the compiler chooses, and why, is printed to `out`.
Calibration calibration_of(const Context& context, const CompileOptions& options, const CompileCall& call,
                           std::FILE* out);

}  // namespace kernelc::cli
