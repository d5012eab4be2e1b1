// The devices that the library shows: one of each architecture, or the one real GPU that PTXSIM_GPU names.
#pragma once

#include <span>
#include <string>

#include "tools/ptxsim/device/architecture.hpp"

namespace kernelc::ptxsim {

struct Machine {
  // It starts with "ptxsim" even for a real GPU, so that no report or tuned choice passes for that GPU's.
  std::string name_of(const Architecture& device) const;

  std::span<const Architecture> devices;  // in order of ordinal
  uint32_t multiprocessors;               // of each
  std::string_view real_gpu;              // empty unless it stands in for one
};

// Throws if a setting is wrong.
const Machine& machine();

}  // namespace kernelc::ptxsim
