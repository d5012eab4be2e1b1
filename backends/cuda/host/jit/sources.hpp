// The text of the kernels and of numerics/, which the build puts into the plugin.
#pragma once

#include <span>

namespace kernelc::cuda {

struct Source {
  const char* name;  // as in an #include
  const char* text;
};

std::span<const Source> embedded_sources();

}  // namespace kernelc::cuda
