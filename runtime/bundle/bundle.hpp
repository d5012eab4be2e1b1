// The .kcb format, which docs/reference/bundles.md describes.
#pragma once

#include <string>
#include <string_view>

#include "runtime/bundle/program.hpp"

namespace kernelc::runtime {

std::string write_bundle(const Program& program);

// Checks all of it. Messages start with `label`.
Program read_bundle(std::string_view bytes, const std::string& label);

}  // namespace kernelc::runtime
