// The compiler's options, as its caller spelled them.
#pragma once

#include <optional>
#include <string>

namespace kernelc::ir {

// For ops that don't name the attribute.
struct Defaults {
  std::string fp64 = "auto";
  std::string accuracy = "standard";
  std::string scaling = "none";
  std::string fusion = "on";  // no op names this one

  // What is wrong with them, if anything.
  std::optional<std::string> fault() const;
};

}  // namespace kernelc::ir
