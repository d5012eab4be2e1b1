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
  std::string bits;           // empty, or the contract of products, and then `accuracy` is "standard"

  // What is wrong with them, if anything.
  std::optional<std::string> fault() const;
};

}  // namespace kernelc::ir
