// Describes the CUDA libraries that are opened at run time.
#pragma once

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>

#include <filesystem>
#include <string>

namespace kernelc::cuda {

// Links are followed, since the real file's name holds the library's full version.
inline std::filesystem::path path_of_library(void* library) {
  const link_map* loaded = nullptr;
  if (dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) != 0) return {};
  std::error_code removed;
  const std::filesystem::path real = std::filesystem::canonical(loaded->l_name, removed);
  return removed ? loaded->l_name : real;
}

// Of 1000 · major + 10 · minor.
inline std::string version_text(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

}  // namespace kernelc::cuda
