// A result in a few lines, for a person.
#pragma once

#include <string>

#include "tools/kernelc/formats/output.hpp"

namespace kernelc::cli {

// Its name, type and statistics, then its leading values.
std::string summary_text(const formats::Result& result);

}  // namespace kernelc::cli
