// What a lowering throws. Each message starts with a place in the program.
#pragma once

#include <stdexcept>

namespace kernelc::ir {

// The program breaks a rule of the IR.
struct InvalidProgram : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The program is valid, but the compiler can't lower it.
struct Unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace kernelc::ir
