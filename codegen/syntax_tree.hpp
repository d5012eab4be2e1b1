// A program as it was written, for tools that must not rely on the compiler's reading of it.
#pragma once

#include <string>
#include <string_view>

namespace kernelc::codegen {

// The JSON of kc_parse. Throws an Error if the text is not a valid program.
std::string syntax_tree(std::string_view text, std::string_view name);

}  // namespace kernelc::codegen
