// A look at IR text before MLIR parses it. That parser recurses without limit, and so do its walks over what it
// made.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace kernelc::ir {

struct TextFault {
  size_t offset = 0;
  std::string message;
};

// The first place that could overflow the stack, or that the parser would misread or explain badly.
std::optional<TextFault> find_text_fault(std::string_view text);

}  // namespace kernelc::ir
