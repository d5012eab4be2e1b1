// NVRTC, which is opened only when something must be compiled.
#pragma once

#include <kernelc/plugin.hpp>
#include <string>
#include <vector>

#include "backends/cuda/host/jit/sources.hpp"

namespace kernelc::cuda {

struct NvrtcInput {
  std::string name;
  std::string source;
  std::vector<Source> headers;
  std::vector<std::string> options;
  std::vector<std::string> kernels;  // name expressions
};

struct NvrtcOutput {
  std::string ptx;
  std::string cubin;
  std::string log;
  std::vector<std::string> symbols;  // one for each name expression
};

// As 1000 · major + 10 · minor, like the driver's.
int nvrtc_version();

plugin::Dependency describe_nvrtc();

// What that version of NVRTC is asked for. Before 12.9 there are no family targets, so sm_120f becomes sm_120a.
std::string code_known_to(int version, std::string_view code);

// What every kernel is compiled with, for a target such as "sm_90a".
std::vector<std::string> nvrtc_options(std::string_view code);

NvrtcOutput run_nvrtc(const NvrtcInput& input);

}  // namespace kernelc::cuda
