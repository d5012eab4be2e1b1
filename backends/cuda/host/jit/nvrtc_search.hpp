// Finds NVRTC: in the process, on the library search path, in the toolkit, or in one of pip's wheels.
#pragma once

#include <filesystem>

namespace kernelc::cuda {

struct NvrtcLibrary {
  void* handle;
  std::filesystem::path path;
  int version;  // as 1000 · major + 10 · minor
};

// It stays open. Throws plugin::Failure, with the places that were searched.
NvrtcLibrary find_nvrtc();

}  // namespace kernelc::cuda
